// Scatter charts.

/** @import { Axis, Point } from "#report/charts/types.js" */
/** @import { Child } from "#report/dom-types.js" */
import { createAxes, createResponsiveChart, findNearestIndex } from "#report/charts/frame.js";
import { createSvgElement, updateElement } from "#report/dom.js";
import { hideTooltip, showTooltip } from "#report/tooltip.js";

const MAX_POINT_ELEMENTS = 1000;
const MAX_HOVER_DISTANCE = 10;

/**
 * @template Item
 * @typedef {{point: Point<Item>, cx: number, cy: number}} Dot
 */

/** @type {(dots: Dot<unknown>[], radiusScale: number) => SVGElement[]} */
const createCircles = (dots, radiusScale) =>
  dots.map(({ point: { style }, cx, cy }) =>
    createSvgElement("circle", {
      class: style.outlined ? "dot outlined" : "dot",
      cx,
      cy,
      r: style.radius * radiusScale,
      style: { fill: style.color },
    }),
  );

/**
 * Thousands of elements would slow the page, so each style is one path of empty, round-capped lines.
 * @param {Dot<unknown>[]} dots
 * @param {number} radiusScale
 */
function createMergedDots(dots, radiusScale) {
  return [...Map.groupBy(dots, (dot) => dot.point.style)].flatMap(([style, group]) => {
    const diameter = 2 * style.radius * radiusScale;
    const d = group.map(({ cx, cy }) => `M${Math.round(cx)} ${Math.round(cy)}h0`).join("");
    /** @type {(stroke: string, width: number) => SVGElement} */
    const createPath = (stroke, width) =>
      createSvgElement("path", {
        class: "dot merged",
        d,
        "stroke-width": width,
        style: { stroke },
      });
    const fill = createPath(style.color, diameter);
    return style.outlined ? [createPath("var(--text)", diameter + 1.4), fill] : [fill];
  });
}

/**
 * @template Item
 * @typedef {object} ScatterData
 * @property {readonly Point<Item>[]} points Later ones are on top. Equal styles are one object.
 * @property {Axis} x
 * @property {Axis} y
 * @property {readonly number[][]} [stems] Vertical lines, as [x, startY, endY].
 */

/**
 * @template Item
 * @param {() => ScatterData<Item>} buildData Called for each drawing.
 * @param {object} options
 * @param {(item: Item) => Child} options.renderTooltip
 * @param {(item: Item) => unknown} [options.onClick]
 * @param {number} options.height
 */
export function createScatterChart(buildData, { renderTooltip, onClick, height }) {
  return createResponsiveChart(height, (width) => {
    const { points, x, y, stems = [] } = buildData();
    const { root, scaleX, scaleY, getPointerPosition } = createAxes(width, height, x, y);
    const radiusScale = width < 480 ? 0.75 : 1;
    const stemPath = stems.map(
      ([stemX, startY, endY]) =>
        `M${Math.round(scaleX(stemX))} ${Math.round(scaleY(startY))}V${Math.round(scaleY(endY))}`,
    );
    const dots = points.map((point) => ({ point, cx: scaleX(point.x), cy: scaleY(point.y) }));
    const createDots = dots.length > MAX_POINT_ELEMENTS ? createMergedDots : createCircles;
    const highlight = createSvgElement("circle", { class: "highlight", r: 0 });
    root.append(
      createSvgElement("path", { class: "stem", d: stemPath.join("") }),
      ...createDots(dots, radiusScale),
      highlight,
    );
    /** @param {MouseEvent} event The nearest centre wins, even under a larger dot. */
    const findHoveredDot = (event) => {
      const [pointerX, pointerY] = getPointerPosition(event);
      /** @param {Dot<Item>} dot */
      const computeSquaredDistance = ({ cx, cy }) => (cx - pointerX) ** 2 + (cy - pointerY) ** 2;
      const dotsFromTop = dots.toReversed();
      const dot = dotsFromTop[findNearestIndex(dotsFromTop, computeSquaredDistance)];
      const isNear =
        dot && Math.sqrt(computeSquaredDistance(dot)) < dot.point.style.radius + MAX_HOVER_DISTANCE;
      return isNear ? dot : null;
    };
    root.addEventListener("pointermove", (event) => {
      const dot = findHoveredDot(event);
      updateElement(
        highlight,
        dot ? { cx: dot.cx, cy: dot.cy, r: dot.point.style.radius + 3 } : { r: 0 },
      );
      root.style.cursor = dot && onClick ? "pointer" : "";
      if (dot) showTooltip(event, renderTooltip(dot.point.item));
      else hideTooltip();
    });
    root.addEventListener("click", (event) => {
      const dot = findHoveredDot(event);
      if (dot) onClick?.(dot.point.item);
    });
    return root;
  });
}
