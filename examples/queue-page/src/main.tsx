// Creates the client, which fetches its tokens from the backend, and renders the page.

import { Holdfast } from "holdfast-client";
import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";
import { Editor } from "./editor";
import { Queue } from "./queue";

async function fetchFromBackend(path: string) {
  const response = await fetch(path + location.search);
  if (!response.ok) throw new Error(`${path} responded with status ${response.status}`);
  return response.json();
}

const { holdfastUrl, datasetIds } = await fetchFromBackend("/api/queue");
const holdfast = new Holdfast({
  url: holdfastUrl,
  token: () => fetchFromBackend("/api/lock-token"),
});
const idleTimeoutSeconds = Number(new URLSearchParams(location.search).get("idle")) || undefined;

function App() {
  const [openId, setOpenId] = useState<string | null>(null);
  return openId === null ? (
    <Queue holdfast={holdfast} datasetIds={datasetIds} onOpen={setOpenId} />
  ) : (
    <Editor
      holdfast={holdfast}
      datasetId={openId}
      idleTimeoutSeconds={idleTimeoutSeconds}
      onClose={() => setOpenId(null)}
    />
  );
}

createRoot(document.querySelector("main") as HTMLElement).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
