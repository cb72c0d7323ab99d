// A run's name, state and actions.

/** @import { Run } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { formatLink } from "#page/links.js";
import {
  createActionButton,
  createPageHeader,
  createStatusBadge,
  getRunName,
  isActive,
  requestConfirmation,
} from "#page/widgets.js";
import { createBadge, createMetadataLine, h } from "#report/index.js";

/** @param {Run} run */
function createHoldoutBadge({ data, holdout_openings: count }) {
  if (!data?.holdout_from) return null;
  return createBadge(
    count ? `holdout opened ${count === 1 ? "once" : `${count} times`}` : "holdout sealed",
    count ? "open" : "",
  );
}

/**
 * @param {RunContext} context
 * @param {HTMLElement} statusPanel
 */
function createActions({ getRun, refreshRun }, statusPanel) {
  const run = getRun();
  /** @type {(action: string) => () => Promise<void>} */
  const createTask = (action) => async () => {
    await fetchJson(formatApiPath("runs", run.id, action), { method: "POST" });
    await refreshRun();
  };
  if (isActive(run)) return createActionButton("Cancel the run", statusPanel, createTask("cancel"));
  const deleteRun = async () => {
    const text = `${getRunName(run)} will be deleted permanently, with its trials, backtests and orders.`;
    if (!(await requestConfirmation("Delete this run?", [text], "Delete"))) return;
    await fetchJson(formatApiPath("runs", run.id), { method: "DELETE" });
    location.hash = "#/runs";
  };
  const [isFinished, hasFailed] = [run.status === "finished", run.status === "failed"];
  const copyLink = formatLink(run.steps ? ["new", "walk-forward"] : ["new"], { copy: run.id });
  return [
    !isFinished &&
      createActionButton("Resume", statusPanel, createTask("resume"), hasFailed ? "" : "primary"),
    h(hasFailed ? "a.primary" : "a.button", { href: copyLink }, "Edit and rerun"),
    isFinished &&
      !run.steps && [
        h(
          "a.button",
          {
            href: formatLink(["new"], { continue: run.id }),
            title: "Start a run from this run's best signals",
          },
          "Continue",
        ),
        h("a.button", { href: formatLink(["libraries"], { run: run.id }) }, "Add to a library"),
      ],
    run.data && h("a.button", { href: formatLink(["formulas"], { run: run.id }) }, "Try a formula"),
    createActionButton("Delete…", statusPanel, deleteRun),
  ];
}

/** @param {RunContext} context */
export function createRunHeader(context) {
  const run = context.getRun();
  const statusPanel = h("div.status");
  const header = createPageHeader(getRunName(run), null, createActions(context, statusPanel));
  const heading = /** @type {HTMLElement} */ (header.querySelector("h1"));
  heading.append(" ", createStatusBadge(run), " ", createHoldoutBadge(run) ?? "");
  heading.after(createMetadataLine(/** @type {any} */ (run)));
  const retiredNames = run.retired_inputs.join(", ");
  const notice =
    retiredNames &&
    h(
      "p.note",
      null,
      `Since replaced or deleted: ${retiredNames}. This run still reads the content that it started with.`,
    );
  return [header, notice, statusPanel];
}
