// Target holdings, and the orders that reach them.

/** @import { Child } from "#report/dom-types.js" */
import { createDataNotices } from "#page/results/common.js";
import {
  createBadge,
  createButton,
  createCard,
  createEmptyState,
  createTable,
  createTiles,
  formatCount,
  formatFixed,
  formatInteger,
  formatLabel,
  formatPercent,
  formatTick,
  h,
  setChildren,
} from "#report/index.js";

/**
 * @typedef {{symbol: string} & Record<"rank" | "score" | "weight" | "price" | "shares" | "held" | "order", number>} Position
 * @typedef {object} Targets
 * @property {string} date
 * @property {string} rule
 * @property {number} cash
 * @property {number} coverage
 * @property {number | null} predicted_tracking_error
 * @property {string[]} warnings
 * @property {unknown[]} scores
 * @property {Position[]} holdings
 * @property {{capital: number}} settings
 */

const ROW_COUNT_STEP = 100;
const HEADERS = [
  "Symbol",
  "Order",
  "Shares to trade",
  "Price",
  "Held",
  "Target",
  "Weight",
  "Rank",
  "Score",
];

/** @param {number} shares */
const formatShares = (shares) =>
  Number.isInteger(shares) ? formatInteger(shares) : formatTick(shares);

/**
 * @param {Position} position
 * @returns {Child[]}
 */
const createRow = ({ symbol, order, price, held, shares, weight, rank, score }) => [
  symbol,
  order === 0
    ? createBadge("none")
    : createBadge(order > 0 ? "buy" : "sell", order > 0 ? "good" : "bad"),
  formatShares(Math.abs(order)),
  formatFixed(price),
  formatShares(held),
  formatShares(shares),
  formatPercent(weight, 2),
  formatInteger(rank),
  formatFixed(score),
];

/** @param {Position[]} positions */
function createPositionTable(positions) {
  if (!positions.length) return createEmptyState("There is nothing to hold or to sell.");
  const element = h("div.orders");
  /** @type {(rowCount: number) => void} */
  const renderRows = (rowCount) =>
    setChildren(
      element,
      createTable(HEADERS, positions.slice(0, rowCount).map(createRow), 2),
      rowCount < positions.length &&
        h(
          "div.pagination",
          null,
          `${rowCount} of ${formatInteger(positions.length)}`,
          createButton("Show more", () => renderRows(rowCount + ROW_COUNT_STEP)),
        ),
    );
  renderRows(ROW_COUNT_STEP);
  return element;
}

/** @param {Targets} targets */
export function renderTargets(targets) {
  const { holdings, predicted_tracking_error: trackingError } = targets;
  const [buyCount, sellCount] = [1, -1].map(
    (sign) => holdings.filter(({ order }) => order * sign > 0).length,
  );
  const note =
    "orders.csv has the orders, with sales as negative shares. targets.csv has every score; once the orders are filled, it can be your next holdings file.";
  return [
    createDataNotices(targets),
    createTiles([
      [
        "Scored bar",
        targets.date,
        `${formatCount(targets.scores.length, "stock")}, ${formatPercent(targets.coverage)} of the usual values`,
      ],
      [
        "Orders",
        formatInteger(buyCount + sellCount),
        `${formatInteger(buyCount)} to buy, ${formatInteger(sellCount)} to sell`,
      ],
      [
        "Account value",
        formatInteger(targets.settings.capital),
        `about ${formatInteger(targets.cash)} in cash afterwards`,
      ],
      trackingError !== null && [
        "Predicted tracking error",
        formatPercent(trackingError, 1),
        "a year",
      ],
    ]),
    createCard(
      { title: "Orders for the next bar", dateRange: formatLabel(targets.rule), note },
      createPositionTable(holdings),
    ),
  ];
}
