// The tabs that a run has in each state.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Body, Run } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { fetchCachedJson, fetchJson, formatApiPath } from "#page/api/client.js";
import { createForm } from "#page/forms/form.js";
import { formatLink } from "#page/links.js";
import { createLiveSection } from "#page/views/run/live.js";
import { createSettingsSection, createTrialSection } from "#page/views/run/records.js";
import {
  createBacktestView,
  createExportView,
  createOrderView,
  createReportFileView,
} from "#page/views/run/trading.js";
import { createHoldoutView, createPermutationTestView } from "#page/views/run/validation.js";
import { isActive } from "#page/widgets.js";
import { compactList, createReportView, h } from "#report/index.js";

/**
 * @typedef {object} RunTab
 * @property {string} name The last segment of its path.
 * @property {string} title
 * @property {string} [loadingText]
 * @property {(context: RunContext, signal: AbortSignal) => Child | Promise<Child>} createBody
 */

/** @type {RunTab["createBody"]} */
async function createReportSection({ getRun }, signal) {
  const path = `${formatApiPath("runs", getRun().id, "report")}?format=json`;
  const report = await fetchCachedJson(path, signal);
  signal.throwIfAborted();
  return createReportView(report, signal);
}

/** @type {RunTab["createBody"]} */
async function createResumeSection({ getRun, refreshRun }, signal) {
  /** @param {Body} body */
  async function resumeRun(body) {
    await fetchJson(formatApiPath("runs", getRun().id, "resume"), { body });
    location.hash = formatLink(["runs", getRun().id]);
    await refreshRun();
    return true;
  }
  const options = {
    command: "resume",
    introduction:
      "If the run's files were renamed, choose their new names. Their development data must be the same.",
    usualFields: ["data", "joins", "intraday", "encoding"],
    submitLabel: "Resume with these files",
  };
  return h("section", null, (await createForm(options, resumeRun, signal)).element);
}

/**
 * @param {Run} run
 * @returns {RunTab[]}
 */
export function listRunTabs(run) {
  const isFinished = run.status === "finished";
  const isSingleRun = !run.steps;
  return /** @type {typeof compactList<RunTab>} */ (compactList)(
    isActive(run)
      ? { name: "", title: "Progress", createBody: createLiveSection }
      : {
          name: "",
          title: "Report",
          loadingText: "Generating the report…",
          createBody: createReportSection,
        },
    isFinished &&
      isSingleRun && {
        name: "luck",
        title: "Permutation test",
        createBody: createPermutationTestView,
      },
    isFinished &&
      run.data?.holdout_from && {
        name: "holdout",
        title: "Holdout",
        createBody: createHoldoutView,
      },
    isFinished && { name: "backtest", title: "Backtest", createBody: createBacktestView },
    isFinished && isSingleRun && { name: "apply", title: "Orders", createBody: createOrderView },
    isFinished && { name: "export", title: "Export", createBody: createExportView },
    !isActive(run) && {
      name: "report-file",
      title: "Report file",
      createBody: createReportFileView,
    },
    !isActive(run) &&
      !isFinished && { name: "resume", title: "Moved files", createBody: createResumeSection },
    isSingleRun && { name: "trials", title: "Trials", createBody: createTrialSection },
    { name: "settings", title: "Settings", createBody: createSettingsSection },
  );
}
