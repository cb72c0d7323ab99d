// A backtest's cards: its result, years and capacity.

/** @import { Backtest, MarketData, Series } from "#report/types.js" */
import { GRAY, LIGHT_TEAL, TEAL } from "#report/charts/colors.js";
import { createCard, createGroupedTable, createTiles } from "#report/components.js";
import { h } from "#report/dom.js";
import {
  formatBasisPoints,
  formatCount,
  formatFixed,
  formatInteger,
  formatLabel,
  formatPercent,
  formatSignedPercent,
} from "#report/format.js";
import { getTotalPeriod, sumCosts, summarizeReturns } from "#report/portfolio/rates.js";
import {
  createAttributionCards,
  createPercentChart,
  createPhasesCard,
  createTrackingErrorCard,
} from "#report/portfolio/risk.js";
import { formatDateRange, renderReturn } from "#report/windows.js";

/** @param {Series} returns */
function compoundReturns(returns) {
  let equity = 1;
  return returns.map((value) => {
    equity *= 1 + (value ?? 0);
    return equity - 1;
  });
}

/**
 * @param {Backtest} backtest
 * @param {MarketData} data
 * @param {string} dateRange
 * @param {boolean} isInSample
 */
function createResultCard(backtest, data, dateRange, isInSample) {
  const { daily, settings, phases } = backtest;
  const { period, net, excess, costs } = summarizeReturns(backtest, data);
  const seriesList = [
    { name: "After costs", color: TEAL, ys: compoundReturns(daily.return) },
    {
      name: "With no costs or trading rules",
      color: LIGHT_TEAL,
      thin: true,
      ys: compoundReturns(daily.gross),
    },
    {
      name: formatLabel(backtest.benchmark_name),
      color: GRAY,
      thin: true,
      ys: compoundReturns(daily.benchmark),
    },
  ];
  const note = [
    `${formatLabel(backtest.rule)}, rebalanced every ${formatCount(settings.rebalance, "bar")}, with a capital of ${formatInteger(settings.capital)}. The curves compound.`,
    phases.length > 1
      ? `Figures are means over ${phases.length} rebalance phases; the curves are the first phase's.`
      : "",
    ...backtest.notes,
  ].join(" ");
  return createCard(
    { title: "Backtest", dateRange, note, wide: true },
    isInSample &&
      h(
        "p.warning",
        null,
        h("strong", null, "In sample. "),
        "The formulas were mined and weighted on these dates, so these results are optimistic.",
      ),
    createTiles([
      [
        `Excess ${period}, after costs`,
        excess,
        `information ratio ${formatFixed(backtest.information_ratio)}`,
      ],
      [`Return ${period}, after costs`, net, `Sharpe ratio ${formatFixed(backtest.sharpe)}`],
      [
        `Costs ${period}`,
        costs,
        data.intraday ? "the mean of daily costs" : "the sum of daily costs",
      ],
      [
        "Worst drawdown",
        formatPercent(backtest.drawdown, 1),
        `of the excess, ${formatPercent(backtest.excess_drawdown, 1)}`,
      ],
    ]),
    createPercentChart(daily.days, seriesList, { height: 290 }),
  );
}

/**
 * Compounded returns and costs do not add up, so the costs have columns of their own that do.
 * @param {Backtest} backtest
 * @param {MarketData} data
 * @param {string} dateRange
 */
function createYearsCard({ years }, { intraday }, dateRange) {
  const formatValue = intraday ? formatBasisPoints : formatSignedPercent;
  const rows = years.map((row) => [
    String(row.year),
    formatInteger(row.days),
    ...[row.return, row.benchmark, row.excess].map((value) => renderReturn(value)),
    formatPercent(row.drawdown, 1),
    ...[row.gross, -sumCosts(row), row.net].map((value) =>
      renderReturn(intraday ? value / row.days : value, formatValue),
    ),
  ]);
  const groups = [
    { title: "", headers: ["Year", "Days"] },
    { title: "Compounded, after costs", headers: ["Return", "Benchmark", "Excess", "Drawdown"] },
    {
      title: intraday ? "Mean of daily returns" : "Sum of daily returns",
      headers: ["Gross", "Costs", "Net"],
    },
  ];
  const note =
    "Each row covers that year's days in the window. Gross and costs add up to net, which differs from the compounded return. Costs are fees, tax, spread, impact, borrowing and blocked orders.";
  return createCard(
    { title: "By year", dateRange, note, wide: true },
    createGroupedTable(groups, rows),
  );
}

/**
 * @param {Backtest} backtest
 * @param {string} dateRange
 */
function createCapacityCard(backtest, dateRange) {
  const rows = backtest.capacity.map((row) => [
    formatInteger(row.capital),
    renderReturn(row.return),
    renderReturn(row.excess),
    formatPercent(row.impact, 1),
    formatPercent(row.invested),
  ]);
  const period = getTotalPeriod(backtest);
  const groups = [
    { title: "", headers: ["Capital"] },
    { title: `Compounded, after costs, ${period}`, headers: ["Return", "Excess"] },
    { title: `Sum of days, ${period}`, headers: ["Market impact"] },
    { title: "Mean", headers: ["Invested"] },
  ];
  const note = "The same target weights, in funds of other sizes.";
  return (
    rows.length > 0 &&
    createCard({ title: "Capacity", dateRange, note, wide: true }, createGroupedTable(groups, rows))
  );
}

/**
 * Returns the cards of `backtest`, for a `div.cards`.
 * @param {Backtest} backtest
 * @param {MarketData} data
 */
export function createBacktestCards(backtest, data, isInSample = backtest.in_sample) {
  const dateRange =
    formatDateRange({ data }, backtest.window, backtest) + (isInSample ? ", in sample" : "");
  return [
    createResultCard(backtest, data, dateRange, isInSample),
    createYearsCard(backtest, data, dateRange),
    createPhasesCard(backtest, dateRange),
    createTrackingErrorCard(backtest, dateRange),
    createAttributionCards(backtest, dateRange),
    createCapacityCard(backtest, dateRange),
  ];
}
