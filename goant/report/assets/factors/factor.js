// A factor's name, link, badges and holdout metrics.

/** @import { Factor, GateResult, HoldoutFactor, Run } from "#report/types.js" */
import { createBadge } from "#report/components.js";
import { compactList } from "#report/dom.js";
import { formatLabel } from "#report/format.js";
import { memoize } from "#report/memoize.js";

const getIndices = memoize(
  (/** @type {Factor[]} */ factors) => new Map(factors.map((factor, index) => [factor, index])),
);

/** @param {{edit?: string}} trial */
export const isBlend = (trial) => trial.edit === "blend";

/** @param {Pick<Factor, "name" | "number">} factor */
export const getFactorName = (factor) => factor.name ?? `#${factor.number}`;

/** @param {Pick<Factor, "name" | "number">} factor Its value of the URL's `factor`. */
export const getFactorId = (factor) => factor.name ?? String(factor.number);

/** @param {Pick<Factor, "name" | "number">} factor The parameters that open its tear sheet. */
export const getSheetParameters = (factor) => ({ factor: getFactorId(factor), cell: null });

/** @type {(run: Run, factor: Factor) => number} */
export const getFactorIndex = ({ factors }, factor) => getIndices(factors).get(factor) ?? -1;

/** @type {(run: Run, factor: Factor) => HoldoutFactor | undefined} */
export const getHoldoutMetrics = (run, factor) => run.holdout?.factors[getFactorIndex(run, factor)];

/** @param {string} gate */
export const formatGateName = (gate) =>
  ({ rank_ic: "IC", t_stat: "t" })[gate] ?? formatLabel(gate).toLowerCase();

/** @type {(run: Run, trial: GateResult) => string[]} */
export const listUnmetRequirements = (run, trial) =>
  [...new Set(compactList(trial.rejected_by, trial.failed_gates))].map(
    (gate) => run.gate_meanings?.[gate] ?? gate,
  );

/**
 * @param {Run} run
 * @param {GateResult} trial
 */
export function createGateBadge(run, trial) {
  const [firstGate, ...otherGates] = trial.rejected_by ? [trial.rejected_by] : trial.failed_gates;
  if (!firstGate)
    return createBadge("tradable", "good", "Passes every gate on the development window");
  const text = `fails ${formatGateName(firstGate)}${otherGates.length ? ` +${otherGates.length}` : ""}`;
  return createBadge(text, "", `Needs ${listUnmetRequirements(run, trial).join("; ")}`);
}

/** @param {HoldoutFactor} metrics */
export const createConfirmationBadge = ({ confirmed }) =>
  confirmed ? createBadge("confirmed", "good") : createBadge("unconfirmed");
