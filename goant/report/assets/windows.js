// The development window and the holdout: their names, dates and units of return.

/** @import { DateRange, Run, WindowName } from "#report/types.js" */
import { createTabs } from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import { formatBasisPoints, formatSignedPercent } from "#report/format.js";
import { getChoice, setParameters, watchParameters } from "#report/route.js";

/** @type {Record<string, string>} */
export const WINDOW_NAMES = { development: "Development", holdout: "Holdout", all: "All dates" };

/** @param {DateRange} range */
export const formatRange = ({ first, last }) => `${first} to ${last}`;

/**
 * @param {Pick<Run, "data" | "holdout">} run
 * @param {string} windowName
 * @param {DateRange} [range] By default, the whole window.
 */
export function formatDateRange({ data, holdout }, windowName, range) {
  range ??= windowName === "holdout" && holdout ? holdout.window : data.development;
  return `${WINDOW_NAMES[windowName]}, ${formatRange(range)}${data.simulated ? ", simulated" : ""}`;
}

/** @param {Run} run The holdout's range is included once it is opened. */
export const formatAllDateRanges = (run) =>
  compactList(
    formatDateRange(run, "development"),
    run.holdout && formatDateRange(run, "holdout"),
  ).join(" · ");

/**
 * Returns are stored as annual rates, which reach thousands of percent for intraday trading.
 * @param {Pick<Run, "data" | "holdout">} run
 * @param {WindowName} windowName
 */
export function getReturnUnit({ data, holdout }, windowName = "development") {
  if (!data.intraday) {
    return { name: "a year", scale: 100, suffix: "%", formatReturn: formatSignedPercent };
  }
  const dayCount = (windowName === "holdout" && holdout ? holdout : data).days_a_year;
  /** @param {number | null | undefined} rate */
  const formatReturn = (rate) => formatBasisPoints((rate ?? NaN) / dayCount, 0);
  return { name: "a day", scale: 1e4 / dayCount, suffix: " bp", formatReturn };
}

/**
 * @param {number | null} value
 * @param {(value: number | null) => string} formatValue
 */
export function renderReturn(value, formatValue = formatSignedPercent) {
  const text = formatValue(value);
  return h(text.startsWith("−") ? "span.loss" : "span", null, text);
}

/**
 * Calls `render` with the window that the URL selects, by default the last of `windowNames`.
 * @param {readonly WindowName[]} windowNames
 * @param {(windowName: WindowName) => unknown} render
 * @param {AbortSignal} [signal]
 * @returns The tabs that select a window, if there are several.
 */
export function createWindowTabs(windowNames, render, signal) {
  const options = windowNames.map((name) => [name, WINDOW_NAMES[name]]);
  const tabs = createTabs(options, "", (name) => setParameters({ window: name }));
  const showWindow = () => {
    const selectedName = getChoice("window", windowNames.toReversed());
    windowNames.forEach((name, i) => {
      tabs.children[i].ariaPressed = String(name === selectedName);
    });
    render(selectedName);
  };
  watchParameters(["window"], showWindow, signal);
  return windowNames.length > 1 && tabs;
}
