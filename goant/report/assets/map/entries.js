// The dots of the Mental Map: each cell's elite, and each factor that is no cell's elite.

/** @import { Cell, Factor, Run } from "#report/types.js" */
import { getFactorName, getSheetParameters } from "#report/factors/factor.js";
import { memoize } from "#report/memoize.js";

/**
 * @typedef {object} MapEntry
 * @property {string} name
 * @property {number} number
 * @property {string} formula
 * @property {number} score
 * @property {number[]} descriptor
 * @property {boolean} tradable
 * @property {string | undefined} theme
 * @property {Factor | undefined} factor Set if the trial is locked.
 * @property {Cell | undefined} cell
 */

/** Returns a run's entries in drawing order: the best locked factor is last. */
export const listMapEntries = memoize(buildMapEntries);

/** Returns the number of a run's factors and cells' elites that have each theme. */
export const countThemes = memoize((/** @type {Run} */ { factors, map }) => {
  /** @type {Map<string, number>} */
  const counts = new Map();
  // Of the cells, only those whose elite is not locked have a theme.
  for (const { theme } of [...factors, ...map.cells]) {
    if (theme) counts.set(theme, (counts.get(theme) ?? 0) + 1);
  }
  return counts;
});

/** @param {Run} run */
function buildMapEntries({ map, factors }) {
  const factorsByNumber = new Map(factors.map((factor) => [factor.number, factor]));
  const elites = new Set(map.cells.map((cell) => cell.elite));
  /** @type {MapEntry[]} */
  const entries = map.cells.map((cell) => {
    const { elite: number, formula, descriptor, tradable } = cell;
    const factor = factorsByNumber.get(number);
    const theme = factor?.theme ?? cell.theme;
    return {
      name: `#${number}`,
      number,
      formula,
      score: cell.elite_score,
      descriptor,
      tradable,
      theme,
      factor,
      cell,
    };
  });
  for (const factor of factors) {
    const { number = 0, formula, score, descriptor, tradable, theme } = factor;
    if (!descriptor || elites.has(number)) continue;
    entries.push({
      name: getFactorName(factor),
      number,
      formula,
      score,
      descriptor,
      tradable,
      theme,
      factor,
      cell: undefined,
    });
  }
  return entries.sort((a, b) => Number(!b.factor) - Number(!a.factor) || a.score - b.score);
}

/** @param {MapEntry} entry The parameters that open its tear sheet, or else its cell's. */
export const getEntryParameters = ({ factor, cell }) =>
  factor ? getSheetParameters(factor) : { cell: cell?.cell, factor: null };

/**
 * @param {MapEntry} entry
 * @param {number} qualityFloor
 */
export function describeStatus({ factor, cell, score }, qualityFloor) {
  if (factor) return factor.name ? null : "locked";
  if (cell?.nearest?.displaced) return `displaced by #${cell.nearest.number}`;
  return score < qualityFloor ? "below the quality floor" : "not locked";
}
