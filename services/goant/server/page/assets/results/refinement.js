// A formula and its refinements.

/** @import { DateWindow, RunData } from "#page/types.js" */
import { formatLink } from "#page/links.js";
import { createDataNotices, formatWindow } from "#page/results/common.js";
import {
  createCard,
  createTable,
  createVerdictPanel,
  formatFixed,
  formatIc,
  formatPercent,
  h,
  renderFormula,
} from "#report/index.js";

/**
 * @typedef {{rank_ic: number, t_stat: number, score: number, turnover: number}} Metrics
 * @typedef {Metrics & {formula: string, correlation: number}} Version
 * @typedef {object} Refinement
 * @property {Version} before
 * @property {Version} after
 * @property {Version[]} refinements
 * @property {number} spent
 * @property {string} run
 * @property {RunData} data
 * @property {{window: DateWindow, before: Metrics, after: Metrics} | null} holdout
 */

const METRIC_HEADERS = ["IC", "t", "Score", "Turnover"];

/** @param {Metrics} metrics */
const formatMetrics = ({ rank_ic, t_stat, score, turnover }) => [
  formatIc(rank_ic),
  formatFixed(t_stat, 1),
  formatFixed(score),
  formatPercent(turnover),
];

/** @param {Refinement} refinement */
export function renderRefinement({ before, after, refinements, spent, run, data, holdout }) {
  const headline = refinements.length
    ? `The best refinement scores ${formatFixed(after.score)}, against ${formatFixed(before.score)}.`
    : "No refinement outscores the original.";
  const details = [
    `It is the best of ${spent} trials on the development window, so any gain there is overstated.`,
  ];
  const rows = [before, ...refinements].map((version, i) => [
    i ? `Refinement ${i}` : "Original",
    renderFormula(version.formula),
    ...formatMetrics(version),
    formatFixed(version.correlation),
  ]);
  const runLink = h("a", { href: formatLink(["runs", run]) }, "Open its run");
  return [
    createVerdictPanel({ tone: "open", headline, details: refinements.length ? details : [] }),
    createDataNotices(data),
    createCard(
      {
        title: "Versions",
        dateRange: formatWindow("Development", data.development),
        controls: runLink,
        note: "Correlation is with the original.",
      },
      createTable(["Version", "Formula", ...METRIC_HEADERS, "Correlation"], rows, 2),
    ),
    holdout &&
      createCard(
        { title: "Out of sample", dateRange: formatWindow("Holdout", holdout.window) },
        createTable(
          ["Version", ...METRIC_HEADERS],
          [
            ["Original", ...formatMetrics(holdout.before)],
            ["Best refinement", ...formatMetrics(holdout.after)],
          ],
        ),
      ),
  ];
}
