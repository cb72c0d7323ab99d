// The tabs that use a finished run: backtests, orders and files.

/** @import { RunContext } from "#page/views/run/run.js" */
import { createJobView } from "#page/jobs/view.js";
import { createDataNotices } from "#page/results/common.js";
import { renderTargets } from "#page/results/orders.js";
import { createBacktestCards, h } from "#report/index.js";

const PORTFOLIO_FIELDS = ["portfolio", "top", "tracking_error", "benchmark_weights"];

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export function createBacktestView(context, signal) {
  const window = {
    is_required: true,
    description: "The dates to trade. Each backtest of holdout dates is logged as an opening.",
  };
  return createJobView(
    {
      command: "backtest",
      introduction: "Trades the run's score with the market's costs and trading rules.",
      usualFields: [
        "window",
        "capital",
        ...PORTFOLIO_FIELDS,
        "benchmark",
        "rebalance",
        "long_short",
      ],
      submitLabel: "Run the backtest",
      initialValues: { window: "development" },
      overrides: { window },
      runContext: context,
      opensHoldout: (body) => body.window !== "development",
      renderResult: (backtest) =>
        h(
          "div.cards",
          null,
          createBacktestCards(backtest, /** @type {any} */ (context.getRun().data)),
        ),
    },
    signal,
  );
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export function createOrderView(context, signal) {
  const { datasets, settings } = context.getRun();
  const intraday = String(settings.intraday) === String(datasets) ? [] : settings.intraday;
  const overrides = {
    data: { description: "Bars up to the latest date. Replace the upload, or choose a newer one." },
    holdings: {
      description:
        "A file with `symbol`, `shares` and optionally `cash`. Without one, you start from cash.",
    },
    as_of: { description: "The date or time of these orders, as in 2025-06-30. Default: now." },
  };
  return createJobView(
    {
      command: "apply",
      introduction:
        "Scores the newest bar, and computes the orders from your holdings to the targets.",
      usualFields: ["data", "holdings", "cash", "as_of", "capital", ...PORTFOLIO_FIELDS],
      submitLabel: "Compute the orders",
      initialValues: { data: datasets, joins: settings.joins, intraday },
      overrides,
      runContext: context,
      renderResult: renderTargets,
    },
    signal,
  );
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export function createExportView(context, signal) {
  const { steps } = context.getRun();
  const description = steps
    ? "A walk-forward exports its out-of-sample scores."
    : "python is a standalone module, parquet has the factor values, and csv is the factor table.";
  return createJobView(
    {
      command: "export",
      introduction:
        "Writes the factors and their combination for other software. The holdout stays as it is.",
      usualFields: ["to", "combination"],
      submitLabel: "Export",
      initialValues: { to: steps ? "parquet" : "python" },
      overrides: { to: { description, ...(steps && { choices: ["parquet"] }) } },
      runContext: context,
      renderResult: createDataNotices,
    },
    signal,
  );
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export const createReportFileView = (context, signal) =>
  createJobView(
    {
      command: "report",
      introduction: "Writes the report as one HTML file, which opens without this server.",
      usualFields: ["title", "sheets"],
      submitLabel: "Write the report",
      runContext: context,
      renderResult: createDataNotices,
    },
    signal,
  );
