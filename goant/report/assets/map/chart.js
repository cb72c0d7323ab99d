// The Mental Map's scatter chart and legend.

/** @import { PointStyle } from "#report/charts/types.js" */
/** @import { MapEntry } from "#report/map/entries.js" */
/** @import { Run } from "#report/types.js" */
import { GRAY, interpolateColor, LIGHT_GRAY, SEQUENTIAL_COLORMAP } from "#report/charts/colors.js";
import { createColorBar, createSwatch } from "#report/charts/legend.js";
import { createScatterChart } from "#report/charts/scatter.js";
import { compactList, h } from "#report/dom.js";
import { isBlend } from "#report/factors/factor.js";
import { formatCount, formatFixed, formatInteger } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { buildMapAxis } from "#report/map/axes.js";
import {
  countThemes,
  describeStatus,
  getEntryParameters,
  listMapEntries,
} from "#report/map/entries.js";
import { memoize } from "#report/memoize.js";
import { createLink, setParameters } from "#report/route.js";
import { clampValue } from "#report/statistics.js";
import { getThemeColor, OTHER_THEME, renderThemeName } from "#report/theme-colors.js";

const SCORE_COLORS = Array.from({ length: 21 }, (_, i) =>
  interpolateColor(SEQUENTIAL_COLORMAP, i / 20),
);
const FADED_COLOR = "var(--border)";

/**
 * @param {number} radius
 * @returns {(color: string, isLocked: boolean, isTradable: boolean) => PointStyle} It returns one
 *   object for each distinct style.
 */
function createStyleCache(radius) {
  /** @type {Record<string, PointStyle[]>} */
  const styles = {};
  return (color, isLocked, isTradable) => {
    styles[color] ??= [0.8, 1.5].flatMap((scale) =>
      [false, true].map((outlined) => ({ color, radius: scale * radius, outlined })),
    );
    return styles[color][2 * Number(isLocked) + Number(isTradable)];
  };
}

/**
 * @param {MapEntry} entry
 * @param {number} qualityFloor
 */
function renderEntryTooltip(entry, qualityFloor) {
  const trial = entry.cell ?? entry.factor;
  const details = compactList(
    entry.theme,
    describeStatus(entry, qualityFloor),
    entry.tradable && "tradable",
    trial && isBlend(trial) && "blend of two signals",
    entry.cell && `${formatCount(entry.cell.visits, "trial")} in this cell`,
  );
  return [
    h("strong", null, `${entry.name} · score ${formatFixed(entry.score)}`),
    renderFormula(entry.formula),
    h("small", null, details.join(" · ")),
  ];
}

/**
 * Each theme is a link that highlights it, or ends its highlighting.
 * @param {Run} run
 * @param {string | null} selectedTheme
 */
function createThemeLegend(run, selectedTheme) {
  const counts = countThemes(run);
  const names = new Set([...(run.themes ?? []).map((theme) => theme.name), OTHER_THEME]);
  const links = [...names]
    .filter((name) => counts.has(name))
    .map((name) => {
      const isSelected = name === selectedTheme;
      const link = createLink(
        { theme: isSelected ? null : name, row: null },
        renderThemeName(run, name),
        ` ${formatInteger(counts.get(name))}`,
      );
      link.ariaCurrent = isSelected ? "true" : null;
      return link;
    });
  return h("div.legend.theme-legend", null, links);
}

const findMaxScore = memoize((/** @type {Run} */ { factors, map }) => {
  let maxScore = -Infinity;
  for (const factor of factors) maxScore = Math.max(maxScore, factor.score);
  for (const cell of map.cells) maxScore = Math.max(maxScore, cell.elite_score);
  return maxScore;
});

/**
 * @param {Run} run
 * @param {readonly string[]} axisNames
 * @param {{peers?: Run[], byTheme: boolean, theme: string | null, maxScore: number}} options
 * @returns {import("#report/charts/scatter.js").ScatterData<MapEntry>}
 */
function buildMapData(run, axisNames, { peers, byTheme, theme, maxScore }) {
  const entries = listMapEntries(run);
  const peerEntries = peers?.flatMap((peer) => listMapEntries(peer)) ?? entries;
  const columns = axisNames.map((name) => run.map.axes.indexOf(name));
  const [x, y] = columns.map((column, i) =>
    buildMapAxis(
      axisNames[i],
      peerEntries.map((entry) => entry.descriptor[column]),
    ),
  );
  const qualityFloor = run.quality_floor ?? 0;
  const radius = clampValue(70 / Math.sqrt(entries.length), 1.5, 5);
  // Depths are integers, so they get a jitter.
  const jitters = axisNames.map((name) => (name === "depth" && entries.length > 20 ? 0.6 : 0));
  /** @type {(entry: MapEntry, axis: number) => number} */
  const getCoordinate = ({ descriptor, number }, axis) =>
    descriptor[columns[axis]] +
    (jitters[axis] && jitters[axis] * (((number * (0.618 + 0.137 * axis)) % 1) - 0.5));
  /** @type {Map<string | undefined, string>} */
  const themeColors = new Map(
    countThemes(run)
      .keys()
      .map((name) => [name, getThemeColor(run, name)]),
  );
  /** @param {MapEntry} entry */
  const isFaded = (entry) => theme !== null && entry.theme !== theme;
  /** @param {MapEntry} entry */
  const getColor = (entry) => {
    if (isFaded(entry)) return FADED_COLOR;
    if (byTheme) return themeColors.get(entry.theme) ?? GRAY;
    if (entry.score < qualityFloor) return LIGHT_GRAY;
    const fraction = (entry.score - qualityFloor) / (maxScore - qualityFloor || 1);
    return SCORE_COLORS[Math.round((SCORE_COLORS.length - 1) * fraction)];
  };
  const getStyle = createStyleCache(radius);
  const ordered =
    theme === null
      ? entries
      : entries.filter(isFaded).concat(entries.filter((entry) => !isFaded(entry)));
  const points = ordered.map((item) => ({
    x: getCoordinate(item, 0),
    y: getCoordinate(item, 1),
    style: getStyle(getColor(item), Boolean(item.factor), item.tradable && !isFaded(item)),
    item,
  }));
  return { points, x, y };
}

/**
 * @param {Run} run
 * @param {readonly string[]} axisNames
 * @param {object} options
 * @param {Run[]} [options.peers] The runs whose maps share this one's scales.
 * @param {number} [options.height]
 * @param {boolean} [options.byTheme] Whether dots are colored by theme, instead of by score.
 * @param {string | null} [options.theme] The theme to highlight.
 * @param {boolean} [options.hasSheets] Whether a dot opens its factor or its cell.
 */
export function createMapChart(
  run,
  axisNames,
  { peers, height = 460, byTheme = false, theme = null, hasSheets = false } = {},
) {
  const qualityFloor = run.quality_floor ?? 0;
  const maxScore = Math.max(qualityFloor, ...(peers ?? [run]).map((peer) => findMaxScore(peer)));
  const buildData = () => buildMapData(run, axisNames, { peers, byTheme, theme, maxScore });
  const chart = createScatterChart(buildData, {
    height,
    renderTooltip: (entry) => renderEntryTooltip(entry, qualityFloor),
    onClick: hasSheets ? (entry) => setParameters(getEntryParameters(entry)) : undefined,
  });
  /** @type {(className: string, text: string) => HTMLElement} */
  const createMark = (className, text) =>
    h("span", null, h("i", { class: `mark ${className}` }), text);
  const colorLegend = !byTheme && [
    createColorBar(SEQUENTIAL_COLORMAP, formatFixed(qualityFloor), formatFixed(maxScore), "Score"),
    qualityFloor > 0 && h("span", null, createSwatch(LIGHT_GRAY), "Below the quality floor"),
  ];
  const sizeLegend = listMapEntries(run).some((entry) => !entry.factor) && [
    createMark("large", "Locked factor"),
    createMark("small", "Not locked"),
  ];
  return [
    chart,
    (byTheme || theme !== null) && createThemeLegend(run, theme),
    h(
      "div.legend",
      null,
      colorLegend,
      sizeLegend,
      createMark("outlined", "Tradable in development"),
    ),
  ];
}
