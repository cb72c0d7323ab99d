"""The minimum data that scoring needs. `Market.get_search_problems` and the scorer share it."""

from collections.abc import Collection
from math import ceil

import numpy as np
from numpy.typing import NDArray

from goant.market.findings import Window
from goant.market.rows import Mask, Times, floor_to_days

# The smallest cross-section that has a rank IC.
MIN_MEMBERS = 5
_SAMPLED_DAYS = 20


def get_min_day_count(intraday: bool, overlap_days: int) -> int:
    """Return the number of days with a rank IC that a score needs."""
    return max(5 if intraday else 20, 2 * overlap_days)


def count_overlap_days(times: Times, closes_overnight: bool, horizon: int) -> int:
    """Return the smallest distance in days at which two days' labels share no return.

    It is `horizon` for daily bars, and 1 if labels end with the day.
    """
    return 1 if closes_overnight else 1 + ceil((horizon - 1) / count_bars_per_day(times))


def count_bars_per_day(times: Times) -> float:
    """Return the median number of bars on the first days, so that later rows cannot change it."""
    counts = np.unique(floor_to_days(times), return_counts=True)[1]
    return float(np.median(counts[:_SAMPLED_DAYS])) if len(counts) else 1.0


def find_entry_price_problem(entry_price: str, fields: Collection[str]) -> str | None:
    """Return an error message if `entry_price` is not among `fields`."""
    if entry_price in fields:
        return None
    return (
        f"Labels enter at the {entry_price}, and the data has no such column. "
        "Add it, or set entry_price to close."
    )


def mark_scorable_bars(times: Times, closes_overnight: bool, label_span: int) -> Mask:
    """Mark the bars that `label_span` more bars follow, on the same day if `closes_overnight`."""
    days = floor_to_days(times)
    ends = np.searchsorted(days, days, side="right") if closes_overnight else len(times)
    return np.arange(len(times)) < ends - label_span


def find_sample_size_problem(
    times: Times,
    member_counts: NDArray[np.intp],
    label_counts: NDArray[np.intp],
    *,
    intraday: bool,
    closes_overnight: bool,
    horizon: int,
    entry_lag: int,
    entry_price: str,
    window: Window,
) -> str | None:
    """Return an error message if a window has too few days, symbols or labels to be scored.

    Args:
        times: The times of the window's bars, shape (bars,).
        member_counts: The number of members on each bar, shape (bars,).
        label_counts: The number of members with a label on each bar, shape (bars,).
    """
    days = floor_to_days(times)

    def count_days(mask: Mask) -> int:
        return len(np.unique(days[mask]))

    min_days = get_min_day_count(intraday, count_overlap_days(times, closes_overnight, horizon))
    label_span = entry_lag + horizon
    name = "holdout" if window == "holdout" else "development window"
    direction = "an earlier" if window == "holdout" else "a later"
    remedy = f"Give more history, or {direction} --holdout-from."
    if intraday and (day_count := len(np.unique(days))) < min_days:
        return (
            f"Too little history: the {name} has {day_count} day(s) of bars, and scoring needs "
            f"{min_days}. {remedy}"
        )
    if count_days(mark_scorable_bars(times, closes_overnight, label_span)) < min_days:
        return (
            f"A label never spans a night, so a horizon of {horizon} needs {label_span + 1} bars "
            f"in a day, on {min_days} days. Use a shorter --horizon or --bar."
            if closes_overnight
            else f"Too little history: the {name} has {len(times)} bars, and a horizon of "
            f"{horizon} needs {ceil(min_days * count_bars_per_day(times)) + label_span}. {remedy}"
        )
    if (day_count := count_days(member_counts >= MIN_MEMBERS)) < min_days:
        return (
            f"Too few symbols: a rank IC compares at least {MIN_MEMBERS} members at a time, on "
            f"{min_days} days. The {name} has that many on {day_count} days, and never more than "
            f"{member_counts.max()}. Add symbols, or use a wider --universe."
        )
    if (day_count := count_days(label_counts >= MIN_MEMBERS)) < min_days:
        return (
            f"Too few labels: {day_count} days of the {name} have {MIN_MEMBERS} members with one, "
            f"and scoring needs {min_days}. An entry bar gives none if its {entry_price} is "
            "missing or its high equals its low: check those columns."
        )
    return None
