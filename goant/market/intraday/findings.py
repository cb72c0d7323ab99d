"""The audit of intraday data against the daily rows. Each finding describes one window."""

from collections import Counter

import numpy as np

from goant.market.findings import WINDOWS, LoadLog, Window, format_count
from goant.market.intraday.days import CONFLICTING_DUPLICATE, NEGATIVE_PRICE
from goant.market.intraday.joining import IntradayJoin
from goant.market.intraday.manifest import StoredDay
from goant.market.rows import Mask, floor_to_days

_BLOCKING_REMEDIES = {
    CONFLICTING_DUPLICATE: "share a symbol and a time but differ in their values. Keep one of each",
    NEGATIVE_PRICE: "have negative prices. Export unadjusted prices",
}
_MIN_COMPARED_DAYS = 30
_MIN_CORRELATION = 0.5
_MIN_FILLED_SHARE = 0.5


def audit_join(
    join: IntradayJoin, holdout_start: np.datetime64, trust_prices: bool, log: LoadLog
) -> None:
    """Record the conversions, dropped rows and findings of the intraday data in `log`."""
    manifest, split = join.store.manifest, holdout_start.astype("datetime64[D]").item()
    log.layouts += [layout for layout in manifest.layouts if layout not in log.layouts]
    for conversion in manifest.conversions:
        log.add_conversion(f"intraday {conversion}")
    for warning in manifest.warnings:
        log.add_finding("intraday_format", f"Intraday data: {warning}")
    log.add_conversion(f"reducers mine the intraday fields {' '.join(join.mined_fields)}")
    development = join.rows.mark_before(holdout_start)
    _describe_coverage(join, development, log)
    for window, selected in zip(WINDOWS, (development, ~development), strict=True):
        days = [day for day in manifest.days if (day.day < split) == (window == "development")]
        _check_stored_days(days, window, log)
        _check_prices(join, selected, window, trust_prices, log)


def _describe_coverage(join: IntradayJoin, development: Mask, log: LoadLog) -> None:
    rows, scored = join.rows, join.members & development
    if not scored.any():
        return
    has_bars = scored & (join.stock_days >= 0)
    symbol_count = np.count_nonzero(rows.count_by_symbol(scored))
    total_count = np.count_nonzero(rows.count_by_symbol(development))
    is_truncated = join.last_daily_date > floor_to_days(rows.times)[-1]
    if join.first_row or symbol_count < total_count or is_truncated:
        log.add_finding(
            "intraday_coverage",
            f"Scores cover the members that have intraday bars: {symbol_count:,} of "
            f"{total_count:,} symbols, from {floor_to_days(rows.times)[join.first_row]}. Earlier "
            "daily rows serve as history, and those after the intraday data are ignored.",
        )
    if missing_count := np.count_nonzero(scored & ~has_bars):
        is_empty = (rows.count_by_time(scored) > 0) & (rows.count_by_time(has_bars) == 0)
        log.add_finding(
            "intraday_gaps",
            f"{missing_count:,} scored stock-days ({missing_count / scored.sum():.1%}), including "
            f"{format_count(int(is_empty.sum()), 'whole day')}, have no intraday bars. Reducers "
            "are NaN there, and so is a window over them unless it is decay_exp or ts_backfill.",
        )


def _check_stored_days(days: list[StoredDay], window: Window, log: LoadLog) -> None:
    counts = sum((Counter(day.set_aside) for day in days), Counter[str]())
    set_aside = log.set_aside if window == "development" else log.holdout_set_aside
    set_aside.update({f"{cause} (intraday)": count for cause, count in counts.items()})
    for cause in counts.keys() & _BLOCKING_REMEDIES.keys():
        first_day = next(day.day for day in days if cause in day.set_aside)
        message = f"{counts[cause]:,} intraday rows, from {first_day}, {_BLOCKING_REMEDIES[cause]}."
        log.add_finding("intraday_invalid_rows", message, window, blocking=True)
    cell_count = sum(day.file.bar_count * day.file.symbol_count for day in days if day.file)
    if (row_count := sum(day.row_count for day in days)) < _MIN_FILLED_SHARE * cell_count:
        message = (
            f"A stock has a bar at only {row_count / cell_count:.0%} of its day's intraday times, "
            "so windows and lags inside a reducer are mostly NaN. Use a longer --bar."
        )
        log.add_finding("intraday_sparse", message, window)


def _check_prices(
    join: IntradayJoin, selected: Mask, window: Window, trust_prices: bool, log: LoadLog
) -> None:
    """Compare the sources' price levels, and their returns from open to close."""
    rows = join.rows
    if count := int(np.count_nonzero(join.is_rebased & selected)):
        message = (
            f"Intraday and daily prices differ in level, as if adjusted differently. Those of "
            f"{format_count(count, 'stock-day')} are scaled to end at the daily close."
        )
        log.add_finding("intraday_prices", message, window)
    intraday_returns = np.where(
        selected, join.get_column("close") / join.get_column("open"), np.nan
    )
    daily_returns = np.where(selected, rows["close"] / rows["open"], np.nan)
    same_day = _measure_agreement(intraday_returns, daily_returns)
    if not same_day < _MIN_CORRELATION:
        return
    next_returns = np.where(rows.symbol_starts[1:], np.nan, daily_returns[1:])
    if _measure_agreement(intraday_returns[:-1], next_returns) >= _MIN_CORRELATION:
        message = (
            "A day's intraday bars match the next day's daily bar, so they would reveal the "
            "future. Correct the dates or the time zone of one source."
        )
        log.add_finding("intraday_dates", message, window, blocking=not trust_prices)
    else:
        message = (
            f"Intraday and daily returns from open to close have a correlation of {same_day:.2f}. "
            "Check that both sources have the same dates and symbols."
        )
        log.add_finding("intraday_returns", message, window)


def _measure_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two gross returns, clipped against outliers, or NaN if too few."""
    is_valid = np.isfinite(first) & np.isfinite(second)
    if np.count_nonzero(is_valid) < _MIN_COMPARED_DAYS:
        return np.nan
    return float(np.corrcoef(np.clip([first[is_valid], second[is_valid]], 0.9, 1.1))[0, 1])
