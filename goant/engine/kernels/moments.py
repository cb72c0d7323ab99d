"""Window operators computed from float64 sums and products: means, moments, trends and pairs.

Moments are taken about the pivot, which lies in the window. This limits cancellation, and a
constant window sums to exactly 0. Division comes last, so low-precision data stays exact until it.
"""

from functools import partial

import numpy as np

from goant.engine.kernels.blocks import Bar, Rolling, Summary, build_rolling_kernel
from goant.engine.kernels.exponents import EXPONENT_BIAS, MANTISSA_BITS, compute_exp2, scale_by_exp2
from goant.engine.kernels.lanes import FLOAT64, INT64, Value, make_filled, select_max, where
from goant.market.panel import Grid

_ROUNDING_TOLERANCE = 1e-13


def _summarize_sum(bar: Bar) -> Summary:
    return (bar.operands[0].to(FLOAT64),)


def _subtract_pivot(bar: Bar, operand: int = 0) -> Value:
    return bar.operands[operand].to(FLOAT64) - bar.pivots[operand]


def _subtract_with_tolerance(a: Value, b: Value) -> Value:
    """Return a - b, or 0 if that is a rounding error, whose sign would depend on the pivot."""
    return where(abs(a - b) <= abs(a) * _ROUNDING_TOLERANCE, 0, a - b)


def _summarize_powers(max_order: int, bar: Bar) -> Summary:
    d = _subtract_pivot(bar)
    square = d * d
    return (d, square, square * d, square * square)[:max_order]


def _compute_scatter(bar: Bar, s1: Value, s2: Value) -> Value:
    """Return w times the sum of squared deviations from the mean."""
    return s2 * bar.w - s1 * s1


def _get_variance_factor(bar: Bar) -> Value:
    return 1 / (bar.w * (bar.w - 1))


def _compute_variance(bar: Bar, s1: Value, s2: Value) -> Value:
    return _compute_scatter(bar, s1, s2) * _get_variance_factor(bar)


def _compute_zscore(bar: Bar, s1: Value, s2: Value) -> Value:
    scaled_deviation = _subtract_pivot(bar) * bar.w - s1
    return scaled_deviation / (_compute_scatter(bar, s1, s2) * (bar.w / (bar.w - 1))).sqrt()


def _compute_skewness(bar: Bar, s1: Value, s2: Value, s3: Value) -> Value:
    w, scatter = bar.w.to(FLOAT64), _compute_scatter(bar, s1, s2)
    third_moment = _subtract_with_tolerance(s3 * (w * w), s1 * (scatter * 3 + s1 * s1))
    return third_moment * ((w * (w - 1)).sqrt() / (w - 2)) / (scatter * scatter.sqrt())


def _compute_kurtosis(bar: Bar, s1: Value, s2: Value, s3: Value, s4: Value) -> Value:
    w, scatter = bar.w.to(FLOAT64), _compute_scatter(bar, s1, s2)
    square = s1 * s1
    fourth_moment = s4 * (w * w * w) - s1 * s3 * (4 * w * w) + square * (scatter * 6 + square * 3)
    excess = _subtract_with_tolerance(fourth_moment * (w + 1), scatter * scatter * (3 * (w - 1)))
    return excess * ((w - 1) / ((w - 2) * (w - 3))) / (scatter * scatter)


def _compute_mad(bar: Bar, total: Value) -> Value:
    # The positive and negative deviations have sums of equal magnitude.
    mean, zero = total / bar.w, make_filled(0, FLOAT64)
    clamped_sum = bar.sum_over_window(lambda subtotal, x: subtotal + select_max(x, mean), zero)
    return (clamped_sum - total) * (2 / bar.w)


def _summarize_decay(bar: Bar) -> Summary:
    x = bar.operands[0].to(FLOAT64)
    return x, x * bar.offset


def _summarize_trend(count: int, bar: Bar) -> Summary:
    deviation = _subtract_pivot(bar)
    return (deviation, deviation * bar.offset, deviation * deviation)[:count]


def _compute_linear_decay(bar: Bar, total: Value, offset_total: Value) -> Value:
    return (offset_total + total * (bar.w - bar.offset)) * (2 / (bar.w * (bar.w + 1)))


def _compute_time_comoment(bar: Bar, total: Value, offset_total: Value) -> Value:
    """Return the sum of x times its time offset from the window's centre."""
    return offset_total - total * (bar.offset - (bar.w - 1) / 2)


def _compute_time_scatter(bar: Bar) -> Value:
    w = bar.w.to(FLOAT64)
    return w * (w * w - 1) / 12


def _compute_slope(bar: Bar, total: Value, offset_total: Value) -> Value:
    return _compute_time_comoment(bar, total, offset_total) * (1 / _compute_time_scatter(bar))


def _compute_rsquare(bar: Bar, total: Value, offset_total: Value, squares: Value) -> Value:
    comoment = _compute_time_comoment(bar, total, offset_total)
    scatter = _compute_scatter(bar, total, squares)
    return comoment * comoment * (bar.w / _compute_time_scatter(bar)) / scatter


def _compute_residual(bar: Bar, total: Value, offset_total: Value) -> Value:
    scaled_deviation = (_subtract_pivot(bar) * bar.w - total) * (bar.w + 1)
    scaled_trend = _compute_time_comoment(bar, total, offset_total) * 6
    return _subtract_with_tolerance(scaled_deviation, scaled_trend) * (1 / (bar.w * (bar.w + 1)))


def _summarize_products(count: int, bar: Bar) -> Summary:
    a, b = _subtract_pivot(bar, 0), _subtract_pivot(bar, 1)
    return (a, b, a * b, b * b, a * a)[:count]


def _compute_comoment(bar: Bar, a: Value, b: Value, ab: Value) -> Value:
    return _subtract_with_tolerance(ab * bar.w, a * b)


def _compute_covariance(bar: Bar, a: Value, b: Value, ab: Value) -> Value:
    return _compute_comoment(bar, a, b, ab) * _get_variance_factor(bar)


def _compute_beta(bar: Bar, a: Value, b: Value, ab: Value, bb: Value) -> Value:
    return _compute_comoment(bar, a, b, ab) / _compute_scatter(bar, b, bb)


def _compute_correlation(bar: Bar, a: Value, b: Value, ab: Value, bb: Value, aa: Value) -> Value:
    scatter_product = _compute_scatter(bar, a, aa) * _compute_scatter(bar, b, bb)
    return _compute_comoment(bar, a, b, ab) / scatter_product.sqrt()


def _multiply_summaries(older: Summary, newer: Summary) -> Summary:
    """Accumulate the exponent separately, so that a partial product cannot overflow."""
    product = older[0] * newer[0]
    exponent = (abs(product).view(INT64) >> MANTISSA_BITS) - EXPONENT_BIAS
    return product * compute_exp2(-exponent), older[1] + newer[1] + exponent


_PRODUCT = Rolling(
    lambda bar: (bar.operands[0].to(FLOAT64), make_filled(0, INT64)),
    lambda bar, mantissa, exponent: scale_by_exp2(mantissa, exponent),
    _multiply_summaries,
)
_EMA = Rolling(
    lambda bar: (bar.operands[0].to(FLOAT64) * bar.tables[0][bar.offset + bar.w - 1],),
    lambda bar, total: total * bar.tables[1][bar.offset],
)
_EMA_KERNEL = build_rolling_kernel("ts_ema", _EMA)


def _compute_ema(out: Grid, x: Grid, w: int) -> None:
    # Weights relative to the pivot's are within a factor of e ** 2, for any window.
    weights = np.cumprod(np.full(2 * w - 1, (w + 1) / max(w - 1, 1)))
    weights /= weights[w - 1]
    # The bias rounds a mean halfway between two float32 values identically for every pivot.
    normalizers = (1 + _ROUNDING_TOLERANCE) / (weights[:w].sum() * weights[w - 1 :])
    _EMA_KERNEL(out, x, w, weights, normalizers)


UNARY = {
    "ts_sum": Rolling(_summarize_sum, lambda bar, total: total),
    "ts_mean": Rolling(_summarize_sum, lambda bar, total: total * (1 / bar.w)),
    "ts_product": _PRODUCT,
    "ts_var": Rolling(partial(_summarize_powers, 2), _compute_variance),
    "ts_std": Rolling(
        partial(_summarize_powers, 2),
        lambda *args: _compute_variance(*args).sqrt(),
        has_square_root=True,
    ),
    "ts_zscore": Rolling(partial(_summarize_powers, 2), _compute_zscore, has_square_root=True),
    "ts_skew": Rolling(partial(_summarize_powers, 3), _compute_skewness, has_large_summary=True),
    "ts_kurt": Rolling(partial(_summarize_powers, 4), _compute_kurtosis, has_large_summary=True),
    "ts_mad": Rolling(_summarize_sum, _compute_mad, retain=lambda x: x.to(FLOAT64)),
    "decay_linear": Rolling(_summarize_decay, _compute_linear_decay),
    "ts_slope": Rolling(partial(_summarize_trend, 2), _compute_slope),
    "ts_resid": Rolling(partial(_summarize_trend, 2), _compute_residual),
    "ts_rsquare": Rolling(partial(_summarize_trend, 3), _compute_rsquare, has_large_summary=True),
}

PAIRED = {
    "ts_cov": Rolling(partial(_summarize_products, 3), _compute_covariance, has_large_summary=True),
    "ts_beta": Rolling(partial(_summarize_products, 4), _compute_beta, has_large_summary=True),
    "ts_corr": Rolling(
        partial(_summarize_products, 5), _compute_correlation, has_large_summary=True
    ),
}

KERNELS = {
    "ts_ema": _compute_ema,
    **{name: build_rolling_kernel(name, rolling) for name, rolling in UNARY.items()},
    **{name: build_rolling_kernel(name, rolling, arity=2) for name, rolling in PAIRED.items()},
}
