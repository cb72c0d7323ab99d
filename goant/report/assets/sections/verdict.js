// The top of a report: the verdict, the windows that it rests on, and the main results.

/** @import { Report, Settings, Verdict } from "#report/types.js" */
import { createNotices, createTiles } from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import {
  formatCount,
  formatFixed,
  formatIc,
  formatInteger,
  formatPercent,
  formatSigned,
} from "#report/format.js";
import { summarizeReturns } from "#report/portfolio/rates.js";
import {
  describeLead,
  findStrongestBaseline,
  getTestedWindow,
} from "#report/sections/baselines.js";
import { formatRange } from "#report/windows.js";

/**
 * @param {object} run
 * @param {Settings} run.settings
 * @param {{symbols: number} | null} [run.data]
 * @param {string[]} run.datasets
 * @param {string} [run.method]
 */
export function createMetadataLine({ settings, data, datasets, method }) {
  const items = compactList(
    datasets.slice(0, 3).join(", ") +
      (datasets.length > 3 ? ` and ${datasets.length - 3} more` : ""),
    data && formatCount(data.symbols, "symbol"),
    settings.universe && `universe ${settings.universe}`,
    settings.bar && `${settings.bar} bars`,
    `horizon ${formatCount(settings.horizon, "bar")}`,
    settings.label && `label ${settings.label}`,
    settings.neutralize.length > 0 && `neutral to ${settings.neutralize.join(", ")}`,
    settings.max_turnover ? `turnover up to ${formatPercent(settings.max_turnover)}` : null,
    method && [
      `method ${method}`,
      settings.objective && `objective ${settings.objective}`,
      `seed ${settings.seed}`,
    ],
  );
  return h(
    "p.metadata",
    null,
    items.map((text) => h("span", null, text)),
  );
}

/** @param {Verdict} verdict */
export function createVerdictPanel({ tone, headline, details }) {
  return h(
    `div.verdict.${tone}`,
    null,
    h("span.overline", null, "Verdict"),
    h("h2", null, headline),
    details.map((line) => h("p", null, line)),
  );
}

/** @param {{data?: {simulated: boolean} | null}} report */
export const createSimulationNotice = ({ data }) =>
  data?.simulated &&
  h(
    "p.warning",
    null,
    h("strong", null, "Simulated market. "),
    "These results do not apply to a real market.",
  );

/** @param {Report} report */
function createTimeline({
  data,
  holdout,
  holdout_openings: openingCount,
  walk_forward: walkForward,
  budget,
}) {
  const lastStep = walkForward?.steps.at(-1);
  const lastOpenedDate = holdout?.window.last ?? (lastStep?.in_holdout ? lastStep.test.last : null);
  /** @type {(className: string, title: string, dates: string, meaning: string) => HTMLElement} */
  const createSegment = (className, title, dates, meaning) =>
    h("li", { class: className }, h("strong", null, title), ` ${dates}`, h("small", null, meaning));
  let use = budget
    ? "Mined and fitted here, so its figures are in sample."
    : "The formulas are scored here.";
  if (walkForward)
    use = `Tested from ${walkForward.steps[0].test.first}, by models fitted on earlier dates.`;
  const { holdout_from: first } = data;
  const unopened = openingCount
    ? "Opened, but with no result here."
    : "Sealed: nothing here reads these dates.";
  return h(
    "ol.timeline",
    null,
    createSegment("development", "Development", formatRange(data.development), use),
    first &&
      (lastOpenedDate
        ? createSegment(
            "opened",
            "Holdout",
            formatRange({ first: holdout?.window.first ?? first, last: lastOpenedDate }),
            "Opened: its figures are out of sample.",
          )
        : createSegment("sealed", "Holdout", `from ${first}`, unopened)),
  );
}

/** @param {Report} report Only out-of-sample figures lead a report. */
function createResultTiles(report) {
  const windowName = getTestedWindow(report);
  if (!windowName) return null;
  const metrics = report.walk_forward
    ? report.walk_forward.totals[windowName]
    : report.model?.holdout;
  const [baseline, backtest] = [
    findStrongestBaseline(report),
    report.backtests?.[windowName]?.backtest,
  ];
  const returns = backtest && summarizeReturns(backtest, report.data);
  const factors = report.holdout?.factors ?? [];
  const confirmed = factors.filter((factor) => factor.confirmed);
  const where = windowName === "holdout" ? "holdout" : "out of sample";
  return createTiles([
    metrics && [
      `Model's rank IC, ${where}`,
      formatIc(metrics.rank_ic),
      `ICIR ${formatFixed(metrics.icir)}, t ${formatFixed(metrics.t_stat, 1)}`,
    ],
    baseline && [
      `Lead in rank IC, ${where}`,
      formatSigned(baseline.lead.rank_ic, 3),
      `over ${baseline.name}: ${describeLead(baseline.lead)}`,
    ],
    returns && [
      `Excess ${returns.period}, ${where}`,
      returns.excess,
      `after costs; information ratio ${formatFixed(backtest.information_ratio)}`,
    ],
    factors.length > 0 && [
      "Factors confirmed, holdout",
      `${formatInteger(confirmed.length)} of ${formatInteger(factors.length)}`,
      confirmed.length > 0 &&
        `${formatInteger(confirmed.filter((factor) => factor.net_return > 0).length)} of those cover their costs`,
    ],
  ]);
}

/** @param {Report} report */
export function createVerdictSection(report) {
  return h(
    "section",
    { "data-view": "verdict" },
    createVerdictPanel(report.verdict),
    createSimulationNotice(report),
    report.data && [createResultTiles(report), createTimeline(report)],
    createNotices(
      `${formatCount(report.warnings.length, "warning")} about the data`,
      report.warnings,
    ),
  );
}
