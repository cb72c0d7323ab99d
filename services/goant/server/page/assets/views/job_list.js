// Every background job, each with a link to its result.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Job, Page, RunSummary, View } from "#page/types.js" */
import { fetchJson } from "#page/api/client.js";
import { getCommandTitle } from "#page/labels.js";
import { formatJobLink } from "#page/links.js";
import { createPagedList } from "#page/pagination.js";
import {
  createPageHeader,
  createProgressBar,
  createStatusBadge,
  createWelcomeCard,
  formatLocalTime,
  getRunName,
} from "#page/widgets.js";
import { createTable, h, setChildren } from "#report/index.js";

/** @type {(job: Job, runNames: Map<string, string>) => Child[]} */
const createRow = (job, runNames) => [
  h("a", { href: formatJobLink(job) }, getCommandTitle(job.kind)),
  [
    createStatusBadge(job),
    " ",
    job.progress && createProgressBar(job.progress.done, job.progress.total),
  ],
  h(
    "span.truncated",
    null,
    job.run ? `Run ${runNames.get(job.run) ?? job.run}` : job.library && `Library ${job.library}`,
  ),
  formatLocalTime(job.created_at),
];

/** @type {(page: Page<Job>, runNames: Map<string, string>) => Child} */
const renderPage = ({ items, total }, runNames) =>
  total
    ? h(
        "div.card.list",
        null,
        createTable(
          ["Job", "Status", "Of", "Started"],
          items.map((job) => createRow(job, runNames)),
          3,
        ),
      )
    : createWelcomeCard(
        "No jobs yet",
        "Scores, tests, backtests and orders appear here once you start them.",
        h("a.primary", { href: "#/formulas" }, "Score a formula"),
      );

/** @type {View} */
export async function renderJobListView(main, signal) {
  /** @type {Page<RunSummary>} */
  const runs = await fetchJson("v1/runs?limit=1000", { signal });
  const runNames = new Map(runs.items.map((run) => [run.id, getRunName(run)]));
  const list = createPagedList("v1/jobs", (page) => renderPage(page, runNames), signal);
  const header = createPageHeader(
    "Jobs",
    "Jobs run on the server, which keeps their results until you delete them.",
  );
  setChildren(main, header, h("section", null, list));
}
