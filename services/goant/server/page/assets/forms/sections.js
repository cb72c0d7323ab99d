// The folded sections that hold a form's less usual fields.

import { h, setChildren } from "#report/index.js";

/** @param {string} title */
export function createSection(title) {
  const counter = h("small");
  const body = h("div.fields");
  const element = h("details.form-section", null, h("summary", null, title, " ", counter), body);
  return {
    element,
    body,
    /** @param {number} count The number of its fields that have a value. */
    setChangedCount: (count) => setChildren(counter, count > 0 && `${count} set`),
  };
}

/**
 * Opens the section of a field's element, and focuses its control.
 * @param {HTMLElement} fieldElement
 * @param {{line: number, column: number}} [position] A character to select. Both count from 1.
 */
export function revealField(fieldElement, position) {
  fieldElement.closest("details")?.setAttribute("open", "");
  const input = /** @type {HTMLInputElement} */ (fieldElement.querySelector("[name]"));
  input.focus({ preventScroll: true });
  fieldElement.scrollIntoView({ block: "center" });
  if (!position) return;
  const lines = input.value.split("\n");
  const precedingText = [
    ...lines.slice(0, position.line - 1),
    [...(lines[position.line - 1] ?? "")].slice(0, position.column - 1).join(""),
  ].join("\n");
  input.setSelectionRange(precedingText.length, precedingText.length + 1);
}
