// The application's backend. It decides which datasets a user may see, and issues a token scoped to
// them.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { build } from "esbuild";
import { Holdfast } from "holdfast-client";

const { HOLDFAST_URL = "http://127.0.0.1:8080", HOLDFAST_TOKEN = "", PORT = "5173" } = process.env;
const holdfast = new Holdfast({ url: HOLDFAST_URL, token: HOLDFAST_TOKEN });

// Replace these with your own permissions and authentication. Never trust a user name from a URL.
const datasetIds = Array.from({ length: 1000 }, (_, index) => String(index + 1));
const getUserName = (/** @type {URL} */ url) => url.searchParams.get("user") ?? "alice";

/** @param {URL} url */
async function handleRequest(url) {
  switch (url.pathname) {
    case "/api/queue":
      return ["application/json", JSON.stringify({ holdfastUrl: HOLDFAST_URL, datasetIds })];
    case "/api/lock-token": {
      const issued = await holdfast.call("POST /v1/tokens", {
        body: { name: getUserName(url), role: "curator", datasetIds },
      });
      return ["application/json", JSON.stringify(issued)];
    }
    case "/main.js":
      return ["text/javascript", bundle.outputFiles[0].text];
    default:
      return ["text/html", await readFile("src/index.html", "utf8")];
  }
}

const bundle = await build({ entryPoints: ["src/main.tsx"], bundle: true, format: "esm", write: false });

createServer(async (request, response) => {
  try {
    const [contentType, body] = await handleRequest(new URL(request.url ?? "/", "http://127.0.0.1"));
    response.writeHead(200, { "Content-Type": contentType, "Cache-Control": "no-store" }).end(body);
  } catch (error) {
    // Do not forward holdfast's status: its 401 refers to the backend's token, not to the user's
    // session.
    console.error(String(error));
    response.writeHead(502).end();
  }
}).listen(Number(PORT), "127.0.0.1", () => console.log(`http://127.0.0.1:${PORT}/?user=alice`));
