// Repeats a request, and continues through a server restart.

import { isNetworkError } from "#page/api/client.js";
import { setConnected } from "#page/shell/connection.js";

const MAX_INTERVAL_MILLISECONDS = 10_000;
const RETRY_INTERVAL_MILLISECONDS = 1000;
// The interval is at least this multiple of an update's duration, which keeps the page responsive.
const MIN_INTERVAL_RATIO = 3;

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Calls `update` until it returns true. Rejects once `signal` aborts.
 * @param {() => Promise<boolean>} update
 * @param {number} intervalMilliseconds
 * @param {AbortSignal} signal
 */
export async function pollUntil(update, intervalMilliseconds, signal) {
  for (;;) {
    signal.throwIfAborted();
    const startTime = performance.now();
    try {
      const isDone = await update();
      setConnected(true);
      if (isDone) return;
      const interval = MIN_INTERVAL_RATIO * (performance.now() - startTime);
      await sleep(Math.max(intervalMilliseconds, Math.min(interval, MAX_INTERVAL_MILLISECONDS)));
    } catch (error) {
      if (!isNetworkError(error)) throw error;
      setConnected(false);
      await sleep(RETRY_INTERVAL_MILLISECONDS);
    }
  }
}
