"""Distinguish unadjusted splits from real price moves.

A split appears as an opening gap. A-shares cannot open below their price limit, so any such gap is
a split. In other markets the gap must be near a split ratio, and lack the traded value or the range
that news of that magnitude causes. A gap that only the factor makes is an error of the factor.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from goant.errors import DataError
from goant.market.adjustment import compute_gap_errors
from goant.market.findings import LoadLog, format_count, format_examples, split_by_window
from goant.market.rows import FloatArray, Indices, Mask, Rows, shift_within_symbol
from goant.market.rules_schema import MarketName
from goant.market.symbols import get_symbol_key

_SPLIT_FACTORS = np.array([2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_SPLIT_RATIOS = np.concatenate([_SPLIT_FACTORS, 1 / _SPLIT_FACTORS, [2 / 3]])
_RATIO_TOLERANCE = 0.04
# A split on a busy day adds that day's own gap, as after earnings. Gaps near the other ratios
# are often news alone: a fall by a third, or a takeover bid that doubles the price.
_BUSY_RATIOS = np.concatenate([1 / _SPLIT_FACTORS, _SPLIT_FACTORS[_SPLIT_FACTORS >= 3]])
_BUSY_RATIO_TOLERANCE, _BUSY_VALUE_MULTIPLE = 0.13, 2
# A split may bring several times the usual trading or a volatile day. News that halves a price
# brings both, or an extreme of one. These are multiples of the trailing median.
_HIGH_VALUE_MULTIPLE, _HIGH_RANGE_MULTIPLE = 5, 3
# For a gap within `_RATIO_TOLERANCE` of a ratio from 2, and for any other.
_EXTREME_VALUE_MULTIPLES = (20, 8)
# A high range and an extreme one are also these shares of the gap.
_HIGH_RANGE_SHARE, _EXTREME_RANGE_SHARE = 0.15, 0.25
_MEDIAN_WINDOW_BARS = 20
# The smallest absolute return that is reported in a market without price limits.
_JUMP_THRESHOLD = 0.4
_LISTING_BARS_WITHOUT_LIMIT = 5
# Real markets split once in 10 to 50 stock-years; errors in adjusted data are far rarer than this.
_MAX_BARS_PER_SPLIT = 500 * 250
_REMEDY = " To leave out those stocks or days, pass --drop-suspect stocks or --drop-suspect days."
_TEMPLATES = {
    "double_adjustment": "Prices seem to be adjusted twice in {rows}, such as {example}: the price "
    "is continuous where adj_factor jumps. Give raw prices with the factor, or drop the factor.",
    "wrong_factors": "The vendor's adjustment is wrong in {rows}, such as {example}: the factor or "
    "adjusted close jumps by far more than the price, as when a dividend is overstated.",
    "unadjusted_splits": "Unadjusted splits in {rows}, such as {example}: the opening gap matches "
    "a split. Add an adj_factor, an adjusted close or the previous close, as a column or with "
    "--join. If the moves are real, pass --trust-prices.",
}


class Jumps(NamedTuple):
    """The rows with a large adjusted return.

    Attributes:
        problems: The rows that block their window, by kind of finding.
        warnings: The other rows.
        ratios: Each row's adjusted close, divided by the previous one.
    """

    problems: dict[str, Indices]
    warnings: Indices
    ratios: FloatArray


def audit_jumps(
    rows: Rows, development: Mask, market: MarketName, intraday: bool, log: LoadLog
) -> None:
    problems, warnings, ratios = _find_jumps(rows, development, market, intraday, log)
    for kind, indices in problems.items():
        template = _TEMPLATES[kind] + _REMEDY
        log.add_row_findings(kind, rows, indices, development, template, blocking=True)
    for window, indices in split_by_window(warnings, development):
        indices = rows.sort_indices(indices)
        largest = indices[np.argsort(-np.abs(np.log(ratios[indices])), kind="stable")[:3]]
        examples = [f"{rows.format_row(index)} ({ratios[index] - 1:+.0%})" for index in largest]
        log.add_finding(
            "jumps",
            f"The price jumps in {format_count(len(indices), 'row')}, most for "
            f"{format_examples(examples)}. The cause may be an unadjusted split or a wrong price.",
            window,
        )


def drop_suspect_rows(
    rows: Rows,
    development: Mask,
    market: MarketName,
    scope: Literal["stocks", "days"],
    log: LoadLog,
) -> Rows:
    """Drop the stocks or days whose jumps would block a window. This overwrites `rows`.

    A stock with a jump in the holdout is dropped from that day on. Dropping only the day also
    cancels its gap in `adj_factor`, so that no label or window spans the jump.

    Raises:
        DataError: If no row remains.
    """
    problems = _find_jumps(rows, development, market, False, log).problems
    factor = rows["adj_factor"].astype(np.float64) if "adj_factor" in rows else np.ones(len(rows))
    is_dropped = np.zeros(len(rows), bool)
    for kind, indices in problems.items():
        for index in indices:
            span = rows.get_symbol_slice(rows.symbol_codes[index])
            if scope == "stocks":
                is_dropped[span.start if development[index] else index : span.stop] = True
                continue
            is_dropped[index] = True
            gap = factor[index] / factor[index - 1]
            if kind == "unadjusted_splits":
                gap *= rows["open"][index] / rows["close"][index - 1]
            factor[index : span.stop] /= gap
    if not is_dropped.any():
        return rows
    if is_dropped.all():
        raise DataError("drop_suspect='stocks' leaves no stock. Use --drop-suspect days.")
    log.count_set_aside("suspect price", development[is_dropped])
    for window, indices in split_by_window(np.concatenate(list(problems.values())), development):
        examples = format_examples([rows.format_row(i) for i in rows.sort_indices(indices)], 20)
        message = f"The {scope} of these suspect prices are left out: {examples}."
        log.add_finding("suspects_dropped", message, window)
    if scope == "days":
        rows = rows.assign_columns(adj_factor=factor)
    return rows.take_in_place(np.flatnonzero(~is_dropped))


def _find_jumps(
    rows: Rows, development: Mask, market: MarketName, intraday: bool, log: LoadLog
) -> Jumps:
    factor = rows.columns.get("adj_factor")
    close = rows["close"] if factor is None else rows["close"] * factor
    ratio = shift_within_symbol(close, rows.symbol_starts)
    np.divide(close, ratio, out=ratio)
    candidates = np.flatnonzero((ratio < 0.85) | (ratio > 1.18))
    bars_since_listing = candidates - rows.symbol_offsets[rows.symbol_codes[candidates]]
    if market == "cn":
        candidates = candidates[bars_since_listing >= _LISTING_BARS_WITHOUT_LIMIT]
    gap = ratio[candidates] * rows["open"][candidates] / rows["close"][candidates]

    limit = _get_max_limits(rows, candidates) if market == "cn" else _JUMP_THRESHOLD
    is_split = _mark_near_ratios(gap, _SPLIT_RATIOS, _RATIO_TOLERANCE)
    has_adjustments = False
    if market != "cn" and factor is not None and len(candidates):
        is_change = (factor[1:] != factor[:-1]) & ~rows.symbol_starts[1:]
        has_adjustments = bool(np.any(is_change & development[1:]))
    if not intraday and "volume" in rows:
        is_exact = is_split.copy()
        if market != "cn" and not has_adjustments:
            is_split |= _mark_near_ratios(gap, _BUSY_RATIOS, _BUSY_RATIO_TOLERANCE)
        is_split[is_split] = _mark_splits(
            rows, candidates[is_split], gap[is_split], is_exact[is_split]
        )
    if market == "cn":
        # After a long suspension there may be no limit.
        times, previous_times = rows.times[rows.time_codes[[candidates, candidates - 1]]]
        is_split |= (gap < 1 - limit) & (times - previous_times <= np.timedelta64(12, "D"))
    is_double, is_isolated, is_blocking = np.zeros((3, len(candidates)), bool)
    if factor is not None:
        raw_gap = rows["open"][candidates] / rows["close"][candidates - 1]
        sizes, raw_sizes = np.abs(np.log([gap, raw_gap]))
        is_double = (sizes > 0.2) & (raw_sizes < 0.25 * sizes)

    in_development = development[candidates]
    if has_adjustments:
        # If the factor adjusts other splits, a single split-sized gap is more likely to be news.
        for _, positions in split_by_window(np.flatnonzero(is_split), in_development):
            is_isolated[positions] = len(positions) == 1

    factor_kind = "double_adjustment"
    if factor is not None and is_double.any():
        others = development.copy()
        others[candidates[is_double]] = False
        applied_error, raw_error, _ = compute_gap_errors(rows, factor, others)
        # A factor that explains the other gaps stands beside raw prices.
        if applied_error < raw_error or log.factor_sources == ["adj_close"]:
            factor_kind = "wrong_factors"
    suspects = {factor_kind: is_double, "unadjusted_splits": is_split & ~is_double & ~is_isolated}
    problems = {}
    # An intraday label never spans a night, so a split corrupts only a few rolling windows.
    for kind, mask in () if intraday else suspects.items():
        for window, positions in split_by_window(np.flatnonzero(mask), in_development):
            row_count = np.count_nonzero(development == (window == "development"))
            is_blocking[positions] = len(positions) * _MAX_BARS_PER_SPLIT >= row_count
        problems[kind] = candidates[mask & is_blocking]
    is_jump = ~is_blocking & ((np.abs(ratio[candidates] - 1) > limit) | is_split | is_double)
    return Jumps(problems, candidates[is_jump], ratio)


def _mark_near_ratios(gaps: FloatArray, ratios: FloatArray, tolerance: float) -> Mask:
    return np.asarray(np.abs(np.log(gaps[:, None] / ratios)).min(axis=1) < tolerance)


def _get_max_limits(rows: Rows, indices: Indices) -> FloatArray:
    """Return the widest daily limit in the history of each row's exchange, plus rounding."""
    is_beijing = np.array([get_symbol_key(symbol).endswith(".BJ") for symbol in rows.symbols])
    return np.where(is_beijing[rows.symbol_codes[indices]], 0.31, 0.21)


def _mark_splits(rows: Rows, indices: Indices, gaps: FloatArray, is_exact: Mask) -> Mask:
    """Mark the rows whose traded value and range are too small for news of their `gaps`.

    `is_exact` marks the gaps at a split ratio. The others need a busy day to explain the distance.
    """
    first_rows = rows.symbol_offsets[rows.symbol_codes[indices]]
    lags = np.arange(1, _MEDIAN_WINDOW_BARS + 1)
    trailing = np.maximum(indices[:, None] - lags, first_rows[:, None])

    def compare_to_median(measure: Callable[[Indices], FloatArray]) -> tuple[FloatArray, ...]:
        return measure(indices), np.median(measure(trailing), axis=1)

    value, usual_value = compare_to_median(lambda i: rows["close"][i] * rows["volume"][i])
    range_, usual_range = compare_to_median(lambda i: np.log(rows["high"][i] / rows["low"][i]))
    sizes = np.abs(np.log(gaps))
    is_large = sizes > 0.5
    is_volatile = range_ > _HIGH_RANGE_MULTIPLE * usual_range
    is_wide = range_ > _HIGH_RANGE_SHARE * sizes
    is_busy = (value > _HIGH_VALUE_MULTIPLE * usual_value) & (is_wide | ~is_large)
    is_news = is_volatile & (is_busy | (range_ > _EXTREME_RANGE_SHARE * sizes))
    is_news |= value > np.where(is_large & is_exact, *_EXTREME_VALUE_MULTIPLES) * usual_value
    return ~is_news & (is_exact | (value > _BUSY_VALUE_MULTIPLE * usual_value))
