// The model as a portfolio, in each window.

/** @import { Report, WindowName } from "#report/types.js" */
import { createEmptyState } from "#report/components.js";
import { h, setChildren } from "#report/dom.js";
import { createBacktestCards } from "#report/portfolio/backtest.js";
import { createSection } from "#report/sections/section.js";
import { createWindowTabs } from "#report/windows.js";

/**
 * @param {Report} report
 * @param {NonNullable<Report["backtests"]>} backtests
 * @param {AbortSignal} [signal]
 */
export function createPortfolioSection(report, backtests, signal) {
  const cards = h("div.cards");
  /** @param {WindowName} windowName */
  const showWindow = (windowName) => {
    const { backtest, problem } = backtests[windowName] ?? {};
    const isInSample = windowName === "development" && !report.walk_forward;
    setChildren(
      cards,
      backtest
        ? createBacktestCards(backtest, report.data, isInSample)
        : h("div.card.wide", null, createEmptyState(problem)),
    );
  };
  const controls = createWindowTabs(
    /** @type {WindowName[]} */ (Object.keys(backtests)),
    showWindow,
    signal,
  );
  const summary =
    "The model's score, traded with the default settings, under the market's rules and costs.";
  return createSection({ view: "portfolio", title: "The portfolio", summary, controls }, cards);
}
