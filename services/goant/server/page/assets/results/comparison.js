// A comparison of search methods.

import { createDataNotices } from "#page/results/common.js";
import {
  COLORS,
  createButton,
  createCard,
  createLineChart,
  createTable,
  formatFixed,
  formatLabel,
  h,
} from "#report/index.js";

/**
 * @typedef {object} Comparison
 * @property {string} [comparison] The id that extends it.
 * @property {string} caption
 * @property {boolean} simulated
 * @property {string[]} warnings
 * @property {Record<string, string[]>} tables The arms of each table.
 * @property {Record<string, string[]>} headlines
 * @property {Record<string, {title: string, headers: string[], rows: string[][]}[]>} text_tables
 * @property {Record<string, {spent: number[], yield: number[]}>} curves
 */

/**
 * @param {Comparison} comparison
 * @param {string} name
 */
function renderTable({ caption, tables, headlines, text_tables: textTables, curves }, name) {
  const seriesList = tables[name].map((arm, i) => ({
    name: arm,
    color: COLORS[i % COLORS.length],
    xs: curves[arm].spent,
    ys: curves[arm].yield,
  }));
  const [mainCard, ...otherCards] = textTables[name].map(({ title, headers, rows }, i) =>
    createCard(
      { title: i ? title : `${formatLabel(name)} arms`, dateRange: caption },
      i === 0 && headlines[name].map((headline) => h("p", null, headline)),
      createTable(headers, rows),
    ),
  );
  const chart = createLineChart(seriesList, {
    x: { label: "Evaluations", step: 1 },
    formatValue: formatFixed,
  });
  return [
    mainCard,
    createCard({ title: "Mean development yield", dateRange: caption }, chart),
    otherCards,
  ];
}

/**
 * @param {Comparison} comparison
 * @param {import("#page/jobs/view.js").ResultContext} context
 */
export function renderComparison(comparison, { job, form }) {
  const extendComparison = () => {
    form.writeBody({ ...job.request, extend: comparison.comparison ?? job.id, rescore: null });
    form.focusField("seeds");
  };
  return [
    createDataNotices(comparison),
    h(
      "div.controls",
      null,
      createButton("Extend", extendComparison),
      h(
        "small",
        null,
        "Add methods or seeds, open the holdout or rescore. Finished runs are reused.",
      ),
    ),
    Object.keys(comparison.tables).map((name) => renderTable(comparison, name)),
  ];
}
