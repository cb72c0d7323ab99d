"""Derive raw prices and, if the source has information on splits, an `adj_factor` column.

Each symbol uses the first of these columns that its development rows have:
- `adj_factor`: cumulative, and multiplies prices;
- `applied_factor`: the same, but the prices already include it (Qlib, JoinQuant);
- `event_factor`: multiplies all earlier prices, and is 1 except on an ex-date (J-Quants);
- `adj_close`: the adjusted close (Yahoo);
- `vendor_return`: the total return (CRSP);
- `inverse_factor`: cumulative, and divides prices; `dividend_factor` multiplies them (Compustat);
- `split_ratio`: the new shares for one old share, on the ex-date;
- `prev_close`: the previous close, which the exchange restates on an ex-date.
"""

import numpy as np

from goant.market.findings import LoadLog, format_count, format_examples, split_by_window
from goant.market.raw_values import remove_applied_factor
from goant.market.rows import FloatArray, Indices, Mask, Rows, shift_within_symbol

EVENT_COLUMNS = ("event_factor", "split_ratio")
_FACTOR_SOURCES = (
    *("adj_factor", "applied_factor", "event_factor", "adj_close", "vendor_return"),
    *("inverse_factor", "split_ratio", "prev_close"),
)
_CONSUMED_COLUMNS = (
    *("adj_factor", "applied_factor", "event_factor", "inverse_factor", "dividend_factor"),
    *("price_change", "trade_status", "suspended"),
)
# The summed log gaps that the reciprocal of a factor must remove to replace the factor.
_MIN_INVERSION_GAIN = 0.1
_MAX_SAMPLE_ROWS = 100_000


def add_adjustment_factor(rows: Rows, development: Mask, intraday: bool, log: LoadLog) -> Rows:
    if "price_change" in rows:
        implied = rows["close"] - rows["price_change"]
        stated = rows.columns.get("prev_close", implied)
        rows = rows.assign_columns(prev_close=np.where(np.isnan(stated), implied, stated))
    development_symbols = development[rows.symbol_offsets[:-1]]
    # A symbol that first appears in the holdout has only holdout rows to choose a source from.
    inspected = development | rows.repeat_by_symbol(~development_symbols)
    unresolved = np.ones(len(rows.symbols), bool)
    factor = None
    for name in _FACTOR_SOURCES:
        if name not in rows or (intraday and name == "prev_close"):
            continue
        positive = rows[name] > (-1 if name == "vendor_return" else 0)
        if name in EVENT_COLUMNS:
            # A row without an event may be empty.
            positive = np.ones(len(rows), bool)
        resolved = unresolved & (rows.count_by_symbol(inspected & positive) > 0)
        if not (resolved.any() and np.any(positive & development)):
            continue
        # A source that only holdout symbols use is not reported.
        source_log = log if np.any(resolved & development_symbols) else LoadLog()
        derived = _derive_factor(name, rows, development, source_log)
        if derived is None:
            continue
        source_log.factor_sources.append(name)
        if name == "applied_factor":
            applied = np.where(rows.repeat_by_symbol(unresolved), derived, 1)
            rows = remove_applied_factor(rows, applied, development, source_log)
        if factor is not None:
            derived = np.where(rows.repeat_by_symbol(resolved), derived, factor)
        factor = derived
        unresolved &= ~resolved
    rows = rows.drop_columns(*_CONSUMED_COLUMNS)
    if factor is None:
        return rows
    for window, codes in split_by_window(np.flatnonzero(unresolved), development_symbols):
        count = format_count(len(codes), "symbol")
        names = format_examples(rows.decode_symbols(codes))
        message = f"No adjustment factor for {count} ({names}), whose prices are assumed adjusted."
        log.add_finding("no_factor", message, window)
    return rows.assign_columns(adj_factor=factor)


def compute_gap_errors(rows: Rows, factor: FloatArray, sample: Mask) -> tuple[float, float, float]:
    """Sum the absolute log opening gaps where `factor` changes within `sample`.

    Returns:
        The sums with the factor applied, without it, and with its reciprocal applied.
    """
    changes = _find_changes(rows, factor)
    changes = changes[sample[changes]]
    gaps, steps = _compute_log_gaps(rows, changes), np.log(factor[changes] / factor[changes - 1])
    applied, raw, inverted = (float(np.nansum(np.abs(gaps + s))) for s in (steps, 0, -steps))
    return applied, raw, inverted


def _find_changes(rows: Rows, factor: FloatArray) -> Indices:
    changes = 1 + np.flatnonzero(factor[1:] != factor[:-1])
    changes = changes[~rows.symbol_starts[changes]]
    return changes[np.abs(factor[changes] / factor[changes - 1] - 1) > 1e-3]


def _compute_log_gaps(rows: Rows, indices: Indices) -> FloatArray:
    open_ = rows["open"][indices]
    return np.log(np.where(open_ > 0, open_, rows["close"][indices]) / rows["close"][indices - 1])


def _derive_factor(name: str, rows: Rows, development: Mask, log: LoadLog) -> FloatArray | None:
    if name == "prev_close":
        return _derive_from_previous_close(rows, development, log)
    if name == "vendor_return":
        return _derive_from_returns(rows, development, log)
    if name == "split_ratio":
        return _derive_from_splits(rows, log)
    if name == "adj_close":
        return _derive_from_adjusted_close(rows, development, log)
    if name == "applied_factor":
        return _fill_missing_factors(rows, rows[name], development)
    return _derive_from_stated_factor(name, rows, development, log)


def _derive_from_stated_factor(
    name: str, rows: Rows, development: Mask, log: LoadLog
) -> FloatArray:
    """Vendors give one name to cumulative, per-event and inverse factors, so check the reading."""
    values = rows[name]
    is_not_one = (values > 0) & (values != 1)
    # If every development factor is 1, no reading changes them, and the holdout decides.
    sample, sample_log = development, log
    if not np.any(is_not_one & development):
        sample, sample_log = ~development, LoadLog()
    has_next = is_not_one[:-1] & sample[1:] & ~rows.symbol_starts[1:]
    reset_count = np.count_nonzero(has_next & (values[1:] == 1))
    repeat_count = np.count_nonzero(has_next & is_not_one[1:])
    is_per_event = reset_count > repeat_count or (name == "event_factor" and not repeat_count)
    stated = 1 / np.where(values > 0, values, np.nan) if name == "inverse_factor" else values
    factor = _fill_missing_factors(rows, stated, development)
    if not (is_per_event or repeat_count):
        # A column that is empty between events may hold each event's factor, or their product.
        events = np.flatnonzero(is_not_one & sample & ~rows.symbol_starts)
        sizes = np.abs(_compute_log_gaps(rows, events))
        single_error, product_error = (
            np.abs(sizes - np.abs(np.log(steps))).sum()
            for steps in (values[events], factor[events] / factor[events - 1])
        )
        is_per_event = bool(single_error < product_error - _MIN_INVERSION_GAIN)
    if is_per_event:
        factor = _accumulate_steps(rows, 1 / np.where(is_not_one, values, 1))
        (log if name == "event_factor" else sample_log).add_conversion(
            "adj_factor accumulates the factors of single events"
        )
    applied_error, raw_error, inverted_error = compute_gap_errors(rows, factor, sample)
    is_inverted = inverted_error < min(raw_error, applied_error - _MIN_INVERSION_GAIN)
    if is_inverted:
        factor = 1 / factor
    if is_inverted != (name == "inverse_factor") and not is_per_event:
        (sample_log if is_inverted else log).add_conversion(
            "adj_factor is the reciprocal of the vendor's factor, which divides prices"
        )
    if name == "inverse_factor" and "dividend_factor" in rows:
        factor = factor * _fill_missing_factors(rows, rows["dividend_factor"], development)
    return factor


def _derive_from_adjusted_close(rows: Rows, development: Mask, log: LoadLog) -> FloatArray | None:
    factor = rows["adj_close"] / rows["close"]
    sample = np.flatnonzero(development & ~rows.symbol_starts & (factor > 0))
    sample = sample[:: len(sample) // _MAX_SAMPLE_ROWS + 1]
    factor_moves, price_moves = (
        np.abs(v[sample] / v[sample - 1] - 1) for v in (factor, rows["close"])
    )
    # A factor changes on ex-dates only, apart from rounding.
    if np.count_nonzero(factor_moves > 0.5 * price_moves + 1e-3) > 0.5 * len(sample) + 3:
        log.add_finding(
            "adjusted_close",
            "adj_close does not follow the close, so it has another meaning or its dividends were "
            "subtracted. It was not used to adjust for splits and dividends.",
        )
        return None
    log.add_conversion("adj_factor is the adjusted close divided by the close")
    return _fill_missing_factors(rows, factor, development)


def _derive_from_splits(rows: Rows, log: LoadLog) -> FloatArray:
    """Prices beside a split column may be adjusted, so apply the splits that they still show."""
    ratios, steps = rows["split_ratio"], np.ones(len(rows))
    events = np.flatnonzero((ratios > 0) & (ratios != 1) & ~rows.symbol_starts)
    gaps = _compute_log_gaps(rows, events)
    # Some vendors give the old shares for one new share.
    choices = np.stack([np.ones(len(events)), ratios[events], 1 / ratios[events]])
    steps[events] = np.choose(np.abs(gaps + np.log(choices)).argmin(axis=0), choices)
    log.add_conversion("adj_factor accumulates the splits that the prices show")
    return _accumulate_steps(rows, steps)


def _derive_from_returns(rows: Rows, development: Mask, log: LoadLog) -> FloatArray | None:
    previous_close = shift_within_symbol(rows["close"].astype(np.float64), rows.symbol_starts)
    steps = previous_close * (1 + rows["vendor_return"]) / rows["close"]
    # After a dropped row, the return starts at a price that is not in `rows`.
    is_known = (steps > 0) & (np.diff(rows.time_codes, prepend=-1) == 1)
    steps[~is_known | (np.abs(steps - 1) < 1e-4)] = 1
    if _is_mostly_restated(steps, development):
        return None
    if "inverse_factor" in rows:
        factor = _derive_from_stated_factor("inverse_factor", rows, development, LoadLog())
        changes = _find_changes(rows, factor)
        changes = changes[~is_known[changes]]
        steps[changes] = factor[changes] / factor[changes - 1]
    log.add_conversion("adj_factor is derived from the vendor's total return")
    return _accumulate_steps(rows, steps)


def _is_mostly_restated(steps: FloatArray, development: Mask) -> bool:
    restated_count = np.count_nonzero((np.abs(steps - 1) > 1e-3) & development)
    return bool(restated_count > 0.3 * np.count_nonzero(development) + 3)


def _accumulate_steps(rows: Rows, steps: FloatArray) -> FloatArray:
    """Return the running product of `steps` within each symbol, in place."""
    for code in np.flatnonzero(rows.count_by_symbol(steps != 1)):
        symbol_steps = steps[rows.get_symbol_slice(code)]
        np.cumprod(symbol_steps, out=symbol_steps)
    return steps


def _fill_missing_factors(rows: Rows, factor: FloatArray, development: Mask) -> FloatArray:
    """Fill forward. Before a symbol's first factor, keep its adjusted price continuous."""
    valid = factor > 0
    if valid.all():
        return factor
    source_rows = np.where(rows.symbol_starts | valid, np.arange(len(factor)), 0)
    factor = np.where(valid, factor, np.nan)[np.maximum.accumulate(source_rows)]
    for code in np.flatnonzero(np.isnan(factor[rows.symbol_offsets[:-1]])):
        span = rows.get_symbol_slice(code)
        values, close, is_development = factor[span], rows["close"][span], development[span]
        first = int(np.isnan(values).sum())
        values[:first] = 1
        if first == len(values):
            continue
        log_return = np.log(close[first] / close[first - 1])
        # A table of events starts at a split. Any other table starts at an arbitrary level.
        if abs(log_return) < abs(log_return + np.log(values[first])):
            if is_development[first] == is_development[0]:
                values[:first] = values[first]
            else:
                values[first:] /= values[first]
    return factor


def _derive_from_previous_close(rows: Rows, development: Mask, log: LoadLog) -> FloatArray | None:
    """On an ex-date the exchange restates the previous close by exactly the distribution."""
    ratio = shift_within_symbol(rows["close"].astype(np.float64, copy=False), rows.symbol_starts)
    ratio /= rows["prev_close"]
    restated = (np.abs(ratio - 1) > 1e-5) & (rows["prev_close"] > 0)
    ratio[~restated] = 1
    if _is_mostly_restated(ratio, development):
        log.add_finding(
            "previous_close",
            "prev_close rarely equals the close of the previous row, so rows are missing or the "
            "column has another meaning. It was not used to adjust for splits and dividends.",
        )
        return None
    if np.any(restated & development):
        log.add_conversion("adj_factor is derived from the vendor's previous close")
    return _accumulate_steps(rows, ratio)
