// A whole report below its title: the verdict, model and themes, the portfolio, and the search.

/** @import { Report } from "#report/types.js" */
import { deferUntilVisible } from "#report/deferred.js";
import { h } from "#report/dom.js";
import { listMapEntries } from "#report/map/entries.js";
import { createSectionLinks } from "#report/navigation.js";
import { createFactorsSection, createFormulaSections } from "#report/sections/factors.js";
import { createModelSection } from "#report/sections/model.js";
import { createPortfolioSection } from "#report/sections/portfolio.js";
import { createSearchSection } from "#report/sections/search.js";
import { createStepsSection } from "#report/sections/steps.js";
import { createThemesSection } from "#report/sections/themes.js";
import { createVerdictSection } from "#report/sections/verdict.js";
import { watchSheetParameters } from "#report/sheet/dialog.js";

// A larger report creates only the sections in view, and lays out and draws only the cards in view.
const MAX_EAGER_POINTS = 2000;
// A section that ends behind the sticky links is not in view.
const SECTION_MARGIN = "-110px 0px 200px";

/** @param {Report} report */
const isLarge = ({ factors, map }) => factors.length + map.cells.length > MAX_EAGER_POINTS;

/**
 * @param {string[]} views The `data-view` of the section, and then those of its descendants.
 * @param {() => HTMLElement} createSection
 */
function createPlaceholder([view, ...innerViews], createSection) {
  const targets = innerViews.map((name) => h("div", { "data-view": name }));
  const placeholder = h("section.placeholder", { "data-view": view }, "Loading…", targets);
  deferUntilVisible(placeholder, () => placeholder.replaceWith(createSection()), SECTION_MARGIN);
  return placeholder;
}

/**
 * @param {Report} report
 * @param {AbortSignal} [signal]
 */
function createResultSections(report, signal) {
  if (!report.data) return null;
  if (!report.budget) return createFormulaSections(report, signal);
  const { model, themes, backtests, walk_forward: walkForward, progress, factors } = report;
  /** @type {typeof createPlaceholder} */
  const defer = isLarge(report) ? createPlaceholder : (_, createSection) => createSection();
  return [
    (model || walkForward) && createModelSection(report),
    Boolean(themes?.length) && defer(["themes"], () => createThemesSection(report)),
    backtests && defer(["portfolio"], () => createPortfolioSection(report, backtests, signal)),
    walkForward && createStepsSection(report, walkForward),
    Boolean(progress?.length) &&
      defer(["search", "map"], () => createSearchSection(report, signal)),
    factors.length > 0 && defer(["factors"], () => createFactorsSection(report, signal)),
  ];
}

/**
 * @param {Report} report Of a run, a walk-forward or a user's formulas.
 * @param {AbortSignal} [signal] Ends the view's following of the URL, and closes its dialog.
 */
export function createReportView(report, signal) {
  const view = h(
    "div.report",
    null,
    createVerdictSection(report),
    createResultSections(report, signal),
  );
  view.classList.toggle("large", isLarge(report));
  // The map is drawn once it is in view, and its entries can be prepared before that.
  globalThis.requestIdleCallback?.(() => listMapEntries(report));
  view.prepend(createSectionLinks(view, signal) ?? "");
  watchSheetParameters(report, signal);
  return view;
}
