// The steps of a walk-forward.

/** @import { IcMetrics, Report, WalkForward } from "#report/types.js" */
import { createCard, createTable } from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import { formatFixed, formatIc, formatInteger, formatPercent } from "#report/format.js";
import { createSection } from "#report/sections/section.js";
import { formatRange, WINDOW_NAMES } from "#report/windows.js";

/** @param {IcMetrics & {days: number}} metrics */
const formatMetrics = (metrics) => [
  formatInteger(metrics.days),
  formatIc(metrics.rank_ic),
  formatFixed(metrics.icir),
  formatIc(metrics.neutral_rank_ic),
  formatFixed(metrics.t_stat, 1),
];

/**
 * @param {Report} report
 * @param {WalkForward} walkForward
 */
export function createStepsSection(report, { steps, totals, theme_names: themeNames }) {
  const totalRows = Object.entries(totals).map(([name, metrics]) => {
    const isShown =
      metrics && (name === "combined" || (totals.holdout && totals.development?.days));
    return isShown
      ? {
          cells: [
            "",
            "",
            h("strong", null, WINDOW_NAMES[name] ?? "All steps"),
            ...formatMetrics(metrics),
          ],
        }
      : null;
  });
  const rows = [
    ...steps.map((step) => [
      `${step.number}${step.in_holdout ? ", holdout" : ""}`,
      formatRange(step.train),
      formatRange(step.test),
      ...formatMetrics(step),
    ]),
    ...compactList(totalRows).map((row) => row.cells),
  ];
  const [first, last] = [steps[0], steps[steps.length - 1]];
  const suffix = report.data.simulated ? ", simulated" : "";
  const themeRows = themeNames.map((name) => [
    name,
    ...steps.map((step) => formatPercent(step.themes[name])),
  ]);
  const cards = [
    createCard(
      {
        title: "Result of each step",
        dateRange: `Out of sample, ${formatRange({ first: first.test.first, last: last.test.last })}${suffix}`,
        note: "Neutral IC is what remains after size, volatility and reversal.",
        wide: true,
      },
      createTable(
        ["Step", "Trained on", "Tested on", "Days", "Rank IC", "ICIR", "Neutral IC", "t"],
        rows,
        3,
      ),
    ),
    themeRows.length > 0 &&
      createCard(
        {
          title: "Share of each theme in each step's model",
          dateRange: `Each step's training dates, up to ${last.train.last}${suffix}`,
          wide: true,
        },
        createTable(["Theme", ...steps.map((step) => `Step ${step.number}`)], themeRows),
      ),
  ];
  const summary = `Each step is a search of its own, mined and fitted before its test period. Together they spent ${formatInteger(report.spent)} evaluations.`;
  return createSection(
    { view: "search", title: "The search, step by step", summary },
    h("div.cards", null, cards),
  );
}
