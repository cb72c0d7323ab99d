// Line charts.

/** @import { ChartOptions, LineSeries } from "#report/charts/types.js" */
import { createAxes, createResponsiveChart, findNearestIndex } from "#report/charts/frame.js";
import { createLegend, createTooltipRow } from "#report/charts/legend.js";
import { computeDomainWithZero } from "#report/charts/scales.js";
import { createSvgElement, h, updateElement } from "#report/dom.js";
import { formatFixed, formatInteger, formatIsoDate } from "#report/format.js";
import { computeExtent } from "#report/statistics.js";
import { showTooltip } from "#report/tooltip.js";

/**
 * @param {LineSeries} series
 * @param {ReturnType<typeof createAxes>} axes
 */
function createLine({ xs, ys, color, thin }, { scaleX, scaleY }) {
  const commands = ys.map((value, i) => {
    if (value == null) return "";
    const position = `${scaleX(xs[i]).toFixed(1)} ${scaleY(value).toFixed(1)}`;
    // The empty segment draws a value that has no neighbor as a dot.
    return ys[i - 1] == null ? `M${position}h0` : `L${position}`;
  });
  return createSvgElement("path", {
    class: thin ? "line thin" : "line",
    d: commands.join(""),
    style: { stroke: color },
  });
}

/**
 * @param {readonly LineSeries[]} seriesList
 * @param {ChartOptions} options
 */
export function createLineChart(
  seriesList,
  { x = {}, y = {}, formatValue = formatFixed, height = 230 } = {},
) {
  const chart = createResponsiveChart(height, (width) => {
    const xAxis = { domain: computeExtent(seriesList.flatMap((series) => series.xs)), ...x };
    const yAxis = { domain: computeDomainWithZero(seriesList.flatMap(({ ys }) => ys)), ...y };
    const axes = createAxes(width, height, xAxis, yAxis);
    const { root, scaleX, top, bottom, getPointerPosition } = axes;
    const cursor = createSvgElement("path", { class: "cursor" });
    root.append(...seriesList.map((series) => createLine(series, axes)), cursor);
    root.addEventListener("pointermove", (event) => {
      const [pointerX] = getPointerPosition(event);
      /** @param {number} value */
      const computeDistance = (value) => Math.abs(scaleX(value) - pointerX);
      const indices = seriesList.map((series) => findNearestIndex(series.xs, computeDistance));
      const nearestXs = seriesList.map((series, i) => series.xs[indices[i]]);
      const cursorX = nearestXs[findNearestIndex(nearestXs, computeDistance)];
      if (cursorX === undefined) return;
      updateElement(cursor, { d: `M${scaleX(cursorX)} ${top}V${bottom}` });
      const title = x.dates ? formatIsoDate(cursorX) : `${x.label}: ${formatInteger(cursorX)}`;
      const rows = seriesList.map(
        ({ color, name, ys }, i) =>
          nearestXs[i] === cursorX && createTooltipRow(color, name, formatValue(ys[indices[i]])),
      );
      showTooltip(event, h("strong", null, title), rows);
    });
    return root;
  });
  return [chart, createLegend(seriesList)];
}
