// Vertical bar charts, and lists with a horizontal bar in each row.

/** @import { BarSeries, ChartOptions, Tick } from "#report/charts/types.js" */
/** @import { Child } from "#report/dom-types.js" */
import { AMBER, TEAL } from "#report/charts/colors.js";
import { createAxes, createResponsiveChart } from "#report/charts/frame.js";
import { createLegend, createTooltipRow } from "#report/charts/legend.js";
import { computeDomainWithZero } from "#report/charts/scales.js";
import { createSvgElement, h } from "#report/dom.js";
import { formatInteger } from "#report/format.js";
import { computeSum } from "#report/statistics.js";
import { showTooltip } from "#report/tooltip.js";

/**
 * @param {readonly string[]} labels
 * @param {readonly BarSeries[]} seriesList Stacked.
 * @param {ChartOptions & {titles?: readonly string[]}} options `titles` head the bars' tooltips.
 */
export function createBarChart(
  labels,
  seriesList,
  { x = {}, y = {}, formatValue = formatInteger, height = 230, titles = labels } = {},
) {
  const totals = labels.map((_, i) => computeSum(seriesList.map((series) => series.values[i])));
  const yAxis = { domain: computeDomainWithZero(totals), ...y };
  const labelWidth = 10 + 7 * Math.max(...labels.map((text) => text.length));
  const chart = createResponsiveChart(height, (width) => {
    const tickInterval = Math.ceil((labels.length * labelWidth) / (width - 70));
    const ticks = labels
      .map((text, i) => /** @type {Tick} */ ([i + 0.5, text]))
      .filter((_, i) => (i + 1) % tickInterval === 0);
    const { root, scaleX, scaleY, top, bottom } = createAxes(
      width,
      height,
      { ...x, ticks, domain: [0, labels.length] },
      yAxis,
    );
    const bandWidth = scaleX(1) - scaleX(0);
    const barWidth = Math.min(bandWidth * 0.78, 56);
    labels.forEach((_, i) => {
      let stackTotal = 0;
      for (const { values, color, colors } of seriesList) {
        const start = scaleY(stackTotal);
        stackTotal += values[i] ?? 0;
        const d = `M${scaleX(i + 0.5) - barWidth / 2} ${start}h${barWidth}V${scaleY(stackTotal)}h${-barWidth}z`;
        root.append(createSvgElement("path", { d, style: { fill: colors?.[i] ?? color } }));
      }
      const area = { x: scaleX(i), width: bandWidth, y: top, height: bottom - top };
      const hoverArea = createSvgElement("rect", { class: "hover-area", ...area });
      root.appendChild(hoverArea).addEventListener("pointermove", (event) => {
        const rows = seriesList.map(({ values, color, colors, name }) =>
          createTooltipRow(colors?.[i] ?? color, name, formatValue(values[i])),
        );
        showTooltip(event, h("strong", null, titles[i]), rows);
      });
    });
    return root;
  });
  return [chart, createLegend(seriesList)];
}

/**
 * @param {number | null} value
 * @param {{maxValue: number, centered?: boolean, color?: string}} options With `centered`, 0 is in
 *   the middle.
 */
export function createBar(value, { maxValue, centered = false, color = TEAL }) {
  const isNegative = (value ?? 0) < 0;
  const width = (centered ? 50 : 100) * Math.min(Math.abs(value ?? 0) / (maxValue || 1), 1);
  const left = centered ? 50 - (isNegative ? width : 0) : 0;
  const style = { left: `${left}%`, width: `${width}%`, background: isNegative ? AMBER : color };
  return h(centered ? "span.track.centered" : "span.track", null, h("i", { style }));
}

/**
 * @param {readonly {label: Child, value: number | null, text: Child, note?: Child}[]} rows
 * @param {Parameters<typeof createBar>[1]} options
 */
export function createBarList(rows, options) {
  const items = rows.map(({ label, value, text, note }) =>
    h(
      "li",
      null,
      h("span", null, label, note && h("small", null, note)),
      createBar(value, options),
      h("b", null, text),
    ),
  );
  return h("ul.bar-list", null, items);
}
