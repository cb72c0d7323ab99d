// Controls and containers that the report and the server's page share.

/** @import { Absent, Child, Properties } from "#report/dom-types.js" */
import { compactList, createSvgElement, h } from "#report/dom.js";

const MAX_EXPANDED_NOTICES = 6;

/**
 * @param {Child} text
 * @param {(event: MouseEvent & {currentTarget: HTMLButtonElement}) => unknown} onclick
 */
export function createButton(text, onclick, className = "") {
  return h("button", { type: "button", class: className || null, onclick }, text);
}

/**
 * @param {readonly (readonly (string | number)[])[]} options Pairs of a value and its text.
 * @param {Properties<HTMLSelectElement> | null} properties
 * @param {string | number | null} [selectedValue]
 */
export function createSelect(options, properties, selectedValue) {
  const elements = options.map(([value, text]) =>
    h("option", { value, selected: value === selectedValue }, text),
  );
  return h("select", properties, elements);
}

/**
 * @param {readonly (readonly string[])[]} options Pairs of a value and its text.
 * @param {string} selectedValue
 * @param {(value: string) => unknown} onSelect
 */
export function createTabs(options, selectedValue, onSelect) {
  const buttons = options.map(([value, text]) => {
    const button = createButton(text, () => onSelect(value));
    button.ariaPressed = String(value === selectedValue);
    return button;
  });
  return h("div.tabs", null, buttons);
}

export function createBrand() {
  const circles = [
    { cx: 4, cy: 11.5, r: 4 },
    { cx: 9, cy: 7, r: 2.2 },
    { cx: 12.8, cy: 3.5, r: 2.9 },
  ].map((circle) => createSvgElement("circle", circle));
  const logo = createSvgElement("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, circles);
  return h("span.brand", null, logo, "GoAnt");
}

/**
 * @param {object} options
 * @param {Child} options.title
 * @param {Child} [options.dateRange] The dates that the card's figures cover.
 * @param {Child} [options.note] What the figures mean.
 * @param {Child} [options.controls]
 * @param {boolean} [options.wide] Whether the card spans both columns.
 * @param {...Child} body
 */
export function createCard({ title, dateRange, note, controls, wide }, ...body) {
  const heading = h(
    "div",
    null,
    h("h3", null, title),
    dateRange && h("p.date-range", null, dateRange),
  );
  return h(
    wide ? "figure.card.wide" : "figure.card",
    null,
    h("figcaption", null, heading, controls && h("div.controls", null, controls)),
    body,
    note && h("p.note", null, note),
  );
}

/** @param {readonly (readonly Child[] | Absent)[]} rows Each has a label, a value and a note. */
export function createTiles(rows) {
  const tiles = rows.map((row) => {
    if (!row) return null;
    const [label, value, note] = row;
    return h(
      "div.tile",
      null,
      h("span", null, label),
      h("strong", null, value),
      note && h("small", null, note),
    );
  });
  return h("div.tiles", null, tiles);
}

/**
 * @param {Child} text
 * @param {string | null} [title]
 */
export function createBadge(text, tone = "", title = null) {
  return h(`span.badge.${tone}`, { title }, text);
}

/** @param {...Child} text */
export function createEmptyState(...text) {
  return h("p.empty-state", null, text);
}

/**
 * @param {readonly Child[] | null} headers
 * @param {readonly (readonly Child[])[]} rows
 * @param {number} textColumnCount How many leading columns are left-aligned. The rest are numeric.
 */
export function createTable(headers, rows, textColumnCount = 1) {
  /** @type {(tag: string, cells: readonly Child[]) => HTMLElement} */
  const createRow = (tag, cells) =>
    h(
      "tr",
      null,
      cells.map((cell, i) => h(i < textColumnCount ? `${tag}.text` : tag, null, cell)),
    );
  const head = headers && h("thead", null, createRow("th", headers));
  const body = h(
    "tbody",
    null,
    rows.map((cells) => createRow("td", cells)),
  );
  return h("div.scroll-container", null, h("table", null, head, body));
}

/** @param {readonly (readonly Child[] | Absent)[]} rows Each has a term and its description. */
export function createDefinitionList(rows) {
  const items = rows.map(
    (row) => row && h("div", null, h("dt", null, row[0]), h("dd", null, row[1])),
  );
  return h("dl.definitions", null, compactList(items));
}

/**
 * @param {string} title
 * @param {readonly Child[]} lines
 */
export function createNotices(title, lines, tone = "open") {
  if (!lines.length) return null;
  return h(
    `details.notices.${tone}`,
    { open: lines.length <= MAX_EXPANDED_NOTICES },
    h("summary", null, title),
    h(
      "ul",
      null,
      lines.map((line) => h("li", null, line)),
    ),
  );
}

/**
 * Appends a dialog to the document. It closes on a click outside it, and is then removed.
 * @param {string} className
 * @param {string} label
 */
export function createDialog(className, label) {
  const dialog = h("dialog", { class: className, "aria-label": label });
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", (event) => event.target === dialog && dialog.close());
  return document.body.appendChild(dialog);
}

/**
 * A table whose columns have a second row of headers, which names their window or their unit.
 * @param {readonly ({title: Child, headers: readonly Child[], className?: string} | Absent)[]} groups
 * @param {readonly (readonly Child[])[]} rows
 * @param {number} textColumnCount
 */
export function createGroupedTable(groups, rows, textColumnCount = 1) {
  const presentGroups = compactList(groups);
  const container = createTable(
    presentGroups.flatMap((group) => group.headers),
    rows,
    textColumnCount,
  );
  const classNames = presentGroups.flatMap(({ headers, className }) =>
    headers.map(() => className),
  );
  for (const row of container.querySelectorAll("tr")) {
    classNames.forEach((className, i) => {
      if (className) row.cells[i]?.classList.add(className);
    });
  }
  const titles = presentGroups.map(({ title, headers, className }) =>
    h("th", { class: className, colspan: headers.length }, title),
  );
  container.querySelector("thead")?.prepend(h("tr.column-groups", null, titles));
  return container;
}
