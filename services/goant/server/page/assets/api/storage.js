// JSON values in sessionStorage, which survive Back and reload, but not the tab.

const PREFIX = "goant:";

/**
 * @param {string} key
 * @returns {any} Null if there is no value.
 */
export const readStoredValue = (key) => JSON.parse(sessionStorage.getItem(PREFIX + key) ?? "null");

/**
 * @param {string} key
 * @param {unknown} value Null removes the key.
 */
export function storeValue(key, value) {
  try {
    if (value === null) sessionStorage.removeItem(PREFIX + key);
    else sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "QuotaExceededError")) throw error;
  }
}
