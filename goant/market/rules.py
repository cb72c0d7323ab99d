"""A market profile applied to a panel: fees, taxes, lots, ticks, price limits and short sales."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import date
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.market.findings import format_count
from goant.market.panel import Grid, Panel
from goant.market.rows import Times
from goant.market.rules_schema import (
    Board,
    DatedRule,
    MarketChoice,
    MarketRules,
    load_market_rules,
)
from goant.market.symbols import find_symbol_indices

Rates = NDArray[np.float64]
RowIndices = NDArray[np.intp]

# Compares prices with the data's own limit prices where the profile has no tick.
_DEFAULT_TICK = 0.01
_DEFAULT_BOARD = Board(name="default")
_SIX_DIGIT_CODE = re.compile(r"\d{6}")
# Keeps an exact half or whole tick from being misrounded through floating-point error.
_ROUNDING_TOLERANCE = 1e-6


def get_levies_on(rules: MarketRules, day: date) -> tuple[float, float, float]:
    """Return the sums of the fees, of the buy taxes and of the sell taxes on `day`."""

    def find_entries[Entry: DatedRule](schedules: Iterable[Sequence[Entry]]) -> list[Entry]:
        return [s[bisect_right(s, day, 1, key=attrgetter("since")) - 1] for s in schedules if s]

    fees, taxes = find_entries(rules.fees.values()), find_entries(rules.taxes.values())
    return sum(f.rate for f in fees), sum(t.buy for t in taxes), sum(t.sell for t in taxes)


def get_levies(market: MarketChoice, times: Times) -> tuple[Rates, Rates]:
    """Return `get_levies_on` each of `times`: the fee (times,) and the taxes (2, times)."""
    rules = load_market_rules(market)
    schedules = (*rules.fees.values(), *rules.taxes.values())
    changes = sorted({date.min, *(entry.since for entries in schedules for entry in entries)})
    table = np.array([get_levies_on(rules, day) for day in changes], float)
    levies = table[_find_entry_indices(changes, times)].T.copy()
    return levies[0], levies[1:]


def has_borrow_cost(panel: Panel) -> bool:
    rules = panel.rules
    return rules.short_sales and (rules.borrow_rate > 0 or "borrow_rate" in panel.trading)


def get_borrow_rates(panel: Panel, rows: RowIndices) -> Grid:
    """Return the (rows, symbols) annual rates: the data's `borrow_rate`, else the profile's."""
    default = np.full((len(rows), len(panel.symbols)), panel.rules.borrow_rate, np.float32)
    if "borrow_rate" not in panel.trading:
        return default
    rates = panel.trading["borrow_rate"][rows]
    return np.where(rates >= 0, rates, default)


def mark_shortable(panel: Panel, rows: RowIndices) -> NDArray[np.bool_]:
    """Mark the (rows, symbols) cells that the data's `is_shortable`, if any, allows to short."""
    if "is_shortable" not in panel.trading:
        return np.ones((len(rows), len(panel.symbols)), bool)
    return panel.trading["is_shortable"][rows] > 0


def compute_lot_sizes(panel: Panel, rows: RowIndices) -> tuple[Rates, Rates]:
    """Return the minimum buy and its increment in shares, as (rows or 1, symbols); 0 means any.

    The precedence is the data's latest `lot_size`, then the profile's symbol, board and default.
    """
    rules = panel.rules
    boards = [_find_board(rules, symbol) for symbol in panel.symbols]
    lot_sizes = np.array([rules.lot_size if b.lot_size is None else b.lot_size for b in boards])
    minimum_buys = np.fmax([board.minimum_buy or 0 for board in boards], lot_sizes)
    if rules.lot_sizes:
        indices = find_symbol_indices(panel.symbols, [*rules.lot_sizes])
        listed_sizes = np.array([*rules.lot_sizes.values()])[indices[indices >= 0]]
        minimum_buys[indices >= 0] = lot_sizes[indices >= 0] = listed_sizes
    if "lot_size" not in panel.trading:
        return minimum_buys[None], lot_sizes[None]
    given = panel.trading["lot_size"]
    latest = pd.DataFrame(np.where(given > 0, given, np.nan)).ffill().to_numpy()[rows]
    # The shortest decimal form restores a lot such as 0.001 from float32.
    indices, sizes = pd.factorize(latest.ravel(), use_na_sentinel=False)
    latest = sizes.astype(str).astype(float)[indices].reshape(latest.shape)
    return np.where(latest > 0, latest, minimum_buys), np.where(latest > 0, latest, lot_sizes)


def get_smallest_tick(rules: MarketRules) -> float:
    return min((size for table in rules.ticks for size in table.sizes), default=_DEFAULT_TICK)


def get_ticks(rules: MarketRules, times: Times, raw_prices: NDArray[Any]) -> Any:
    """Return the tick of each of the (times, symbols) `raw_prices`, or a scalar if all have one."""
    if len({size for table in rules.ticks for size in table.sizes}) < 2:
        return get_smallest_tick(rules)
    ticks = np.empty_like(raw_prices)
    table_indices = _find_entry_indices([table.since for table in rules.ticks], times)
    for index in np.unique(table_indices):
        table, rows = rules.ticks[index], table_indices == index
        ticks[rows] = np.take(table.sizes, np.searchsorted(table.bounds, raw_prices[rows]))
    return ticks


def compute_price_limits(panel: Panel) -> tuple[Grid, Grid]:
    """Return the upper and lower raw price limits, of shape (times, symbols); NaN means no limit.

    A limit is the previous day's close, ex rights, times 1 +/- the board's rate, rounded to the
    tick: half up, or towards the close. A symbol whose first row comes after the panel's first
    day is assumed to list then. Limit prices in the data take precedence.
    """
    up, down = (np.full(panel.shape, np.nan, np.float32) for _ in range(2))
    if panel.rules.has_price_limits:
        _fill_board_limits(panel, up, down)
    for name, limit in (("limit_up", up), ("limit_down", down)):
        if name in panel.trading:
            np.copyto(limit, panel.trading[name], where=panel.trading[name] > 0)
    return up, down


def list_rule_notes(panel: Panel, *, has_shorts: bool = False) -> list[str]:
    """Return the profile's assumptions that the data could replace, as sentences for the user."""
    rules, notes = panel.rules, []
    if rules.lots_vary:
        is_assumed = find_symbol_indices(panel.symbols, [*rules.lot_sizes]) < 0
        if "lot_size" in panel.trading:
            is_assumed &= ~(panel.trading["lot_size"] > 0).any(axis=0)
        if assumed_count := int(is_assumed.sum()):
            notes.append(
                f"There is no lot_size for {format_count(assumed_count, 'symbol')}, such as "
                f"{panel.symbols[is_assumed.argmax()]}, so lots of {rules.lot_size:g} are assumed. "
                "They differ by symbol: add that column, with --join if it is in another file."
            )
    if has_shorts and "borrow_rate" not in panel.trading:
        notes.append(describe_borrow_rate(panel))
    return notes


def describe_borrow_rate(panel: Panel) -> str:
    """Return a sentence on what short positions pay."""
    if "borrow_rate" in panel.trading:
        return "Short positions pay the data's borrow_rate."
    return (
        f"Short positions pay an assumed borrow rate of {100 * panel.rules.borrow_rate:g}% a year."
    )


def _find_board(rules: MarketRules, symbol: str) -> Board:
    """Match a symbol's six-digit code, else its text. Without a match, return the first board."""
    code = match.group() if (match := _SIX_DIGIT_CODE.search(symbol)) else symbol
    matches = (board for board in rules.boards if code.startswith(board.prefixes))
    return next(matches, rules.boards[0] if rules.boards else _DEFAULT_BOARD)


def _fill_board_limits(panel: Panel, up: Grid, down: Grid) -> None:
    rules = panel.rules
    days, starts = np.unique(panel.times.astype("datetime64[D]"), return_index=True)
    board_indices = np.array([rules.boards.index(_find_board(rules, s)) for s in panel.symbols])
    normal_limits, st_limits, free_sessions = np.stack(
        [_look_up_limits(board, days) for board in rules.boards], axis=2
    )
    is_inward = np.array([b.limit_rounding == "inward" for b in rules.boards])[board_indices]
    close = panel.fields["close"]
    factor, is_st = panel.trading.get("adj_factor"), panel.trading.get("is_st")
    previous_close = np.full(len(board_indices), np.nan)
    first_limited_day = np.zeros(len(board_indices))

    def round_to_ticks(prices: Rates, day: int, offset: Any) -> Rates:
        """Round down to a tick after adding `offset` ticks."""
        ticks = get_ticks(rules, days[[day] * len(prices)], prices)
        return np.floor(prices / ticks + offset + _ROUNDING_TOLERANCE) * ticks

    up_offset = np.where(is_inward, 0, 0.5)
    down_offset = np.where(is_inward, 1 - 2 * _ROUNDING_TOLERANCE, 0.5)
    for day, (start, end) in enumerate(zip(starts, [*starts[1:], len(close)], strict=True)):
        bars = slice(start, end)
        rate = normal_limits[day, board_indices]
        if is_st is not None:
            rate = np.where(is_st[bars] > 0, st_limits[day, board_indices], rate)
        raw_close = previous_close[None] if factor is None else previous_close / factor[bars]
        reference = np.where(day < first_limited_day, np.nan, round_to_ticks(raw_close, day, 0.5))
        up[bars] = round_to_ticks(reference * (1 + rate), day, up_offset)
        down[bars] = round_to_ticks(reference * (1 - rate), day, down_offset)
        was_unlisted = np.isnan(previous_close)
        for row in close[bars]:
            np.copyto(previous_close, row, where=row > 0)
        if day > 0:
            is_new = was_unlisted & ~np.isnan(previous_close)
            first_limited_day[is_new] = day + free_sessions[day, board_indices[is_new]]


def _look_up_limits(board: Board, days: Times) -> Rates:
    """Return (3, days): the limit, the ST limit and the free sessions. NaN means no limit."""
    if not board.limits:
        return np.full((3, len(days)), np.nan)
    values = [(e.limit, e.st_limit or e.limit, e.free_sessions) for e in board.limits]
    return np.array(values, float)[_find_entry_indices([e.since for e in board.limits], days)].T


def _find_entry_indices(start_days: Sequence[date], times: Times) -> RowIndices:
    """Return the entry in force at each time. The first also covers earlier times."""
    starts = np.array(start_days[1:], "datetime64[D]")
    return np.searchsorted(starts, times.astype("datetime64[D]"), side="right")
