"""A rollout's measure of the objective `model`: the ridge's rank IC on days that it never saw.

The search's own folds cannot serve, because its parents and its summaries depend on them.
"""

import math
from collections.abc import Sequence
from copy import replace

import numpy as np

from goant.evaluation.moments import compute_moments
from goant.evaluation.result import Evaluation, Metrics
from goant.evaluation.statistics import IcStatistics
from goant.models.ridge import fit_dense_weights
from goant.search.contribution import MAX_SIGNALS

_SEARCH_SHARE = 0.6


class ValidationSplit:
    """Reserves the last of `day_count` development days. Labels overlap by `overlap_days`."""

    def __init__(self, day_count: int, overlap_days: int) -> None:
        self._search_day_count = int(_SEARCH_SHARE * day_count)
        self._overlap_days = overlap_days

    def truncate_evaluation(self, evaluation: Evaluation) -> Evaluation:
        """Return `evaluation` with the daily ICs and IC metrics of the search's days alone."""
        daily_ic = evaluation.daily_ic[: self._search_day_count]
        days = np.arange(len(daily_ic) + 1)
        statistics = IcStatistics(daily_ic.astype(float), days, days, 2 * self._overlap_days, 0)
        return replace(evaluation, daily_ic=daily_ic, metrics=Metrics(*statistics.metrics))

    def compute_daily_ics(self, evaluations: Sequence[Evaluation]) -> np.ndarray:
        """Fit the ridge on the search's days, and return its IC on each reserved day."""
        if not (admitted := [evaluation for evaluation in evaluations if evaluation.admitted]):
            return np.zeros(2)
        moments = compute_moments(admitted[:: math.ceil(len(admitted) / MAX_SIGNALS)])
        row_count = int(moments.scored_days[: self._search_day_count].sum())
        weights = fit_dense_weights(moments._replace(daily_ic=moments.daily_ic[:row_count]))
        deviation = np.sqrt(weights @ moments.correlations @ weights) or 1
        daily_ics = moments.daily_ic[row_count + self._overlap_days :] @ weights / deviation
        return daily_ics if len(daily_ics) > 1 else np.zeros(2)
