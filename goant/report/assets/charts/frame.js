// What every SVG chart has: a container that redraws it at its width, axes and gridlines.

/** @import { Axis } from "#report/charts/types.js" */
import { computeDateTicks, computeNumberTicks, createScale } from "#report/charts/scales.js";
import { deferUntilVisible, isInViewport } from "#report/deferred.js";
import { createSvgElement, h, setChildren } from "#report/dom.js";
import { hideTooltip } from "#report/tooltip.js";

// Inside these, a chart is drawn only once it is in view.
const DEFERRING_ANCESTORS = ".report.large, dialog";

/**
 * @param {number} height
 * @param {(width: number) => Element} renderChart
 */
export function createResponsiveChart(height, renderChart) {
  const container = h("div.chart", {
    style: { height: `${height}px` },
    onpointerleave: hideTooltip,
  });
  let renderedWidth = 0;
  const drawChart = (width = container.clientWidth) => {
    if (!width || width === renderedWidth) return;
    renderedWidth = width;
    setChildren(container, renderChart(width));
  };
  new ResizeObserver(([entry]) => {
    if (renderedWidth || !container.closest(DEFERRING_ANCESTORS) || isInViewport(container))
      drawChart(Math.floor(entry.contentRect.width));
  }).observe(container);
  deferUntilVisible(container, () => renderedWidth || drawChart());
  return container;
}

/** @type {(text: string, properties: Record<string, unknown>) => SVGElement} */
const createText = (text, properties) =>
  createSvgElement("text", { "text-anchor": "middle", ...properties }, text);

/**
 * @param {number} width
 * @param {number} height
 * @param {Axis} x
 * @param {Axis} y
 */
export function createAxes(width, height, x, y) {
  const yTicks = computeNumberTicks(y.domain, Math.max(3, height / 46), y.format, y.step);
  const left =
    14 + 6.6 * Math.max(2, ...yTicks.map(([, text]) => text.length)) + (y.label ? 18 : 0);
  const [right, top, bottom] = [width - 14, 8, height - (x.label ? 42 : 24)];
  const [scaleX, scaleY] = [createScale(x.domain, left, right), createScale(y.domain, bottom, top)];
  const maxTickCount = Math.max(2, (right - left) / (x.dates ? 76 : 64));
  const xTicks =
    x.ticks ??
    (x.dates
      ? computeDateTicks(x.domain, maxTickCount)
      : computeNumberTicks(x.domain, maxTickCount, x.format, x.step));
  const root = createSvgElement(
    "svg",
    { width, height, role: "img", "aria-label": `${y.label ?? "Values"} by ${x.label ?? "date"}` },
    yTicks.map(([value, text]) => [
      createSvgElement("path", {
        class: value ? "gridline" : "zero-line",
        d: `M${left} ${scaleY(value)}H${right}`,
      }),
      createText(text, {
        class: "y-tick",
        x: left - 8,
        y: scaleY(value) + 4,
        "text-anchor": "end",
      }),
    ]),
    xTicks.map(([value, text]) =>
      createText(text, { x: Math.min(scaleX(value), width - 3.3 * text.length), y: bottom + 17 }),
    ),
    x.label && createText(x.label, { class: "label", x: (left + right) / 2, y: height - 5 }),
    y.label &&
      createText(y.label, {
        class: "label",
        transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`,
      }),
  );
  /** @param {MouseEvent} event */
  const getPointerPosition = (event) => {
    const bounds = root.getBoundingClientRect();
    return [event.clientX - bounds.left, event.clientY - bounds.top];
  };
  return { root, scaleX, scaleY, top, bottom, getPointerPosition };
}

/**
 * @template Item
 * @param {readonly Item[]} items
 * @param {(item: Item) => number} computeDistance
 * @returns {number} The index of the item with the least distance, or -1 if there is none.
 */
export function findNearestIndex(items, computeDistance) {
  let [nearestIndex, minDistance] = [-1, Infinity];
  items.forEach((item, index) => {
    const distance = computeDistance(item);
    if (distance < minDistance) [nearestIndex, minDistance] = [index, distance];
  });
  return nearestIndex;
}
