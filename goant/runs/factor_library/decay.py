"""A sequential test for a fall in the mean of a daily IC series.

The null hypothesis is that the mean stays at an unknown value, of which the reference is an
estimate with a standard error. An alternative lowers the mean by one of a few amounts from one of
many dates on. The evidence is the likelihood ratio, averaged over the alternatives with prior
weights and integrated over the unknown mean. Under the null it is a martingale with mean 1, so by
Ville's inequality it ever reaches 1 / level with probability at most `level`, however often it is
inspected. The likelihood is Gaussian with the long-run variance, which covers overlapping labels.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.search.records import Record

type Floats = NDArray[np.float64]

_FALL_SIZES = np.array([0.5, 1.0, 2.0])  # as multiples of the reference
_MIN_FALL_DEVIATIONS = 0.1
# The prior of the first date of a fall: this share at adoption, the rest with this median.
_ADOPTION_WEIGHT = 0.4
_MEDIAN_START_DAYS = 500
_START_INTERVAL_DAYS = 20
_VOLATILITY_HALF_LIFE_DAYS = 40
_VARIANCE_CONFIDENCE = 0.85
_MIN_VARIANCE = 1e-8


class IcDistribution(Record):
    """The distribution of daily ICs before adoption.

    Attributes:
        rank_ic: The mean to expect, after the correction for selection.
        long_run_variance: The variance of a long sum of ICs, per day.
        step_variance: The mean squared change from one day to the next.
    """

    rank_ic: float
    standard_error: float
    long_run_variance: float
    step_variance: float


def compute_selection_bias(selected_count: int, candidate_count: int) -> float:
    """Return the mean, in standard errors, of the best `selected_count` of equal candidates."""
    if selected_count >= candidate_count:
        return 0.0
    share, normal = selected_count / candidate_count, NormalDist()
    return normal.pdf(normal.inv_cdf(1 - share)) / share


def estimate_ic_distribution(ics: Floats, overlap: int, bias: float = 0.0) -> IcDistribution:
    """Summarize daily `ics` without gaps.

    Args:
        ics: At least `get_min_reference_days(overlap)` values.
        overlap: The number of consecutive days whose labels overlap.
        bias: The inflation of their mean by selection, in standard errors.
    """
    count, centred = len(ics), ics - ics.mean()
    # Lags inside the overlap have full weight, since Newey-West's taper would understate them.
    max_lag = min(max(4 * overlap, 20), count // 4)
    lags = np.arange(1, max_lag + 1)
    weights = np.minimum((max_lag + 1 - lags) / max(max_lag + 1 - overlap, 1), 1)
    covariances = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / count
    bandwidth_share = (1 + 2 * weights.sum()) / count
    variance = (centred.var() + 2 * weights @ covariances) / (1 - bandwidth_share)
    # A short series can understate it by chance. It is at least that of the overlap alone.
    overlap_variance = centred.var() + 2 * covariances[: overlap - 1].sum()
    variance = max(variance, overlap_variance, centred.var(), _MIN_VARIANCE)
    from scipy.special import chdtri  # Only this function needs SciPy, which is slow to import.

    # The test's tail is sensitive to this estimate, so its upper confidence bound is used.
    degrees_of_freedom = count / (1 + 2 * weights @ weights)
    variance *= degrees_of_freedom / chdtri(degrees_of_freedom, _VARIANCE_CONFIDENCE)
    standard_error = np.sqrt(variance / count)
    return IcDistribution(
        rank_ic=ics.mean() - bias * standard_error,
        standard_error=standard_error,
        long_run_variance=variance,
        step_variance=max(np.mean(np.diff(ics) ** 2), _MIN_VARIANCE),
    )


def get_min_reference_days(overlap: int) -> int:
    return max(20, 10 * overlap)


def compute_log_evidence(ics: Floats, reference: IcDistribution) -> Floats:
    """Return the log evidence of decay after each of the daily `ics`, which have no gaps.

    A value depends only on the ICs up to its day, so later data never changes it.
    """
    if not len(ics):
        return np.empty(0)
    precisions = 1 / (reference.long_run_variance * _estimate_variance_ratios(ics, reference))
    information = np.append(0, precisions.cumsum())
    surplus = np.append(0, (precisions * (ics - reference.rank_ic)).cumsum())
    mean_precision = information + reference.standard_error**-2
    min_fall = _MIN_FALL_DEVIATIONS * np.sqrt(reference.long_run_variance)
    falls = max(reference.rank_ic, min_fall) * _FALL_SIZES[:, None]

    starts = np.arange(0, len(ics), _START_INTERVAL_DAYS)
    survival = 1 / (1 + np.append(starts, starts[-1] + _START_INTERVAL_DAYS) / _MEDIAN_START_DAYS)
    weights = (1 - _ADOPTION_WEIGHT) * -np.diff(survival) + _ADOPTION_WEIGHT * (starts == 0)
    log_evidence = np.full(len(ics), -np.inf)
    for start, weight in zip(starts, weights, strict=True):
        later = slice(start + 1, None)
        since, surplus_since = (
            information[later] - information[start],
            surplus[later] - surplus[start],
        )
        share = since / mean_precision[later]
        log_ratios = -falls * (
            surplus_since - share * surplus[later] + falls * since * (1 - share) / 2
        )
        log_mixture = np.logaddexp.reduce(log_ratios) + np.log(weight / len(falls))
        # A fall to a level above the reference is not decay.
        log_mixture[surplus_since >= 0] = -np.inf
        np.logaddexp(log_evidence[start:], log_mixture, out=log_evidence[start:])
    return log_evidence


def _estimate_variance_ratios(ics: Floats, reference: IcDistribution) -> Floats:
    """Return each day's variance relative to the reference's, from earlier days, and at least 1.

    Changes from day to day measure it, because a fall in the mean does not inflate them.
    """
    ratios = np.append([1.0, 1.0], np.diff(ics) ** 2 / reference.step_variance)[: len(ics)]
    smoothed = pd.Series(ratios).ewm(halflife=_VOLATILITY_HALF_LIFE_DAYS, adjust=False).mean()
    return np.maximum(smoothed.to_numpy(), 1)
