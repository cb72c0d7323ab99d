// The factor table. Its filters, sort order and page are in the URL.

/** @import { Column } from "#report/factors/columns.js" */
/** @import { Factor, Run } from "#report/types.js" */
import { createButton, createCard, createEmptyState, createSelect } from "#report/components.js";
import { compactList, h, setChildren } from "#report/dom.js";
import {
  getSelectedTheme,
  listFactorColumns,
  listFactorFilters,
  listSelectedFactors,
} from "#report/factors/columns.js";
import { getSheetParameters } from "#report/factors/factor.js";
import { formatCount, formatInteger } from "#report/format.js";
import { countThemes } from "#report/map/entries.js";
import { createLink, getParameter, setParameters, watchParameters } from "#report/route.js";
import { clampValue } from "#report/statistics.js";
import { formatAllDateRanges, getReturnUnit } from "#report/windows.js";

const PAGE_SIZE = 15;
const PARAMETERS = ["search", "filter", "theme", "sort", "order", "row"];

/** @param {Column} column */
const getCellClass = ({ id, group }) => (group === "text" ? `text ${id}-cell` : group);

/** @param {Column} column */
function createHeader(column) {
  const isSorted = getParameter("sort") === column.id;
  const order = getParameter("order") === "ascending" ? "ascending" : "descending";
  const isNextAscending = isSorted ? order === "descending" : column.group === "text";
  const button = createButton(column.title, () =>
    setParameters({ sort: column.id, order: isNextAscending ? "ascending" : null, row: null }),
  );
  button.name = column.id;
  return h(
    "th",
    { class: getCellClass(column), title: column.hint, "aria-sort": isSorted && order },
    button,
  );
}

/**
 * @param {Column[]} columns
 * @param {Factor[]} factors
 * @param {boolean} hasSheets
 */
function createFactorTable(columns, factors, hasSheets) {
  const groups = [...Map.groupBy(columns, (column) => column.group)].map(([group, members]) =>
    h(
      "th",
      { class: group, colspan: members.length },
      { text: "", development: "Development", holdout: "Holdout" }[group],
    ),
  );
  const rows = factors.map((factor) => {
    const parameters = getSheetParameters(factor);
    const cells = columns.map((column, i) => {
      const content = column.renderCell(factor);
      return h(
        "td",
        { class: getCellClass(column) },
        hasSheets && i === 0 ? createLink(parameters, content) : content,
      );
    });
    // A click that ends a text selection opens nothing, so that a formula can be copied.
    const onclick = () => getSelection()?.isCollapsed !== false && setParameters(parameters);
    return h("tr", hasSheets && { class: "clickable", onclick }, cells);
  });
  const head = h(
    "thead",
    null,
    h("tr.column-groups", null, groups),
    h("tr", null, columns.map(createHeader)),
  );
  return h("div.scroll-container", null, h("table.factors", null, head, h("tbody", null, rows)));
}

/**
 * @param {number} start
 * @param {number} count
 */
function createPagination(start, count) {
  const end = Math.min(start + PAGE_SIZE, count);
  /** @type {(text: string, row: number) => HTMLElement} */
  const createPageButton = (text, row) =>
    h(
      "button",
      {
        type: "button",
        name: text,
        disabled: row < 0 || row >= count,
        onclick: () => setParameters({ row: row || null }),
      },
      text,
    );
  const text = `${formatInteger(start + 1)} to ${formatInteger(end)} of ${formatCount(count, "factor")}`;
  if (count <= PAGE_SIZE) return h("div.pagination", null, formatCount(count, "factor"));
  return h(
    "div.pagination",
    null,
    createPageButton("Previous page", start - PAGE_SIZE),
    text,
    createPageButton("Next page", end),
  );
}

/** @param {Run} run */
function createFilterControls(run) {
  /** @type {(name: string, label: string, options: string[][]) => HTMLSelectElement} */
  const createFilter = (name, label, options) =>
    createSelect(options, {
      name,
      "aria-label": label,
      onchange: (event) => setParameters({ [name]: event.currentTarget.value, row: null }),
    });
  const themes = countThemes(run);
  const themeOptions = [
    ["", "All themes"],
    ...[...themes.keys()].sort().map((name) => [name, name]),
  ];
  const searchInput = h("input", {
    type: "search",
    name: "search",
    placeholder: "Filter formulas",
    "aria-label": "Filter the factors",
    oninput: (event) =>
      setParameters({ search: event.currentTarget.value, row: null }, { replace: true }),
  });
  const filterOptions = listFactorFilters(run).map(({ id, title }) => [id, title]);
  const selects = [createFilter("filter", "Kind of factor", filterOptions)];
  if (themes.size) selects.push(createFilter("theme", "Theme of factor", themeOptions));
  return [searchInput, ...selects];
}

/**
 * Returns the card's `element`, and `update`, which shows a later state of a live run.
 * @param {Run} run
 * @param {AbortSignal} [signal] Ends the card's following of the URL.
 * @param {boolean} hasSheets Whether a row opens its tear sheet.
 */
export function createFactorCard(run, signal, hasSheets = false) {
  const [body, controls] = [h("div"), createFilterControls(run)];

  function renderTable(updatedRun = run) {
    run = updatedRun;
    for (const control of controls) {
      const value =
        (control.name === "theme" ? getSelectedTheme(run) : getParameter(control.name)) ?? "";
      if (control.value !== value) control.value = value;
    }
    const factors = listSelectedFactors(run);
    if (!factors.length) {
      const cause = run.factors.length ? "No factor matches." : "No factor is locked.";
      setChildren(body, createEmptyState(cause));
      return;
    }
    const row = clampValue(Number(getParameter("row")) || 0, 0, factors.length - 1);
    const start = Math.floor(row / PAGE_SIZE) * PAGE_SIZE;
    const focusedName = body.querySelector("button:focus")?.getAttribute("name");
    const table = createFactorTable(
      listFactorColumns(run),
      factors.slice(start, start + PAGE_SIZE),
      hasSheets,
    );
    setChildren(body, table, createPagination(start, factors.length));
    [...body.querySelectorAll("button")]
      .find((button) => button.name === focusedName)
      ?.focus({ preventScroll: true });
  }

  watchParameters(PARAMETERS, renderTable, signal);
  const note = compactList(
    hasSheets && "Click a factor for its tear sheet.",
    "IC is the mean rank IC, and the score is its t scaled by how often it is positive.",
    `Gross and net are returns ${getReturnUnit(run).name}, before and after costs.`,
    run.data.notes,
  ).join(" ");
  const title = run.budget ? "Locked factors" : "Formulas";
  const element = createCard(
    { title, dateRange: formatAllDateRanges(run), controls, note, wide: true },
    body,
  );
  return { element, update: renderTable };
}
