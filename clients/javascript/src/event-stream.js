// Server-sent events over fetch, since EventSource can send neither a POST nor a token.

import { createNetworkErrorHandler } from "./api.js";
import { parseResponseJson } from "./ids.js";

/** @typedef {{ name: string, body: any }} ServerEvent */

/**
 * Yields, for each chunk of the stream, the events that it completes. A keep-alive comment yields
 * an empty array, which shows that the connection is alive.
 * @param {Response} response
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<ServerEvent[]>}
 */
export async function* readEvents(response, signal) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const parser = new EventParser();
  while (reader) {
    const { done, value } = await reader.read().catch(createNetworkErrorHandler(signal));
    signal.throwIfAborted();
    if (done) return;
    yield [...parser.parseChunk(value)];
  }
}

class EventParser {
  #partialLine = "";
  #name = "";
  #data = "";

  /** @param {string} chunk */
  *parseChunk(chunk) {
    // Only the new chunk is searched for line breaks, because a snapshot is one line of many
    // megabytes.
    const lines = chunk.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event:")) this.#name = line.slice("event:".length).trim();
      else if (line.startsWith("data:")) this.#data += line.slice("data:".length);
      else if (line.trim() === "" && this.#data) {
        yield { name: this.#name, body: parseResponseJson(this.#data) };
        this.#data = "";
      }
    }
  }
}
