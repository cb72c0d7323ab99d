// The results that test a run: its permutation test and its holdout.

/** @import { Holdout, PermutationTest } from "#page/types.js" */
import { formatLink } from "#page/links.js";
import { createDataNotices, formatWindow } from "#page/results/common.js";
import {
  createBarChart,
  createCard,
  createTiles,
  createVerdictPanel,
  formatFixed,
  formatIc,
  formatInteger,
  formatPercent,
  GRAY,
  h,
  TEAL,
} from "#report/index.js";

const SIGNIFICANCE_LEVEL = 0.05;

/** @param {PermutationTest} test */
export function renderPermutationTest({
  verdict,
  p_value: pValue,
  best_score: bestScore,
  shuffled_scores: scores,
}) {
  const values = [...scores, bestScore].sort((a, b) => b - a);
  // A tie counts against the run, as in the p-value.
  const runIndex = values.lastIndexOf(bestScore);
  const titles = values.map((_, i) => (i === runIndex ? "This run" : "Shuffled labels"));
  const colors = values.map((_, i) => (i === runIndex ? TEAL : GRAY));
  const chart = createBarChart(
    values.map((_, i) => String(i + 1)),
    [{ name: "Best score", color: GRAY, colors, values }],
    { titles, formatValue: formatFixed, x: { label: "Rank" } },
  );
  const note = "The coloured bar is this run. Each grey bar is the same search on shuffled labels.";
  return [
    createVerdictPanel({
      tone: pValue <= SIGNIFICANCE_LEVEL ? "good" : "open",
      headline: verdict,
      details: [],
    }),
    createCard(
      { title: "Best score of each search", dateRange: "Development window", note },
      chart,
    ),
  ];
}

/**
 * @param {Holdout} holdout
 * @param {string} runId
 */
export function renderHoldout(holdout, runId) {
  const { factors, combined } = holdout;
  const tiles = createTiles([
    ["Combined rank IC", formatIc(combined.rank_ic), `ICIR ${formatFixed(combined.icir)}`],
    [
      "Confirmed factors",
      formatInteger(factors.filter(({ confirmed }) => confirmed).length),
      `of ${formatInteger(factors.length)}`,
    ],
    factors.length > 0 && [
      "Retention",
      formatPercent(holdout.retention),
      "of the factors' development IC",
    ],
    ["Openings", formatInteger(holdout.ledger.holdout_openings), "of these dates, by any run"],
  ]);
  const links = [
    ["", "Read the report"],
    ["backtest", "Backtest it"],
    ["apply", "Compute orders"],
  ].map(([tab, text]) =>
    h("a.button", { href: formatLink(["runs", runId, ...(tab ? [tab] : [])]) }, text),
  );
  return [
    createVerdictPanel({
      tone: combined.confirmed ? "good" : "open",
      headline: holdout.verdict,
      details: [],
    }),
    createDataNotices(holdout),
    createCard(
      { title: "Out of sample", dateRange: formatWindow("Holdout", holdout.window) },
      tiles,
      h("div.controls", null, links),
    ),
  ];
}
