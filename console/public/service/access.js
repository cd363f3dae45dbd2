// The routes for tokens and read rights.

import { splitIntoChunks } from "./chunks.js";

/** @import { Holdfast, Schemas } from "./client.js" */

/**
 * @typedef {Schemas["Role"]} Role
 * @typedef {Schemas["Token"]} Token
 * @typedef {Schemas["ReaderRights"]} Rights
 * @typedef {{ featureIds: string[] } | { allFeatures: true }} Scope
 */

const MAX_IDS_PER_REQUEST = 10_000;

/** @param {Holdfast} client */
export async function listTokens(client) {
  return (await client.call("GET /v1/admin/tokens")).data;
}

/**
 * @param {Holdfast} client
 * @param {Schemas["TokenRequest"]} body
 */
export function createToken(client, body) {
  return client.call("POST /v1/admin/tokens", { body });
}

/**
 * @param {Holdfast} client
 * @param {Token} token
 */
export async function revokeToken(client, { id }) {
  await client.call("DELETE /v1/admin/tokens/{id}", { path: { id } });
}

/** @param {Holdfast} client */
export async function listReaders(client) {
  return (await client.call("GET /v1/admin/feature-readers")).data;
}

/**
 * @param {Holdfast} client
 * @param {string} reader
 */
export function getRights(client, reader) {
  return client.call("GET /v1/admin/feature-readers/{reader}", { path: { reader } });
}

/**
 * @param {Holdfast} client
 * @param {"grant" | "revoke"} action
 * @param {string} reader
 * @param {Scope} scope
 */
export async function changeRights(client, action, reader, scope) {
  const chunks =
    "featureIds" in scope
      ? splitIntoChunks(scope.featureIds, MAX_IDS_PER_REQUEST).map((featureIds) => ({ featureIds }))
      : [scope];
  for (const chunk of chunks) {
    await client.call(`POST /v1/admin/feature-readers/${action}`, { body: { reader, ...chunk } });
  }
}
