// The list of runs, from which some can be selected for comparison.

/** @import { Page, RunSummary } from "#page/types.js" */
import { readStoredValue, storeValue } from "#page/api/storage.js";
import { formatLink } from "#page/links.js";
import { createPagedList } from "#page/pagination.js";
import { MAX_COMPARED_RUNS } from "#page/views/run_comparison.js";
import {
  createPageHeader,
  createProgressBar,
  createStatusBadge,
  createWelcomeCard,
  formatLocalTime,
  getRunName,
} from "#page/widgets.js";
import {
  createButton,
  createTable,
  formatFixed,
  formatInteger,
  h,
  setChildren,
} from "#report/index.js";

const SELECTION_KEY = "compared-runs";
const HEADERS = [
  "",
  "Run",
  "Status",
  "Data",
  "Method",
  "Evaluations",
  "Factors",
  "Yield",
  "Started",
];

const createWelcome = () =>
  createWelcomeCard(
    "No runs yet",
    "Upload your prices, then start a run to search them for factors. From a finished run you can open the holdout, backtest, and compute orders.",
    h("a.primary", { href: "#/data" }, "Upload data"),
    h("a.button", { href: "#/new" }, "Start a run"),
  );

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
export function renderRunListView(main, signal) {
  /** @type {Set<string>} */
  const selectedIds = new Set(readStoredValue(SELECTION_KEY) ?? []);
  const compareButton = createButton("Compare", () => {
    location.hash = formatLink(["compare", ...selectedIds]);
  });
  compareButton.title = `Select 2 to ${MAX_COMPARED_RUNS} runs`;

  function storeSelection() {
    storeValue(SELECTION_KEY, [...selectedIds]);
    compareButton.disabled = selectedIds.size < 2 || selectedIds.size > MAX_COMPARED_RUNS;
  }

  /** @param {RunSummary} run */
  function createRow(run) {
    const checkbox = h("input", {
      type: "checkbox",
      checked: selectedIds.has(run.id),
      "aria-label": `Compare ${getRunName(run)}`,
    });
    checkbox.addEventListener("change", () => {
      selectedIds[checkbox.checked ? "add" : "delete"](run.id);
      storeSelection();
    });
    return [
      checkbox,
      h(
        "a.truncated",
        { href: formatLink(["runs", run.id]), title: getRunName(run) },
        getRunName(run),
      ),
      createStatusBadge(run),
      h("span.truncated", null, run.datasets.join(", ")),
      run.method,
      [
        createProgressBar(run.spent, run.budget),
        ` ${formatInteger(run.spent)} / ${formatInteger(run.budget)}`,
      ],
      formatInteger(run.locked),
      formatFixed(run.yield, 1),
      formatLocalTime(run.created_at),
    ];
  }

  /** @param {Page<RunSummary>} page */
  function renderPage({ items, total }) {
    if (items.length === total) {
      for (const id of selectedIds) if (!items.some((run) => run.id === id)) selectedIds.delete(id);
    }
    storeSelection();
    if (!total) return createWelcome();
    const note = h(
      "p.note",
      null,
      "Factors and yield are measured on each run's development window.",
    );
    return h("div.card.list", null, createTable(HEADERS, items.map(createRow), 6), note);
  }

  storeSelection();
  setChildren(
    main,
    createPageHeader("Runs", null, compareButton, h("a.primary", { href: "#/new" }, "Start a run")),
    h("section", null, createPagedList("v1/runs", renderPage, signal)),
  );
}
