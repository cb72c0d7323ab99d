// The single factors of a run, or a user's formulas.

/** @import { Report } from "#report/types.js" */
import { h } from "#report/dom.js";
import { createCorrelationCard } from "#report/factors/correlation.js";
import { createCostsCard } from "#report/factors/costs.js";
import { createFactorCard } from "#report/factors/table.js";
import { createMapCard } from "#report/map/card.js";
import { createSection } from "#report/sections/section.js";
import { createTearSheet } from "#report/sheet/tear-sheet.js";

/**
 * @param {Report} report
 * @param {AbortSignal} [signal]
 */
export function createFactorsSection(report, signal) {
  const cards = [
    createFactorCard(report, signal, true).element,
    report.factors.length > 1 && createCorrelationCard(report),
    createCostsCard(report, signal),
  ];
  const summary = report.budget
    ? "Each locked factor on its own, best first."
    : "Each formula is scored as written.";
  return createSection({ view: "factors", title: "Factors", summary }, h("div.cards", null, cards));
}

/**
 * @param {Report} report
 * @param {AbortSignal} [signal]
 */
export function createFormulaSections(report, signal) {
  const [first, ...others] = report.factors;
  if (!others.length) {
    const notes = h("p.note", null, report.data.notes.join(" "));
    return [
      createSection(
        { view: "formula", title: first.name ?? "" },
        createTearSheet(report, first),
        notes,
      ),
    ];
  }
  return [
    createFactorsSection(report, signal),
    others.length > 1 &&
      createSection(
        { view: "map", title: "Behaviour" },
        createMapCard(report, signal, true).element,
      ),
  ];
}
