// A library's entries, and their retirement.

/** @import { LibraryEntry } from "#page/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { createActionButton, requestConfirmation } from "#page/widgets.js";
import {
  createBadge,
  createTable,
  formatCount,
  formatIc,
  h,
  renderFormula,
  setChildren,
} from "#report/index.js";

const HEADERS = ["", "Id", "Name", "Formula", "Status", "Adopted", "Reference window", "IC"];

/**
 * @param {LibraryEntry} entry
 * @param {import("#report/dom-types.js").Child} checkbox
 */
export const createEntryRow = (entry, checkbox = null) => {
  const { basis, window, observed_rank_ic: rankIc } = entry.reference;
  return [
    checkbox,
    String(entry.id),
    h("span.truncated", { title: entry.name }, entry.name),
    h(
      "div.wrapped-formula",
      null,
      entry.formula
        ? renderFormula(entry.formula)
        : `A model of ${formatCount(entry.formulas.length, "formula")}`,
    ),
    [
      createBadge(entry.active ? "active" : "retired", entry.active ? "good" : ""),
      entry.retirement_reason &&
        h("small.truncated", { title: entry.retirement_reason }, entry.retirement_reason),
    ],
    entry.adopted_on,
    `${basis}, ${window.first} to ${window.last}`,
    formatIc(rankIc),
  ];
};

/** @param {ReturnType<typeof createEntryRow>[]} rows */
export const createEntryTable = (rows) => createTable(HEADERS, rows, HEADERS.length - 1);

/**
 * @param {string} name
 * @param {LibraryEntry[]} initialEntries
 */
export function createEntrySection(name, initialEntries) {
  const [statusPanel, tablePanel] = [h("div"), h("div")];

  /** @param {LibraryEntry[]} entries */
  function renderEntries(entries) {
    const rows = entries.map((entry) =>
      createEntryRow(
        entry,
        entry.active &&
          h("input", {
            type: "checkbox",
            value: entry.id,
            "aria-label": `Select entry ${entry.id}`,
          }),
      ),
    );
    setChildren(tablePanel, createEntryTable(rows));
  }

  async function retireSelectedEntries() {
    const ids = [...tablePanel.querySelectorAll("input")]
      .filter((input) => input.checked)
      .map((input) => Number(input.value));
    if (!ids.length) throw new Error("Select the entries to retire.");
    const reasonInput = h("input", { id: "reason", maxlength: 200, autocomplete: "off" });
    const content = [
      "Their records stay, but the monitor and new runs leave them out.",
      h("div.field", null, h("label", { for: "reason" }, "Reason"), reasonInput),
    ];
    if (
      !(await requestConfirmation(
        `Retire ${ids.length > 1 ? `${ids.length} entries` : `entry ${ids[0]}`}?`,
        content,
        "Retire",
      ))
    )
      return;
    await fetchJson(formatApiPath("libraries", name, "retire"), {
      body: { ids, reason: reasonInput.value || null },
    });
    renderEntries(await fetchJson(`${formatApiPath("libraries", name)}?retired=true`));
  }

  renderEntries(initialEntries);
  const controls = h(
    "div.controls",
    null,
    createActionButton("Retire selected…", statusPanel, retireSelectedEntries),
  );
  return h("section", null, controls, statusPanel, h("div.card", null, tablePanel));
}
