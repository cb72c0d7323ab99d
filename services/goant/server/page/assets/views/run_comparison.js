// Several runs side by side.

/** @import { Child } from "#report/dom-types.js" */
/** @import { DateWindow, Holdout, Run, RunData, View } from "#page/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { formatLink } from "#page/links.js";
import { createPageHeader, createStatusBadge, getRunName } from "#page/widgets.js";
import {
  COLORS,
  createAxisSelectors,
  createCard,
  createLineChart,
  createMapChart,
  createSwatch,
  createTable,
  DEFAULT_AXES,
  formatCount,
  formatFixed,
  formatIc,
  formatInteger,
  formatPercent,
  h,
  MISSING_VALUE,
  setChildren,
} from "#report/index.js";

/** @typedef {Run & {map: any, holdoutResult: Holdout | null}} ComparedRun */

export const MAX_COMPARED_RUNS = 6;

/** @param {DateWindow} window */
const formatDates = ({ first, last }) => `${first} to ${last}`;
/** @type {(formatCell: (data: RunData, run: ComparedRun) => string) => (run: ComparedRun) => string} */
const requireData = (formatCell) => (run) => (run.data ? formatCell(run.data, run) : MISSING_VALUE);
/** @type {(formatCell: (holdout: Holdout) => string) => (run: ComparedRun) => string} */
const requireHoldout = (formatCell) => (run) => {
  if (run.holdoutResult) return formatCell(run.holdoutResult);
  return run.data?.holdout_from && !run.holdout_openings ? "sealed" : MISSING_VALUE;
};

/** @param {ComparedRun[]} runs */
function createComparisonTable(runs) {
  const firstFormulas = new Set(runs[0].factors.map(({ formula }) => formula));
  /** @type {Record<string, (run: ComparedRun) => Child>} */
  const cellFormatters = {
    Status: createStatusBadge,
    Verdict: (run) => run.verdict ?? run.error ?? MISSING_VALUE,
    Data: (run) => run.datasets.join(", ") + (run.data?.simulated ? " (simulated)" : ""),
    "Universe, horizon": ({ settings }) =>
      `${settings.universe ?? "all"}, ${formatCount(Number(settings.horizon), "bar")}`,
    "Method, objective, seed": ({ method, settings }) =>
      `${method}, ${settings.objective}, ${settings.seed}`,
    Evaluations: (run) => `${formatInteger(run.spent)} of ${formatInteger(run.budget)}`,
    "Development window": requireData((data) => formatDates(data.development)),
    "Quality floor": (run) => formatFixed(run.quality_floor),
    Yield: requireData((_, run) => formatFixed(run.yield, 1)),
    "Best score": (run) => formatFixed(run.factors[0]?.score),
    "Locked factors": requireData(
      (_, { factors }) =>
        `${formatInteger(factors.length)}, of which ${formatInteger(factors.filter(({ tradable }) => tradable).length)} tradable`,
    ),
    "Formulas also in the first": (run) =>
      run === runs[0]
        ? MISSING_VALUE
        : formatInteger(run.factors.filter(({ formula }) => firstFormulas.has(formula)).length),
    "Holdout window": requireHoldout((holdout) => formatDates(holdout.window)),
    "Holdout combined IC": requireHoldout((holdout) => formatIc(holdout.combined.rank_ic)),
    "Holdout yield": requireHoldout((holdout) => formatFixed(holdout.yield, 1)),
    "Holdout retention": requireHoldout((holdout) => formatPercent(holdout.retention)),
  };
  const headings = runs.map((run, i) => [
    createSwatch(COLORS[i]),
    h("a", { href: formatLink(["runs", run.id]) }, getRunName(run)),
  ]);
  const rows = Object.entries(cellFormatters).map(([name, formatCell]) => [
    name,
    ...runs.map(formatCell),
  ]);
  return createTable(["", ...headings], rows, Infinity);
}

/** @param {ComparedRun[]} runs */
function createScoreCard(runs) {
  const seriesList = runs
    .map((run, i) => ({
      name: getRunName(run),
      color: COLORS[i],
      xs: run.factors.map((_, rank) => rank + 1),
      ys: run.factors.map(({ score }) => score),
    }))
    .filter(({ xs }) => xs.length > 0);
  const axes = { x: { label: "Rank by score", step: 1 }, y: { label: "Score" } };
  return (
    seriesList.length > 0 &&
    createCard(
      { title: "Scores of the locked factors", dateRange: "Each run's development window" },
      createLineChart(seriesList, { ...axes, formatValue: formatFixed }),
    )
  );
}

/** @param {any[]} runs Those that have a map. */
function createMapSection(runs) {
  const [axisNames, cards] = [[...DEFAULT_AXES], h("div.cards")];
  const renderMaps = () =>
    setChildren(
      cards,
      runs.map((run) =>
        createCard(
          {
            title: getRunName(run),
            dateRange: `Development, ${formatDates(run.data.development)}`,
          },
          createMapChart(run, axisNames, { peers: runs, height: 320 }),
        ),
      ),
    );
  renderMaps();
  const controls = h("div.controls", null, createAxisSelectors(axisNames, renderMaps));
  return h(
    "section",
    null,
    h("div.space-between", null, h("h2", null, "Mental Maps"), controls),
    cards,
  );
}

/**
 * @param {string} runId
 * @param {AbortSignal} signal
 * @returns {Promise<ComparedRun>}
 */
async function fetchComparedRun(runId, signal) {
  const path = formatApiPath("runs", runId);
  const [run, map] = await Promise.all(
    [path, `${path}/map`].map((url) => fetchJson(url, { signal })),
  );
  const holdoutResult = run.has_holdout_result
    ? await fetchJson(`${path}/holdout`, { signal })
    : null;
  return { ...run, map, holdoutResult };
}

/** @type {View} */
export async function renderRunComparisonView(main, signal, ...runIds) {
  if (!runIds.length) throw new Error("Select the runs to compare in the list of runs.");
  const runs = await Promise.all(
    runIds.slice(0, MAX_COMPARED_RUNS).map((id) => fetchComparedRun(id, signal)),
  );
  const scorings = new Set(
    runs.flatMap(({ data, quality_floor: floor }) =>
      data ? [`${data.content_hash} ${floor}`] : [],
    ),
  );
  const runsWithMap = runs.filter((run) => run.data && run.map.cells.length);
  const description = [
    "Single runs do not rank methods. ",
    h("a", { href: "#/new/compare" }, "Compare methods"),
    " tests them over many seeds.",
  ];
  setChildren(
    main,
    createPageHeader("Compare runs", description),
    h(
      "section",
      null,
      scorings.size > 1 &&
        h(
          "p.warning",
          null,
          "These runs differ in their data or scoring, so their scores and yields are not comparable.",
        ),
      h("div.card.comparison", null, createComparisonTable(runs)),
      createScoreCard(runs),
    ),
    runsWithMap.length > 0 && createMapSection(runsWithMap),
  );
}
