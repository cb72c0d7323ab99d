// What a factor resembles, what it descends from, and which cells it displaced.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Ancestor, Factor, Report, Resemblance } from "#report/types.js" */
import { createBarList } from "#report/charts/bar.js";
import { createCard, createEmptyState, createTable } from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import { formatCount, formatFixed, formatLabel, formatSigned } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { createLink } from "#report/route.js";
import { formatDateRange } from "#report/windows.js";

const MAX_DISPLACED_ROWS = 12;

/**
 * @param {Report} report
 * @param {{styles: Resemblance[], nearest: Resemblance[]}} resemblances
 */
export function createSimilarityCards(report, { styles, nearest }) {
  const dateRange = formatDateRange(report, "development");
  const exposures = styles.map(({ name, formula, correlation }) => ({
    label: formatLabel(name),
    note: renderFormula(formula),
    value: correlation,
    text: formatSigned(correlation),
  }));
  const libraryItems = nearest.map(({ library, name, formula, correlation }) => {
    const label = h("span", null, `${library}: `, h("strong", null, name));
    return h(
      "li",
      null,
      h("div", null, label, h("b", null, formatSigned(correlation))),
      renderFormula(formula),
    );
  });
  return [
    createCard(
      {
        title: "Exposure to styles",
        dateRange,
        note: "Mean rank correlation with each style, from −1 to +1.",
      },
      createBarList(exposures, { maxValue: 1, centered: true }),
    ),
    createCard(
      {
        title: "Nearest library factor",
        dateRange,
        note: "By rank correlation, among those computable from this data.",
      },
      nearest.length
        ? h("ul.nearest", null, libraryItems)
        : createEmptyState("No library factor is computable from this data."),
    ),
  ];
}

/**
 * @param {Report} report
 * @param {Factor} factor
 */
export function createDisplacedCard(report, factor) {
  const cells = report.map.cells
    .filter(({ nearest }) => nearest?.displaced && nearest.number === factor.number)
    .sort((a, b) => b.elite_score - a.elite_score);
  if (!cells.length) return null;
  const rows = cells
    .slice(0, MAX_DISPLACED_ROWS)
    .map((cell) => [
      createLink({ cell: cell.cell, factor: null }, `#${cell.elite}`),
      renderFormula(cell.formula),
      formatFixed(cell.elite_score),
      formatSigned(cell.nearest?.correlation),
    ]);
  const title = `${formatCount(cells.length, "cell")} that it displaced`;
  const note = `These formulas reach the quality floor, but are too similar to this one to be locked.${cells.length > rows.length ? ` The best ${rows.length} are listed.` : ""}`;
  return createCard(
    { title, dateRange: formatDateRange(report, "development"), note, wide: true },
    createTable(["Trial", "Formula", "Score", "Correlation"], rows, 2),
  );
}

/**
 * @param {Report} report
 * @param {Factor} factor
 */
export function createLineageCard(report, factor) {
  const { number, parents, origin = "", edit = "" } = factor;
  if (!(number && parents)) return null;
  const visited = new Set();
  /** @type {(trialNumber: number, trial: Ancestor | undefined) => Child} */
  const createNode = (trialNumber, trial) => {
    if (!trial) return null;
    const isRepeat = visited.has(trialNumber);
    visited.add(trialNumber);
    const details = compactList(
      trial.origin,
      trial.edit.replaceAll("_", " "),
      `score ${formatFixed(trial.score)}`,
      isRepeat && "as above",
    );
    const children = isRepeat
      ? []
      : trial.parents.map((parent) => createNode(parent, report.ancestors?.[parent]));
    const truncationNote =
      children.includes(null) && h("li", null, h("small", null, "earlier trials"));
    return h(
      "li",
      null,
      h("strong", null, `#${trialNumber} `),
      h("small", null, details.join(" · ")),
      renderFormula(trial.formula),
      children.length > 0 && h("ul", null, children, truncationNote),
    );
  };
  const note = parents.length
    ? "Each trial's parents are listed under it."
    : "It has no parent: it is a standard factor or a random draw.";
  const tree = h("ul.lineage", null, createNode(number, { ...factor, parents, origin, edit }));
  return createCard(
    { title: "Lineage", dateRange: formatDateRange(report, "development"), note, wide: true },
    h("div.scroll-container", null, tree),
  );
}
