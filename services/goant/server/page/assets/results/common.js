// Parts that several kinds of result share.

/** @import { DateWindow } from "#page/types.js" */
import { createNotices, formatCount, h } from "#report/index.js";

/**
 * @param {string} name
 * @param {DateWindow} window
 */
export const formatWindow = (name, { first, last }) => `${name}, ${first} to ${last}`;

/** @param {{simulated?: boolean, warnings: string[]}} result */
export const createDataNotices = ({ simulated, warnings }) => [
  simulated &&
    h("p.warning", null, "Simulated market. These results do not apply to a real market."),
  createNotices(formatCount(warnings.length, "warning"), warnings),
];
