// The correlations between factors.

/** @import { Report } from "#report/types.js" */
import { DIVERGING_COLORMAP } from "#report/charts/colors.js";
import { createHeatmap, createHeatmapCell } from "#report/charts/heatmap.js";
import { createColorBar } from "#report/charts/legend.js";
import { createCard } from "#report/components.js";
import { h } from "#report/dom.js";
import { getFactorName, getSheetParameters } from "#report/factors/factor.js";
import { formatFixed, formatInteger, formatSigned } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { setParameters } from "#report/route.js";
import { formatDateRange } from "#report/windows.js";

const MAX_LABELED_FACTORS = 7;

/**
 * @param {string[]} names
 * @param {(row: number, column: number) => number} getValue
 */
function createLabeledTable(names, getValue) {
  /** @param {string} name */
  const createHeader = (name) => h("th", { title: name }, name);
  const rows = names.map((name, row) => {
    const values = names.map((_, column) => getValue(row, column));
    return h(
      "tr",
      null,
      createHeader(name),
      values.map((value) => createHeatmapCell(formatFixed(value), value)),
    );
  });
  return h(
    "table.heatmap-table.correlations",
    null,
    h("tr", null, h("th"), names.map(createHeader)),
    rows,
  );
}

/** @param {number[][]} matrix Symmetric. Its diagonal is left out. */
function summarizeMagnitudes(matrix) {
  let [sum, max] = [0, 0];
  matrix.forEach((row, i) => {
    for (let j = 0; j < i; j++) {
      sum += Math.abs(row[j]);
      max = Math.max(max, Math.abs(row[j]));
    }
  });
  return { mean: (2 * sum) / (matrix.length * (matrix.length - 1)), max };
}

/** @param {Report} report */
export function createCorrelationCard(report) {
  const { order, matrix } = report.correlation;
  const factors = order.map((index) => report.factors[index]);
  /** @type {(row: number, column: number) => number} */
  const getCorrelation = (row, column) => matrix[order[row]][order[column]];
  /** @type {Parameters<typeof createHeatmap>[2]} */
  const renderTooltip = (row, column) => [
    h("strong", null, `Correlation ${formatSigned(getCorrelation(row, column))}`),
    [factors[row], factors[column]].map((factor) => [
      h("small", null, getFactorName(factor)),
      renderFormula(factor.formula),
    ]),
  ];
  const chart =
    order.length > MAX_LABELED_FACTORS
      ? createHeatmap(order.length, getCorrelation, renderTooltip, (row) =>
          setParameters(getSheetParameters(factors[row])),
        )
      : createLabeledTable(factors.map(getFactorName), getCorrelation);
  const { mean, max } = summarizeMagnitudes(matrix);
  const scope =
    order.length < report.factors.length
      ? `The best ${formatInteger(order.length)} factors`
      : "All factors";
  const note = `${scope}, with similar ones side by side. The mean absolute correlation is ${formatFixed(mean)}, and the largest ${formatFixed(max)}.`;
  return createCard(
    {
      title: "Correlation between factors",
      dateRange: formatDateRange(report, "development"),
      note,
    },
    chart,
    h("div.legend", null, createColorBar(DIVERGING_COLORMAP, "−1", "+1", "Rank correlation")),
  );
}
