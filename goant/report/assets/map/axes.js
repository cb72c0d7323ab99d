// The Mental Map's axes, which are the descriptors of a formula as it is traded.

/** @import { Axis } from "#report/charts/types.js" */
import { padDomain } from "#report/charts/scales.js";
import { createSelect } from "#report/components.js";
import { h } from "#report/dom.js";
import { formatLabel, formatPercentTick } from "#report/format.js";

/** @type {Record<string, Omit<Axis, "domain"> & {meaning: string}>} */
export const DESCRIPTOR_AXES = {
  turnover: {
    label: "Turnover, part of the portfolio a bar",
    format: formatPercentTick,
    meaning:
      "How much of its portfolio a formula replaces each bar. Faster ones cost more to trade.",
  },
  spread: {
    label: "Spread of what it trades, bp",
    meaning: "The mean bid-ask spread of the stocks that a formula trades.",
  },
  depth: {
    label: "Depth of the formula",
    step: 1,
    meaning: "The number of nested operators. Dots are scattered around each whole number.",
  },
  autocorrelation: {
    label: "Rank autocorrelation",
    meaning: "The correlation of a formula's ranks one bar apart. Near 1, they change slowly.",
  },
  skewness: {
    label: "Skewness of its values",
    meaning: "Above 0, a formula's extreme values are among its buys; below 0, among its sales.",
  },
  spread_tilt: {
    label: "Spread tilt, long minus short, bp",
    meaning: "Above 0, a formula buys stocks with wider spreads than those it sells.",
  },
};
export const DEFAULT_AXES = ["turnover", "spread_tilt"];

/**
 * The domain excludes outliers, which would compress the other points. They are drawn on its edge.
 * @param {string} axisName
 * @param {number[]} values
 * @returns {Axis}
 */
export function buildMapAxis(axisName, values) {
  const sorted = Float64Array.from(values).sort();
  const [min, p10, p90, max] = [0, 0.1, 0.9, 1].map(
    (quantile) => sorted[Math.round(quantile * (sorted.length - 1))],
  );
  const margin = sorted.length > 20 && p90 > p10 ? 0.8 * (p90 - p10) : Infinity;
  const [low, high] = [Math.max(min, p10 - margin), Math.min(max, p90 + margin)];
  return {
    ...DESCRIPTOR_AXES[axisName],
    domain: axisName === "depth" ? [low - 0.5, high + 0.5] : padDomain([low, high], 0.03),
  };
}

/**
 * @param {string[]} axisNames A selection updates it in place, and then calls `onChange`.
 * @param {() => unknown} onChange
 */
export function createAxisSelectors(axisNames, onChange) {
  const options = Object.keys(DESCRIPTOR_AXES).map((name) => [name, formatLabel(name)]);
  return ["Across", "Up"].map((label, i) => {
    const select = createSelect(options, { "aria-label": `${label} axis` }, axisNames[i]);
    select.addEventListener("change", () => {
      axisNames[i] = select.value;
      onChange();
    });
    return h("label", null, label, select);
  });
}
