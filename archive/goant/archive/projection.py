"""The projection of a trial to a map position and a fitness. Two ablations change it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.result import DESCRIPTOR_AXES, DESCRIPTOR_LIMIT, Calibration
from goant.search.trial import Trial

Descriptor = Literal["label-free", "contaminated"]
Fitness = Literal["score", "net_return"]

LABELLED_AXES = ("rank_ic", "t_stat", "positive_days")
_REPLACED_AXES = [DESCRIPTOR_AXES.index(axis) for axis in ("spread", "skewness", "spread_tilt")]
_RETURN_SCALE = 0.05


class TrialProjection:
    """Computes a trial's position and fitness.

    Args:
        descriptor: With "contaminated", `LABELLED_AXES` replace three label-free axes.
        fitness: With "net_return", trials rank by net return, mapped into (0, 2q*) so that zero
            maps to q* and the allocator's rewards retain their scale.
    """

    def __init__(
        self,
        calibration: Calibration,
        descriptor: Descriptor = "label-free",
        fitness: Fitness = "score",
    ) -> None:
        self._calibration = calibration
        self._is_contaminated = descriptor == "contaminated"
        self._fitness = fitness
        self._label_scales: NDArray[np.float64] | None = None

    def fit_scaling(self, trials: Sequence[Trial]) -> None:
        """Fit the labelled axes' scales, which the calibration lacks, to the first round."""
        if self._is_contaminated and self._label_scales is None:
            values = [_get_labelled_axes(trial) for trial in trials if trial.evaluation.admitted]
            if values:
                self._label_scales = np.maximum(np.abs(values).mean(axis=0), 1e-9)

    def compute_position(self, trial: Trial) -> NDArray[np.float64]:
        position = self._calibration.scale_descriptor(trial.evaluation.descriptor)
        if self._label_scales is not None:
            scaled_axes = _get_labelled_axes(trial) / self._label_scales - 1
            position[_REPLACED_AXES] = np.clip(scaled_axes, -DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT)
        return position

    def compute_fitness(self, trial: Trial) -> float:
        if self._fitness == "score":
            return trial.score
        net = trial.evaluation.metrics.net_return
        return (self._calibration.quality_floor or 1) * (1 + net / (abs(net) + _RETURN_SCALE))


def _get_labelled_axes(trial: Trial) -> NDArray[np.float64]:
    metrics = trial.evaluation.metrics
    return np.array([metrics.rank_ic, metrics.t_stat, 2 * metrics.positive_days - 1])
