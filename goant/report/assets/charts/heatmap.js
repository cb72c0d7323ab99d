// Heatmaps of values from -1 to 1.

/** @import { Child } from "#report/dom-types.js" */
import { DIVERGING_COLORMAP, interpolateColor } from "#report/charts/colors.js";
import { createResponsiveChart } from "#report/charts/frame.js";
import { h } from "#report/dom.js";
import { clampValue } from "#report/statistics.js";
import { showTooltip } from "#report/tooltip.js";

const HEIGHT = 380;
// A canvas cannot read CSS variables. These are --negative and --positive, over its background.
const NEGATIVE_RGB = [196, 70, 52];
const POSITIVE_RGB = [11, 128, 122];

/**
 * @param {string} text
 * @param {number} intensity From -1 to 1.
 */
export function createHeatmapCell(text, intensity) {
  const background = interpolateColor(DIVERGING_COLORMAP, (intensity + 1) / 2);
  return h("td", { style: { background, color: Math.abs(intensity) > 0.7 ? "#fff" : "" } }, text);
}

/**
 * Draws a square matrix, one pixel per value.
 * @param {number} size
 * @param {(row: number, column: number) => number} getValue
 * @param {(row: number, column: number) => Child} renderTooltip
 * @param {(row: number) => unknown} onRowClick
 */
export function createHeatmap(size, getValue, renderTooltip, onRowClick) {
  return createResponsiveChart(HEIGHT, () =>
    createCanvas(size, getValue, renderTooltip, onRowClick),
  );
}

/** @param {Parameters<typeof createHeatmap>} parameters */
function createCanvas(...[size, getValue, renderTooltip, onRowClick]) {
  const canvas = h("canvas.heatmap", { width: size, height: size });
  const image = new ImageData(size, size);
  for (let i = 0; i < size * size; i++) {
    const value = getValue(Math.floor(i / size), i % size);
    const rgb = value < 0 ? NEGATIVE_RGB : POSITIVE_RGB;
    for (let channel = 0; channel < 3; channel++) image.data[4 * i + channel] = rgb[channel];
    image.data[4 * i + 3] = 255 * Math.abs(value);
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  /** @param {number} offset */
  const getIndex = (offset) =>
    clampValue(Math.floor((size * offset) / canvas.clientWidth), 0, size - 1);
  canvas.addEventListener("pointermove", (event) =>
    showTooltip(event, renderTooltip(getIndex(event.offsetY), getIndex(event.offsetX))),
  );
  canvas.addEventListener("click", (event) => onRowClick(getIndex(event.offsetY)));
  return canvas;
}
