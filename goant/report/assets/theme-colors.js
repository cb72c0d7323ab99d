// Each theme has one color throughout a report.

/** @import { Run } from "#report/types.js" */
import { COLORS, GRAY } from "#report/charts/colors.js";
import { createSwatch } from "#report/charts/legend.js";
import { h } from "#report/dom.js";

export const OTHER_THEME = "Other";

/**
 * @param {Pick<Run, "themes">} run
 * @param {string | undefined} name
 */
export function getThemeColor({ themes = [] }, name) {
  const index = name === OTHER_THEME ? -1 : themes.findIndex((theme) => theme.name === name);
  return COLORS[index] ?? GRAY;
}

/** @type {(run: Pick<Run, "themes">, name: string) => HTMLElement} */
export const renderThemeName = (run, name) =>
  h("span.theme-name", null, createSwatch(getThemeColor(run, name)), name);
