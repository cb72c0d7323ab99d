// The tabs that test a finished run: the permutation test and the holdout.

/** @import { Body } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { createForm } from "#page/forms/form.js";
import { confirmOpening } from "#page/jobs/opening.js";
import { createJobView } from "#page/jobs/view.js";
import { formatLink } from "#page/links.js";
import { renderHoldout, renderPermutationTest } from "#page/results/validation.js";
import { h } from "#report/index.js";

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export function createPermutationTestView(context, signal) {
  const { luck } = context.getRun();
  return createJobView(
    {
      command: "luck",
      introduction:
        "Repeats the search on shuffled labels, to show what luck alone would find. Each repeat takes as long as the run. The holdout stays sealed.",
      usualFields: ["repeats"],
      submitLabel: "Start the test",
      runContext: context,
      renderResult: renderPermutationTest,
      renderEmptyState: () => luck && renderPermutationTest(luck),
    },
    signal,
  );
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
async function createWalkForwardHoldoutView(context, signal) {
  /** @param {Body} body */
  async function continueSteps(body) {
    const run = context.getRun();
    if (!(await confirmOpening(run))) return false;
    const path = `${formatApiPath("runs", run.id, "holdout")}?openings=${run.holdout_openings}`;
    await fetchJson(path, { body }).finally(context.refreshRun);
    location.hash = formatLink(["runs", run.id]);
    return true;
  }
  const introduction = "Continues the steps through the holdout, and logs the opening.";
  const options = {
    command: "holdout",
    introduction,
    usualFields: [],
    submitLabel: "Open the holdout…",
  };
  return h("section", null, (await createForm(options, continueSteps, signal)).element);
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export async function createHoldoutView(context, signal) {
  const run = context.getRun();
  if (run.steps) return createWalkForwardHoldoutView(context, signal);
  const storedResult =
    run.has_holdout_result &&
    (await fetchJson(formatApiPath("runs", run.id, "holdout"), { signal }));
  return createJobView(
    {
      command: "holdout",
      introduction: `Replays the model and the locked factors on the dates from ${run.data?.holdout_from}, with no refit. Open it once, when you have finished choosing.`,
      usualFields: [],
      submitLabel: "Open the holdout…",
      overrides: { data: { description: "The run's data, if it has moved or has newer dates." } },
      runContext: context,
      opensHoldout: () => true,
      renderResult: (holdout) => renderHoldout(holdout, run.id),
      renderEmptyState: () => storedResult && renderHoldout(storedResult, run.id),
    },
    signal,
  );
}
