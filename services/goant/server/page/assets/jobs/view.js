// A form that starts a background job, above the results of such jobs.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Form, FormOptions } from "#page/forms/types.js" */
/** @import { Body, Job } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { ApiError, formatApiPath } from "#page/api/client.js";
import { submitOnce } from "#page/api/submission.js";
import {
  createAuditedLayout,
  DATA_FIELD_OVERRIDES,
  fetchInitialDataSettings,
} from "#page/forms/data_form.js";
import { createForm } from "#page/forms/form.js";
import { confirmOpening } from "#page/jobs/opening.js";
import { createJobPanel } from "#page/jobs/panel.js";
import { h } from "#report/index.js";

/**
 * @typedef {{job: Job, form: Form, signal: AbortSignal}} ResultContext
 *
 * @typedef {object} JobOptions
 * @property {(result: any, context: ResultContext) => Child} renderResult
 * @property {() => Child} [renderEmptyState] What to show while there is no job.
 * @property {RunContext} [runContext] That of the job's run.
 * @property {string} [library] The job's library.
 * @property {(body: Body) => boolean} [opensHoldout] By default, whether `holdout` is set.
 *
 * @typedef {FormOptions & JobOptions} JobViewOptions
 */

/**
 * @param {JobViewOptions} options
 * @param {AbortSignal} signal
 */
async function createFormAndPanel(options, signal) {
  /** @param {Body} body */
  async function startJob(body) {
    const run = options.runContext?.getRun();
    if ((options.opensHoldout?.(body) ?? body.holdout) && !(await confirmOpening(run)))
      return false;
    const target = run ? ["runs", run.id] : options.library ? ["libraries", options.library] : [];
    // The server refuses an opening if this tab has missed an earlier one.
    const query = run ? `?openings=${run.holdout_openings}` : "";
    try {
      const job = await submitOnce(formatApiPath(...target, "jobs", options.command) + query, body);
      options.runContext?.followJob(job.id);
      panel.showSubmittedJob(job.id);
    } catch (error) {
      if (error instanceof ApiError && error.field === "openings") {
        await options.runContext?.refreshRun();
        panel.reload();
      }
      throw error;
    }
    return true;
  }
  const form = await createForm(options, startJob, signal);
  const panel = createJobPanel(options, form, signal);
  return { form, panel };
}

/**
 * @param {JobViewOptions} options
 * @param {AbortSignal} signal
 */
export async function createJobView(options, signal) {
  const { form, panel } = await createFormAndPanel(options, signal);
  return [h("section", null, form.element), panel.element];
}

/**
 * Like `createJobView`, for a job that names its own data, which is audited beside the form.
 * @param {JobViewOptions} options
 * @param {AbortSignal} signal
 */
export async function createDataJobView(options, signal) {
  const initialValues = {
    ...(await fetchInitialDataSettings(options.command, signal)),
    ...options.initialValues,
  };
  const overrides = { ...DATA_FIELD_OVERRIDES, ...options.overrides };
  const { form, panel } = await createFormAndPanel(
    { ...options, initialValues, overrides },
    signal,
  );
  return [h("section", null, createAuditedLayout(form, signal)), panel.element];
}
