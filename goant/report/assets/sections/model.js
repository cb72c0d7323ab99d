// The model against its baselines.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Comparison, Report, WindowName } from "#report/types.js" */
import { createBar } from "#report/charts/bar.js";
import { TEAL } from "#report/charts/colors.js";
import { createSwatch } from "#report/charts/legend.js";
import { createLineChart } from "#report/charts/line.js";
import {
  createBadge,
  createCard,
  createEmptyState,
  createGroupedTable,
} from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import {
  formatCount,
  formatFixed,
  formatIc,
  formatInteger,
  formatSigned,
  MISSING_VALUE,
} from "#report/format.js";
import { BASELINES, describeLead, getTestedWindow } from "#report/sections/baselines.js";
import { createSection } from "#report/sections/section.js";
import { computeMaxMagnitude, computeRunningSum } from "#report/statistics.js";
import { formatDateRange, WINDOW_NAMES } from "#report/windows.js";

/** @type {Record<string, string>} */
const MODEL_NAMES = { model: "boosted trees and a ridge", ridge: "a ridge" };
/** @type {Record<string, string>} */
const LEAD_TONES = { "model ahead": "good", "model behind": "bad" };

/** @param {Report} report Returns the model, and then each baseline that it has. */
function listContenders({ model, baselines = {}, walk_forward: walkForward }) {
  const formulaCount = model?.formulas ?? walkForward?.steps.at(-1)?.formulas;
  const description = walkForward
    ? "Mined and fitted anew for each step."
    : "What the portfolio below trades.";
  return [
    { key: "model", name: "The model", description, color: TEAL, formulaCount },
    ...Object.entries(BASELINES)
      .filter(([key]) => key in baselines)
      .map(([key, baseline]) => ({ key, ...baseline, formulaCount: baselines[key] })),
  ];
}

/** @type {(report: Report) => [WindowName, Comparison][]} */
const listComparisons = (report) =>
  /** @type {[WindowName, Comparison][]} */ (Object.entries(report.comparisons ?? {}));

/** @type {(report: Report, comparisons: [WindowName, Comparison][]) => string} */
const formatComparedDates = (report, comparisons) =>
  comparisons
    .map(([name, { days }]) =>
      formatDateRange(
        report,
        name,
        report.walk_forward && { first: days[0], last: days[days.length - 1] },
      ),
    )
    .join(" · ");

/**
 * @typedef {object} ColumnGroup
 * @property {string} title
 * @property {string[]} headers
 * @property {string} [className]
 * @property {(contender: ReturnType<typeof listContenders>[number]) => Child[]} renderCells
 */

/**
 * @param {string} title
 * @param {Comparison} comparison On the latest out-of-sample window.
 * @returns {ColumnGroup[]}
 */
function listTestedGroups(title, { scores }) {
  const ics = Object.values(scores).map((score) => score.rank_ic);
  const barOptions = {
    maxValue: computeMaxMagnitude(ics),
    centered: ics.some((ic) => (ic ?? 0) < 0),
  };
  /** @type {ColumnGroup["renderCells"]} */
  const renderMetrics = ({ key, color }) => {
    const { rank_ic: ic = null, icir, t_stat: t } = scores[key] ?? {};
    const bar = h(
      "span.value-bar",
      null,
      createBar(ic, { ...barOptions, color }),
      h("b", null, formatIc(ic)),
    );
    return [bar, formatFixed(icir), formatFixed(t, 1)];
  };
  /** @type {ColumnGroup["renderCells"]} */
  const renderLead = ({ key }) => {
    const lead = scores[key]?.lead;
    if (!lead) return ["", "", ""];
    const badge = createBadge(describeLead(lead), LEAD_TONES[describeLead(lead)]);
    return [formatSigned(lead.rank_ic, 3), formatFixed(lead.t_stat, 1), badge];
  };
  return [
    { title, headers: ["Rank IC", "ICIR", "t"], className: "holdout", renderCells: renderMetrics },
    { title: "The model's lead there", headers: ["Rank IC", "t", ""], renderCells: renderLead },
  ];
}

/**
 * @param {Report} report
 * @returns {ColumnGroup[]} Out-of-sample figures come first.
 */
function listColumnGroups(report) {
  const testedWindow = getTestedWindow(report);
  const windowGroups = listComparisons(report)
    .toReversed()
    .flatMap(([name, comparison]) => {
      const title = `${WINDOW_NAMES[name]}, ${name === "holdout" || report.walk_forward ? "out of" : "in"} sample`;
      if (name === testedWindow) return listTestedGroups(title, comparison);
      /** @type {ColumnGroup["renderCells"]} */
      const renderCells = ({ key }) => [
        formatIc(comparison.scores[key]?.rank_ic),
        formatFixed(comparison.scores[key]?.icir),
      ];
      return [{ title, headers: ["Rank IC", "ICIR"], renderCells }];
    });
  /** @type {ColumnGroup["renderCells"]} */
  const renderName = ({ name, color, description }) => [
    [h("strong", null, createSwatch(color), name), h("small", null, description)],
  ];
  const unopenedText = report.holdout_openings ? MISSING_VALUE : "sealed";
  /** @type {ColumnGroup} */
  const sealedGroup = {
    title: "Holdout",
    headers: ["Rank IC"],
    className: "holdout",
    renderCells: () => [unopenedText],
  };
  return [
    { title: "", headers: ["Score"], renderCells: renderName },
    ...(!testedWindow && report.data.holdout_from ? [sealedGroup] : []),
    ...windowGroups,
    {
      title: "",
      headers: ["Formulas"],
      renderCells: ({ formulaCount }) => [formatInteger(formulaCount)],
    },
  ];
}

/** @param {Report} report */
function createComparisonCard(report) {
  const [tested, groups] = [getTestedWindow(report), listColumnGroups(report)];
  const rows = listContenders(report).map((contender) =>
    groups.flatMap((group) => group.renderCells(contender)),
  );
  const note = compactList(
    "Rank IC is the mean daily rank correlation of a score with what it predicts, and ICIR is that mean over its standard deviation.",
    `Every score is fitted on the same dates as the model${report.walk_forward ? ", for each step" : ""}.`,
    tested &&
      "A lead is the mean difference of the daily ICs. It is within noise if its t is between −2 and 2.",
  ).join(" ");
  return createCard(
    {
      title: "Rank IC of each score",
      dateRange: formatComparedDates(report, listComparisons(report)),
      note,
      wide: true,
    },
    !tested &&
      h(
        "p.warning",
        null,
        h("strong", null, "In sample. "),
        "These figures favour whatever fitted the most, which is the model. They do not show that it beats a baseline.",
      ),
    h("div.comparison-table", null, createGroupedTable(groups, rows)),
  );
}

/** @param {Report} report */
function createCumulativeIcCard(report) {
  const comparisons = listComparisons(report).filter(
    ([name]) => name === "holdout" || report.walk_forward,
  );
  const xs = comparisons.flatMap(([, { days }]) => days.map(Date.parse));
  if (xs.length < 2) return null;
  const seriesList = listContenders(report).map(({ key, name, color }) => {
    const ics = comparisons.flatMap(
      ([, { days, scores }]) => scores[key]?.daily_ic ?? days.map(() => null),
    );
    return { name, color, xs, ys: computeRunningSum(ics), thin: key !== "model" };
  });
  const note = "The slope is the mean IC, so a straight line is a stable score.";
  return createCard(
    {
      title: "Cumulative rank IC, out of sample",
      dateRange: formatComparedDates(report, comparisons),
      note,
      wide: true,
    },
    createLineChart(seriesList, {
      x: { dates: true },
      y: { label: "Sum of daily rank ICs" },
      height: 280,
    }),
  );
}

/** @param {Report} report */
function describeModel(report) {
  const { model, walk_forward: walkForward } = report;
  const windowName = getTestedWindow(report);
  const metrics = windowName && (walkForward ? walkForward.totals[windowName] : model?.holdout);
  return compactList(
    model
      ? `The model is ${MODEL_NAMES[model.name] ?? model.name} on ${formatCount(model.formulas, "formula")}.`
      : `The score joins the models of ${formatCount(walkForward?.steps.length ?? 0, "step")}.`,
    metrics &&
      `Its rank IC ${windowName === "holdout" ? "on the holdout" : "out of sample"} is ${formatIc(metrics.rank_ic)}.`,
    metrics?.neutral_rank_ic != null &&
      `Without size, volatility and reversal, it is ${formatIc(metrics.neutral_rank_ic)}.`,
    !metrics && "It has no out-of-sample result yet.",
  ).join(" ");
}

/** @param {Report} report */
export function createModelSection(report) {
  const cards = report.comparisons
    ? [createComparisonCard(report), createCumulativeIcCard(report)]
    : h(
        "div.card.wide",
        null,
        createEmptyState(
          "This report was built without the market data, which the baselines need.",
        ),
      );
  return createSection(
    { view: "model", title: "The model against its baselines", summary: describeModel(report) },
    h("div.cards", null, cards),
  );
}
