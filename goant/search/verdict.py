"""Significance tests that correct for multiple testing, and their verdicts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import computed_field

from goant.evaluation.result import Evaluation, SignalScore
from goant.search.records import Record

FAMILY_WISE_LEVEL = 0.05
UNTESTED_VERDICT = (
    "Nothing is shown to be real yet: a search finds factors in pure noise too. Test the run "
    "against luck, or on a holdout."
)


def compute_p_value(evaluation: Evaluation | SignalScore, overlap: int) -> float:
    """Return the one-sided p-value of a positive mean IC, whose labels overlap by `overlap` days.

    Bartlett weights discount the covariance that overlapping labels are known to have, which
    inflates t. So t is first shrunk by the share of that variance which the weights keep, and is
    then read from a Student distribution with the estimator's degrees of freedom.
    """
    from scipy.special import stdtr  # Deferred: it adds 0.2 s to every command's start-up.

    day_count = int(np.isfinite(evaluation.daily_ic).sum())
    lags = np.arange(1, overlap)
    variance_share = (1 + 2 * np.sum((1 - lags / overlap) * (1 - lags / (2 * overlap)))) / overlap
    degrees_of_freedom = min(day_count - 1, 0.75 * day_count / overlap)
    if degrees_of_freedom < 1:
        return 1.0
    return float(stdtr(degrees_of_freedom, -evaluation.metrics.t_stat * np.sqrt(variance_share)))


def adjust_holm(p_values: Sequence[float]) -> NDArray[np.float64]:
    """Return Holm's adjusted p-values, which bound the family-wise error rate."""
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw, kind="stable")
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1.0)


def adjust_with_model(
    model_p_value: float, factor_p_values: NDArray[np.float64]
) -> tuple[float, NDArray[np.float64]]:
    """Adjust a model's p-value and the factors' Holm-adjusted ones, as one family.

    Each side has half of the level. A confirmed model passes its half on to the factors.
    """
    adjusted = min(2 * model_p_value, 1.0) if len(factor_p_values) else model_p_value
    return adjusted, np.minimum(2 * factor_p_values, np.maximum(adjusted, factor_p_values))


def format_model_verdict(
    is_confirmed: bool,
    rank_ic: float,
    locked_count: int,
    confirmed_count: int,
    profitable_count: int,
) -> str:
    """Return the verdict on a model, followed by `format_holdout_verdict`'s on the factors."""
    factor_verdict = format_holdout_verdict(locked_count, confirmed_count, profitable_count)
    if not (is_confirmed or confirmed_count):
        return f"{factor_verdict} The model is not confirmed either (rank IC {rank_ic:.3f})."
    finding = "confirmed" if is_confirmed else "not confirmed"
    factor_verdict = factor_verdict if confirmed_count else "No single factor is confirmed."
    return f"The model is {finding} on the holdout (rank IC {rank_ic:.3f}). {factor_verdict}"


def format_holdout_verdict(locked_count: int, confirmed_count: int, profitable_count: int) -> str:
    """`profitable_count` counts the confirmed factors with a positive net return."""
    if not locked_count:
        return "Nothing real was found: no formula reached the quality floor."
    if not confirmed_count:
        return (
            f"Nothing real was found: none of the {locked_count} locked factors holds on the "
            "holdout, after correction for their number."
        )
    return (
        f"{confirmed_count} of {locked_count} locked factors are confirmed on the holdout "
        f"(family-wise {FAMILY_WISE_LEVEL:.0%}), and {profitable_count or 'none'} of those earned "
        "more than the costs."
    )


class PermutationTest(Record):
    """A run's best score, and that of the same search on each set of shuffled labels."""

    best_score: float
    shuffled_scores: tuple[float, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def p_value(self) -> float:
        exceedance_count = sum(score >= self.best_score for score in self.shuffled_scores)
        return (1 + exceedance_count) / (1 + len(self.shuffled_scores))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        null_scores = self.shuffled_scores
        if self.p_value <= FAMILY_WISE_LEVEL:
            finding = "The run found more than luck does"
        elif max(null_scores) < self.best_score:
            finding = "The run beat every shuffled search, but they are too few to rule out luck"
        else:
            finding = "Nothing real was shown: luck does as well as this run"
        return (
            f"{finding} (p = {self.p_value:.3g}). Its best score is {self.best_score:.2f}; "
            f"{len(null_scores)} searches on shuffled labels reached {min(null_scores):.2f} to "
            f"{max(null_scores):.2f}."
        )
