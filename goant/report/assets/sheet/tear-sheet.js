// A factor's tear sheet.

/** @import { Factor, Report, WindowName } from "#report/types.js" */
import { createBadge, createEmptyState, createTabs } from "#report/components.js";
import { h } from "#report/dom.js";
import {
  createConfirmationBadge,
  getFactorIndex,
  getHoldoutMetrics,
  isBlend,
} from "#report/factors/factor.js";
import { formatCount } from "#report/format.js";
import { getChoice, setParameters } from "#report/route.js";
import { createFormulaHeader, createMetricTiles } from "#report/sheet/header.js";
import { createCumulativeIcCard, createDecayCard, createIcCards } from "#report/sheet/ic.js";
import { createQuantileCards } from "#report/sheet/quantiles.js";
import {
  createDisplacedCard,
  createLineageCard,
  createSimilarityCards,
} from "#report/sheet/relations.js";
import { formatDateRange, WINDOW_NAMES } from "#report/windows.js";

/**
 * @param {Report} report
 * @param {WindowName} windowName
 * @param {number} factorIndex
 */
function createChartCards(report, windowName, factorIndex) {
  const { days = [], periods = [], sheets = [] } = report.windows?.[windowName] ?? {};
  const [sheet, resemblances] = [sheets[factorIndex], report.resemblances?.[factorIndex]];
  /** @param {string} reason */
  const createPlaceholder = (reason) => h("div.card.wide", null, createEmptyState(reason));
  if (!(sheet && resemblances)) {
    return createPlaceholder(
      report.problem ??
        `This report has charts for the best ${formatCount(sheets.length, "factor")} only.`,
    );
  }
  if (sheet.daily_ic.every((ic) => ic === null)) {
    return createPlaceholder(
      "It has no IC on any day of this window: its values are missing, or the same for every member.",
    );
  }
  const [dateRange, { horizon }] = [formatDateRange(report, windowName), report.settings];
  return [
    createCumulativeIcCard(report, factorIndex),
    createIcCards(days, sheet, dateRange),
    createQuantileCards(periods, sheet, horizon, dateRange),
    createDecayCard(sheet, horizon, dateRange),
    createSimilarityCards(report, resemblances),
  ];
}

/**
 * The URL's `sheet` selects the window.
 * @param {Report} report
 * @param {Factor} factor
 */
export function createTearSheet(report, factor) {
  const [factorIndex, holdoutMetrics] = [
    getFactorIndex(report, factor),
    getHoldoutMetrics(report, factor),
  ];
  /** @type {WindowName[]} */
  const windowNames = holdoutMetrics ? ["development", "holdout"] : ["development"];
  const windowName = getChoice("sheet", windowNames);
  const metrics = (windowName === "holdout" && holdoutMetrics) || factor;
  const tabOptions = windowNames.map((name) => [name, WINDOW_NAMES[name]]);
  const tabs =
    holdoutMetrics &&
    createTabs(tabOptions, windowName, (sheet) => setParameters({ sheet }, { replace: true }));
  return [
    createFormulaHeader(report, factor, [
      holdoutMetrics && createConfirmationBadge(holdoutMetrics),
      isBlend(factor) && createBadge(`blend of #${factor.parents?.join(" and #")}`, "blend"),
    ]),
    h(
      "div.space-between",
      null,
      h("p.date-range", null, formatDateRange(report, windowName)),
      tabs,
    ),
    createMetricTiles(
      report,
      windowName,
      metrics,
      report.windows?.[windowName]?.sheets[factorIndex],
    ),
    h(
      "div.cards",
      null,
      createChartCards(report, windowName, factorIndex),
      createDisplacedCard(report, factor),
      createLineageCard(report, factor),
    ),
  ];
}
