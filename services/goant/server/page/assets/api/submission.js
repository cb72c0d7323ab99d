// Starts a run or a job at most once, however often a reply is lost.

import { ApiError, fetchJson, isNetworkError } from "#page/api/client.js";
import { readStoredValue, storeValue } from "#page/api/storage.js";

/**
 * Posts `body` with an Idempotency-Key. Until a reply arrives, the same request reuses that key,
 * also after a reload.
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{id: string}>}
 */
export async function submitOnce(path, body) {
  const storageKey = `pending:${path.split("?")[0]}:${JSON.stringify(body)}`;
  // crypto.randomUUID requires HTTPS or localhost.
  const key = readStoredValue(storageKey) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  storeValue(storageKey, key);
  try {
    const response = await fetchJson(path, { body, headers: { "Idempotency-Key": key } });
    storeValue(storageKey, null);
    return response;
  } catch (error) {
    if (!isNetworkError(error)) throw error;
    throw new ApiError("The server did not reply. Submit again: this will not start twice.", 0);
  }
}
