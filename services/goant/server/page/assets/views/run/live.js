// The progress of an active run. Every count on screen comes from one response.

/** @import { Run } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { ApiError, fetchJson, formatApiPath } from "#page/api/client.js";
import { createDataNotices, formatWindow } from "#page/results/common.js";
import { createProgressBar, createStatusBadge } from "#page/widgets.js";
import {
  createBarList,
  createCard,
  createFactorCard,
  createMapCard,
  createRunMetrics,
  createTable,
  createYieldCard,
  formatCount,
  formatInteger,
  formatLabel,
  h,
  listOrigins,
  setChildren,
} from "#report/index.js";

/**
 * Returns `run` with the evaluated trials as `spent`, which otherwise counts a round in progress.
 * @param {Run} run
 */
function countEvaluatedTrials(run) {
  const evaluatedCount = Object.values(run.allocation).reduce((total, count) => total + count, 0);
  return run.steps ? run : { ...run, spent: evaluatedCount };
}

/** @param {Run} run */
function renderMeter({ status, spent, budget }) {
  const count = `${formatInteger(spent)} of ${formatCount(budget, "evaluation")}`;
  const stage =
    status === "queued"
      ? "Waiting in the queue…"
      : "Reading the data and fitting the quality floor…";
  const text = spent === budget ? `${count}. Fitting the model…` : spent ? count : stage;
  return [createProgressBar(spent, budget), text];
}

/** @param {import("#page/types.js").Step[]} steps */
function createStepCard(steps) {
  const rows = steps.map((step) => [
    String(step.number),
    createStatusBadge(step),
    `${step.train.first} to ${step.train.last}`,
    `${step.test.first} to ${step.test.last}`,
    formatInteger(step.spent),
  ]);
  return createCard(
    { title: "Steps" },
    createTable(["Step", "Status", "Trained on", "Tested on", "Evaluations"], rows, 4),
  );
}

/**
 * Returns a function that updates the search's cards in `panel`.
 * @param {HTMLElement} panel
 * @param {any} initialRun A run that has its `map`.
 * @param {AbortSignal} signal
 */
function createSearchCards(panel, initialRun, signal) {
  const [mapCard, factorCard] = [
    createMapCard(initialRun, signal),
    createFactorCard(initialRun, signal),
  ];
  const [metricsPanel, chartPanel] = [h("div"), h("div.cards")];
  const dateRange = formatWindow("Development", initialRun.data.development);
  setChildren(
    panel,
    createDataNotices(initialRun.data),
    metricsPanel,
    chartPanel,
    mapCard.element,
    factorCard.element,
  );
  let renderedSnapshot = "";
  /** @type {(run: any, history: {spent: number, yield: number}[]) => void} */
  return (run, history) => {
    const bars = listOrigins(run).map((/** @type {string} */ origin) => ({
      label: formatLabel(origin),
      value: run.allocation[origin],
      text: formatInteger(run.allocation[origin]),
    }));
    const originCard = createCard(
      { title: "Evaluations by origin", dateRange },
      createBarList(bars, { maxValue: run.spent }),
    );
    setChildren(metricsPanel, createRunMetrics(run));
    setChildren(chartPanel, createYieldCard(run, history), originCard);
    const snapshot = `${history.at(-1)?.spent} ${run.yield} ${run.map.cells.length}`;
    if (snapshot === renderedSnapshot) return;
    renderedSnapshot = snapshot;
    mapCard.update(run);
    factorCard.update(run);
  };
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export async function createLiveSection({ getRun, updates }, signal) {
  const [meter, panel] = [h("div.meter"), h("div.stack")];
  /** @type {ReturnType<typeof createSearchCards> | undefined} */
  let updateCards;
  let [renderedKey, isRendering] = ["", false];

  async function renderProgress() {
    const run = countEvaluatedTrials(getRun());
    const key = JSON.stringify([run.status, run.spent, run.yield, run.steps]);
    if (key === renderedKey) return;
    if (run.steps) setChildren(panel, run.steps.length > 0 && createStepCard(run.steps));
    else if (run.data && run.spent) {
      const [map, history] = await Promise.all(
        ["map", "history"].map((name) =>
          fetchJson(formatApiPath("runs", run.id, name), { signal }),
        ),
      );
      updateCards ??= createSearchCards(panel, { ...run, map }, signal);
      updateCards(
        { ...run, map },
        history.filter((/** @type {{spent: number}} */ point) => point.spent <= run.spent),
      );
    }
    setChildren(meter, renderMeter(run));
    renderedKey = key;
  }

  async function handleUpdate() {
    if (isRendering) return;
    isRendering = true;
    // The next update repeats a failed request, and the run's own polling reports a lasting error.
    await renderProgress().catch((error) => {
      if (!(error instanceof ApiError || signal.aborted)) throw error;
    });
    isRendering = false;
  }

  updates.addEventListener("update", handleUpdate, { signal });
  await handleUpdate();
  return h("section", null, meter, panel);
}
