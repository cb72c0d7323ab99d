// A notice that is visible while the server is unreachable.

import { h } from "#report/index.js";

export const connectionNotice = h(
  "p.warning.connection",
  { role: "status", hidden: true },
  "The server is unreachable. Retrying…",
);

/** @param {boolean} isConnected */
export function setConnected(isConnected) {
  connectionNotice.hidden = isConnected;
}
