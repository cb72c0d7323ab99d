// A backtest's main figures, in the unit that suits its bars.

/** @import { Backtest, MarketData, Performance } from "#report/types.js" */
import { formatBasisPoints, formatSignedPercent } from "#report/format.js";
import { computeMean, computeSum } from "#report/statistics.js";
import { renderReturn } from "#report/windows.js";

/** @param {Performance} row */
export const sumCosts = (row) =>
  computeSum([row.fees, row.tax, row.spread, row.impact, row.borrow, row.blocked]);

/** @param {Backtest} backtest */
export const getTotalPeriod = (backtest) => (backtest.annualised ? "a year" : "in total");

/**
 * Intraday trading can lose nearly everything in weeks, so its figures are daily means.
 * @param {Backtest} backtest
 * @param {Pick<MarketData, "intraday">} data
 */
export function summarizeReturns(backtest, { intraday }) {
  const { daily } = backtest;
  const dayCount = backtest.annualised ? daily.days_per_year : backtest.days;
  const [net, costs] = intraday
    ? [backtest.net / dayCount, sumCosts(backtest) / dayCount]
    : [backtest.return, sumCosts(backtest)];
  const excess = intraday ? net - computeMean(daily.benchmark) : backtest.excess;
  const formatValue = intraday ? formatBasisPoints : formatSignedPercent;
  return {
    period: intraday ? "a day" : getTotalPeriod(backtest),
    net: renderReturn(net, formatValue),
    excess: renderReturn(excess, formatValue),
    costs: formatValue(costs).replace("+", ""),
  };
}
