// The document's one tooltip.

/** @import { Child } from "#report/dom-types.js" */
import { h, setChildren } from "#report/dom.js";

const tooltip = h("div.tooltip", { role: "tooltip" });

export const hideTooltip = () => tooltip.remove();

/**
 * Shows `content` beside the pointer of `event`.
 * @param {MouseEvent} event
 * @param {...Child} content
 */
export function showTooltip(event, ...content) {
  setChildren(tooltip, content);
  // A modal dialog covers every element outside it.
  const dialog = event.target instanceof Element ? event.target.closest("dialog") : null;
  (dialog ?? document.body).append(tooltip);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - width - 8);
  const fitsBelow = event.clientY + 16 + height < innerHeight;
  tooltip.style.left = `${Math.max(left, 4)}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 16 : event.clientY - height - 12}px`;
}

addEventListener("scroll", hideTooltip, true);
