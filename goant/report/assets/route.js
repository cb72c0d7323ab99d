// The URL fragment, `#PATH?QUERY`. The server's page routes on PATH, and a report keeps its view in
// QUERY, so that links, Back and reload work in a file on disk too.

/** @import { Child } from "#report/dom-types.js" */
import { h } from "#report/dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Changes Null removes a key. */

const CHANGE_EVENT = "routechange";
// A notebook's srcdoc frame resolves a fragment against its parent's URL, so it uses a variable.
const isInFrame = location.protocol === "about:";
let frameFragment = "";

export function readRoute() {
  const fragment = (isInFrame ? frameFragment : location.hash).slice(1);
  const [path, ...query] = fragment.split("?");
  return { path, parameters: new URLSearchParams(query.join("?")) };
}

/** @param {Changes} changes */
function formatFragment(changes) {
  const { path, parameters } = readRoute();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") parameters.delete(name);
    else parameters.set(name, String(value));
  }
  return `#${path}${parameters.size ? "?" : ""}${parameters}`;
}

/**
 * Applies `changes` to the query, and notifies the listeners.
 * @param {Changes} changes
 * @param {{replace?: boolean}} options With `replace`, Back skips the previous query.
 */
export function setParameters(changes, { replace = false } = {}) {
  const fragment = formatFragment(changes);
  if (isInFrame) frameFragment = fragment;
  else if (replace || fragment === formatFragment({})) history.replaceState(null, "", fragment);
  else history.pushState(null, "", fragment);
  dispatchEvent(new Event(CHANGE_EVENT));
}

/**
 * Calls `listener` after each change of the path or the query, until `signal` aborts.
 * @param {() => unknown} listener
 * @param {AbortSignal} [signal]
 */
export function onRouteChange(listener, signal) {
  for (const type of ["hashchange", CHANGE_EVENT]) addEventListener(type, listener, { signal });
}

/**
 * Creates a link that applies `changes` to the query.
 * @param {Changes} changes
 * @param {...Child} children
 */
export function createLink(changes, ...children) {
  const link = h(
    "a",
    { href: formatFragment(changes), "data-scrolls": "view" in changes },
    children,
  );
  // The rest of the query can change before the link is copied or opened in another tab.
  for (const type of ["pointerenter", "focus"]) {
    link.addEventListener(type, () => link.setAttribute("href", formatFragment(changes)));
  }
  link.addEventListener("click", (event) => {
    event.stopPropagation();
    if (!isInFrame && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    setParameters(changes);
  });
  return link;
}

/** @param {string} name */
export const getParameter = (name) => readRoute().parameters.get(name);

/**
 * Calls `render` now, and whenever one of the parameters `names` changes, until `signal` aborts.
 * @param {readonly string[]} names
 * @param {() => unknown} render
 * @param {AbortSignal} [signal]
 */
export function watchParameters(names, render, signal) {
  let renderedValues = "";
  const renderIfChanged = () => {
    const values = JSON.stringify(names.map(getParameter));
    if (values === renderedValues) return;
    renderedValues = values;
    render();
  };
  onRouteChange(renderIfChanged, signal);
  renderIfChanged();
}

/**
 * Returns the parameter `name` if it is one of `choices`, and otherwise the first of them.
 * @template {string} Choice
 * @param {string} name
 * @param {readonly Choice[]} choices
 */
export const getChoice = (name, choices) =>
  choices.find((choice) => choice === getParameter(name)) ?? choices[0];
