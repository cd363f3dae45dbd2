// The React page of the browser tests. Its query parameters are `url` (the service), `lease` and
// `idle` (in seconds) and `edit` (the dataset to hold).

import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";
import { Holdfast } from "../../src/index.js";
import { useHold, useLocks } from "../../src/react.js";

const { url, edit, idle, lease = "300" } = Object.fromEntries(new URLSearchParams(location.search));
const holdfast = new Holdfast({ url, token: async () => (await fetch("/token")).json() });
const renderHistory = [];

function Editor({ id }) {
  const hold = useHold(holdfast, id, {
    leaseSeconds: Number(lease),
    idleTimeoutSeconds: idle && Number(idle),
  });
  window.touchHold = hold.touch;
  const text = [id, hold.status, hold.reason, hold.by].filter(Boolean).join(" ");
  if (renderHistory.at(-1) !== text) renderHistory.push(text);
  return (
    <>
      <p id="hold">{text}</p>
      <button type="button" onClick={hold.takeOver}>
        Take over
      </button>
    </>
  );
}

function Queue() {
  const locks = useLocks(holdfast, [101, 102]);
  const holders = [101, 102].map((id) => locks.of(id).lock?.lockedBy ?? locks.of(id).status);
  return <p id="queue">{holders.join(" ")}</p>;
}

function App() {
  const [route, setRoute] = useState({ page: "first", id: edit ?? null });
  window.setRoute = setRoute;
  return (
    <>
      <Queue />
      {route && <Editor key={route.page} id={route.id} />}
    </>
  );
}

Object.assign(window, { holdfast, renderHistory });
createRoot(document.querySelector("main")).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
