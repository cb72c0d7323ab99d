// The links to a report's sections. The URL's `view` names the one to scroll to.

import { completeDeferredWork } from "#report/deferred.js";
import { h } from "#report/dom.js";
import { formatLabel } from "#report/format.js";
import { createLink, getParameter, watchParameters } from "#report/route.js";

const MAX_CURRENT_TOP = 160;

/**
 * Marks the link of the last section that has reached the top of the viewport.
 * @param {HTMLElement[]} targets
 * @param {HTMLElement[]} links
 */
function markCurrentLink(targets, links) {
  const isAtEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 1;
  const limit = isAtEnd ? innerHeight : MAX_CURRENT_TOP;
  const index = targets.findLastIndex((target) => target.getBoundingClientRect().top < limit);
  links.forEach((link, i) => {
    link.ariaCurrent = i === Math.max(index, 0) ? "location" : null;
  });
}

/**
 * @param {HTMLElement} container Its descendants with `data-view` get a link.
 * @param {AbortSignal} [signal]
 */
export function createSectionLinks(container, signal) {
  // A deferred section replaces its placeholder, so the elements are looked up each time.
  const listTargets = () =>
    [...container.querySelectorAll("[data-view]")].filter((node) => node instanceof HTMLElement);
  const views = listTargets().map(({ dataset: { view = "" } }) => view);
  if (views.length < 3) return null;
  let hasScrolled = false;
  const scrollToView = () => {
    const index = views.indexOf(getParameter("view") ?? "");
    const section = listTargets()[index]?.closest("section");
    if (section) completeDeferredWork(section);
    const targets = listTargets();
    const target = targets[index];
    // Back to a URL without a view returns to the top.
    (target ?? (hasScrolled ? targets[0] : null))?.scrollIntoView();
    hasScrolled ||= Boolean(target);
    markCurrentLink(targets, links);
  };
  const links = views.map((view) => createLink({ view }, formatLabel(view)));
  // The first frame comes after the caller has attached the report.
  const scheduleScroll = () => requestAnimationFrame(scrollToView);
  watchParameters(["view"], scheduleScroll, signal);
  // A link to the current view changes no parameter, but the reader may have scrolled away.
  container.addEventListener(
    "click",
    ({ target }) => {
      if (target instanceof Element && target.closest("a[data-scrolls]")) scheduleScroll();
    },
    { capture: true },
  );
  addEventListener("scroll", () => markCurrentLink(listTargets(), links), {
    signal,
    passive: true,
  });
  return h("nav.section-links", { "aria-label": "Sections" }, links);
}
