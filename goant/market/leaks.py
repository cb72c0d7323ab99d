"""Detects a field that holds future returns or prices. It reads development rows only.

1. Each field gives up to three signals: its level, its change, and its ratio to the close.
2. What current and past prices explain is removed, so that reversal and bid-ask bounce are ignored.
3. A signal's profile is its mean cross-sectional correlation with the return of each later bar.
4. A window of that profile has the IC sum / sqrt(length). A leak is a window whose IC no predictor
   reaches, or a strong one that ends abruptly: real predictive power decays gradually.

No kernel is imported, so that `check` starts fast.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from goant.market.panel import Grid, Panel
from goant.market.sample_size import MIN_MEMBERS

MAX_SAMPLED_SYMBOLS = 128
MAX_SAMPLED_BARS = 20_000
_SAMPLED_CELLS = 80_000
_MAX_SAMPLED_ROWS = 2_000
_MAX_OFFSET = 520
_BLOCK_BARS = 48
_MIN_ROW_COUNT = 15
_PRICE_NAMES = ("open", "high", "low", "close", "returns")
_WINDOW_LENGTHS = np.unique(np.geomspace(1, _MAX_OFFSET, 64).round().astype(int))
_MIN_T_STAT = 6.0
# The share of a window's mean correlation that is lost within two bars of its end.
_MIN_ABRUPT_DROP = 0.6
_MAX_Z_SCORE = 2.5
_MIN_COPY_CORRELATION = 0.98
_MIN_COMPARED_CELLS = 100


class _Limits(NamedTuple):
    """The ICs from which a window is a leak.

    Attributes:
        abrupt: For a window that ends abruptly, after the next bar.
        next_bar: For the next bar alone, where real predictors end abruptly too.
        by_last_offset: For any window that ends within each of these numbers of bars.
    """

    abrupt: float
    next_bar: float
    by_last_offset: dict[int, float]


_DAILY_LIMITS = _Limits(0.2, 0.3, {6: 0.45, 21: 0.6, 63: 0.68})
# Order-book imbalance predicts the next bars far better than anything predicts the next days.
_INTRADAY_LIMITS = _Limits(0.25, 0.6, {6: 0.7, 21: 0.8})
_OVERNIGHT_LIMITS = _Limits(0.5, 0.6, {})


@dataclass(frozen=True)
class Leak:
    """The `transform` of the field `name` has the correlation `ic` with a future return."""

    name: str
    transform: str
    ic: float
    first_offset: int
    last_offset: int

    def __str__(self) -> str:
        first, last = self.first_offset, self.last_offset
        bars = f"bar t+{last}" if first == last else f"bars t+{first} to t+{last}"
        return (
            f"'{self.name}' holds the future: {self.transform} at bar t has a correlation of "
            f"{self.ic:+.2f} with the return of {bars}"
        )


def select_sampled_symbols(member_counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the ascending indices of the symbols with the most member rows."""
    return np.sort(np.argsort(-member_counts, kind="stable")[:MAX_SAMPLED_SYMBOLS])


@np.errstate(all="ignore")
def find_leaks(panel: Panel, grids: Mapping[str, NDArray[np.number]]) -> list[Leak]:
    """Return the leaks among `grids`, which have the shape of the development `panel`."""
    bars = slice(-MAX_SAMPLED_BARS, None)
    columns = select_sampled_symbols(panel.members.sum(axis=0))

    def sample_grid(grid: NDArray[np.number]) -> Grid:
        return grid[bars].take(columns, axis=1).astype(np.float32, copy=False)

    prices = {name: sample_grid(panel.fields[name]) for name in _PRICE_NAMES[:4]}
    close = prices["close"]
    offset_count = min(_MAX_OFFSET, len(close) // 2)
    row_count = min(_SAMPLED_CELLS // len(columns), _MAX_SAMPLED_ROWS)
    rows = np.unique(np.linspace(1, len(close) - 2, row_count).astype(int))
    names = [name for name in grids if name not in _PRICE_NAMES]
    if len(rows) < _MIN_ROW_COUNT or len(columns) < MIN_MEMBERS or not names:
        return []
    raw_close = close
    if "adj_factor" in panel.trading:
        raw_close = close / sample_grid(panel.trading["adj_factor"])

    controls = np.stack(
        [_compute_rank_scores(grid).ravel() for grid in _iter_controls(prices, rows)]
    )
    _replace_nan_with_zero(controls)
    gram = _compute_gram_matrix(controls)
    keys, signals = [], []
    for name in names:
        for transform, values in _iter_transforms(sample_grid(grids[name]), close, raw_close, rows):
            keys.append((name, transform))
            signals.append(_remove_controls(_compute_rank_scores(values), controls, gram))
    weights = np.stack(signals, axis=1)
    cell_counts = np.count_nonzero(~np.isnan(weights), axis=2)
    weights /= cell_counts[:, :, None].astype(np.float32)
    _replace_nan_with_zero(weights)

    leaks: dict[str, Leak] = {}
    for returns, delay, limits in _iter_returns(prices, panel.intraday):
        profiles, errors = _compute_profiles(weights, cell_counts > 0, returns, rows, offset_count)
        for (name, transform), profile, error in zip(keys, profiles, errors, strict=True):
            window = _find_leaking_window(profile, error, limits)
            if window and abs(window[0]) > (abs(leaks[name].ic) if name in leaks else 0):
                ic, first, last = window
                leaks[name] = Leak(name, transform, ic, first + delay, last + delay)
    return [leaks[name] for name in names if name in leaks]


@np.errstate(all="ignore")
def find_copies(
    panel: Panel, grids: Mapping[str, NDArray[np.number]], targets: Mapping[str, Grid]
) -> dict[str, str]:
    """Map each of `grids` that has the ranks of one of `targets`, or their reverse, to it."""
    if not targets:
        return {}
    columns = select_sampled_symbols(panel.members.sum(axis=0))
    step = max(len(panel.times) * len(columns) // _SAMPLED_CELLS, 1)

    def compute_scores(grid: NDArray[np.number]) -> Grid:
        return _compute_rank_scores(grid[::step].take(columns, axis=1).astype(np.float32))

    copies, target_scores = {}, {name: compute_scores(grid) for name, grid in targets.items()}
    for name, grid in grids.items():
        scores = compute_scores(grid)
        for target, other_scores in target_scores.items():
            products = (scores * other_scores)[~np.isnan(scores + other_scores)]
            if (
                len(products) >= _MIN_COMPARED_CELLS
                and abs(products.mean()) >= _MIN_COPY_CORRELATION
            ):
                copies[name] = target
    return copies


def _iter_controls(prices: Mapping[str, Grid], rows: NDArray[np.intp]) -> Iterator[Grid]:
    close = prices["close"]
    yield close[rows]
    yield from (close[rows] / prices[name][rows] for name in ("open", "high", "low"))
    yield from (close[rows] / close[np.maximum(rows - lag, 0)] for lag in (1, 2, 5, 10, 20))


def _iter_transforms(
    values: Grid, close: Grid, raw_close: Grid, rows: NDArray[np.intp]
) -> Iterator[tuple[str, Grid]]:
    current, previous = values[rows], values[rows - 1]
    is_positive = not (current <= 0).any()
    yield "its value", current
    yield "its change", current / previous if is_positive else current - previous
    # A price is near the adjusted or the raw close.
    ratios = [current / price[rows] for price in (close, raw_close)]
    near_counts = [np.count_nonzero((ratio > 0.7) & (ratio < 1.4)) for ratio in ratios]
    if max(near_counts) > np.count_nonzero(np.isfinite(current)) / 2:
        yield "its ratio to the close", ratios[int(np.argmax(near_counts))]


def _iter_returns(
    prices: Mapping[str, Grid], intraday: bool
) -> Iterator[tuple[Grid, int, _Limits]]:
    """Yield each kind of return, with its delay: row t's ends on the bar t + 1 + delay."""
    close, open_ = prices["close"], prices["open"]
    limits = _INTRADAY_LIMITS if intraday else _DAILY_LIMITS
    yield close[1:] / close[:-1], 0, limits
    yield open_[2:] / open_[1:-1], 1, limits
    if not intraday:
        yield open_[1:] / close[:-1], 0, _OVERNIGHT_LIMITS


def _compute_rank_scores(values: Grid) -> Grid:
    """Return each row's average ranks with mean 0 and variance 1, and NaN where there is none."""
    is_valid, width = np.isfinite(values), values.shape[1]
    values = np.where(is_valid, values, np.float32("inf"))
    order = (np.argsort(values, axis=1) + np.arange(0, values.size, width)[:, None]).ravel()
    ordered = values.take(order)
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::width] = True
    starts = np.flatnonzero(is_first)
    tie_counts = np.diff(starts, append=values.size)
    positions = np.tile(np.arange(width, dtype=np.float32), len(values))
    averages = positions[starts] + tie_counts.astype(np.float32) / 2
    ranks = np.empty(values.size, np.float32)
    ranks[order] = np.repeat(averages, tie_counts)
    return _standardize_rows(ranks.reshape(values.shape), is_valid)


def _standardize_rows(values: Grid, is_valid: NDArray[np.bool_]) -> Grid:
    """Return z-scores. A row that is constant or has too few values is NaN."""
    counts = is_valid.sum(axis=1, keepdims=True, dtype=np.float32)
    counts[counts < MIN_MEMBERS] = np.nan
    scores, is_invalid = np.where(is_valid, values, 0), ~is_valid
    scores -= scores.sum(axis=1, keepdims=True) / counts
    scores[is_invalid] = 0
    scores /= np.sqrt(np.square(scores).sum(axis=1, keepdims=True) / counts)
    scores[is_invalid] = np.nan
    return scores


def _replace_nan_with_zero(values: Grid) -> None:
    values[np.isnan(values)] = 0  # `nan_to_num` takes several times as long.


def _compute_gram_matrix(controls: Grid) -> NDArray[np.float64]:
    precise = controls.astype(np.float64)
    return precise @ precise.T


def _remove_controls(scores: Grid, controls: Grid, gram: NDArray[np.float64]) -> Grid:
    """Return the residual of one regression of `scores` on the (controls, cells) `controls`."""
    is_missing = np.isnan(scores).ravel()
    gram = gram - _compute_gram_matrix(controls.compress(is_missing, axis=1)) + np.eye(len(gram))
    coefficients = np.linalg.solve(gram, controls @ np.where(is_missing, 0, scores.ravel()))
    return scores - (coefficients.astype(np.float32) @ controls).reshape(scores.shape)


def _compute_profiles(
    weights: Grid,
    has_signal: NDArray[np.bool_],
    returns: Grid,
    rows: NDArray[np.intp],
    offset_count: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (signals, offsets) correlations, and each signal's standard error of one.

    Args:
        weights: (rows, signals, symbols), each score over its row's cell count, or 0.
        has_signal: (rows, signals).
    """
    scores = _standardize_rows(returns, np.isfinite(returns))
    scores = _standardize_rows(scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), ~np.isnan(scores))
    has_return = np.pad(~np.isnan(scores).all(axis=1), (0, offset_count))
    _replace_nan_with_zero(scores)
    scores = np.pad(scores, ((0, offset_count), (0, 0)))
    sums, squares = np.zeros((2, weights.shape[1], offset_count))
    # Nearby rows read nearly the same returns, so one matrix product serves a block of them.
    bounds = np.flatnonzero(np.diff(rows // _BLOCK_BARS, prepend=-1, append=-1))
    for start, stop in pairwise(bounds):
        block_scores = scores[rows[start] : rows[stop - 1] + offset_count]
        products = weights[start:stop].reshape(-1, scores.shape[1]) @ block_scores.T
        windows = sliding_window_view(
            products.reshape(stop - start, len(sums), -1), offset_count, 2
        )
        correlations = windows[np.arange(stop - start), :, rows[start:stop] - rows[start]]
        sums += correlations.sum(axis=0)
        squares += np.einsum("rso,rso->so", correlations, correlations)
    has_offset = sliding_window_view(has_return, offset_count)[rows]
    row_counts = has_signal.T.astype(np.float32) @ has_offset.astype(np.float32)
    profiles = np.where(row_counts >= _MIN_ROW_COUNT, sums / row_counts, 0)
    variances = np.maximum(squares / row_counts - profiles**2, 0) / row_counts
    return profiles, np.sqrt(np.nan_to_num(variances, nan=np.inf))


def _find_leaking_window(
    profile: NDArray[np.float64], errors: NDArray[np.float64], limits: _Limits
) -> tuple[float, int, int] | None:
    """Return the IC, first offset and last offset of the strongest window, if it is a leak."""
    if not (np.abs(profile) >= _MIN_T_STAT / 2 * errors).any():
        return None
    totals = np.append(0, np.cumsum(profile))
    stops, lengths = np.arange(1, len(profile) + 1)[:, None], _WINDOW_LENGTHS[None, :]
    starts = stops - lengths
    ics = np.where(starts >= 0, totals[stops] - totals[starts.clip(0)], 0) / np.sqrt(lengths)
    # A persistent signal has nearly the same error at every offset, so errors do not average out.
    ics[np.abs(ics) / np.sqrt(lengths) < _MIN_T_STAT * errors[:, None]] = 0

    def find_best_window(max_stop: int) -> tuple[float, int, int]:
        index = np.unravel_index(np.abs(ics[:max_stop]).argmax(), ics.shape)
        return float(np.clip(ics[index], -1, 1)), int(starts[index]) + 1, int(index[0]) + 1

    ic, first, last = window = find_best_window(len(profile))
    width = max((last - first + 1) // 4, 1)
    after = profile[last + 1 : last + 1 + width]
    if ic and len(after):
        drop = (profile[last - width : last].mean() - after.mean()) / profile[
            first - 1 : last
        ].mean()
        limit = limits.next_bar if last == 1 else limits.abrupt
        if drop >= _MIN_ABRUPT_DROP and abs(ic) >= limit:
            return window
    for max_stop, limit in limits.by_last_offset.items():
        if abs(find_best_window(max_stop)[0]) >= limit:
            return window if abs(ic) < 1 else find_best_window(max_stop)
    return None
