"""Measures a signal with one batch of kernels: ranks, ICs, coverage, descriptor, sketch, trades."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from goant.compilation.batches import RecordedBatch
from goant.engine.arrays import Float32s, Float64s
from goant.evaluation.coverage import Coverage
from goant.evaluation.descriptors import DescriptorCalculator
from goant.evaluation.residual import ExplainedVariance
from goant.evaluation.result import Metrics, Sketch
from goant.evaluation.scorer import Scorer
from goant.evaluation.sketch import Sketcher
from goant.evaluation.spearman import RankBuffers
from goant.evaluation.statistics import IcStatistics
from goant.evaluation.trading import Trader, compute_days_per_year, summarize_totals
from goant.market.panel import Grid, Panel


class Measurement(NamedTuple):
    """An evaluation before its gates. A screening has no sketch, and no trading metrics."""

    sign: int
    metrics: Metrics
    descriptor: tuple[float, ...]
    coverage: tuple[bool, float, float]
    explained: ExplainedVariance
    daily_ic: Float32s
    sketch: Sketch | None


def build_measurement(
    statistics: IcStatistics,
    trading_metrics: Float64s,
    axes: Float64s,
    coverage: Coverage,
    explained: ExplainedVariance,
    sketch: Sketch | None,
) -> Measurement:
    """Copy the outputs of the scoring kernels. A screening's `trading_metrics` is empty."""
    # Unlike `ndarray.copy`, `bytearray` does not release the GIL.
    return Measurement(
        statistics.sign,
        Metrics(*statistics.metrics, *trading_metrics.tolist()),
        tuple(axes.tolist()),
        coverage.get_values(),
        explained,
        np.frombuffer(bytearray(statistics.daily_ic.data), np.float32),
        None if sketch is None else np.frombuffer(bytearray(sketch.data), np.int8),
    )


class _Recording(NamedTuple):
    """A batch, with the arrays of its (sign, depth, warm-up rows) and of its outputs."""

    batch: RecordedBatch
    parameters: Float64s
    outputs: tuple[IcStatistics, Float64s, Float64s, Coverage]
    sketch: Sketch | None


@dataclass(frozen=True, eq=False)
class SignalMeasurer:
    """It is thread-safe. The kernel calls are recorded once for each set of rank buffers."""

    panel: Panel
    scorer: Scorer
    descriptors: DescriptorCalculator
    sketcher: Sketcher
    trader: Trader
    _recordings: dict[tuple[int, int, bool], _Recording] = field(default_factory=dict)

    def measure_signal(
        self,
        values: Grid,
        explained: ExplainedVariance,
        sign: int,
        depth: int,
        warm_up_rows: int,
        *,
        is_screening: bool,
    ) -> Measurement:
        """Measure a whole or packed grid of `values`. `sign=0` selects the better sign."""
        with self.scorer.ranker.borrow_buffers() as ranks:
            key = id(ranks.weights), values.shape[1], is_screening  # A recording retains the array.
            if (recording := self._recordings.get(key)) is None:
                recording = self._recordings[key] = self._record_calls(ranks, *key[1:])
            batch, parameters, outputs, sketch = recording
            parameters[0], parameters[1], parameters[2] = sign, depth, warm_up_rows
            batch.replay_calls(values[self.scorer.first_row :])
            return build_measurement(*outputs, explained, sketch)

    def _record_calls(
        self, ranks: RankBuffers, column_count: int, is_screening: bool
    ) -> _Recording:
        scorer, trading_metrics, sketch = self.scorer, np.empty(0), None
        values, parameters = np.empty((0, column_count), np.float32), np.zeros(3)
        sign, depth, warm_up_rows = (parameters[index, ...] for index in range(3))
        batch = RecordedBatch(placeholder=values)
        with batch:
            scorer.ranker.write_ranks(values, ranks, with_weights=True)
            statistics = scorer.summarize_ic(ranks.ic, sign)
            coverage = scorer.measure_coverage(ranks, statistics.daily_ic, warm_up_rows)
            axes = self.descriptors.compute_descriptor(values, ranks, depth)
            if not is_screening:
                sign = statistics.sign_reference
                sketch = self.sketcher.build_sketch(ranks.weights, ranks.dispersion, sign)
                totals = self.trader.simulate_periods(ranks.weights, sign, scorer.day_starts)
                trading_metrics = summarize_totals(
                    self.panel, totals, scorer.day_starts, compute_days_per_year(scorer.days)
                )
        return _Recording(batch, parameters, (statistics, trading_metrics, axes, coverage), sketch)
