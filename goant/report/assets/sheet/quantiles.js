// A tear sheet's charts of the stocks grouped by the factor's value.

/** @import { Sheet } from "#report/types.js" */
import { createBarChart } from "#report/charts/bar.js";
import { AMBER, interpolateColor, LIGHT_GRAY, TEAL } from "#report/charts/colors.js";
import { createLineChart } from "#report/charts/line.js";
import { createCard } from "#report/components.js";
import {
  formatBasisPoints,
  formatCount,
  formatLabel,
  formatPercent,
  formatPercentTick,
  formatSignedPercent,
  formatTick,
} from "#report/format.js";

/**
 * @param {string[]} periods
 * @param {Sheet} sheet
 * @param {number} horizon
 * @param {string} dateRange
 */
export function createQuantileCards(periods, sheet, horizon, dateRange) {
  const count = sheet.quantiles.length;
  const [name, period] = [count === 10 ? "decile" : "quintile", formatCount(horizon, "bar")];
  const labels = sheet.quantiles.map((_, i) => String(i + 1));
  const colors = labels.map((_, i) => interpolateColor([AMBER, LIGHT_GRAY, TEAL], i / (count - 1)));
  const xs = periods.map(Date.parse);
  const curves = sheet.curves.map((ys, i) => {
    const outerName = { 0: "Lowest", [count - 1]: "Highest" }[i];
    return {
      name: outerName ?? labels[i],
      hideInLegend: !outerName,
      thin: !outerName,
      color: colors[i],
      xs,
      ys,
    };
  });
  const turnover = [
    { name: "Highest", color: TEAL, xs, ys: sheet.turnover[1] },
    { name: "Lowest", color: AMBER, xs, ys: sheet.turnover[0] },
  ];
  const lineOptions = { x: { dates: true }, y: { format: formatPercentTick }, height: 204 };
  return [
    createCard(
      {
        title: `Return by ${name}`,
        dateRange,
        note: `The mean over ${period}, minus the universe's, before costs.`,
      },
      createBarChart(
        labels,
        [{ name: "Excess return", color: TEAL, colors, values: sheet.quantiles }],
        {
          x: { label: `${formatLabel(name)}, from the lowest values` },
          y: { format: (value) => `${formatTick(value * 1e4)} bp` },
          formatValue: formatBasisPoints,
        },
      ),
    ),
    createCard(
      {
        title: `Cumulative return by ${name}`,
        dateRange,
        note: "Summed, minus the universe's, before costs.",
      },
      createLineChart(curves.toReversed(), { ...lineOptions, formatValue: formatSignedPercent }),
    ),
    createCard(
      {
        title: `Turnover of the outer ${name}s`,
        dateRange,
        note: `The share of members that were not in it ${period} earlier.`,
      },
      createLineChart(turnover, { ...lineOptions, formatValue: formatPercent }),
    ),
  ];
}
