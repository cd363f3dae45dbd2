// An HTTP proxy between a client and the real service, which records requests and injects network
// faults.

import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { pipeResponse } from "./pipe-response.js";

export class FaultProxy {
  url = "";
  #server = createServer((request, response) => this.#handleRequest(request, response));
  #targetUrl;
  #isDisconnected = false;
  #faults = [];
  /** The requests received, each as `{ path, isOpen }`. */
  requests = [];

  async start(targetUrl) {
    this.#targetUrl = targetUrl;
    await once(this.#server.listen(0, "127.0.0.1").unref(), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
  }

  disconnectNetwork() {
    this.#isDisconnected = true;
    this.#server.closeAllConnections();
  }

  restoreNetwork() {
    this.#isDisconnected = false;
  }

  reset() {
    this.restoreNetwork();
    this.#faults = [];
    this.requests = [];
  }

  listRequestsTo(pathSuffix) {
    return this.requests.filter(({ path }) => path.endsWith(pathSuffix));
  }

  /**
   * Forwards the next request whose path ends with `pathSuffix`, but truncates its response.
   * Resolves when that has happened.
   */
  dropNextResponse(pathSuffix) {
    return new Promise((onDropped) => this.#faults.push({ pathSuffix, onDropped }));
  }

  /**
   * Delays the next request whose path ends with `pathSuffix`. Resolves, when it arrives, to a
   * function that forwards it.
   */
  delayNextRequest(pathSuffix) {
    return new Promise((onArrived) => this.#faults.push({ pathSuffix, onArrived }));
  }

  async #handleRequest(request, response) {
    if (this.#isDisconnected) return response.destroy();
    const { method, headers, url } = request;
    const record = { path: method === "OPTIONS" ? "" : url.split("?")[0], isOpen: true };
    this.requests.push(record);
    response.on("close", () => {
      record.isOpen = false;
    });
    const index = this.#faults.findIndex(({ pathSuffix }) => record.path.endsWith(pathSuffix));
    const [fault] = index < 0 ? [] : this.#faults.splice(index, 1);
    const body = Buffer.concat(await request.toArray().catch(() => []));

    const forwardRequest = () =>
      new Promise((resolve) => {
        const upstream = httpRequest(
          this.#targetUrl + url,
          { method, headers, agent: false },
          (upstreamResponse) => {
            resolve();
            response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers);
            if (!fault?.onDropped) return pipeResponse(upstreamResponse, response);
            upstreamResponse.resume();
            response.write("{", () => fault.onDropped(response.destroy()));
          },
        );
        upstream.on("error", () => response.destroy()).end(body);
      });
    if (fault?.onArrived) fault.onArrived(forwardRequest);
    else forwardRequest();
  }
}
