// How the search spent its budget, and what it found.

/** @import { Checkpoint, Counts, Report, Run } from "#report/types.js" */
import { createBarChart, createBarList } from "#report/charts/bar.js";
import { COLORS, INDIGO, TEAL } from "#report/charts/colors.js";
import { createLineChart } from "#report/charts/line.js";
import { createBadge, createCard, createEmptyState, createTiles } from "#report/components.js";
import { h } from "#report/dom.js";
import { formatGateName, getFactorName, isBlend } from "#report/factors/factor.js";
import {
  formatCount,
  formatFixed,
  formatInteger,
  formatLabel,
  formatPercent,
  formatPercentTick,
} from "#report/format.js";
import { createMapCard } from "#report/map/card.js";
import { createSection } from "#report/sections/section.js";
import { computeSum } from "#report/statistics.js";
import { formatAllDateRanges, formatDateRange } from "#report/windows.js";

const ORIGIN_ORDER = ["explorer", "exploiter", "connector"];

/** @param {Run} run */
function buildHoldoutTile({ holdout, holdout_openings: openingCount, data }) {
  if (holdout?.factors.length)
    return [
      "Holdout retention",
      formatPercent(holdout.retention),
      "of the factors' development IC",
    ];
  if (!data.holdout_from) return ["Holdout", "None", "every date was searched"];
  return ["Holdout", openingCount ? "Opened" : "Sealed", `from ${data.holdout_from}`];
}

/** @param {Run} run */
function describeBlends({ factors }) {
  const blends = factors.filter(isBlend);
  if (!blends.length) return null;
  const parentCount = new Set(blends.flatMap((blend) => blend.parents)).size;
  const text =
    blends.length === 1
      ? `Factor ${getFactorName(blends[0])} is a blend of two signals.`
      : `${formatInteger(blends.length)} of the ${formatInteger(factors.length)} locked factors are blends of two signals, drawn from ${formatCount(parentCount, "signal")}. Blends share components, so they are not independent factors.`;
  return h("p.blends", null, createBadge("blend", "blend"), " ", text);
}

/** @param {Run} run */
export function createRunMetrics(run) {
  const tradableCount = run.factors.filter((factor) => factor.tradable).length;
  const tiles = createTiles([
    ["Evaluations", formatInteger(run.spent), `of a budget of ${formatInteger(run.budget)}`],
    Boolean(run.cells) && [
      "Cells on the map",
      formatInteger(run.cells),
      "kinds of behaviour found",
    ],
    [
      "Locked factors",
      formatInteger(run.factors.length),
      `${formatInteger(tradableCount)} tradable in development`,
    ],
    [
      "Development yield",
      formatFixed(run.yield, 1),
      `summed score above ${formatFixed(run.quality_floor)}`,
    ],
    buildHoldoutTile(run),
  ]);
  return h(
    "div.run-metrics",
    null,
    tiles,
    describeBlends(run),
    h("p.date-range", null, formatAllDateRanges(run)),
  );
}

/**
 * @param {Run} run
 * @param {readonly Checkpoint[]} checkpoints
 */
export function createYieldCard(run, checkpoints) {
  const series = {
    name: "Yield",
    color: TEAL,
    xs: checkpoints.map((point) => point.spent),
    ys: checkpoints.map((point) => point.yield),
  };
  const note =
    "The locked factors' summed score above the quality floor, had the run stopped there.";
  return createCard(
    { title: "Yield over the budget", dateRange: formatDateRange(run, "development"), note },
    createLineChart([series], {
      x: { label: "Evaluations", step: 1, domain: [0, run.budget ?? 0] },
      y: { label: "Yield", ...(!series.ys.some(Boolean) && { domain: [0, 1] }) },
      formatValue: (value) => formatFixed(value, 1),
      height: 256,
    }),
  );
}

/** @param {Pick<Run, "allocation">} run Returns the islands first, and then any other origins. */
export function listOrigins({ allocation = {} }) {
  return [
    ...new Set([
      ...ORIGIN_ORDER.filter((origin) => origin in allocation),
      ...Object.keys(allocation),
    ]),
  ];
}

/** @param {Report} report */
function createAllocationCard(report) {
  const { progress = [], allocation: totals = {}, queen } = report;
  const origins = listOrigins(report);
  const seriesList = origins.map((origin, i) => ({
    name: `${formatLabel(origin)} (${formatInteger(totals[origin])})`,
    color: COLORS[i % COLORS.length],
    values: progress.map(
      ({ allocation }) => (allocation[origin] ?? 0) / computeSum(Object.values(allocation)),
    ),
  }));
  const labels = progress.map((checkpoint) => formatInteger(checkpoint.spent));
  const note =
    origins.length === 1
      ? `Every trial came from ${origins[0]}.`
      : "The origin of the trials in each interval.";
  return createCard(
    {
      title: "Allocation over the budget",
      dateRange: formatDateRange(report, "development"),
      note: queen?.decisions ? queen.verdict : note,
    },
    createBarChart(labels, seriesList, {
      x: { label: "Evaluations" },
      y: { format: formatPercentTick, domain: [0, 1] },
      formatValue: formatPercent,
      titles: labels.map((label) => `Up to trial ${label}`),
    }),
  );
}

/** @param {Report} report */
function createGatesCard(report) {
  const { admission = {}, verification = {} } = report.gates ?? {};
  const trialCount = computeSum(Object.values(report.allocation ?? {}));
  const admittedCount = trialCount - computeSum(Object.values(admission));
  /** @type {(title: string, note: string, counts: Counts, maxValue: number) => HTMLElement} */
  const createGateList = (title, note, counts, maxValue) => {
    const rows = Object.entries(counts).map(([gate, count]) => ({
      label: formatGateName(gate),
      note: report.gate_meanings?.[gate],
      value: count,
      text: formatInteger(count),
    }));
    const list = rows.length
      ? createBarList(rows, { maxValue, color: INDIGO })
      : createEmptyState("No trial was stopped here.");
    return h("div", null, h("h4", null, title), h("p.note", null, note), list);
  };
  return createCard(
    {
      title: "Trials stopped at each gate",
      dateRange: formatDateRange(report, "development"),
      wide: true,
    },
    h(
      "div.gates",
      null,
      createGateList(
        `Admission: ${formatInteger(admittedCount)} of ${formatCount(trialCount, "trial")} passed`,
        "A trial that is stopped here scores 0.",
        admission,
        trialCount,
      ),
      createGateList(
        `Verification, of those ${formatInteger(admittedCount)}`,
        "A trial may fail several. One that fails none is tradable.",
        verification,
        admittedCount,
      ),
    ),
  );
}

/**
 * @param {Report} report
 * @param {AbortSignal} [signal]
 */
export function createSearchSection(report, signal) {
  const map =
    report.map.cells.length + report.factors.length > 0 &&
    createMapCard(report, signal, true).element;
  if (map) map.dataset.view = "map";
  const cards = [
    map,
    report.factors.length > 0 && [
      createYieldCard(report, [{ spent: 0, yield: 0 }, ...(report.progress ?? [])]),
      createAllocationCard(report),
    ],
    createGatesCard(report),
  ];
  const summary =
    "A formula is locked as a factor if its score reaches the quality floor, which random formulas set, and no better factor is similar to it.";
  return createSection(
    { view: "search", title: "The search", summary },
    createRunMetrics(report),
    h("div.cards", null, cards),
  );
}
