// What the model bets on: its themes, and its formulas.

/** @import { Report, Term, Theme } from "#report/types.js" */
import { createBar } from "#report/charts/bar.js";
import { createCard, createGroupedTable, createTable } from "#report/components.js";
import { compactList, h } from "#report/dom.js";
import {
  formatCount,
  formatFixed,
  formatIc,
  formatPercent,
  formatSignedPercent,
  MISSING_VALUE,
} from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { countThemes } from "#report/map/entries.js";
import { createLink } from "#report/route.js";
import { createSection } from "#report/sections/section.js";
import { computeMaxMagnitude } from "#report/statistics.js";
import { getThemeColor, OTHER_THEME, renderThemeName } from "#report/theme-colors.js";
import { formatAllDateRanges, formatDateRange, formatRange } from "#report/windows.js";

const MAX_LISTED_TERMS = 50;

/**
 * @param {Report} report
 * @param {Theme[]} themes
 */
function createThemesCard(report, themes) {
  const hasHoldout = themes.some((theme) => theme.holdout);
  const mappedThemes = countThemes(report);
  const maxValue = computeMaxMagnitude(themes.map((theme) => theme.share));
  const rows = themes.map((theme) => {
    const name = h("strong", null, renderThemeName(report, theme.name));
    const bar = createBar(theme.share, { maxValue, color: getThemeColor(report, theme.name) });
    return [
      [
        mappedThemes.has(theme.name)
          ? createLink({ view: "map", color: "theme", theme: theme.name, row: null }, name)
          : name,
        h("small", null, formatCount(theme.formula_count, "formula")),
      ],
      [h("div", null, theme.description), renderFormula(theme.formula)],
      h("span.value-bar", null, bar, h("b", null, formatPercent(theme.share))),
      formatPercent(theme.turnover),
      formatIc(theme.rank_ic),
      ...(hasHoldout
        ? [formatIc(theme.holdout?.rank_ic), formatFixed(theme.holdout?.t_stat, 1)]
        : []),
    ];
  });
  const step = report.walk_forward?.steps.at(-1);
  const groups = [
    {
      title: "",
      headers: ["Theme", "What it favours, and its best formula", "Share of the model"],
    },
    { title: step ? "In sample" : "Development, in sample", headers: ["Turnover", "Rank IC"] },
    hasHoldout && { title: "Holdout", headers: ["Rank IC", "t"], className: "holdout" },
  ];
  const note = compactList(
    `Turnover is the part of a portfolio that the theme's formulas replace each ${report.data.intraday ? "bar" : "day"}.`,
    "Rank IC is that of the theme alone.",
    hasHoldout && "Its t is not corrected for the number of themes.",
    mappedThemes.size > 0 && "Click a theme to find it on the map.",
  ).join(" ");
  const title = step ? `Themes of the newest model, step ${step.number}` : "Themes of the model";
  const dateRange = step ? `Trained on ${formatRange(step.train)}` : formatAllDateRanges(report);
  return createCard(
    { title, dateRange, note, wide: true },
    h("div.theme-table", null, createGroupedTable(groups, rows, 2)),
  );
}

/**
 * @param {Report} report
 * @param {string} summary
 * @param {string} note
 * @param {() => HTMLElement} createContent Called when the card is first opened.
 */
function createFoldedTable(report, summary, note, createContent) {
  const card = h(
    "details.card.wide",
    null,
    h("summary", null, summary),
    h("p.note", null, `${formatDateRange(report, "development")}. ${note}`),
  );
  card.addEventListener("toggle", () => card.append(createContent()), { once: true });
  return card;
}

/**
 * @param {Report} report
 * @param {Term[]} terms
 */
function createTermsTable(report, terms) {
  const listed = terms.slice(0, MAX_LISTED_TERMS);
  const listRows = () =>
    listed.map((term) => [renderFormula(term.formula), formatSignedPercent(term.weight, 2)]);
  const summary =
    listed.length < terms.length
      ? `The ${listed.length} largest of the model's formulas`
      : "The model's formulas";
  const note =
    report.model?.name === "model"
      ? "A weight is the formula's share of the ridge and the trees, with the sign of its covariance with the score."
      : "Each weight is on a formula's standardised rank. It is a mean, since it can tilt with the market's trend.";
  return createFoldedTable(report, summary, note, () =>
    createTable(["Formula", "Weight"], listRows()),
  );
}

/**
 * @param {Report} report
 * @param {Term[]} terms
 */
function createLinearTable(report, terms) {
  const listRows = () =>
    terms.map((term) => [
      renderFormula(term.formula),
      term.description ?? MISSING_VALUE,
      formatPercent(term.weight, 1),
    ]);
  return createFoldedTable(
    report,
    `The linear version, of ${formatCount(terms.length, "formula")}`,
    "A weighted sum of the formulas' ranks.",
    () => createTable(["Formula", "What it favours", "Weight"], listRows(), 2),
  );
}

/** @param {Report} report */
export function createThemesSection(report) {
  const { themes = [], terms, model } = report;
  const largest = themes
    .filter((theme) => theme.name !== OTHER_THEME)
    .slice(0, 3)
    .map((theme) => `${theme.name.toLowerCase()} (${formatPercent(theme.share)})`);
  const summary = `The model's formulas, grouped by what they measure.${largest.length ? ` It relies most on ${new Intl.ListFormat("en-GB").format(largest)}.` : ""}`;
  const cards = [
    createThemesCard(report, themes),
    model && model.linear.length > 0 && createLinearTable(report, model.linear),
    terms && createTermsTable(report, terms),
  ];
  return createSection(
    { view: "themes", title: "Themes", summary },
    h("div.cards.themes", null, cards),
  );
}
