// The factor table's columns, and the rows that the URL's filters and sort order select.

/** @import { Child } from "#report/dom-types.js" */
/** @import { Factor, HoldoutFactor, Run } from "#report/types.js" */
import { createBadge } from "#report/components.js";
import { compactList } from "#report/dom.js";
import {
  createConfirmationBadge,
  createGateBadge,
  getFactorName,
  getHoldoutMetrics,
  isBlend,
} from "#report/factors/factor.js";
import { formatFixed, formatIc, formatPercent } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { countThemes } from "#report/map/entries.js";
import { getParameter } from "#report/route.js";
import { renderThemeName } from "#report/theme-colors.js";
import { getReturnUnit, renderReturn } from "#report/windows.js";

/**
 * @typedef {object} Column
 * @property {string} id The URL's `sort`.
 * @property {string} title
 * @property {"text" | "development" | "holdout"} group
 * @property {string} [hint]
 * @property {(factor: Factor) => number | string} getSortKey
 * @property {(factor: Factor) => Child} renderCell
 */

/**
 * @param {Run} run
 * @returns {Column[]}
 */
function listTextColumns(run) {
  /** @type {(id: string, title: string, getSortKey: Column["getSortKey"], renderCell: Column["renderCell"]) => Column} */
  const defineColumn = (id, title, getSortKey, renderCell) => ({
    id,
    title,
    group: "text",
    getSortKey,
    renderCell,
  });
  const hasThemes = run.factors.some((factor) => factor.theme);
  /** @param {Factor} factor A blend's badge is outside the formula's cell, which is copied whole. */
  const renderKind = (factor) => [
    factor.theme && renderThemeName(run, factor.theme),
    isBlend(factor) && createBadge("blend", "blend", "The sum of two signals' ranks"),
  ];
  return compactList(
    defineColumn(
      "name",
      run.budget ? "Trial" : "Name",
      (factor) => factor.name ?? factor.number ?? 0,
      getFactorName,
    ),
    defineColumn(
      "formula",
      "Formula",
      (factor) => factor.formula,
      (factor) => renderFormula(factor.formula),
    ),
    (hasThemes || run.factors.some(isBlend)) &&
      defineColumn(
        "theme",
        hasThemes ? "Theme" : "Kind",
        (factor) => `${factor.theme} ${isBlend(factor)}`,
        renderKind,
      ),
  );
}

/**
 * @param {Run} run
 * @returns {Column[]}
 */
function listDevelopmentColumns(run) {
  const unit = getReturnUnit(run);
  /** @param {number} value */
  const renderRate = (value) => renderReturn(value, unit.formatReturn);
  /** @type {(id: keyof HoldoutFactor & keyof Factor, title: string, hint: string, render: (value: number) => Child) => Column} */
  const defineColumn = (id, title, hint, render) => ({
    id,
    title,
    hint,
    group: "development",
    getSortKey: (factor) => factor[id] ?? 0,
    renderCell: (factor) => render(factor[id] ?? NaN),
  });
  return [
    defineColumn("rank_ic", "IC", "Mean rank IC", formatIc),
    defineColumn("t_stat", "t", "Newey-West t of the IC", (value) => formatFixed(value, 1)),
    defineColumn("score", "Score", "t, scaled by how often the IC is positive", formatFixed),
    defineColumn("turnover", "Turnover", "Part of the portfolio replaced each bar", formatPercent),
    defineColumn("gross_return", "Gross", `Return ${unit.name} before costs`, renderRate),
    defineColumn("net_return", "Net", `Return ${unit.name} after costs`, renderRate),
    {
      id: "gates",
      title: "Gates",
      group: "development",
      getSortKey: (factor) => (factor.rejected_by ? -Infinity : -factor.failed_gates.length),
      renderCell: (factor) => createGateBadge(run, factor),
    },
  ];
}

/**
 * @param {Run} run
 * @returns {Column[]}
 */
function listHoldoutColumns(run) {
  const unit = getReturnUnit(run, "holdout");
  /** @type {(id: "rank_ic" | "net_return" | "p_value", title: string, hint: string, render: (metrics: HoldoutFactor) => Child) => Column} */
  const defineColumn = (id, title, hint, render) => ({
    id: `holdout_${id}`,
    title,
    hint,
    group: "holdout",
    getSortKey: (factor) =>
      (id === "p_value" ? -1 : 1) * (getHoldoutMetrics(run, factor)?.[id] ?? 0),
    renderCell: (factor) => {
      const metrics = getHoldoutMetrics(run, factor);
      return metrics && render(metrics);
    },
  });
  return [
    defineColumn("rank_ic", "IC", "Mean rank IC", (metrics) => formatIc(metrics.rank_ic)),
    defineColumn("net_return", "Net", `Return ${unit.name} after costs`, (metrics) =>
      renderReturn(metrics.net_return, unit.formatReturn),
    ),
    defineColumn(
      "p_value",
      "Verdict",
      "Corrected for the number of factors",
      createConfirmationBadge,
    ),
  ];
}

/** @param {Run} run */
export const listFactorColumns = (run) => [
  ...listTextColumns(run),
  ...listDevelopmentColumns(run),
  ...(run.holdout ? listHoldoutColumns(run) : []),
];

/**
 * @param {Run} run
 * @returns {{id: string, title: string, matches: (factor: Factor) => boolean | undefined}[]}
 */
export function listFactorFilters(run) {
  /** @type {(id: string, title: string, matches: (factor: Factor) => boolean | undefined) => ReturnType<typeof listFactorFilters>[number]} */
  const defineFilter = (id, title, matches) => ({ id, title, matches });
  return compactList(
    defineFilter("", "All", () => true),
    defineFilter("tradable", "Tradable in development", (factor) => factor.tradable),
    run.holdout &&
      defineFilter(
        "confirmed",
        "Confirmed on the holdout",
        (factor) => getHoldoutMetrics(run, factor)?.confirmed,
      ),
    run.method?.startsWith("goant") && [
      defineFilter("single", "Single signals", (factor) => !isBlend(factor)),
      defineFilter("blend", "Blends", isBlend),
    ],
  );
}

/** @param {Run} run Returns the URL's `theme`, if it is one of the run's. */
export const getSelectedTheme = (run) => {
  const name = getParameter("theme");
  return name && countThemes(run).has(name) ? name : null;
};

/** @param {Run} run */
export function listSelectedFactors(run) {
  const query = (getParameter("search") ?? "").trim().toLowerCase();
  const [filterId, sortId, theme] = [
    getParameter("filter"),
    getParameter("sort"),
    getSelectedTheme(run),
  ];
  const filter = listFactorFilters(run).find(({ id }) => id === filterId);
  const factors = run.factors.filter(
    (factor) =>
      (!filter || filter.matches(factor)) &&
      (!theme || factor.theme === theme) &&
      (!query || `${getFactorName(factor)} ${factor.formula}`.toLowerCase().includes(query)),
  );
  const column = listFactorColumns(run).find(({ id }) => id === sortId);
  if (!column) return factors;
  const sign = getParameter("order") === "ascending" ? 1 : -1;
  return factors
    .map((factor) => ({ factor, key: column.getSortKey(factor) }))
    .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)))
    .map(({ factor }) => factor);
}
