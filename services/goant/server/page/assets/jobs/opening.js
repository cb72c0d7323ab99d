// The confirmation that precedes every use of holdout dates.

/** @import { Run } from "#page/types.js" */
import { requestConfirmation } from "#page/widgets.js";
import { formatCount } from "#report/index.js";

/** @param {Run} [run] The run whose holdout it is, if there is one. */
export function confirmOpening(run) {
  const count = run?.holdout_openings ?? 0;
  const dates = run?.data?.holdout_from
    ? `the dates from ${run.data.holdout_from}`
    : "the holdout's dates";
  const paragraphs = count
    ? [
        `This reads ${dates}, and logs another opening after ${formatCount(count, "earlier one")}.`,
        "Each look makes these dates a weaker test of whatever you choose afterwards.",
      ]
    : [
        `This reads ${dates}, which no search has seen.`,
        "It cannot be undone, and it is logged. These dates no longer test anything that you mine or select after seeing the result.",
      ];
  return requestConfirmation(
    count ? "Open the holdout again?" : "Open the holdout?",
    paragraphs,
    "Open the holdout",
  );
}
