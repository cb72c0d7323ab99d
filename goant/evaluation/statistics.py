"""Aggregates per-bar ICs into daily ICs, their statistics and the score."""

import numpy as np

from goant.engine.arrays import Float32s, Float64s, Int64s, Scalar
from goant.engine.kernels.lanes import (
    FLOAT64,
    WIDTH,
    Value,
    make_constant,
    make_filled,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    LoopVariables,
    ScratchBuffer,
    TracedArray,
    allocate_scratch,
    build_kernel,
    emit_if,
    loop,
)

# Keeps the t-statistic of a constant series finite.
_MIN_STANDARD_ERROR = 1e-6
_METRIC_COUNT = 8
_ZERO, _FLOAT_ZERO = make_constant(0), make_constant(0.0)


class IcStatistics:
    """The statistics of `row_ic`. Inside a `KernelBatch`, they are valid only after its end.

    Args:
        starts: Each day's first row in `row_ic`, and then the row count.
        months: Each day's month.
        lags: The standard error is Newey-West, with weights 1 - k / lags, over days with an IC.
        sign: The sign to apply; 0 selects the one with a positive mean IC.

    Attributes:
        daily_ic: (days,), NaN on a day without an IC.
        sign_reference: A 0-d view of the applied sign, for the later kernels of a batch.
    """

    def __init__(
        self, row_ic: Float64s, starts: Int64s, months: Int64s, lags: int, sign: Scalar
    ) -> None:
        self.daily_ic: Float32s = np.empty(len(starts) - 1, np.float32)
        self._results = np.empty(1 + _METRIC_COUNT)
        self.sign_reference = self._results[0, ...]
        _KERNEL(self._results, self.daily_ic, row_ic, starts, months, lags, np.asarray(sign, float))

    @property
    def sign(self) -> int:
        return int(self._results[0])

    @property
    def metrics(self) -> list[float]:
        """The fields of `Metrics` up to `score`."""
        metrics: list[float] = self._results.tolist()[1:]
        return metrics


def _trace_statistics(
    out: TracedArray,
    daily_ic: TracedArray,
    row_ic: TracedArray,
    starts: TracedArray,
    months: TracedArray,
    lags: Value,
    sign: Value,
) -> None:
    with (
        allocate_scratch(daily_ic.size + WIDTH, _FLOAT_ZERO) as series,
        allocate_scratch(daily_ic.size + 1, _ZERO) as series_months,
    ):
        state = LoopVariables(_ZERO, _FLOAT_ZERO)
        with loop(0, daily_ic.size) as day:
            daily_ic[day] = ic = _average_rows(row_ic, starts[day], starts[day + 1])
            with emit_if(~ic.is_nan()):
                count, ic_sum = state.get_values()
                series[count], series_months[count] = ic, months[day]
                state.set_values(count + 1, ic_sum + ic)
        count, ic_sum = state.get_values()
        with loop(count, count + WIDTH) as index:
            series[index] = _FLOAT_ZERO
        out[0] = sign = where(sign.equals(0), where(ic_sum < 0, -1, 1), sign)
        with loop(0, daily_ic.size) as day:
            daily_ic[day] *= sign

        mean = sign * ic_sum / select_max(count, 1) + 0.0
        day_fraction, *period_metrics = _summarize_periods(series, series_months, count, sign)
        with loop(0, count) as index:
            series[index] = sign * series[index] - mean
        icir, t_stat = _standardize_mean(mean, series, count, lags)
        score = select_max(t_stat, 0.0) * select_max(2 * day_fraction - 1, 0.0)
        out[1] = mean
        for position, metric in enumerate((icir, t_stat, day_fraction, *period_metrics, score), 2):
            out[position] = where(count < (1 if metric is day_fraction else 2), 0.0, metric)


def _average_rows(row_ic: TracedArray, start: Value, stop: Value) -> Value:
    sums = LoopVariables(_ZERO, _FLOAT_ZERO)
    with loop(start, stop) as row, emit_if(~row_ic[row].is_nan()):
        bar_count, total = sums.get_values()
        sums.set_values(bar_count + 1, total + row_ic[row])
    bar_count, total = sums.get_values()
    return total / bar_count


def _summarize_periods(
    series: ScratchBuffer, months: ScratchBuffer, count: Value, sign: Value
) -> tuple[Value, Value, Value, Value]:
    """Return the fractions of positive days and months, and the mean of each half."""
    half_count = count // 2
    day_sums = LoopVariables(_ZERO, _FLOAT_ZERO, _FLOAT_ZERO)
    month_sums, month_ic = LoopVariables(_ZERO, _ZERO), LoopVariables(_FLOAT_ZERO)
    months[count] = months[select_max(count - 1, 0)] + 1
    with loop(0, count) as index:
        ic, is_early = sign * series[index], index < half_count
        day_sums.add_terms(ic > 0, where(is_early, ic, 0.0), where(is_early, 0.0, ic))
        month_ic.add_terms(ic)
        with emit_if(~months[index + 1].equals(months[index])):
            month_sums.add_terms(month_ic.value > 0, 1)
            month_ic.set_values(_FLOAT_ZERO)
    positive_days, early_ic, late_ic = day_sums.get_values()
    positive_months, month_count = month_sums.get_values()
    halves = early_ic / half_count, late_ic / (count - half_count)
    return positive_days / count, positive_months / month_count, *halves


def _standardize_mean(
    mean: Value, deviations: ScratchBuffer, count: Value, lags: Value
) -> tuple[Value, Value]:
    """Return the ICIR and the t-statistic. `deviations` is zero-padded after `count`."""

    def sum_lagged_products(lag: Value) -> Value:
        products = LoopVariables(make_filled(0, FLOAT64))
        with loop(0, count - lag, WIDTH) as index:
            products.add_terms(deviations.load_lanes(index) * deviations.load_lanes(index + lag))
        return products.value.sum_lanes()

    squares = sum_lagged_products(_ZERO)
    long_run_sum = LoopVariables(squares)
    with loop(1, select_min(lags, count)) as lag:
        long_run_sum.add_terms(2 * (1 - lag / lags) * sum_lagged_products(lag))
    deviation = (squares / (count - 1)).sqrt()
    error = select_max(long_run_sum.value, 0.0).sqrt() / count
    icir, t_stat = (mean / select_max(scale, _MIN_STANDARD_ERROR) for scale in (deviation, error))
    return icir, t_stat


_KERNEL = build_kernel("ic_statistics", _trace_statistics)
