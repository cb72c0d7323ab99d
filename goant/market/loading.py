"""Load a data source as a market: clean bars, split into development and holdout.

1. Read the source into rows with canonical column names (`ingestion`, `reading`).
2. Split the calendar, and drop the rows that are not valid bars (`cleaning`).
3. Join side tables point-in-time (`side_tables`).
4. Derive adjustment factors, units and vwap (`adjustment`, `vwap`), and resample (`resampling`).
5. Derive the panel schema from the development rows.
6. Join the intraday data, which restricts the scored dates and symbols (`intraday`).
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np

from goant.errors import DataError
from goant.formula.vocabulary import Vocabulary
from goant.market import columns
from goant.market.adjustment import add_adjustment_factor
from goant.market.books.sessions import DAY, parse_bar_length
from goant.market.cached_source import CachedSource
from goant.market.calendars import validate_calendar
from goant.market.cleaning import clean_rows, find_holdout_start
from goant.market.findings import LoadLog
from goant.market.gridding import PanelSchema
from goant.market.inference import infer_market, infer_round_the_clock
from goant.market.ingestion import read_tables
from goant.market.intraday import joining
from goant.market.intraday.findings import audit_join
from goant.market.intraday.store import IntradayStore, open_store
from goant.market.jumps import drop_suspect_rows
from goant.market.market import Market
from goant.market.memory import translate_memory_errors
from goant.market.per_share import restate_per_share_columns
from goant.market.profile_audit import require_numeric_profile_columns
from goant.market.raw_values import restore_raw_volume
from goant.market.reading.source import DataSource, write_source
from goant.market.resampling import resample_rows
from goant.market.rows import (
    PRICE_FIELDS,
    Rows,
    format_time,
    is_book_bars,
    is_categorical,
    is_intraday,
)
from goant.market.rules_schema import MarketChoice, load_market_rules
from goant.market.settings import DataSettings
from goant.market.side_tables import SideTable, join_side_table
from goant.market.stamps import restamp_rows
from goant.market.symbols import are_a_shares
from goant.market.units import UnitPolicy
from goant.market.vwap import add_vwap

__all__ = ["DataSource", "Market", "load_market", "write_source"]


@translate_memory_errors("Loading the data")
@np.errstate(all="ignore")
def load_market(
    source: DataSource,
    settings: DataSettings,
    *,
    extra_columns: Iterable[str] = (),
    all_columns: bool = False,
) -> Market:
    """Read and clean `source`.

    Args:
        source: A file, a directory, a list of those, or a DataFrame.
        settings: The data settings.
        extra_columns: Fields and groups to include in panels in addition to the vocabulary.
            Names that the data lacks are ignored; binding the formula reports them.
        all_columns: Read even those columns of a large Parquet file that nothing references.

    Raises:
        DataError: If the source is unreadable, has no development bars or exceeds the memory.
        SettingsError: If a setting does not apply to this data.
    """
    log = LoadLog()
    extra_names = set(extra_columns)
    requested_names = sorted({*extra_names, *settings.field_units, settings.universe or "all"})
    store = open_store(settings) if settings.intraday else None
    read = source.read_tables if isinstance(source, CachedSource) else partial(read_tables, source)
    rows, side_tables, is_resampled = read(settings, None if all_columns else requested_names, log)
    if settings.data_from:
        rows = _drop_earlier_rows(rows, settings.data_from)
    holdout_from = settings.holdout_from
    last_date = rows.times[-1].astype("datetime64[D]").item()
    if store:
        rows = joining.drop_later_rows(rows, store)
        holdout_from = holdout_from or joining.find_default_split(rows, store)
    holdout_start = find_holdout_start(rows, holdout_from)
    log.apply_split(holdout_start)
    _require_development_rows(rows, holdout_start, log)
    intraday = is_intraday(rows, holdout_start)
    rows = clean_rows(rows, holdout_start, intraday, log)
    _require_development_rows(rows, holdout_start, log)
    joined_tables: dict[str, SideTable] = {}
    for side_table in side_tables:
        earlier_names = set(rows.columns)
        rows = join_side_table(rows, side_table, settings, holdout_start, intraday, log)
        joined_tables |= dict.fromkeys(rows.columns.keys() - earlier_names, side_table)
    # A side table may be stamped like the bars, so it is joined at their stamps as written.
    if intraday and not is_book_bars(rows.columns):
        rows = restamp_rows(rows, holdout_start, settings, log)

    development = rows.mark_before(holdout_start)
    symbols = rows.list_symbols(development & rows.symbol_starts)
    market = infer_market(settings, symbols, rows.times[rows.times < holdout_start])
    validate_calendar(rules := load_market_rules(market))
    rows = add_adjustment_factor(rows, development, intraday, log)
    if log.has_split_adjusted_volume and settings.strict_units and "adj_factor" in rows:
        rows = restore_raw_volume(rows, development, log)
    rows = restate_per_share_columns(rows, development, settings, log)
    if not is_book_bars(rows.columns):
        has_a_share_units = rules.base == "cn" or are_a_shares(symbols)
        units = UnitPolicy(has_a_share_units, settings.strict_units)
        rows = add_vwap(rows, development, units, log)
    if settings.drop_suspect and not intraday:
        rows = drop_suspect_rows(rows, development, rules.base, settings.drop_suspect, log)
        _require_development_rows(rows, holdout_start, log)
    # With --intraday, `bar` is the length of the intraday bars.
    if (bar := "1d" if store else settings.bar) and not is_resampled:
        rows = resample_rows(rows, bar, holdout_start, intraday, rules.base, log)
        intraday = parse_bar_length(bar) < DAY

    rows = columns.add_column_aliases(rows, requested_names)
    specs = joining.select_daily_specs(settings.fields, rows, store) if store else settings.fields
    daily_settings = settings.model_copy(update={"fields": specs})
    schema = _build_schema(rows, holdout_start, market, intraday, daily_settings, extra_names)
    rows = rows.drop_columns("simulated")
    members = columns.mark_members(rows, settings.universe)
    loaded = Market(rows, members, holdout_start, schema, settings, log, joined_tables)
    return _join_intraday_store(loaded, store, last_date) if store else loaded


def _join_intraday_store(market: Market, store: IntradayStore, last_date: date) -> Market:
    start, settings, schema = market.holdout_start, market.settings, market.schema
    join = joining.join_store(store, market.rows, market.members, start, settings.fields, last_date)
    audit_join(join, start, settings.trust_prices, market.log)
    vocabulary = replace(schema.vocabulary, intraday_fields=join.mined_fields)
    schema = replace(schema, vocabulary=vocabulary)
    return replace(market, members=join.members, schema=schema, intraday_join=join)


def _drop_earlier_rows(rows: Rows, data_from: date) -> Rows:
    is_earlier = rows.mark_before(find_holdout_start(rows, data_from))
    if is_earlier.all():
        raise DataError(f"data_from={data_from} is after the last date of the data.")
    return rows.take_in_place(np.flatnonzero(~is_earlier)) if is_earlier.any() else rows


def _require_development_rows(rows: Rows, holdout_start: np.datetime64, log: LoadLog) -> None:
    if holdout_start <= rows.times[0]:
        raise DataError(
            log.get_development_problem()
            or f"holdout_from={format_time(holdout_start)} leaves no development data: the first "
            f"date is {rows.times[0].astype('datetime64[D]')}. Choose a later --holdout-from."
        )


def _build_schema(
    rows: Rows,
    holdout_start: np.datetime64,
    market: MarketChoice,
    intraday: bool,
    settings: DataSettings,
    extra_names: set[str],
) -> PanelSchema:
    development = rows.mark_before(holdout_start)

    def has_values(name: str) -> bool:
        return name == "returns" or rows.has_values(name, development)

    declared, groups = columns.parse_field_specs(settings.fields, rows)
    if empty := [name for name in (*PRICE_FIELDS, *declared) if not has_values(name)]:
        raise DataError(f"Column '{empty[0]}' has no value before the holdout.")
    defaults = {n: unit for n, unit in columns.get_default_fields(rows).items() if has_values(n)}
    extra_groups = {name for name in extra_names if is_categorical(rows.columns.get(name))}
    extra_fields = sorted(name for name in extra_names - extra_groups if name in rows)
    trading_names = set(filter(columns.is_trading_column, rows.columns))
    if settings.market_profiles:
        require_numeric_profile_columns(rows)
    else:
        trading_names -= set(columns.PROFILE_COLUMNS)
    times = rows.times[rows.times < holdout_start]
    return PanelSchema(
        vocabulary=Vocabulary(defaults | declared, groups),
        fields=tuple(dict.fromkeys([*defaults, *declared, *extra_fields])),
        groups=tuple(sorted({*groups, *extra_groups})),
        trading=tuple(filter(has_values, sorted(trading_names))),
        units=columns.get_known_units(rows) | declared,
        market=market,
        intraday=intraday,
        simulated="simulated" in rows and bool(np.any(development & (rows["simulated"] == 1))),
        round_the_clock=intraday and infer_round_the_clock(settings, times),
    )
