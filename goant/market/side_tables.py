"""Join side tables point-in-time: a bar receives only the values known at its end.

The key columns of a table define when its rows are valid:
- an announcement date: from the next day until a later announcement;
- a start and an end: on the dates between them, inclusive;
- a date: from that date until the symbol's next row;
- none: always.
A table without value columns lists members, and becomes the universe `in_<file name>`.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market import side_audit
from goant.market.columns import is_trading_column
from goant.market.findings import LoadLog
from goant.market.per_share import get_basis_column_name, get_declared_unit_name
from goant.market.point_in_time import COLUMNS_KNOWN_AT_OPEN, FACTOR_COLUMNS, PointInTimeJoin
from goant.market.reading import side_layouts
from goant.market.reading.cells import normalize_symbol
from goant.market.reading.conversion import UNDATED
from goant.market.reading.headings import normalize_heading
from goant.market.reading.side_layouts import SIDE_DATE_ALIASES
from goant.market.rows import (
    Column,
    Indices,
    Mask,
    Rows,
    format_time,
    is_categorical,
    is_numeric,
)
from goant.market.settings import DataSettings
from goant.market.symbols import find_symbol_indices

_MAX_INDEXES_PER_LIST = 20


class SideTable(NamedTuple):
    """`name` is used in messages and universes. `same_day_columns` are never filled forward."""

    name: str
    rows: Rows
    same_day_columns: Collection[str] = ()


def join_side_table(
    rows: Rows,
    side_table: SideTable,
    settings: DataSettings,
    holdout_start: np.datetime64,
    intraday: bool,
    log: LoadLog,
) -> Rows:
    """Return `rows` with the table's values and universes.

    `per_share.restate_per_share_columns` must follow, once `adj_factor` is derived.

    Raises:
        DataError: If the table shares no symbol with `rows`, is inconsistent or would look ahead.
    """
    name, table, same_day_columns = side_table
    if not (find_symbol_indices(table.symbols, rows.symbols) >= 0).any():
        example = rows.list_symbols(rows.mark_before(holdout_start))[0]
        raise DataError(
            f"The side table {name} shares no symbol with the prices: it has "
            f"{min(table.symbols)}, and they have {example}."
        )
    universe = "in_" + re.sub(r"\W+", "_", name).lower().removeprefix("in_")
    values, is_list = _select_values(table)
    is_list |= settings.universe == universe and universe not in rows and universe not in values
    table = _choose_date_column(table, values, settings)
    universes = _match_universes(rows, table, universe, intraday) if is_list else {}
    if existing := ", ".join(column for column in (*universes, *values) if column in rows):
        log.add_finding("side_table", f"{existing} in {name} is ignored: the prices have it.")
    values, joined = ({c: v for c, v in d.items() if c not in rows} for d in (values, universes))
    if settings.universe in joined:
        _require_early_list(table, name, holdout_start)

    join = PointInTimeJoin(rows, table)
    _audit_values(join, name, values, settings)
    if "announced" not in table and "start" not in table:
        side_audit.audit_duplicates(table, name, join.find_repeats(), values, holdout_start, log)
    if warning := _describe_look_ahead(table, ", ".join([*joined, *values]), is_list):
        log.add_finding("snapshot", f"The side table {name} {warning}")
    log.add_conversion(f"{', '.join([*joined, *values]) or 'nothing'} joined from {name}")
    for column_name, column in values.items():
        matches = join.match_column(column_name, column, intraday, column_name in same_day_columns)
        joined[column_name] = _take_or_fill(column, matches)
        if is_numeric(column) and (basis := get_basis_column_name(column_name, settings)):
            joined[basis] = np.append(join.effective_dates, UNDATED)[matches]
    return rows.assign_columns(**joined)


def _select_values(table: Rows) -> tuple[dict[str, Column], bool]:
    """Return the columns to join, and whether the table is a list of members."""
    keys = {c: normalize_heading(c) for c in table.columns if c not in SIDE_DATE_ALIASES}
    names = [c for c, key in keys.items() if not side_layouts.MEMBER_METADATA.fullmatch(key)]
    if not names or any(map(side_layouts.MEMBER_LIST_MARKER.fullmatch, keys.values())):
        return {c: table[c] for c in names if not side_layouts.EXCHANGE.fullmatch(keys[c])}, True
    return {c: table[c] for c in keys}, False


def _choose_date_column(table: Rows, values: dict[str, Column], settings: DataSettings) -> Rows:
    """Key the rows by a column that, for these `values`, means the same as `date`."""
    date_names = (
        table.columns.keys() & SIDE_DATE_ALIASES.keys() if table.times[0] == UNDATED else ()
    )
    is_mapped = any(renaming.canonical_name == "announced" for renaming in settings.renamings)
    # With one row per symbol, the date of a download says nothing of when a value arose.
    if date_names == {"updated"} and (not values or len(table) > len(table.symbols)):
        name = "updated"
    # `--column announced=date` reaches every side table, but must not delay a factor or a list.
    elif date_names == {"announced"} and is_mapped and values.keys() <= COLUMNS_KNOWN_AT_OPEN:
        name = "announced"
    else:
        return table
    if not (is_dated := ~np.isnat(table[name])).any():
        return table
    table = _select_rows(table, is_dated)
    times, codes = np.unique(table[name], return_inverse=True)
    return replace(table.drop_columns(name), times=times, time_codes=codes.astype(np.int32))


def _match_universes(rows: Rows, table: Rows, name: str, intraday: bool) -> dict[str, Mask]:
    """Return the universe `name`. With several indexes it is the union of one for each."""
    index_columns = (
        c for c in table.columns if side_layouts.INDEX_CODE.fullmatch(normalize_heading(c))
    )
    parts = {name: table}
    if index_column := next(index_columns, None):
        codes, indexes = pd.factorize(table[index_column], use_na_sentinel=False)
        if 1 < len(indexes) <= _MAX_INDEXES_PER_LIST:
            labels = (re.sub(r"\W+", "_", normalize_symbol(i)).lower().zfill(6) for i in indexes)
            parts = {f"{name}_{s}": _select_rows(table, codes == i) for i, s in enumerate(labels)}
    universes = {
        universe: PointInTimeJoin(rows, part).match_column(universe, np.ones(1, bool), intraday)
        >= 0
        for universe, part in parts.items()
    }
    return {name: reduce(np.logical_or, universes.values())} | universes


def _select_rows(table: Rows, mask: Mask) -> Rows:
    used_times, time_codes = np.unique(table.time_codes[mask], return_inverse=True)
    columns = {name: column[mask] for name, column in table.columns.items()}
    times, symbol_codes = table.times[used_times], table.symbol_codes[mask]
    return Rows(times, table.symbols, time_codes.astype(np.int32), symbol_codes, columns)


def _require_early_list(table: Rows, name: str, holdout_start: np.datetime64) -> None:
    if table.times[0] >= holdout_start:
        raise DataError(
            f"The first list in {name} is dated {format_time(table.times[0])}, so no development "
            "date has a member. Join the lists of earlier dates. Or, to apply this list to the "
            "past with survivorship bias, use --column snapshot=NAME with its date column."
        )


def _audit_values(
    join: PointInTimeJoin, table_name: str, values: dict[str, Column], settings: DataSettings
) -> None:
    table, figures = join.table, []
    for name, column in values.items():
        is_classification = side_layouts.CLASSIFICATION.search(normalize_heading(name))
        is_group = get_declared_unit_name(name, settings) == "group"
        if is_categorical(column) and not (is_group or name == "industry"):
            side_audit.require_no_words_among_numbers(table, table_name, name)
        if is_trading_column(name) or name in FACTOR_COLUMNS or name.lower().startswith("in_"):
            continue
        if is_numeric(column) and not is_classification:
            figures.append(column)
        elif is_categorical(column) and not is_classification:
            # Text that varies for a symbol, such as "beat" and "miss", may be a report's too.
            pairs = (
                table.symbol_codes.astype(np.int64) * (len(column.categories) + 1) + column.codes
            )
            if len(pd.unique(pairs)) > len(table.symbols):
                figures.append(np.where(column.codes >= 0, column.codes, np.nan))
    if "announced" in table:
        return
    if "start" in table:
        # An interval that ends with a quarter is the period that its figures describe.
        dates = table["end"] if "end" in table else table["start"]
        order = join.sort_rows(dates)
    else:
        dates, order = join.dates, join.date_order
    has_period = "start" not in table and ("period" in table or "end" in table)
    if has_period or side_audit.is_dated_by_period(table, dates, order, figures, join.rows.times):
        raise DataError(
            f"The side table {table_name} is dated by reporting period, and its values are "
            "published weeks later, so joining it would look ahead. Add each row's announcement "
            "date as ann_date. If a column has the date on which the values were public, name it "
            "with --column announced=NAME."
        )


def _describe_look_ahead(table: Rows, names: str, is_list: bool) -> str | None:
    if not names or "announced" in table:
        return None
    if "start" not in table and table.times[0] == UNDATED:
        return f"has no dates, so the current {names} is applied to the past."
    if is_list and "start" in table and "end" not in table:
        return "has entry dates but no exit dates, so it probably omits former members."
    return None


def _take_or_fill(column: Column, indices: Indices) -> Column:
    """Return `column[indices]`, where index -1 gives a missing value."""
    if is_categorical(column):
        return column.take(indices, allow_fill=True)
    missing = np.full(1, np.nan if is_numeric(column) else False, column.dtype)
    return np.append(column, missing)[indices]
