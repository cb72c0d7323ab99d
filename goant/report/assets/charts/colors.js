// Chart colors. They are CSS variables, so they follow the light or dark color scheme.

import { clampValue } from "#report/statistics.js";

export const COLORS = Array.from({ length: 11 }, (_, i) => `var(--series-${i + 1})`);
export const [TEAL, AMBER, INDIGO] = COLORS;
export const LIGHT_TEAL = "var(--series-muted)";
export const GRAY = "var(--series-gray)";
export const LIGHT_GRAY = "var(--series-light-gray)";

export const SEQUENTIAL_COLORMAP = [1, 2, 3, 4, 5].map((stop) => `var(--sequential-${stop})`);
export const DIVERGING_COLORMAP = ["var(--negative)", "var(--surface-muted)", "var(--positive)"];

/**
 * @param {readonly string[]} colormap
 * @param {number} fraction From 0 to 1.
 */
export function interpolateColor(colormap, fraction) {
  const position = clampValue(fraction || 0, 0, 1) * (colormap.length - 1);
  const index = Math.min(Math.floor(position), colormap.length - 2);
  const percent = Math.round(100 * (position - index));
  return `color-mix(in oklab, ${colormap[index]}, ${colormap[index + 1]} ${percent}%)`;
}
