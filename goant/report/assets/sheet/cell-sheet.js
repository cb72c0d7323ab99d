// A cell whose elite is not locked: why not, and the factor that it leads to.

/** @import { Cell, Report } from "#report/types.js" */
import { createBadge, createCard } from "#report/components.js";
import { h } from "#report/dom.js";
import { getFactorName, getSheetParameters, isBlend } from "#report/factors/factor.js";
import { formatCount, formatFixed, formatSigned } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { createLink } from "#report/route.js";
import { createFormulaHeader, createMetricTiles } from "#report/sheet/header.js";
import { formatDateRange } from "#report/windows.js";

/**
 * @param {Report} report
 * @param {Cell} cell
 */
function createReasonCard(report, { nearest, elite_score: score }) {
  const factor = report.factors.find(({ number }) => number === nearest?.number);
  const [name, correlation] = [factor && getFactorName(factor), formatSigned(nearest?.correlation)];
  const reason = nearest?.displaced
    ? `It correlates at ${correlation} with ${name}, which scores ${formatFixed(factor?.score)} against its ${formatFixed(score)}. Of similar formulas, only the best is locked.`
    : [
        `It scores ${formatFixed(score)}, and a factor needs ${formatFixed(report.quality_floor)}.`,
        factor &&
          ` The most similar locked factor is ${name}, with a correlation of ${correlation}.`,
      ];
  const otherTitle =
    score > 0 && score >= (report.quality_floor ?? 0)
      ? "Not locked yet"
      : "Below the quality floor";
  const title = nearest?.displaced ? `Displaced by ${name}` : otherTitle;
  return createCard(
    { title, dateRange: formatDateRange(report, "development") },
    h("p", null, reason),
    factor && [
      renderFormula(factor.formula),
      h("p", null, createLink(getSheetParameters(factor), `Open factor ${name}`)),
    ],
  );
}

/**
 * @param {Report} report
 * @param {Cell} cell
 */
export function createCellSheet(report, cell) {
  const { trial } = cell;
  const badges = [
    isBlend(cell) && createBadge("blend", "blend"),
    createBadge(`${formatCount(cell.visits, "trial")} in its cell`),
  ];
  return (
    trial && [
      createFormulaHeader(report, { ...cell, ...trial }, badges),
      createReasonCard(report, cell),
      h("p.date-range", null, formatDateRange(report, "development")),
      createMetricTiles(report, "development", trial),
    ]
  );
}
