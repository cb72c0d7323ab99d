// What costs leave of each factor's return.

/** @import { Metrics, Report, WindowName } from "#report/types.js" */
import { AMBER, LIGHT_GRAY, TEAL } from "#report/charts/colors.js";
import { createLegend } from "#report/charts/legend.js";
import { computeDomainWithZero } from "#report/charts/scales.js";
import { createScatterChart } from "#report/charts/scatter.js";
import { createCard } from "#report/components.js";
import { h, setChildren } from "#report/dom.js";
import { getFactorName, getSheetParameters } from "#report/factors/factor.js";
import { formatCount, formatInteger, formatPercentTick, formatTick } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { setParameters } from "#report/route.js";
import { clampValue } from "#report/statistics.js";
import { createWindowTabs, formatDateRange, getReturnUnit } from "#report/windows.js";

/** @param {readonly Metrics[]} rows */
const formatProfitableCount = (rows) =>
  formatInteger(rows.filter((row) => row.net_return > 0).length);

/** @param {Report} report */
function describeProfits({ factors, holdout }) {
  const development = `${formatProfitableCount(factors)} of ${formatCount(factors.length, "factor")}`;
  if (!holdout) {
    return `Costs leave a profit in ${development} on the development window. That is in sample, so expect fewer on later dates.`;
  }
  return `Costs leave a profit in ${formatProfitableCount(holdout.factors)} of ${formatCount(factors.length, "factor")} on the holdout, and in ${formatProfitableCount(factors)} on the development window, which is in sample.`;
}

/**
 * @param {readonly Metrics[]} rows
 * @param {ReturnType<typeof getReturnUnit>} unit
 * @returns {import("#report/charts/scatter.js").ScatterData<number>}
 */
function buildCostsData(rows, unit) {
  const radius = clampValue(45 / Math.sqrt(rows.length), 1.8, 5);
  const [gross, profit, loss] = [LIGHT_GRAY, TEAL, AMBER].map((color) => ({ color, radius }));
  const points = [
    ...rows.map((row, item) => ({
      x: row.turnover,
      y: row.gross_return * unit.scale,
      style: gross,
      item,
    })),
    ...rows.map((row, item) => ({
      x: row.turnover,
      y: row.net_return * unit.scale,
      style: row.net_return > 0 ? profit : loss,
      item,
    })),
  ];
  return {
    points,
    x: {
      label: "Turnover, part of the portfolio a bar",
      format: formatPercentTick,
      domain: computeDomainWithZero(points.map((point) => point.x)),
    },
    y: {
      label: `Return ${unit.name}`,
      format: (value) => formatTick(value) + unit.suffix,
      domain: computeDomainWithZero(points.map((point) => point.y)),
    },
    stems: rows.map((row) => [
      row.turnover,
      row.gross_return * unit.scale,
      row.net_return * unit.scale,
    ]),
  };
}

/**
 * @param {Report} report
 * @param {WindowName} windowName
 */
function createCostsChart(report, windowName) {
  const unit = getReturnUnit(report, windowName);
  /** @type {readonly Metrics[]} */
  const rows = windowName === "holdout" && report.holdout ? report.holdout.factors : report.factors;
  return createScatterChart(() => buildCostsData(rows, unit), {
    renderTooltip: (index) => {
      const [factor, row] = [report.factors[index], rows[index]];
      const returns = `gross ${unit.formatReturn(row.gross_return)} · net ${unit.formatReturn(row.net_return)}`;
      return [
        h("strong", null, `${getFactorName(factor)} · ${returns}`),
        renderFormula(factor.formula),
      ];
    },
    onClick: (index) =>
      setParameters({ ...getSheetParameters(report.factors[index]), sheet: windowName }),
    height: 380,
  });
}

/**
 * @param {Report} report
 * @param {AbortSignal} [signal]
 */
export function createCostsCard(report, signal) {
  const [dateRange, chart] = [h("span"), h("div")];
  /** @param {WindowName} windowName */
  const showWindow = (windowName) => {
    setChildren(dateRange, formatDateRange(report, windowName));
    setChildren(chart, createCostsChart(report, windowName));
  };
  const controls = createWindowTabs(
    report.holdout ? ["development", "holdout"] : ["development"],
    showWindow,
    signal,
  );
  const legend = createLegend([
    { name: "Gross", color: LIGHT_GRAY },
    { name: "Net, a profit", color: TEAL },
    { name: "Net, a loss", color: AMBER },
  ]);
  return createCard(
    { title: "Gross against net, by turnover", dateRange, controls, note: describeProfits(report) },
    chart,
    legend,
  );
}
