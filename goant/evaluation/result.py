"""The result types of an evaluation and of a calibration."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from goant.formula.tree import Formula

DESCRIPTOR_LIMIT = 3.0
DESCRIPTOR_AXES = ("turnover", "spread", "depth", "autocorrelation", "skewness", "spread_tilt")

Sketch = NDArray[np.int8]
SKETCH_MISSING = -128


@dataclass(frozen=True, slots=True)
class Metrics:
    """Finite numbers; one that cannot be measured is 0. Returns are annual rates."""

    rank_ic: float = 0.0
    icir: float = 0.0
    t_stat: float = 0.0
    positive_days: float = 0.0
    positive_months: float = 0.0
    early_ic: float = 0.0
    late_ic: float = 0.0
    score: float = 0.0
    turnover: float = 0.0
    spread_bp: float = 0.0
    gross_return: float = 0.0
    net_return: float = 0.0
    net_drawdown: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    """The result of evaluating one formula.

    Attributes:
        formula: The scored formula, including its sign.
        descriptor: Unscaled `DESCRIPTOR_AXES` of the unsigned formula, as labels choose the sign.
        rejected_by: The first failed admission gate. A rejected trial scores 0 in a search.
        failed_gates: The failed verification gates.
        daily_ic: (days,), NaN on a day without an IC.
        sketch: A label-free sample of the ranks, for estimating correlations.
    """

    formula: Formula
    metrics: Metrics
    descriptor: tuple[float, ...]
    rejected_by: str | None
    failed_gates: tuple[str, ...]
    daily_ic: NDArray[np.float32] = field(repr=False)
    sketch: Sketch = field(repr=False)

    @property
    def admitted(self) -> bool:
        return self.rejected_by is None

    @property
    def tradable(self) -> bool:
        return self.admitted and not self.failed_gates


@dataclass(frozen=True, slots=True, eq=False)
class SignalScore:
    """The result of scoring an array of values instead of a formula."""

    metrics: Metrics
    daily_ic: NDArray[np.float32] = field(repr=False)


class Calibration(BaseModel):
    """`medians` and `ranges` are per descriptor axis; `signs` is per reference formula."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    quality_floor: float
    medians: tuple[float, ...]
    ranges: tuple[float, ...]
    signs: tuple[int, ...] = ()

    def scale_descriptor(self, descriptor: ArrayLike) -> NDArray[np.float64]:
        """Return a (..., axes) descriptor centred, scaled and clipped to `DESCRIPTOR_LIMIT`."""
        scaled = (np.asarray(descriptor, float) - self.medians) / self.ranges
        return np.clip(scaled, -DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT)
