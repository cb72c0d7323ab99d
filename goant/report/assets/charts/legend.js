// Legends, color bars and the rows of a chart's tooltip.

/** @import { LegendEntry } from "#report/charts/types.js" */
import { h } from "#report/dom.js";

/** @param {string} color */
export const createSwatch = (color) => h("i.swatch", { style: { background: color } });

/** @type {(color: string, name: string, text: string) => HTMLElement} */
export const createTooltipRow = (color, name, text) =>
  h("div", null, createSwatch(color), name, " ", h("b", null, text));

/** @param {readonly LegendEntry[]} entries A single entry needs no legend. */
export function createLegend(entries) {
  const items = entries
    .filter((entry) => !entry.hideInLegend)
    .map(({ color, name }) => h("span", null, createSwatch(color), name));
  return items.length > 1 && h("div.legend", null, items);
}

/** @type {(colormap: string[], minText: string, maxText: string, label: string) => HTMLElement} */
export const createColorBar = (colormap, minText, maxText, label) => {
  const background = `linear-gradient(90deg in oklab, ${colormap.join(", ")})`;
  return h("span.color-bar", null, label, " ", minText, h("i", { style: { background } }), maxText);
};
