"""Convert volume to shares and amount to currency units, where their units can be known.

If amount / volume is a power of ten from the price, one of the two is in another unit, or the
volume counts contracts. The ratio does not say which. That is decided by what is declared (a
setting, a heading, a vendor), by the units in use for A-shares, or, where a file switches units,
by the column whose level jumps. Otherwise the user must choose.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.findings import LoadLog, UnitSource, format_count, format_examples
from goant.market.rows import FloatArray, Indices, Mask, Rows, mark_run_starts

# Auction and block trades count in the amount, but not always in the range.
RANGE_TOLERANCE = 0.02
# A symbol's prices are raw if this share of its rows fits some power of ten.
_MIN_FIT_SHARE = 0.8
# Fewer consecutive rows in another unit are errors, which only lose their vwap.
_MIN_RUN_ROWS = 3
# The powers of ten in use for A-shares: shares or lots; yuan up to hundreds of millions.
_A_SHARE_POWERS = {"volume": (0, 2), "amount": (0, 3, 4, 6, 8)}
_MAX_EXPONENT = 12
# Indexed by the exponent, which may be negative.
_POWERS_OF_TEN = 10.0 ** np.r_[: _MAX_EXPONENT + 1, -_MAX_EXPONENT:0]
_NO_FIT = np.iinfo(np.int8).min

type Exponents = NDArray[np.int8]


class UnitPolicy(NamedTuple):
    """Whether the market is mainland China's, and the `strict_units` setting."""

    is_mainland: bool
    is_strict: bool


class Powers(NamedTuple):
    """The powers of ten that multiply the two columns."""

    volume: int
    amount: int


def mark_outside_bar(vwap: FloatArray, low: FloatArray, high: FloatArray) -> Mask:
    bound = low * (1 - RANGE_TOLERANCE)
    outside = vwap < bound
    outside |= vwap > np.multiply(high, 1 + RANGE_TOLERANCE, out=bound)
    return outside


def is_traded_value(rows: Rows, name: str, development: Mask) -> bool:
    """Return whether column `name` is volume x price, in any unit down to ten thousands."""
    sample = np.flatnonzero(development & (rows[name] > 0) & (rows["volume"] > 0))
    sample = sample[:: len(sample) // 100_000 + 1]
    exponents = _fit_exponents(rows, sample, rows[name][sample] / rows["volume"][sample])
    return bool(np.count_nonzero(exponents >= -4) > _MIN_FIT_SHARE * len(sample))


def normalize_units(
    rows: Rows, vwap: FloatArray, outside: Mask, development: Mask, policy: UnitPolicy, log: LoadLog
) -> Rows:
    """Return `rows` rescaled, or `rows` itself. `outside` marks each `vwap` outside its bar.

    Raises:
        DataError: If the development rows need rescaling and several readings fit, or none.
    """
    exponents = _find_unit_exponents(rows, vwap, outside, development)
    if exponents is None:
        return rows
    is_chosen = any(source.origin == "setting" for source in _get_sources("volume", log))
    powers = np.zeros((2, len(rows)), np.int8)
    is_resolved = exponents == 0
    # The exponents of the development rows come first, so that no holdout row affects them.
    known = _sort_by_frequency(exponents[development])
    for exponent in dict.fromkeys([*known, *_sort_by_frequency(exponents[~development])]):
        if exponent == 0:
            continue
        mask = exponents == exponent
        window = development if exponent in known else np.ones(len(rows), bool)
        readings = _measure_switch(rows, powers, mask & window, is_resolved & window, exponent)
        readings = readings or _list_readings(rows, mask & window, exponent, policy, log)
        if len(readings) == 1:
            np.copyto(powers, np.array(readings[0], np.int8)[:, None], where=mask)
            is_resolved |= mask
            if exponent in known:
                log.add_conversion(_describe_scaling(rows, readings[0], mask, development))
        elif abs(exponent - known[0]) == 1:
            # Prices adjusted for a 10-for-1 split are more likely than a unit of ten.
            powers[:, mask] = powers[:, [np.argmax(exponents == known[0])]]
        elif policy.is_strict and not is_chosen:
            message = _describe_ambiguity(rows, mask & window, exponent, readings, log)
            if exponent in known:
                raise DataError(message)
            log.add_finding("units", message, "holdout", blocking=True)
    scaled = {
        name: rows[name] * _POWERS_OF_TEN.astype(rows[name].dtype)[power]
        for name, power in zip(Powers._fields, powers, strict=True)
        if power.any()
    }
    return rows.assign_columns(**scaled) if scaled else rows


def _fit_exponents(rows: Rows, indices: Indices, vwap: FloatArray) -> Exponents:
    """Return the power of ten by which each `vwap` exceeds its bar, or `_NO_FIT`."""
    exponents = np.round(np.log10(vwap / rows["close"][indices]))
    exponents = np.where(np.abs(exponents) <= _MAX_EXPONENT, exponents, 0).astype(np.int8)
    scaled = vwap / _POWERS_OF_TEN[exponents]
    exponents[mark_outside_bar(scaled, rows["low"][indices], rows["high"][indices])] = _NO_FIT
    return exponents


def _sort_by_frequency(exponents: Exponents) -> list[int]:
    """Return the distinct `exponents`, the most frequent first."""
    counts = np.bincount(exponents + _MAX_EXPONENT)
    order = np.argsort(-counts, kind="stable")
    return (order[counts[order] > 0] - _MAX_EXPONENT).tolist()


def _find_unit_exponents(
    rows: Rows, vwap: FloatArray, outside: Mask, development: Mask
) -> Exponents | None:
    """Return the exponent of each row's units, or None if no unit explains the rows `outside`."""
    indices = np.flatnonzero(outside)
    fitted = _fit_exponents(rows, indices, vwap[indices])
    if np.count_nonzero(fitted != _NO_FIT) < min(_MIN_RUN_ROWS, len(rows)):
        return None
    has_value = vwap > 0
    exponents = np.where(has_value, np.int8(0), np.int8(_NO_FIT))
    exponents[indices] = fitted
    # Adjusted prices pass through powers of ten too. A symbol is judged by its first window.
    is_development_symbol = development[rows.symbol_offsets[:-1]]
    inspected = has_value & (development | rows.repeat_by_symbol(~is_development_symbol))
    value_counts = rows.count_by_symbol(inspected)
    is_raw = (
        rows.count_by_symbol(inspected & (exponents != _NO_FIT)) > _MIN_FIT_SHARE * value_counts
    )
    if 2 * np.sum(is_raw & is_development_symbol) < np.sum(is_development_symbol[value_counts > 0]):
        return None
    indices = np.flatnonzero((exponents != _NO_FIT) & rows.repeat_by_symbol(is_raw))
    usual = exponents[indices[development[indices]]]
    if not len(usual):
        return None
    mode = _sort_by_frequency(usual)[0]
    if np.all(exponents[indices] == mode):
        return np.full(len(rows), mode, np.int8) if mode else None

    is_new_symbol = mark_run_starts(rows.symbol_codes[indices])
    starts = is_new_symbol | mark_run_starts(exponents[indices])
    run_ids = np.cumsum(starts | mark_run_starts(development[indices])) - 1
    is_long = np.bincount(run_ids)[run_ids] >= _MIN_RUN_ROWS
    runs = indices[is_long | (exponents[indices] == mode)]
    exponents = _fill_exponents(rows, exponents, runs, mode, development)
    return exponents if exponents.any() else None


def _fill_exponents(
    rows: Rows, exponents: Exponents, indices: Indices, default: int, development: Mask
) -> Exponents:
    """Give a row outside `indices` the exponent before it, else the one after it in its window."""
    is_in_run = np.zeros(len(rows), bool)
    is_in_run[indices] = True
    first_rows = rows.symbol_offsets[:-1]
    next_runs = np.append(indices, 0)[np.searchsorted(indices, first_rows)]
    has_run = is_in_run[next_runs] & (rows.symbol_codes[next_runs] == rows.symbol_codes[first_rows])
    has_run &= development[next_runs] == development[first_rows]
    exponents[first_rows] = np.where(has_run, exponents[next_runs], default)
    sources = np.where(is_in_run | rows.symbol_starts, np.arange(len(rows)), 0)
    return exponents[np.maximum.accumulate(sources)]


def _measure_switch(
    rows: Rows, applied: Exponents, mask: Mask, is_resolved: Mask, exponent: int
) -> list[Powers]:
    """If the symbols of `mask` also have resolved rows, compare the levels of each column."""
    if not is_resolved.any():
        return []
    powers = []
    for name, applied_power in zip(Powers._fields, applied, strict=True):
        values = np.log10(rows[name], dtype=np.float64) + applied_power
        means = [
            np.add.reduceat(np.where(selected, values, 0), rows.symbol_offsets[:-1])
            / rows.count_by_symbol(selected)
            for selected in (is_resolved & np.isfinite(values), mask & np.isfinite(values))
        ]
        differences = (means[0] - means[1])[np.isfinite(means[0] - means[1])]
        if not len(differences):
            return []
        powers.append(float(np.median(differences)))
    candidates = [Powers(2, 3), Powers(-2, -3), Powers(2, 4), Powers(-2, -4)]
    if abs(exponent) > 1:
        candidates += [Powers(exponent, 0), Powers(0, -exponent)]
    return [
        reading
        for reading in candidates
        if reading.volume - reading.amount == exponent
        and abs(reading.volume - powers[0]) < 0.5
        and abs(reading.amount - powers[1]) < 0.75
    ]


def _list_readings(
    rows: Rows, mask: Mask, exponent: int, policy: UnitPolicy, log: LoadLog
) -> list[Powers]:
    """Return the pairs of possible units that remove `exponent`, or [] if any unit is possible."""
    is_mainland = policy.is_mainland or not policy.is_strict
    volume, amount = (_list_powers(name, is_mainland, log) for name in Powers._fields)
    # Any amount may be in thousands or more. A smaller ratio may be that of pence to pounds.
    pairs = product(volume or (), amount or (0, *range(3, 10)))
    readings = [Powers(*pair) for pair in pairs if pair[0] - pair[1] == exponent]
    if not policy.is_strict:
        return readings[:1]
    if len(readings) > 1:
        # Counts of lots are not all multiples of 100, and counts of shares have no fractions.
        counts = rows["volume"][mask & (rows["volume"] > 0)]
        if np.mean(counts % 100 == 0) > 0.9:
            return [reading for reading in readings if reading.volume == 0] or readings
        if np.mean(counts % 1 != 0) > 0.1:
            return [reading for reading in readings if reading.volume > 0] or readings
    return readings


def _list_powers(name: str, is_mainland: bool, log: LoadLog) -> Sequence[int] | None:
    powers: set[int] = set()
    for source in _get_sources(name, log):
        if source.origin == "vendor":
            # The user may have converted the column, or named a mainland stock's file in letters.
            power = round(np.log10(source.scale))
            powers |= {0, power, -power}
        elif source.origin:
            powers.add(0)
        elif is_mainland:
            powers.update(_A_SHARE_POWERS[name])
        else:
            return None
    return sorted(powers)


def _get_sources(name: str, log: LoadLog) -> list[UnitSource]:
    sources = log.unit_sources.get(name) or (name == "amount" and log.unit_sources.get("turnover"))
    return sources or [UnitSource(name)]


def _describe_scaling(rows: Rows, reading: Powers, mask: Mask, development: Mask) -> str:
    scales = [f"{name} x {10.0**n:,.10g}" for name, n in reading._asdict().items() if n]
    description = f"{' and '.join(scales)}, to fit the prices"
    return (
        description
        if mask[development].all()
        else f"{description}{_describe_location(rows, mask & development)}"
    )


def _describe_location(rows: Rows, mask: Mask) -> str:
    symbols, times = rows.list_symbols(mask), rows.times[rows.time_codes[mask]]
    first_day, last_day = (time.astype("datetime64[D]") for time in (times.min(), times.max()))
    count = format_count(len(symbols), "symbol")
    return f" for {count} ({format_examples(symbols)}) from {first_day} to {last_day}"


def _describe_ambiguity(
    rows: Rows, mask: Mask, exponent: int, readings: list[Powers], log: LoadLog
) -> str:
    sources = {name: _get_sources(name, log)[0] for name in Powers._fields}

    def format_options(reading: Powers) -> str:
        return " ".join(
            f"--column '{name}={source.heading}*"
            f"{np.format_float_positional(source.scale * 10.0**power, 12, trim='-')}'"
            for (name, source), power in zip(sources.items(), reading, strict=True)
        )

    choices = []
    for reading in readings or (Powers(exponent, 0), Powers(0, -exponent)):
        units = (
            f"{name} is in units of {10.0**n:,.10g}" for name, n in reading._asdict().items() if n
        )
        choices.append(f"If {' and '.join(units)}, pass {format_options(reading)}.")
    location = _describe_location(rows, mask)
    return (
        f"amount / volume is {10.0**exponent:,.10g} times the price{location}, and the "
        f"data does not say which column has another unit. {' '.join(choices)} If both are right, "
        f"as for contracts or prices in pence, pass {format_options(Powers(0, 0))}, which gives up "
        "vwap. --exclude leaves symbols out."
    )
