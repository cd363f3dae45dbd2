// The routes for feature locks.

/** @import { Holdfast, Schemas } from "./client.js" */

/**
 * @typedef {Schemas["Status"] & Schemas["FeatureOperations"]} Feature
 * @typedef {Schemas["LockedFeature"]} LockedFeature
 * @typedef {Schemas["FeatureProcess"]} Job
 */

const PAGE_SIZE = 200;

/**
 * @param {Holdfast} client
 * @param {string} id
 * @returns {Promise<Feature>}
 */
export async function getFeature(client, id) {
  const [status, operations] = await Promise.all([
    client.call("GET /v1/features/{id}/locks", { path: { id } }),
    client.call("GET /v1/features/{id}/operations", { path: { id } }),
  ]);
  return { ...status, ...operations };
}

/**
 * Returns one page of locked features, and `next`: the `after` cursor of the next page, or null.
 * @param {Holdfast} client
 * @param {string | undefined} after
 */
export async function listLockedFeatures(client, after) {
  const query = { limit: PAGE_SIZE, after };
  const { body, headers } = await client.send("GET /v1/admin/feature-locks", { query });
  const nextQuery = headers.get("Link")?.match(/\?([^>]*)>;\s*rel="next"/)?.[1];
  return { features: body.data, next: new URLSearchParams(nextQuery).get("after") };
}

/**
 * Releases the feature's locks, except those granted after it was read. Returns the number
 * released.
 * @param {Holdfast} client
 * @param {LockedFeature} feature
 */
export async function forceReleaseFeature(client, { featureId, seenAt }) {
  const request = { path: { id: featureId }, query: { seenAt } };
  return (await client.call("DELETE /v1/admin/features/{id}/locks", request)).released;
}

/** @param {Holdfast} client */
export async function listJobs(client) {
  return (await client.call("GET /v1/admin/feature-processes")).data;
}

/**
 * Releases the job's locks, except those granted after its `lastActiveAt`. Returns the number
 * released.
 * @param {Holdfast} client
 * @param {Job} job
 */
export async function releaseJobLocks(client, { tokenName, process, lastActiveAt }) {
  const body = { tokenName, process, seenAt: lastActiveAt };
  return (await client.call("POST /v1/admin/feature-locks/release", { body })).released;
}
