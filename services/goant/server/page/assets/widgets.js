// Small elements that several views share.

/** @import { Child } from "#report/dom-types.js" */
/** @import { RunSummary, Status } from "#page/types.js" */
import {
  createBadge,
  createButton,
  createDefinitionList,
  createDialog,
  h,
  setChildren,
} from "#report/index.js";

const timeFormat = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
const STATUS_TONES = {
  queued: "live",
  running: "live",
  finished: "good",
  failed: "bad",
  cancelled: "open",
  interrupted: "open",
};

/** @param {{status: Status}} runOrJob */
export const isActive = ({ status }) => status === "running" || status === "queued";
/** @param {RunSummary} run */
export const getRunName = (run) => run.name || run.id;
/** @param {{status: Status}} runOrJob */
export const createStatusBadge = ({ status }) => createBadge(status, STATUS_TONES[status]);
/** @param {string} text */
export const createSpinner = (text) => h("p.spinner", { role: "status" }, text);

/** @param {string} time */
export const formatLocalTime = (time) => timeFormat.format(new Date(time));

/**
 * @param {number} value
 * @param {number} max
 */
export const createProgressBar = (value, max) =>
  h("progress", { max, value, "aria-label": "Progress" });

/**
 * The lines after the first quote a formula above a caret, so they need a monospace font.
 * @param {string} message
 */
export function renderMessage(message) {
  const [firstLine, ...excerpt] = message.split("\n");
  return [firstLine, excerpt.length > 0 && h("code.excerpt", null, excerpt.join("\n"))];
}

/**
 * Returns null for an aborted request, whose view the user has left.
 * @param {unknown} error
 * @param {...Child} children
 */
export function createErrorAlert(error, ...children) {
  if (error instanceof DOMException && error.name === "AbortError") return null;
  const message = error instanceof Error ? error.message : String(error);
  return h("div.warning.bad", { role: "alert" }, h("p", null, renderMessage(message)), children);
}

/**
 * @param {string} title
 * @param {Child} description
 * @param {...Child} controls
 */
export function createPageHeader(title, description, ...controls) {
  document.title = `${title} · GoAnt`;
  const text = description && h("p.description", null, description);
  return h(
    "div.title.space-between",
    null,
    h("div", null, h("h1", null, title), text),
    h("div.controls", null, controls),
  );
}

/**
 * @param {readonly (readonly string[])[]} links Pairs of a URL and its text.
 * @param {string} currentUrl
 */
export function createViewTabs(links, currentUrl) {
  const anchors = links.map(([href, text]) =>
    h("a", { href, "aria-current": href === currentUrl && "page" }, text),
  );
  return h("nav.view-tabs", { "aria-label": "Views" }, anchors);
}

/**
 * @param {string} title
 * @param {Child} text
 * @param {...Child} actions
 */
export function createWelcomeCard(title, text, ...actions) {
  const controls = h("div.controls", null, actions);
  return h("div.card.welcome", null, h("h2", null, title), h("p", null, text), controls);
}

/**
 * Creates a button that is disabled while its `task` runs. `statusPanel` shows an error.
 * @param {Child} label
 * @param {HTMLElement} statusPanel
 * @param {() => Promise<unknown>} task
 */
export function createActionButton(label, statusPanel, task, className = "") {
  const runTask = async () => {
    if (button.ariaBusy) return;
    // The `disabled` attribute would move the keyboard focus.
    button.ariaBusy = button.ariaDisabled = "true";
    setChildren(statusPanel);
    await task().catch((error) => setChildren(statusPanel, createErrorAlert(error)));
    button.ariaBusy = button.ariaDisabled = null;
  };
  const button = createButton(label, runTask, className);
  return button;
}

/**
 * Shows a modal dialog, and resolves to whether the user confirmed it.
 * @param {string} title
 * @param {readonly Child[]} content A string becomes a paragraph.
 * @param {string} confirmLabel
 * @returns {Promise<boolean>}
 */
export function requestConfirmation(title, content, confirmLabel) {
  const dialog = createDialog("confirm", title);
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("confirmed");
  };
  const controls = h(
    "div.controls",
    null,
    createButton("Not now", () => dialog.close()),
    h("button.primary", { type: "submit" }, confirmLabel),
  );
  const body = content.map((item) => (typeof item === "string" ? h("p", null, item) : item));
  setChildren(dialog, h("form", { onsubmit }, h("h2", null, title), body, controls));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirmed")),
  );
}

/** @param {Parameters<typeof createDefinitionList>[0]} rows Each has a name and its value. */
export const createPropertyList = (rows) => h("div.properties", null, createDefinitionList(rows));
