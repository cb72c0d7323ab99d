// Paged lists, whose offset is in the URL.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Page } from "#page/types.js" */
import { fetchJson } from "#page/api/client.js";
import { pollUntil } from "#page/api/polling.js";
import { createErrorAlert, createSpinner } from "#page/widgets.js";
import {
  createLink,
  formatInteger,
  h,
  onRouteChange,
  readRoute,
  setChildren,
} from "#report/index.js";

const PAGE_SIZE = 50;
const REFRESH_INTERVAL_MILLISECONDS = 1500;

const readOffset = () => Math.max(0, Math.trunc(Number(readRoute().parameters.get("offset"))) || 0);

/** @param {Page<unknown>} page */
function createPagination({ items, total, offset, limit }) {
  if (offset === 0 && total <= limit) return null;
  const end = offset + items.length;
  const lastOffset = limit * Math.floor((total - 1) / limit);
  return h(
    "div.pagination",
    null,
    offset > 0 && [
      createLink({ offset: null }, "First"),
      createLink({ offset: Math.max(offset - limit, 0) }, "Previous"),
    ],
    `${formatInteger(offset + 1)} to ${formatInteger(end)} of ${formatInteger(total)}`,
    end < total && [
      createLink({ offset: end }, "Next"),
      createLink({ offset: lastOffset }, "Last"),
    ],
  );
}

/**
 * Shows the current page of the list at `path`, and keeps it up to date.
 * @template Item
 * @param {string} path
 * @param {(page: Page<Item>) => Child} renderPage
 * @param {AbortSignal} signal
 */
export function createPagedList(path, renderPage, signal) {
  const element = h("div.stack", null, createSpinner("Loading…"));
  let renderedJson = "";
  const refreshPage = async () => {
    const offset = readOffset();
    const page = await fetchJson(`${path}?limit=${PAGE_SIZE}&offset=${offset}`, { signal });
    if (offset !== readOffset() || JSON.stringify(page) === renderedJson) return false;
    renderedJson = JSON.stringify(page);
    /** @param {Element | null} control */
    const identifyControl = (control) => control?.ariaLabel ?? control?.textContent;
    const focused = element.contains(document.activeElement) && document.activeElement;
    setChildren(element, renderPage(page), createPagination(page));
    if (focused) {
      const controls = element.querySelectorAll(/** @type {"a"} */ ("a, input"));
      [...controls].find((c) => identifyControl(c) === identifyControl(focused))?.focus();
    }
    return false;
  };
  /** @param {unknown} error */
  const showError = (error) => {
    renderedJson = "";
    if (!signal.aborted) setChildren(element, createErrorAlert(error));
  };
  onRouteChange(() => refreshPage().catch(showError), signal);
  pollUntil(refreshPage, REFRESH_INTERVAL_MILLISECONDS, signal).catch(showError);
  return element;
}
