// The selected job of one kind: its progress, then its result or error. The selection is in the URL.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Form } from "#page/forms/types.js" */
/** @import { Job } from "#page/types.js" */
/** @import { JobViewOptions } from "#page/jobs/view.js" */
import { ApiError, downloadFile, fetchJson, formatApiPath } from "#page/api/client.js";
import { pollUntil } from "#page/api/polling.js";
import { createRemedyButtons } from "#page/forms/remedies.js";
import { confirmOpening } from "#page/jobs/opening.js";
import { formatSetting, getFieldLabel } from "#page/labels.js";
import { PRESET_KEYS } from "#page/links.js";
import {
  createActionButton,
  createErrorAlert,
  createProgressBar,
  createSpinner,
  createStatusBadge,
  formatLocalTime,
  isActive,
  requestConfirmation,
} from "#page/widgets.js";
import {
  createButton,
  createSelect,
  formatInteger,
  h,
  onRouteChange,
  readRoute,
  setChildren,
} from "#report/index.js";

const POLL_INTERVAL_MILLISECONDS = 300;
const MAX_LISTED_JOBS = 100;
const MAX_SETTING_LENGTH = 200;

/**
 * Lists the job's own settings, since the form above it may have changed.
 * @param {Job} job
 */
function createRequestLine({ request }) {
  const items = Object.entries(request)
    .filter(([name]) => name !== "formulas")
    .map(([name, value]) =>
      h(
        "span",
        null,
        `${getFieldLabel(name)}: ${formatSetting(value).slice(0, MAX_SETTING_LENGTH)}`,
      ),
    );
  return items.length > 0 && h("p.metadata", null, items);
}

/** @param {Job} job */
function renderProgress({ status, progress }) {
  if (!progress) return createSpinner(status === "queued" ? "Waiting for other jobs…" : "Working…");
  const text = `${formatInteger(progress.done)} of ${formatInteger(progress.total)}`;
  return h("div.meter", { role: "status" }, createProgressBar(progress.done, progress.total), text);
}

/**
 * @param {Job} job
 * @param {HTMLElement} statusPanel
 */
function createDownloadButtons(job, statusPanel) {
  const buttons = job.files.map((name) => {
    const download = () => downloadFile(formatApiPath("jobs", job.id, "files", name), name);
    return createActionButton(name, statusPanel, download, "download");
  });
  return (
    buttons.length > 0 && h("div.controls.downloads", null, h("span", null, "Download"), buttons)
  );
}

/**
 * Selects a job, and drops the query of the previous result.
 * @param {string | null} jobId
 */
function selectJob(jobId) {
  const { path, parameters } = readRoute();
  const query = new URLSearchParams([...parameters].filter(([key]) => PRESET_KEYS.includes(key)));
  if (jobId) query.set("job", jobId);
  location.hash = `#${path}${query.size ? "?" : ""}${query}`;
}

/**
 * @param {JobViewOptions} options
 * @param {Form} form
 * @param {AbortSignal} viewSignal
 */
export function createJobPanel(options, form, viewSignal) {
  const element = h("section.job", { "aria-label": "Result" });
  const filter = new URLSearchParams({ kind: options.command, limit: String(MAX_LISTED_JOBS) });
  if (options.runContext) filter.set("run", options.runContext.getRun().id);
  if (options.library) filter.set("library", options.library);
  let controller = new AbortController();
  /** @type {string | null | undefined} */
  let routeJobId;
  let submittedJobId = "";

  /**
   * @param {Job} job
   * @param {HTMLElement} statusPanel
   */
  function createActions(job, statusPanel) {
    const path = formatApiPath("jobs", job.id);
    if (isActive(job)) {
      return createActionButton("Cancel", statusPanel, () =>
        fetchJson(`${path}/cancel`, { method: "POST" }),
      );
    }
    const resumeJob = async () => {
      const run = options.runContext?.getRun();
      if (job.opens_holdout && !(await confirmOpening(run))) return;
      await fetchJson(`${path}/resume${run ? `?openings=${run.holdout_openings}` : ""}`, {
        method: "POST",
      });
      options.runContext?.followJob(job.id);
      renderSelectedJob();
    };
    const editSettings = () => {
      form.writeBody(job.request);
      form.focusField(form.element.querySelector("[name]")?.getAttribute("name") ?? "");
    };
    const deleteJob = async () => {
      if (
        !(await requestConfirmation(
          "Delete this result?",
          ["Its files are deleted too."],
          "Delete",
        ))
      )
        return;
      await fetchJson(path, { method: "DELETE" });
      if (routeJobId) selectJob(null);
      else renderSelectedJob();
    };
    return [
      job.status !== "finished" &&
        createActionButton(job.status === "failed" ? "Retry" : "Resume", statusPanel, resumeJob),
      createButton("Edit its settings", editSettings),
      createActionButton("Delete result…", statusPanel, deleteJob),
    ];
  }

  /**
   * @param {Job} job
   * @param {Job[]} jobs
   * @param {Child} body
   */
  function renderJob(job, jobs, body) {
    const statusPanel = h("div");
    element.dataset.job = job.id;
    const select = createSelect(
      jobs.map(({ id, created_at: time }) => [id, formatLocalTime(time)]),
      {
        "aria-label": "Result of",
        onchange: ({ currentTarget }) => selectJob(currentTarget.value),
      },
      job.id,
    );
    const heading = h("h2", null, "Result ", createStatusBadge(job));
    const controls = h(
      "div.controls",
      null,
      jobs.length > 1 ? select : h("small", null, formatLocalTime(job.created_at)),
      createActions(job, statusPanel),
    );
    setChildren(
      element,
      h("div.space-between", null, heading, controls),
      statusPanel,
      createRequestLine(job),
      createDownloadButtons(job, statusPanel),
      body,
    );
  }

  /**
   * @param {Job} job
   * @param {AbortSignal} signal
   */
  async function createOutcome(job, signal) {
    if (job.status === "finished") {
      const result = await fetchJson(formatApiPath("jobs", job.id, "result"), { signal });
      return options.renderResult(result, { job, form, signal });
    }
    if (job.error) return createErrorAlert(job.error, createRemedyButtons(job.error, form));
    const cause =
      job.status === "cancelled"
        ? "It was cancelled."
        : "The server stopped during it. It opens the holdout, so it was not restarted.";
    return h("p.warning", null, cause);
  }

  /** @param {AbortSignal} signal */
  async function followSelectedJob(signal) {
    /** @type {Job[]} */
    const jobs = (await fetchJson(`v1/jobs?${filter}`, { signal })).items;
    const jobId = routeJobId ?? jobs[0]?.id;
    if (!jobId) return setChildren(element, options.renderEmptyState?.());
    const fetchJob = () => fetchJson(formatApiPath("jobs", jobId), { signal });
    /** @type {Job} */
    let job = await fetchJob();
    const isSubmitted = job.id === submittedJobId;
    if (isActive(job)) {
      const progressPanel = h("div.card");
      const note = h("p.note", null, "It continues on the server if you leave this page.");
      renderJob(job, jobs, progressPanel);
      if (isSubmitted) element.scrollIntoView({ block: "nearest" });
      const updateProgress = async () => {
        job = await fetchJob();
        element.querySelector("h2 .badge")?.replaceWith(createStatusBadge(job));
        setChildren(progressPanel, renderProgress(job), note);
        return !isActive(job);
      };
      await pollUntil(updateProgress, POLL_INTERVAL_MILLISECONDS, signal);
      await options.runContext?.refreshJobs();
    }
    // The header must show an opening before the next request cites it.
    if (job.opens_holdout) await options.runContext?.refreshRun();
    renderJob(job, jobs, await createOutcome(job, signal));
    if (!isSubmitted) return;
    submittedJobId = "";
    if (job.error) form.showError(new ApiError(job.error, 422, job.field));
    else element.scrollIntoView({ block: "start" });
  }

  function renderSelectedJob() {
    controller.abort();
    controller = new AbortController();
    const signal = AbortSignal.any([viewSignal, controller.signal]);
    routeJobId = readRoute().parameters.get("job");
    followSelectedJob(signal).catch(
      (error) => signal.aborted || setChildren(element, createErrorAlert(error)),
    );
  }

  onRouteChange(
    () => readRoute().parameters.get("job") !== routeJobId && renderSelectedJob(),
    viewSignal,
  );
  renderSelectedJob();
  return {
    element,
    reload: renderSelectedJob,
    /** @param {string} jobId */
    showSubmittedJob(jobId) {
      submittedJobId = jobId;
      if (!viewSignal.aborted) selectJob(jobId);
    },
  };
}
