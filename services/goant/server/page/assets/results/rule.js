// An evolved trading rule, against buy-and-hold.

/** @import { DateWindow } from "#page/types.js" */
import { createDataNotices, formatWindow } from "#page/results/common.js";
import { createPropertyList } from "#page/widgets.js";
import {
  createCard,
  createLineChart,
  createTable,
  createVerdictPanel,
  formatFixed,
  formatInteger,
  formatLabel,
  formatPercent,
  formatPercentTick,
  formatSignedPercent,
  GRAY,
  h,
  renderFormula,
  TEAL,
} from "#report/index.js";

/**
 * @typedef {Record<"total_return" | "annual_return" | "sharpe" | "max_drawdown" | "trades" | "invested" | "costs", number>} Performance
 * @typedef {{window: DateWindow, rule: Performance, buy_and_hold: Performance}} WindowResult
 * @typedef {object} Rule
 * @property {string} symbol
 * @property {string} formula
 * @property {string} verdict
 * @property {number} rules_tried
 * @property {boolean} simulated
 * @property {string[]} warnings
 * @property {{style: string}} settings
 * @property {Record<string, string>} indicators
 * @property {WindowResult} development
 * @property {WindowResult | null} holdout
 * @property {Record<string, {day: string[], rule: number[], buy_and_hold: number[]}>} wealth
 */

const ACCOUNTS = /** @type {const} */ ([
  ["rule", "Rule", TEAL],
  ["buy_and_hold", "Buy and hold", GRAY],
]);
const HEADERS = [
  "Account",
  "Return",
  "A year",
  "Sharpe",
  "Drawdown",
  "Trades",
  "Invested",
  "Costs",
];

/**
 * @param {Rule} rule
 * @param {"development" | "holdout"} windowName
 */
function createWindowCard(rule, windowName) {
  const [result, wealth] = [rule[windowName], rule.wealth[windowName]];
  if (!result) return null;
  const xs = wealth.day.map(Date.parse);
  const seriesList = ACCOUNTS.map(([key, name, color]) => ({
    name,
    color,
    xs,
    ys: wealth[key].map((value) => value - 1),
  }));
  const rows = ACCOUNTS.map(([key, name]) => {
    const account = result[key];
    return [
      name,
      formatSignedPercent(account.total_return),
      formatSignedPercent(account.annual_return),
      formatFixed(account.sharpe),
      formatPercent(account.max_drawdown),
      formatInteger(account.trades),
      formatPercent(account.invested),
      formatPercent(account.costs, 1),
    ];
  });
  const note =
    windowName === "development" &&
    `The rule is the best of ${formatInteger(rule.rules_tried)} on these dates, so its results here are overstated.`;
  return createCard(
    {
      title: "Return after costs",
      dateRange: formatWindow(formatLabel(windowName), result.window),
      note,
    },
    createLineChart(seriesList, {
      x: { dates: true },
      y: { format: formatPercentTick },
      formatValue: formatSignedPercent,
    }),
    createTable(HEADERS, rows),
  );
}

/** @param {Rule} rule */
export function renderRule(rule) {
  const note =
    rule.settings.style === "boolean"
      ? "Hold while this is 1. min is AND, and max is OR."
      : "Buy when this reaches 1, and sell when it falls to 0.";
  const definitions = Object.entries(rule.indicators).map(([name, text]) => [
    name,
    renderFormula(text),
  ]);
  return [
    createVerdictPanel({ tone: "open", headline: rule.verdict, details: [] }),
    createDataNotices(rule),
    createCard(
      { title: `The rule for ${rule.symbol}`, note },
      h("div.formula-header", null, renderFormula(rule.formula)),
      createPropertyList(definitions),
    ),
    createWindowCard(rule, "holdout"),
    createWindowCard(rule, "development"),
  ];
}
