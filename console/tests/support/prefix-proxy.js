// A reverse proxy that serves the service under a path prefix.

import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { findFreePort, pipeResponse } from "./shared.js";

const PREFIX = "/tools/locks/";

/**
 * Serves `target` only under `PREFIX`, and returns that URL.
 * @param {string} target
 */
export async function startPrefixProxy(target) {
  const server = createServer((request, response) => {
    const { url = "", method, headers } = request;
    if (!url.startsWith(PREFIX)) return void response.writeHead(404).end();
    const options = { method, headers, agent: false };
    const upstream = httpRequest(
      `${target}/${url.slice(PREFIX.length)}`,
      options,
      (upstreamResponse) => {
        response.writeHead(upstreamResponse.statusCode ?? 502, upstreamResponse.headers);
        pipeResponse(upstreamResponse, response);
      },
    );
    request.pipe(upstream.on("error", () => response.destroy()));
  });
  const port = await findFreePort();
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${port}${PREFIX}`;
}
