"""The audit: the contents of the data, the conversions applied to it, and its defects.

Each check reads the current and earlier rows only, and reports each window separately. Holdout
rows therefore affect nothing in `Audit` but the date range and the four counts.
"""

import calendar
from collections import defaultdict
from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from goant.market.columns import list_universe_columns
from goant.market.findings import WINDOWS, Finding, LoadLog, format_examples, split_by_window
from goant.market.gridding import PanelSchema
from goant.market.instruments import audit_security_ids
from goant.market.jumps import audit_jumps
from goant.market.profile_audit import audit_profile_columns
from goant.market.rows import (
    Indices,
    Mask,
    Rows,
    Times,
    floor_to_days,
    is_book_bars,
    is_categorical,
    is_numeric,
    mark_run_starts,
)
from goant.market.rules_schema import MarketName, load_market_rules
from goant.market.symbols import get_symbol_key

MIN_STALE_BARS = 5
MISSING_SHARE_THRESHOLD = 0.05
# `trust_prices` downgrades these problems to warnings, because their detection is heuristic.
_HEURISTIC_KINDS = {"unadjusted_splits", "double_adjustment", "subtractive_adjustment"}
_HEURISTIC_KINDS |= {"wrong_factors", "reused_symbols", "sunday_bars"}
_GROUP_OPERATORS = ("group_rank", "group_demean")
_OPTIONAL_FIELDS = ("volume", "amount", "vwap", "turnover")


class Audit(BaseModel):
    """A description of the development window, and the size and date range of all the data.

    Attributes:
        market: The name of the built-in profile, or of the user's.
        set_aside: The counts of dropped rows, by cause.
        switched_off: The fields and operators that the miner cannot use on this data.
        coverage: The share of rows with a value, by field and year.
    """

    model_config = ConfigDict(frozen=True)

    symbols: int
    dates: int
    bars: int
    rows: int
    first_date: date
    last_date: date
    holdout_from: date
    intraday: bool
    round_the_clock: bool
    market: str
    market_terms: str
    simulated: bool
    layouts: tuple[str, ...]
    conversions: tuple[str, ...]
    set_aside: dict[str, int]
    fields: tuple[str, ...]
    other_columns: tuple[str, ...]
    groups: tuple[str, ...]
    universes: tuple[str, ...]
    switched_off: tuple[str, ...]
    coverage: dict[str, dict[int, float]]
    findings: tuple[Finding, ...]

    @property
    def warnings(self) -> list[str]:
        return [finding.message for finding in self.findings if not finding.blocked_window]

    @property
    def data_loss_errors(self) -> list[str]:
        """The problems that make a lossless clean table impossible."""
        return [finding.message for finding in self.findings if finding.is_data_loss]


@np.errstate(all="ignore")
def run_audit(
    rows: Rows,
    members: Mask,
    holdout_start: np.datetime64,
    schema: PanelSchema,
    load_log: LoadLog,
    trust_prices: bool,
) -> tuple[Audit, tuple[Finding, ...]]:
    """Return the audit of the development window, and the findings of the holdout."""
    log = LoadLog(findings=list(load_log.findings), factor_sources=load_log.factor_sources)
    development = rows.mark_before(holdout_start)
    development_times = rows.times[rows.times < holdout_start]
    fields = tuple(schema.vocabulary.fields)
    missing_rows = {
        name: np.flatnonzero(np.isnan(rows[name]) if is_numeric(rows[name]) else ())
        for name in fields
        if name != "returns"
    }
    _audit_symbol_aliases(rows, development, log)
    if not load_log.has_permanent_ids:
        audit_security_ids(rows, development, log)
    _audit_ohlc_order(rows, development, log)
    audit_jumps(rows, development, schema.base_market, schema.intraday, log)
    if not schema.intraday:
        _audit_stale_prices(rows, development, log)
        if not schema.simulated:
            _audit_survivorship(rows, development, development_times, log)
        _audit_calendar(rows, development_times, schema.base_market, log)
    _audit_coverage(missing_rows, members, development, log)
    audit_profile_columns(rows, development, schema, log)
    absent = [name for name in _OPTIONAL_FIELDS if name not in fields]
    if not {"volume", "amount"} <= set(fields) and not is_book_bars(rows.columns):
        names = " or ".join(filter(None, (", ".join(absent[:-1]), absent[-1])))
        log.add_finding("fields", f"The data has no {names}, which no formula can then use.")

    findings = defaultdict(list)
    for finding in log.findings:
        if trust_prices and finding.kind in _HEURISTIC_KINDS:
            finding = finding.model_copy(update={"blocked_window": None})
        findings[finding.window].append(finding)
    groups = tuple(name for name, column in rows.columns.items() if is_categorical(column))
    flags = (name for name, column in rows.columns.items() if column.dtype == np.bool_)
    universes = tuple(dict.fromkeys([*list_universe_columns(rows), *flags]))
    classified = {*fields, *groups, *universes, *schema.trading}
    days = np.unique(floor_to_days(rows.times))
    audit = Audit(
        symbols=len(rows.symbols),
        dates=len(days),
        bars=len(rows.times),
        rows=len(rows),
        first_date=days[0].item(),
        last_date=days[-1].item(),
        holdout_from=holdout_start.astype("datetime64[D]").item(),
        intraday=schema.intraday,
        round_the_clock=schema.round_the_clock,
        market=schema.market if isinstance(schema.market, str) else schema.market.name,
        market_terms=load_market_rules(schema.market).describe_terms(),
        simulated=schema.simulated,
        layouts=tuple(load_log.layouts),
        conversions=tuple(load_log.conversions),
        set_aside=dict(sorted((+load_log.set_aside).items())),
        fields=fields,
        other_columns=tuple(name for name in rows.columns if name not in classified),
        groups=groups,
        universes=universes,
        switched_off=(*absent, *(() if schema.vocabulary.groups else _GROUP_OPERATORS)),
        coverage=_compute_coverage(rows, missing_rows, development, development_times),
        findings=tuple(findings["development"]),
    )
    return audit, tuple(findings["holdout"])


def _audit_symbol_aliases(rows: Rows, development: Mask, log: LoadLog) -> None:
    def find_aliases(symbols: list[str]) -> set[str]:
        by_key = defaultdict(list)
        for symbol in symbols:
            by_key[get_symbol_key(symbol)].append(symbol)
        return {" and ".join(aliases) for aliases in by_key.values() if len(aliases) > 1}

    in_development = find_aliases(rows.list_symbols(development & rows.symbol_starts))
    in_holdout = find_aliases(sorted(rows.symbols)) - in_development
    message = "These symbols count as different stocks, but may be aliases of one: {}."
    for window, aliases in zip(WINDOWS, (in_development, in_holdout), strict=True):
        if aliases:
            log.add_finding("spellings", message.format(format_examples(sorted(aliases))), window)


def _audit_ohlc_order(rows: Rows, development: Mask, log: LoadLog) -> None:
    open_, high, low, close = (rows[name] for name in ("open", "high", "low", "close"))
    outside = np.flatnonzero((open_ > high) | (close > high) | (open_ < low) | (close < low))
    ends = open_[outside], close[outside]
    excess = np.fmax(np.fmax(*ends) / high[outside], low[outside] / np.fmin(*ends))
    template = "The open or close lies outside the low and high in {rows}, such as {example}."
    remedy = " Columns are swapped, or only some prices are adjusted. Adjust all of them or none."
    for window, indices in split_by_window(outside[excess > 1.0001], development):
        row_count = np.count_nonzero(development == (window == "development"))
        blocking = bool(len(indices) > 0.2 * row_count + 3)
        message = template + remedy if blocking else "OHLC order: " + template
        log.add_row_findings("ohlc_order", rows, indices, development, message, blocking=blocking)


def _audit_stale_prices(rows: Rows, development: Mask, log: LoadLog) -> None:
    repeats = np.flatnonzero(~(mark_run_starts(rows["close"]) | rows.symbol_starts))
    for name in ("open", "high", "low"):
        repeats = repeats[rows[name][repeats] == rows[name][repeats - 1]]
    # A low-priced stock can trade in the same two ticks for a week, but not with equal volumes.
    is_filled = rows["high"][repeats] == rows["low"][repeats]
    if "volume" in rows:
        is_filled |= rows["volume"][repeats] == rows["volume"][repeats - 1]
    repeats = repeats[is_filled]
    span = MIN_STALE_BARS - 2
    stale = repeats[span:][repeats[span:] - repeats[:-span] == span]
    for window, indices in split_by_window(stale, development):
        example = rows.format_row(rows.sort_indices(indices)[0])
        log.add_finding(
            "stale_prices",
            f"Stale prices: {format_examples(rows.list_symbols(indices))} repeat one bar "
            f"{MIN_STALE_BARS} times or more, first {example}. They may be gaps that the vendor "
            "filled.",
            window,
        )


def _audit_survivorship(rows: Rows, development: Mask, times: Times, log: LoadLog) -> None:
    row_counts = rows.count_by_symbol(development)
    last_rows = (rows.symbol_offsets[:-1] + row_counts - 1)[row_counts > 0]
    last_times = times[rows.time_codes[last_rows]]
    delisted_count = np.count_nonzero(last_times < times[-1] - np.timedelta64(30, "D"))
    years = (times[-1] - times[0]) / np.timedelta64(365, "D")
    stock_years = len(last_rows) * years
    # Real markets delist several stocks per thousand each year, and most delist far more.
    if stock_years >= 100 and delisted_count < 0.001 * stock_years:
        log.add_finding(
            "survivorship",
            f"Likely survivorship bias: {delisted_count} of {len(last_rows):,} symbols stop "
            f"trading in {years:.1f} years. Without delisted stocks, results are overstated.",
        )


def _audit_calendar(rows: Rows, days: Times, market: MarketName, log: LoadLog) -> None:
    step = int(np.median(np.diff(days) / np.timedelta64(1, "D"))) if len(days) > 5 else 1
    if step >= 5:
        spacing = f"The bars are {step} days apart (weekly or monthly)"
        log.add_finding("calendar", f"{spacing}, and horizons and windows count bars.")
    weekdays = pd.DatetimeIndex(days).day_of_week.to_numpy()
    weekday_counts = np.bincount(weekdays, minlength=7)
    if step < 5 and weekday_counts[calendar.SUNDAY] > 3 * weekday_counts[calendar.SATURDAY] + 3:
        row_weekdays = np.append(weekdays, -1)[rows.time_codes.clip(max=len(days))]
        sunday_counts, friday_counts = (
            rows.count_by_symbol(row_weekdays == day) for day in (calendar.SUNDAY, calendar.FRIDAY)
        )
        # If only some symbols are a day early, their next bar lines up with the others' current.
        is_mixed = np.any((sunday_counts > 3) & (friday_counts == 0)) and friday_counts.max() > 3
        log.add_finding(
            "sunday_bars",
            f"{weekday_counts[calendar.SUNDAY]:,} dates are Sundays. Unless the exchange trades "
            "then, dates were cut from times in UTC and are a day early. Export them with the "
            "time, or in the exchange's zone. If the dates are right, pass --trust-prices.",
            blocking=market in ("cn", "hk") or bool(is_mixed),
        )
    if market == "cn" and "adj_factor" not in rows:
        log.add_finding(
            "no_adjustment",
            "No column adjusts for splits and dividends. If the prices are unadjusted, add an "
            "adj_factor or the previous close.",
        )


def _audit_coverage(
    missing_rows: Mapping[str, Indices], members: Mask, development: Mask, log: LoadLog
) -> None:
    member_counts = {"development": np.count_nonzero(members & development)}
    member_counts["holdout"] = np.count_nonzero(members & ~development)
    amount_rows = dict(split_by_window(missing_rows.get("amount", np.arange(0)), development))
    for name, missing in missing_rows.items():
        for window, indices in split_by_window(missing, development):
            share = members[indices].sum() / max(int(member_counts[window]), 1)
            is_implied = name == "vwap" and np.array_equal(indices, amount_rows.get(window, ()))
            if share < MISSING_SHARE_THRESHOLD or is_implied:
                continue
            log.add_finding(
                "holdout_coverage" if window == "holdout" else "coverage",
                f"{name} is missing for {share:.0%} of the {window} rows, so factors that use it "
                "are scored on fewer stocks.",
                window,
            )


def _compute_coverage(
    rows: Rows, missing_rows: Mapping[str, Indices], development: Mask, times: Times
) -> dict[str, dict[int, float]]:
    years, year_codes = np.unique(times.astype("M8[Y]").astype(int) + 1970, return_inverse=True)
    totals = np.bincount(year_codes, rows.counts_by_time[: len(times)])
    coverage = {}
    for name, missing in missing_rows.items():
        missing_years = year_codes[rows.time_codes[missing[development[missing]]]]
        shares = 1 - np.bincount(missing_years, minlength=len(years)) / totals
        coverage[name] = dict(zip(years.tolist(), shares.round(4), strict=True))
    return coverage
