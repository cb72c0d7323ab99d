// The top of a tear sheet: the formula, its badges and its main figures.

/** @import { Child } from "#report/dom-types.js" */
/** @import { GateResult, Metrics, Report, Sheet, WindowName } from "#report/types.js" */
import { createBadge, createTiles } from "#report/components.js";
import { h } from "#report/dom.js";
import { createGateBadge, listUnmetRequirements } from "#report/factors/factor.js";
import { appendUnit, formatFixed, formatIc, formatPercent, formatPValue } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { renderThemeName } from "#report/theme-colors.js";
import { getReturnUnit, renderReturn } from "#report/windows.js";

/**
 * @param {Report} report
 * @param {GateResult & {formula: string, theme?: string}} trial
 * @param {Child} otherBadges
 */
export function createFormulaHeader(report, trial, otherBadges) {
  const requirements = listUnmetRequirements(report, trial);
  const weight = report.terms?.find((term) => term.formula === trial.formula)?.weight;
  return [
    h("div.formula-header", null, renderFormula(trial.formula)),
    h(
      "p.badges",
      null,
      trial.theme && createBadge(renderThemeName(report, trial.theme)),
      weight ? createBadge(`${formatPercent(Math.abs(weight), 2)} of the model`) : null,
      createGateBadge(report, trial),
      otherBadges,
      requirements.length > 0 &&
        h("small", null, `Not met on the development window: ${requirements.join("; ")}.`),
    ),
  ];
}

/**
 * @param {Report} report
 * @param {WindowName} windowName
 * @param {Metrics & {p_value?: number}} metrics
 * @param {Sheet} [sheet]
 */
export function createMetricTiles(report, windowName, metrics, sheet) {
  const unit = getReturnUnit(report, windowName);
  const { icir, positive_days: positiveDays } = sheet ?? metrics;
  /** @param {number | null} basisPoints */
  const formatCost = (basisPoints) => appendUnit(formatFixed(basisPoints, 1), " bp");
  return createTiles([
    ["Rank IC", formatIc(metrics.rank_ic), icir !== undefined && `ICIR ${formatFixed(icir)}`],
    [
      "t",
      formatFixed(metrics.t_stat, 1),
      metrics.p_value === undefined ? "Newey-West" : `corrected p ${formatPValue(metrics.p_value)}`,
    ],
    [
      "Score",
      formatFixed(metrics.score),
      positiveDays !== undefined && `IC > 0 on ${formatPercent(positiveDays)} of days`,
    ],
    ["Turnover", formatPercent(metrics.turnover), "of the portfolio a bar"],
    [
      `Net ${unit.name}`,
      renderReturn(metrics.net_return, unit.formatReturn),
      `gross ${unit.formatReturn(metrics.gross_return)}`,
    ],
    sheet && [
      "Break-even cost",
      formatCost(sheet.break_even_bp),
      `a trade costs ${formatCost(sheet.cost_bp)}`,
    ],
  ]);
}
