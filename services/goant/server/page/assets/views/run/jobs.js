// A notice of a run's active jobs, which is visible on each of its tabs.

/** @import { Job } from "#page/types.js" */
import { fetchJson } from "#page/api/client.js";
import { pollUntil } from "#page/api/polling.js";
import { getCommandTitle } from "#page/labels.js";
import { formatJobLink } from "#page/links.js";
import { isActive } from "#page/widgets.js";
import { h, setChildren } from "#report/index.js";

const POLL_INTERVAL_MILLISECONDS = 1000;

/**
 * Returns the notice's `element`, `updateNotice`, and `followJobs`, which repeats that update until
 * no job is active.
 * @param {string} runId
 * @param {() => Promise<unknown>} onJobEnd
 * @param {AbortSignal} signal
 */
export function createJobNotice(runId, onJobEnd, signal) {
  const element = h("div.job-notice");
  /** @type {string[]} */
  let activeIds = [];
  let [renderedIds, isPolling] = ["", false];

  async function updateNotice() {
    const { items } = await fetchJson(`v1/jobs?${new URLSearchParams({ run: runId })}`, { signal });
    /** @type {Job[]} */
    const jobs = items.filter(isActive);
    const ids = jobs.map(({ id }) => id);
    const hasJobEnded = activeIds.some((id) => !ids.includes(id));
    activeIds = ids;
    if (hasJobEnded) await onJobEnd();
    if (String(ids) !== renderedIds) {
      renderedIds = String(ids);
      const links = jobs.map((job) =>
        h("a.spinner", { href: formatJobLink(job) }, `${getCommandTitle(job.kind)} in progress`),
      );
      setChildren(element, links);
    }
    return activeIds.length === 0;
  }

  /** @param {string} [jobId] A job that has just started. */
  async function followJobs(jobId) {
    if (jobId) activeIds = [...activeIds, jobId];
    if (isPolling) return;
    isPolling = true;
    // A job's own panel reports its errors.
    await pollUntil(updateNotice, POLL_INTERVAL_MILLISECONDS, signal).catch(() => null);
    isPolling = false;
  }

  followJobs();
  return { element, updateNotice, followJobs };
}
