"""Every operator in plain NumPy and pandas, under its formula name, for the Python export.

Operands are float32 arrays of (times, symbols) with NaN for a gap. Each result is rounded to
float32, as the engine's is, so that the same values tie before a rank.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

Grid = np.ndarray


def to_finite(x: Grid) -> Grid:
    """Convert to float32, with NaN for infinite values."""
    x = np.asarray(x).astype(np.float32)
    return np.where(np.isfinite(x), x, np.float32("nan"))


def div(a: Grid, b: Grid) -> Grid:
    return to_finite(to_finite(a) / to_finite(b))


def compare_values(comparison: Callable, a: Grid, b: Grid) -> Grid:
    """Return 1 or 0, or NaN where either operand is NaN."""
    a, b = to_finite(a), to_finite(b)
    return to_finite(np.where(np.isnan(a) | np.isnan(b), np.nan, comparison(a, b)))


def lt(a: Grid, b: Grid) -> Grid:
    return compare_values(np.less, a, b)


def le(a: Grid, b: Grid) -> Grid:
    return compare_values(np.less_equal, a, b)


def gt(a: Grid, b: Grid) -> Grid:
    return compare_values(np.greater, a, b)


def ge(a: Grid, b: Grid) -> Grid:
    return compare_values(np.greater_equal, a, b)


def where(condition: Grid, a: Grid, b: Grid) -> Grid:
    condition = to_finite(condition)
    return to_finite(np.where(np.isnan(condition), np.nan, np.where(condition > 0, a, b)))


def absolute(x: Grid) -> Grid:
    return np.abs(to_finite(x))


def sign(x: Grid) -> Grid:
    return np.sign(to_finite(x))


def log(x: Grid) -> Grid:
    return to_finite(np.log(to_finite(x).astype(float)))


def sqrt(x: Grid) -> Grid:
    return np.sqrt(to_finite(x))


def signed_power(x: Grid, p: float) -> Grid:
    x = to_finite(x).astype(float)
    return to_finite(np.sign(x) * np.abs(x) ** p)


def power(x: Grid, y: Grid) -> Grid:
    x, y = to_finite(x).astype(float), to_finite(y)
    return to_finite(np.where(np.isnan(x) | np.isnan(y), np.nan, x**y))


def minimum(a: Grid, b: Grid) -> Grid:
    return np.minimum(to_finite(a), to_finite(b))


def maximum(a: Grid, b: Grid) -> Grid:
    return np.maximum(to_finite(a), to_finite(b))


def ts_delay(x: Grid, w: int) -> Grid:
    delayed = np.full(x.shape, np.nan, np.float32)
    delayed[w:] = to_finite(x)[: max(len(x) - w, 0)]
    return delayed


def ts_delta(x: Grid, w: int) -> Grid:
    return to_finite(x - ts_delay(x, w))


def ts_pct(x: Grid, w: int) -> Grid:
    return to_finite(x.astype(float) / ts_delay(x, w) - 1)


def apply_rolling(statistic: Callable, w: int, *operands: Grid) -> Grid:
    """Apply `statistic` to every window of w bars: the last axis, oldest first.

    A gap in the window gives NaN. Rows are processed in blocks to bound the memory.
    """
    result = np.full(operands[0].shape, np.nan)
    step = max(1, 1_000_000 // (w * len(result.T)))
    for start in range(w - 1, len(result), step):
        blocks = [to_finite(x[start - w + 1 : start + step]).astype(float) for x in operands]
        windows = [np.lib.stride_tricks.sliding_window_view(x, w, axis=0) for x in blocks]
        has_gap = np.isnan(sum(x.sum(axis=-1) for x in windows))
        result[start : start + step] = np.where(has_gap, np.nan, statistic(*windows))
    return to_finite(result)


def centre_window(window: Grid) -> Grid:
    return window - window.mean(axis=-1, keepdims=True)


def compute_covariance(x: Grid, y: Grid) -> Grid:
    return np.einsum("...i,...i", centre_window(x), centre_window(y)) / (x.shape[-1] - 1)


def compute_std(window: Grid) -> Grid:
    return np.sqrt(compute_covariance(window, window))


def compute_correlation(x: Grid, y: Grid) -> Grid:
    return np.clip(compute_covariance(x, y) / (compute_std(x) * compute_std(y)), -1, 1)


def compute_slope(y: Grid, x: Grid) -> Grid:
    return compute_covariance(y, x) / compute_covariance(x, x)


def sum_standard_moment(window: Grid, order: int) -> Grid:
    return ((centre_window(window) / compute_std(window)[..., None]) ** order).sum(axis=-1)


def ts_sum(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: v.sum(axis=-1), w, x)


def ts_mean(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: v.mean(axis=-1), w, x)


def ts_product(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: v.prod(axis=-1), w, x)


def ts_min(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: v.min(axis=-1), w, x)


def ts_max(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: v.max(axis=-1), w, x)


def ts_median(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: np.median(v, axis=-1), w, x)


def ts_quantile(x: Grid, w: int, q: float) -> Grid:
    return apply_rolling(lambda v: np.quantile(v, q, axis=-1), w, x)


def ts_var(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: compute_covariance(v, v), w, x)


def ts_std(x: Grid, w: int) -> Grid:
    return apply_rolling(compute_std, w, x)


def ts_zscore(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: centre_window(v)[..., -1] / compute_std(v), w, x)


def ts_mad(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: np.abs(centre_window(v)).mean(axis=-1), w, x)


def ts_skew(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: sum_standard_moment(v, 3) * w / ((w - 1) * (w - 2)), w, x)


def ts_kurt(x: Grid, w: int) -> Grid:
    def compute_excess_kurtosis(v: Grid) -> Grid:
        fourth = sum_standard_moment(v, 4) * w * (w + 1) / (w - 1)
        return (fourth - 3 * (w - 1) ** 2) / ((w - 2) * (w - 3))

    return apply_rolling(compute_excess_kurtosis, w, x)


def ts_rank(x: Grid, w: int) -> Grid:
    def rank_last_value(v: Grid) -> Grid:
        below, tied = (v < v[..., -1:]).sum(axis=-1), (v == v[..., -1:]).sum(axis=-1)
        return (below + (tied + 1) / 2) / w

    return apply_rolling(rank_last_value, w, x)


def ts_argmax(x: Grid, w: int) -> Grid:
    """Bars since the largest value; the newest wins a tie."""
    return apply_rolling(lambda v: v[..., ::-1].argmax(axis=-1), w, x)


def ts_argmin(x: Grid, w: int) -> Grid:
    """Bars since the smallest value; the newest wins a tie."""
    return apply_rolling(lambda v: v[..., ::-1].argmin(axis=-1), w, x)


def ts_idxmax(x: Grid, w: int) -> Grid:
    """The largest value's position, from 1 for the oldest bar, which wins a tie."""
    return apply_rolling(lambda v: v.argmax(axis=-1) + 1, w, x)


def ts_idxmin(x: Grid, w: int) -> Grid:
    """The smallest value's position, from 1 for the oldest bar, which wins a tie."""
    return apply_rolling(lambda v: v.argmin(axis=-1) + 1, w, x)


def decay_linear(x: Grid, w: int) -> Grid:
    weights = np.arange(1.0, w + 1)
    return apply_rolling(lambda v: np.einsum("...i,i", v, weights) / weights.sum(), w, x)


def ts_ema(x: Grid, w: int) -> Grid:
    weights = (1 - 2 / (w + 1)) ** np.arange(w)[::-1]
    return apply_rolling(lambda v: np.einsum("...i,i", v, weights) / weights.sum(), w, x)


def ts_slope(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: compute_slope(v, np.arange(w)), w, x)


def ts_rsquare(x: Grid, w: int) -> Grid:
    return apply_rolling(lambda v: compute_correlation(v, np.arange(w)) ** 2, w, x)


def ts_resid(x: Grid, w: int) -> Grid:
    return apply_rolling(
        lambda v: centre_window(v)[..., -1] - compute_slope(v, np.arange(w)) * (w - 1) / 2, w, x
    )


def ts_cov(x: Grid, y: Grid, w: int) -> Grid:
    return apply_rolling(compute_covariance, w, x, y)


def ts_corr(x: Grid, y: Grid, w: int) -> Grid:
    return apply_rolling(compute_correlation, w, x, y)


def ts_beta(y: Grid, x: Grid, w: int) -> Grid:
    return apply_rolling(compute_slope, w, y, x)


def sum_decayed(x: Grid, w: int, decay: float) -> Grid:
    """Sum the last w bars with weights decay ** age. Bars before the first count as 0."""
    total = np.zeros(x.shape)
    for age in range(min(w, len(x))):
        total[age:] += x[: len(x) - age] * np.float64(decay**age)
    return total


def decay_exp(x: Grid, w: int, decay: float) -> Grid:
    x = to_finite(x)
    return to_finite(sum_decayed(np.nan_to_num(x), w, decay) / sum_decayed(~np.isnan(x), w, decay))


def ts_mean_if(x: Grid, condition: Grid, w: int) -> Grid:
    return decay_exp(np.where(to_finite(condition) > 0, x, np.nan), w, 1.0)


def ts_backfill(x: Grid, w: int) -> Grid:
    table = pd.DataFrame(to_finite(x))
    return to_finite(table.ffill(limit=w - 1) if w > 1 else table)


def mask_members(x: Grid, members: Grid) -> pd.DataFrame:
    """Return a DataFrame with NaN for each date's non-members."""
    return pd.DataFrame(np.where(members, to_finite(x), np.nan), dtype=float)


def rank(x: Grid, members: Grid) -> Grid:
    return to_finite(mask_members(x, members).rank(axis=1, pct=True))


def demean(x: Grid, members: Grid) -> Grid:
    table = mask_members(x, members)
    return to_finite(table.sub(table.mean(axis=1), axis=0))


def zscore(x: Grid, members: Grid) -> Grid:
    table = mask_members(x, members)
    return to_finite(table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0))


def scale(x: Grid, members: Grid) -> Grid:
    table = mask_members(x, members)
    return to_finite(table.div(table.abs().sum(axis=1), axis=0))


def cs_mean(x: Grid, members: Grid) -> Grid:
    means = mask_members(x, members).mean(axis=1).to_numpy()
    return to_finite(np.broadcast_to(means[:, None], x.shape))


def group_members(x: Grid, groups: Grid, members: Grid) -> pd.api.typing.SeriesGroupBy:
    """Group each date's members by code; -1 is no group."""
    values = mask_members(x, members & (groups >= 0)).to_numpy()
    keys = np.arange(len(x))[:, None] * (groups.max() + 2) + groups
    return pd.Series(values.ravel()).groupby(keys.ravel())


def group_rank(x: Grid, groups: Grid, members: Grid) -> Grid:
    return to_finite(group_members(x, groups, members).rank(pct=True)).reshape(x.shape)


def group_mean(x: Grid, groups: Grid, members: Grid) -> Grid:
    return to_finite(group_members(x, groups, members).transform("mean")).reshape(x.shape)


def group_demean(x: Grid, groups: Grid, members: Grid) -> Grid:
    means = group_members(x, groups, members).transform("mean").to_numpy().reshape(x.shape)
    return to_finite(np.where(members & (groups >= 0), to_finite(x) - means, np.nan))
