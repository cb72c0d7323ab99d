// The dialog over a report. It shows the factor or the cell that the URL names.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Changes } from "#report/route.js" */
/** @import { Report } from "#report/types.js" */
import { createButton, createDialog } from "#report/components.js";
import { h, setChildren } from "#report/dom.js";
import { listSelectedFactors } from "#report/factors/columns.js";
import { getFactorId, getSheetParameters } from "#report/factors/factor.js";
import { getParameter, setParameters, watchParameters } from "#report/route.js";
import { createCellSheet } from "#report/sheet/cell-sheet.js";
import { createTearSheet } from "#report/sheet/tear-sheet.js";
import { hideTooltip } from "#report/tooltip.js";

/**
 * @typedef {object} Content
 * @property {string} title
 * @property {Child} body
 * @property {(Changes | undefined)[]} neighbors The parameters of the previous and the next.
 */

/**
 * @param {Report} report
 * @returns {Content | null}
 */
function createContent(report) {
  const [factorId, cellId] = [getParameter("factor"), getParameter("cell")];
  const cell = report.map.cells.find((item) => String(item.cell) === cellId);
  const factor = report.factors.find((item) =>
    cell ? item.number === cell.elite : getFactorId(item) === factorId,
  );
  if (factor) {
    // Previous and Next follow the table, unless its filters hide this factor.
    const selected = listSelectedFactors(report);
    const factors = selected.includes(factor) ? selected : report.factors;
    const index = factors.indexOf(factor);
    const neighbors = [factors[index - 1], factors[index + 1]].map(
      (item) => item && getSheetParameters(item),
    );
    return {
      title: factor.name ?? `Factor #${factor.number}`,
      body: createTearSheet(report, factor),
      neighbors,
    };
  }
  if (!cell) return null;
  const cells = report.map.cells.filter((item) => item.trial);
  const index = cells.indexOf(cell);
  const neighbors = [cells[index - 1], cells[index + 1]].map((item) => item && { cell: item.cell });
  return {
    title: `Trial #${cell.elite}, not locked`,
    body: createCellSheet(report, cell),
    neighbors,
  };
}

/**
 * @param {Content} content
 * @param {() => unknown} closeDialog
 */
function createPanel({ title, body, neighbors }, closeDialog) {
  /** @param {Changes | undefined} changes */
  const showNeighbor = (changes) => changes && setParameters(changes, { replace: true });
  const buttons = ["Previous", "Next"].map((text, i) =>
    h(
      "button",
      { type: "button", disabled: !neighbors[i], onclick: () => showNeighbor(neighbors[i]) },
      text,
    ),
  );
  const header = h(
    "header",
    null,
    h("h2", null, title),
    h("div.controls", null, buttons, createButton("Close", closeDialog)),
  );
  const panel = h("div.panel", { tabindex: -1 }, header, body);
  panel.addEventListener("keydown", (event) => {
    if (!(event.altKey || event.metaKey || event.shiftKey))
      showNeighbor(neighbors[["ArrowLeft", "ArrowRight"].indexOf(event.key)]);
  });
  return panel;
}

/**
 * @param {Report} report
 * @param {AbortSignal} [signal] Closes the dialog, and ends its following of the URL.
 */
export function watchSheetParameters(report, signal) {
  /** @type {HTMLDialogElement | null} */
  let dialog = null;
  const clearParameters = () => setParameters({ factor: null, cell: null, sheet: null });

  function closeDialog() {
    dialog?.close();
    dialog = null;
  }

  function openDialog() {
    const opened = createDialog("tear-sheet", "Tear sheet");
    // Escape and the backdrop close the dialog without a change of the URL.
    opened.addEventListener("close", () => opened === dialog && clearParameters());
    opened.showModal();
    return opened;
  }

  function renderDialog() {
    const content = createContent(report);
    hideTooltip();
    if (!content) return closeDialog();
    if (!dialog?.open) dialog = openDialog();
    const panel = createPanel(content, clearParameters);
    setChildren(dialog, panel);
    return panel.focus({ preventScroll: true });
  }

  watchParameters(["factor", "cell", "sheet"], renderDialog, signal);
  signal?.addEventListener("abort", closeDialog);
}
