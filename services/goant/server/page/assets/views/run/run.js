// One run: its header, and the tab that the URL names.

/** @import { Run } from "#page/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { pollUntil } from "#page/api/polling.js";
import { formatLink, readPathSegments } from "#page/links.js";
import { createRunHeader } from "#page/views/run/header.js";
import { createJobNotice } from "#page/views/run/jobs.js";
import { listRunTabs } from "#page/views/run/tabs.js";
import { createErrorAlert, createSpinner, createViewTabs, isActive } from "#page/widgets.js";
import { h, hideTooltip, onRouteChange, setChildren } from "#report/index.js";

/**
 * @typedef {object} RunContext
 * @property {() => Run} getRun Returns the run as the header shows it.
 * @property {() => Promise<void>} refreshRun Fetches the run, and follows it while it is active.
 * @property {(jobId: string) => unknown} followJob Refreshes the run when that job ends.
 * @property {() => Promise<unknown>} refreshJobs Updates the notice of active jobs.
 * @property {EventTarget} updates Fires "update" after each fetch of an active run.
 */

const POLL_INTERVAL_MILLISECONDS = 600;

/** @param {Run} run */
const getReportVersion = ({ status, spent, error, luck, holdout_openings, has_holdout_result }) =>
  JSON.stringify([status, spent, error, luck, holdout_openings, has_holdout_result]);

/**
 * Only the live view reads a run's `factors`, of which there can be thousands.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<Run>}
 */
async function fetchRun(path, signal) {
  const run = await fetchJson(`${path}?factors=false`, { signal });
  return isActive(run) ? fetchJson(path, { signal }) : run;
}

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {string} runId
 */
export async function renderRunView(main, signal, runId) {
  const path = formatApiPath("runs", runId);
  let run = await fetchRun(path, signal);
  let [tabController, renderedTabKey, isPolling] = [new AbortController(), "", false];
  const [headerPanel, tabPanel] = [h("div"), h("div")];

  /** @type {RunContext} */
  const context = {
    getRun: () => run,
    updates: new EventTarget(),
    async refreshRun() {
      run = await fetchRun(path, signal);
      renderRun();
    },
    followJob: (jobId) => jobNotice.followJobs(jobId),
    refreshJobs: () => jobNotice.updateNotice(),
  };

  /** @param {HTMLElement} panel */
  const showErrorIn = (panel) => /** @param {unknown} error */ (error) =>
    setChildren(panel, h("section", null, createErrorAlert(error)));

  function renderTab() {
    const [, currentId, tabName = ""] = readPathSegments();
    // The other tabs have forms, which only a change of state replaces.
    const key = `${tabName} ${isActive(run) || (tabName ? run.status : getReportVersion(run))}`;
    if (currentId !== runId || key === renderedTabKey) return;
    renderedTabKey = key;
    tabController.abort();
    tabController = new AbortController();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    hideTooltip();
    const tabs = listRunTabs(run);
    const tab = tabs.find(({ name }) => name === tabName) ?? tabs[0];
    /** @param {string} name */
    const formatTabLink = (name) => formatLink(["runs", runId, ...(name ? [name] : [])]);
    const hadFocus = tabPanel.contains(document.activeElement);
    const navigation = createViewTabs(
      tabs.map(({ name, title }) => [formatTabLink(name), title]),
      formatTabLink(tab.name),
    );
    const body = h("div", null, h("section", null, createSpinner(tab.loadingText ?? "Loading…")));
    setChildren(tabPanel, navigation, body);
    if (hadFocus) navigation.querySelectorAll("a")[tabs.indexOf(tab)].focus();
    const tabSignal = AbortSignal.any([signal, tabController.signal]);
    Promise.try(tab.createBody, context, tabSignal).then(
      (content) => setChildren(body, content),
      showErrorIn(body),
    );
  }

  async function updateActiveRun() {
    const { status, data } = run;
    run = await fetchJson(path, { signal });
    if (!isActive(run)) return true;
    if (run.status !== status || Boolean(run.data) !== Boolean(data)) renderRun();
    context.updates.dispatchEvent(new Event("update"));
    return false;
  }

  function renderRun() {
    setChildren(headerPanel, createRunHeader(context));
    renderTab();
    if (!isActive(run) || isPolling) return;
    isPolling = true;
    pollUntil(updateActiveRun, POLL_INTERVAL_MILLISECONDS, signal).then(() => {
      isPolling = false;
      renderRun();
    }, showErrorIn(tabPanel));
  }

  const jobNotice = createJobNotice(runId, context.refreshRun, signal);
  setChildren(main, headerPanel, jobNotice.element, tabPanel);
  onRouteChange(renderTab, signal);
  renderRun();
}
