// A section of a report.

/** @import { Child } from "#report/dom-types.js" */
import { h } from "#report/dom.js";

/**
 * @param {object} options
 * @param {string} options.view Its value of the URL's `view`, from which its link is named.
 * @param {string} options.title
 * @param {Child} [options.summary] What the section shows, in a sentence or two.
 * @param {Child} [options.controls]
 * @param {...Child} body
 */
export function createSection({ view, title, summary, controls }, ...body) {
  const heading = h(
    "div.section-heading",
    null,
    h("h2", null, title),
    summary && h("p", null, summary),
  );
  return h("section", { "data-view": view }, h("div.space-between", null, heading, controls), body);
}
