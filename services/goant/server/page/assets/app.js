// The entry point: sign-in, and routing by the path in the URL fragment.

/** @import { View } from "#page/types.js" */
import { hasToken, storeToken, UNAUTHORIZED_EVENT } from "#page/api/client.js";
import { pollUntil } from "#page/api/polling.js";
import { loadServerDescription } from "#page/api/server.js";
import { getViewKey, readPathSegments } from "#page/links.js";
import { connectionNotice } from "#page/shell/connection.js";
import { createNavigation } from "#page/shell/navigation.js";
import { renderSignInView } from "#page/shell/sign_in.js";
import { renderDataView } from "#page/views/data.js";
import { renderFormulasView } from "#page/views/formulas.js";
import { renderJobListView } from "#page/views/job_list.js";
import { renderLibrariesView } from "#page/views/libraries.js";
import { renderNewRunView } from "#page/views/new_run.js";
import { renderRunView } from "#page/views/run/run.js";
import { renderRunComparisonView } from "#page/views/run_comparison.js";
import { renderRunListView } from "#page/views/run_list.js";
import { createErrorAlert, createSpinner } from "#page/widgets.js";
import { createBrand, h, hideTooltip, onRouteChange, setChildren } from "#report/index.js";

/** @type {Record<string, View>} */
const VIEWS = {
  data: renderDataView,
  new: renderNewRunView,
  runs: (main, signal, runId) =>
    runId ? renderRunView(main, signal, runId) : renderRunListView(main, signal),
  compare: renderRunComparisonView,
  formulas: renderFormulasView,
  libraries: renderLibrariesView,
  jobs: renderJobListView,
};

const topBar = h("div", null, createBrand());
const viewContainer = h("div");
let viewController = new AbortController();
let renderedKey = "";

/** Aborts the current view. Its late responses then update a detached element. */
function replaceMainElement() {
  viewController.abort();
  viewController = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) {
    if (!dialog.classList.contains("upload")) dialog.close();
  }
  hideTooltip();
  const main = h("main", { tabindex: -1 }, h("section", null, createSpinner("Loading…")));
  setChildren(viewContainer, main);
  return main;
}

/** @param {string} [errorMessage] */
function signOut(errorMessage) {
  storeToken(null);
  renderedKey = "";
  setChildren(topBar, createBrand());
  renderSignInView(replaceMainElement(), renderCurrentView, errorMessage);
}

async function renderCurrentView() {
  if (!hasToken()) return signOut();
  // A run's view switches between its own tabs.
  const key = location.hash.match(/^#\/runs\/[^/?]+/)?.[0] ?? getViewKey();
  if (key === renderedKey) return;
  renderedKey = key;
  const main = replaceMainElement();
  const { signal } = viewController;
  try {
    const [viewName = "runs", ...segments] = readPathSegments();
    await pollUntil(() => loadServerDescription().then(() => true), 0, signal);
    signal.throwIfAborted();
    const section = viewName === "compare" ? "runs" : viewName;
    const navigation = createNavigation(section, () => {
      sessionStorage.clear();
      signOut();
    });
    setChildren(topBar, createBrand(), navigation);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    if (!Object.hasOwn(VIEWS, viewName)) throw new Error("There is no such page.");
    await VIEWS[viewName](main, signal, ...segments);
  } catch (error) {
    const link = h("a", { href: "#/runs" }, "All runs");
    setChildren(main, h("section", null, createErrorAlert(error), link));
  }
}

addEventListener(UNAUTHORIZED_EVENT, () => signOut("The server did not accept that token."));
onRouteChange(renderCurrentView);
document.body.append(h("header.top-bar", null, topBar), connectionNotice, viewContainer);
renderCurrentView();
