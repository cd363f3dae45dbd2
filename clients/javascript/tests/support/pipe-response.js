// The step that the test proxies share.

import { pipeline } from "node:stream";

/**
 * Streams `upstreamResponse` to a proxy's client. If either side closes, so does the other.
 * @param {import("node:http").IncomingMessage} upstreamResponse
 * @param {import("node:http").ServerResponse} response
 */
export function pipeResponse(upstreamResponse, response) {
  // `pipeline` throws if its destination has already closed.
  if (response.destroyed) upstreamResponse.destroy();
  else pipeline(upstreamResponse, response, () => {});
}
