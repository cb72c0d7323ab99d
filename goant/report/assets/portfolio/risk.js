// A backtest's rebalance phases, tracking error and attribution.

/** @import { LineSeries } from "#report/charts/types.js" */
/** @import { Backtest, Series } from "#report/types.js" */
import { AMBER, GRAY, INDIGO, LIGHT_TEAL, TEAL } from "#report/charts/colors.js";
import { createLineChart } from "#report/charts/line.js";
import { createCard, createTable } from "#report/components.js";
import {
  formatCount,
  formatFixed,
  formatLabel,
  formatPercent,
  formatPercentTick,
  formatSigned,
  formatSignedPercent,
} from "#report/format.js";
import { getTotalPeriod } from "#report/portfolio/rates.js";
import { computeRollingMean, computeRunningSum, computeSum } from "#report/statistics.js";
import { renderReturn } from "#report/windows.js";

const TRACKING_ERROR_DAYS = 60;

/**
 * @param {string[]} days
 * @param {Omit<LineSeries, "xs">[]} seriesList
 */
export function createPercentChart(
  days,
  seriesList,
  { height = 230, formatValue = formatSignedPercent } = {},
) {
  const xs = days.map(Date.parse);
  const options = { x: { dates: true }, y: { format: formatPercentTick }, formatValue, height };
  return createLineChart(
    seriesList.map((series) => ({ xs, ...series })),
    options,
  );
}

/**
 * @param {Backtest} backtest
 * @param {string} dateRange
 */
export function createPhasesCard(backtest, dateRange) {
  const {
    daily,
    phases,
    phase_range: { excess, information_ratio: ratio },
  } = backtest;
  const seriesList = daily.phase_excess.map((returns, i) => ({
    name: `Phase ${phases[i].phase}`,
    color: i ? LIGHT_TEAL : TEAL,
    thin: i > 0,
    hideInLegend: true,
    ys: computeRunningSum(returns),
  }));
  const note =
    phases.length > 1
      ? `Sums of daily returns after costs. Each phase rebalances on other bars. Their compounded excess is ${formatSignedPercent(excess.min)} to ${formatSignedPercent(excess.max)} ${getTotalPeriod(backtest)}, and their information ratio ${formatFixed(ratio.min)} to ${formatFixed(ratio.max)}.`
      : "The sum of daily returns after costs, less the benchmark's.";
  return createCard(
    { title: "Cumulative excess by rebalance phase", dateRange, note },
    createPercentChart(daily.days, seriesList.toReversed()),
  );
}

/**
 * @param {Backtest} backtest
 * @param {string} dateRange
 */
export function createTrackingErrorCard(backtest, dateRange) {
  const { daily, settings } = backtest;
  const dayCount = Math.min(TRACKING_ERROR_DAYS, Math.ceil(daily.days.length / 2));
  /** @type {(values: Series, scale: number) => Series} */
  const computeRollingRoot = (values, scale) =>
    computeRollingMean(
      values.map((value) => value && value ** 2),
      dayCount,
    ).map((mean) => mean && Math.sqrt(scale * Math.abs(mean)));
  const seriesList = [
    {
      name: "Realised",
      color: TEAL,
      ys: computeRollingRoot(daily.phase_excess[0], daily.days_per_year),
    },
    { name: "Predicted", color: AMBER, ys: computeRollingRoot(daily.predicted_tracking_error, 1) },
  ];
  const target = settings.tracking_error
    ? `, for a target of ${formatPercent(settings.tracking_error, 1)}`
    : "";
  const note = `Annual rates over the previous ${formatCount(dayCount, "day")}. Over the whole window, ${formatPercent(backtest.tracking_error, 1)} is realised and ${formatPercent(backtest.predicted_tracking_error, 1)} predicted${target}.`;
  return createCard(
    { title: "Tracking error", dateRange, note },
    createPercentChart(daily.days, seriesList, { formatValue: (value) => formatPercent(value, 1) }),
  );
}

/**
 * @param {Backtest} backtest
 * @param {string} dateRange
 */
export function createAttributionCards(backtest, dateRange) {
  const { attribution, daily } = backtest;
  const styleNames = attribution.filter((row) => row.exposure !== null).map((row) => row.source);
  const styleReturns = daily.days.map((_, i) =>
    computeSum(styleNames.map((name) => daily[name][i])),
  );
  const seriesList = [
    { name: "Selection", color: TEAL, ys: computeRunningSum(daily.selection) },
    { name: "Styles and market", color: INDIGO, ys: computeRunningSum(styleReturns) },
    { name: "Industries", color: AMBER, ys: computeRunningSum(daily.industries) },
    { name: "Trading", color: GRAY, ys: computeRunningSum(daily.trading) },
  ];
  const rows = attribution.map((row) => [
    formatLabel(row.source),
    formatSigned(row.exposure),
    renderReturn(row.return),
    formatPercent(row.risk, 1),
    formatPercent(row.predicted_risk, 1),
  ]);
  const tableNote = `Returns are sums of daily excess returns, ${getTotalPeriod(backtest)}. Risks are annual, and add up to the tracking error. A style's exposure is in standard deviations.`;
  return [
    createCard(
      {
        title: "Cumulative excess by source",
        dateRange,
        note: "Sums of daily returns. Trading is costs, and fills at prices other than the close.",
      },
      createPercentChart(daily.days, seriesList, { height: 350 }),
    ),
    createCard(
      { title: "Return and risk by source", dateRange, note: tableNote },
      createTable(["Source", "Exposure", "Return", "Risk", "Predicted risk"], rows),
    ),
  ];
}
