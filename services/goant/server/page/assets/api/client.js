// The REST client. The token is stored in sessionStorage, and is sent only in a header.

import { translateMessage, translateMessages } from "#page/api/messages.js";
import { h } from "#report/index.js";

/**
 * @typedef {object} RequestOptions
 * @property {object} [body] Sent as JSON, by default with POST.
 * @property {string} [method]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

export const UNAUTHORIZED_EVENT = "unauthorized";
const TOKEN_KEY = "goant-token";
const OBJECT_URL_LIFETIME_MILLISECONDS = 60_000;
const NOT_MODIFIED = 304;
const MAX_CACHED_RESPONSES = 3;
/** @type {Map<string, {entityTag: string, value: unknown}>} By path, least recently used first. */
const responseCache = new Map();

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status The HTTP status, or 0 if there was no response.
   * @param {string | null} field The invalid request field.
   */
  constructor(message, status, field = null) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

export const createNetworkError = () => new ApiError("The server is unreachable.", 0);
/** @param {unknown} error */
export const isNetworkError = (error) =>
  error instanceof ApiError && [0, 502, 504].includes(error.status);
export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const getAuthorizationHeader = () => `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`;

/** @param {string | null} token */
export function storeToken(token) {
  responseCache.clear();
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
}

/** @param {...string} segments */
export const formatApiPath = (...segments) => `v1/${segments.map(encodeURIComponent).join("/")}`;

/**
 * @param {number} status
 * @param {string} bodyText
 */
export function parseErrorResponse(status, bodyText) {
  if (status === 401) dispatchEvent(new Event(UNAUTHORIZED_EVENT));
  try {
    const { detail, field } = JSON.parse(bodyText);
    const prefix = `${field}: `;
    const message = detail.startsWith(prefix) ? detail.slice(prefix.length) : detail;
    return new ApiError(translateMessage(message), status, field);
  } catch {
    // A proxy's error page is not JSON.
    return new ApiError(`The server responded with status ${status}.`, status);
  }
}

/**
 * Sends a request, and reads its response with `readBody`.
 * @template Content
 * @param {string} path
 * @param {RequestOptions} options
 * @param {(response: Response) => Promise<Content>} readBody
 */
async function sendRequest(path, { body, method, headers, signal }, readBody) {
  try {
    const response = await fetch(path, {
      method: method ?? (body ? "POST" : "GET"),
      headers: {
        Authorization: getAuthorizationHeader(),
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal,
    });
    if (!response.ok && response.status !== NOT_MODIFIED) {
      throw parseErrorResponse(response.status, await response.text());
    }
    return await readBody(response);
  } catch (error) {
    throw error instanceof ApiError || signal?.aborted ? error : createNetworkError();
  }
}

/**
 * Returns the response's JSON, whose messages name the page's fields.
 * @param {string} path
 * @param {RequestOptions} options
 * @returns {Promise<any>}
 */
export async function fetchJson(path, options = {}) {
  const text = await sendRequest(path, options, (response) => response.text());
  return text ? translateMessages(JSON.parse(text)) : null;
}

/**
 * Like `fetchJson`, but returns the same object, without parsing, while the ETag is unchanged.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export async function fetchCachedJson(path, signal) {
  const cached = responseCache.get(path);
  const headers = cached && { "If-None-Match": cached.entityTag };
  const entry = await sendRequest(path, { headers, signal }, async (response) => {
    if (cached && response.status === NOT_MODIFIED) return cached;
    const value = translateMessages(await response.json());
    return { entityTag: response.headers.get("ETag") ?? "", value };
  });
  responseCache.delete(path);
  responseCache.set(path, entry);
  const [oldestPath] = responseCache.keys();
  if (responseCache.size > MAX_CACHED_RESPONSES) responseCache.delete(oldestPath);
  return entry.value;
}

/**
 * @param {string} path
 * @param {string} fileName
 */
export async function downloadFile(path, fileName) {
  const url = URL.createObjectURL(await sendRequest(path, {}, (response) => response.blob()));
  h("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MILLISECONDS);
}
