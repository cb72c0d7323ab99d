// The baselines that a model is compared with, and its lead over them.

/** @import { IcMetrics, Report, WindowName } from "#report/types.js" */
import { AMBER, COLORS, GRAY, INDIGO } from "#report/charts/colors.js";

const SIGNIFICANT_T = 2;

/** @type {Record<string, {name: string, description: string, color: string, needsSearch: boolean}>} */
export const BASELINES = {
  linear: {
    name: "Linear version",
    description: "A weighted sum of ranks that imitates the model.",
    color: INDIGO,
    needsSearch: true,
  },
  equal: {
    name: "Equal weights",
    description: "The mean rank of the best locked factors.",
    color: COLORS[5],
    needsSearch: true,
  },
  best: {
    name: "Best factor",
    description: "The locked factor with the best score before the test.",
    color: COLORS[3],
    needsSearch: true,
  },
  alpha158: {
    name: "Alpha158 ridge",
    description: "No search: a ridge on Qlib's standard factors.",
    color: AMBER,
    needsSearch: false,
  },
  styles: {
    name: "Classic styles",
    description: "No search: past return, volatility and size, equally.",
    color: GRAY,
    needsSearch: false,
  },
};

/**
 * Returns the latest window with out-of-sample figures. A sealed run has none.
 * @param {Report} report
 * @returns {WindowName | null}
 */
export function getTestedWindow({ holdout, walk_forward: walkForward }) {
  if (holdout || walkForward?.totals.holdout) return "holdout";
  return walkForward ? "development" : null;
}

/** @param {IcMetrics} lead The metrics of the model's daily IC less a baseline's. */
export function describeLead({ t_stat: t }) {
  if (t === null) return "too few days to test";
  if (Math.abs(t) < SIGNIFICANT_T) return "within noise";
  return t > 0 ? "model ahead" : "model behind";
}

/** @param {Report} report Returns the best out-of-sample baseline that needs no search. */
export function findStrongestBaseline(report) {
  const windowName = getTestedWindow(report);
  const scores = (windowName && report.comparisons?.[windowName]?.scores) ?? {};
  const candidates = Object.entries(scores).flatMap(([key, { lead }]) =>
    lead?.rank_ic != null && !BASELINES[key].needsSearch
      ? [{ name: BASELINES[key].name, lead }]
      : [],
  );
  return candidates.sort((a, b) => (a.lead.rank_ic ?? 0) - (b.lead.rank_ic ?? 0)).at(0);
}
