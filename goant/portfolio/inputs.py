"""Readers for the user's current holdings, benchmark index and benchmark weights."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from goant.errors import DataError, SettingsError
from goant.market.findings import LoadLog
from goant.market.loading import DataSource, load_market
from goant.market.memory import require_memory
from goant.market.reading import binary, files
from goant.market.reading.cells import CellError, normalize_symbol, parse_numbers
from goant.market.reading.frames import convert_frame_to_table
from goant.market.reading.header import HeaderKeys, NoHeaderError
from goant.market.reading.headings import normalize_heading
from goant.market.reading.raw_table import RawTable
from goant.market.reading.source import read_values, resolve_source_paths
from goant.market.reading.text import read_text_files
from goant.market.reading.vendors import get_heading_keys
from goant.market.rows import is_numeric
from goant.market.settings import DataSettings
from goant.market.symbols import get_symbol_key
from goant.portfolio.benchmark import BenchmarkWeights, Index

type Holdings = str | PathLike[str] | pd.DataFrame | Mapping[str, float]

_SYMBOL_HEADINGS = get_heading_keys("symbol")
# In order of preference: a table that `apply` wrote has both `shares` and `held`.
_SHARE_HEADINGS = ("shares", "quantity", "qty", "position", "持仓数量", "证券数量", "股票余额")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_CASH_LABELS = ("cash", "现金", "可用资金")
_TOTAL_LABELS = ("total", "合计")
_WEIGHT_HEADINGS = ("weight", "weights", "iweight", "权重")


class Positions(NamedTuple):
    """`shares` is by symbol. `cash` is None if the source does not state it."""

    shares: dict[str, float]
    cash: float | None = None


def read_holdings(
    source: Holdings,
    *,
    encoding: str = "utf-8",
    symbols: Collection[str] = (),
    allow_shorts: bool = False,
) -> Positions:
    """Return the shares, summed over repeated rows, and the cash of a `cash` column or row.

    Args:
        encoding: That of a text file.
        symbols: The data's symbols. A row of one is a holding, even if named CASH, SUM or TOTAL.
        allow_shorts: Whether a share count may be negative.

    Raises:
        DataError: If the file or a column is missing, or a number is ambiguous or invalid.
    """
    raw = _read_raw_table(source, encoding)
    headings = map(normalize_heading, raw.table.column_names)
    columns = dict(zip(headings, raw.table.columns, strict=True))
    symbol_cells = next((columns[name] for name in columns if name in _SYMBOL_HEADINGS), None)
    share_cells = next((columns[name] for name in _SHARE_HEADINGS if name in columns), None)
    if symbol_cells is None or share_cells is None:
        raise DataError(f"{raw.get_source_name()} needs the columns `symbol` and `shares`.")
    if not len(raw.table):
        return Positions({})
    # A table that `apply` wrote has no thousands separators, but may have three decimals.
    is_own_output = {"held", "order"} <= columns.keys()
    share_counts = _parse_column(raw, share_cells, "shares", is_own_output)
    row_symbols = [normalize_symbol(cell) or "" for cell in symbol_cells.to_pylist()]
    if not any(row_symbols) and np.nansum(np.abs(share_counts)) > 0:
        raise DataError(f"{raw.get_source_name()} has shares, but no value in its `symbol` column.")
    known_keys = set(map(get_symbol_key, symbols))
    labels = np.array(
        ["" if get_symbol_key(s) in known_keys else normalize_heading(s) for s in row_symbols]
    )
    equals_rest = np.isnan(share_counts) | np.isclose(2 * share_counts, np.nansum(share_counts))
    is_total = np.isin(labels, _TOTAL_LABELS) | ((labels == "sum") & equals_rest)
    is_cash = np.isin(labels, _CASH_LABELS)

    cash_amounts = set(share_counts[is_cash].tolist())
    for name in columns.keys() & _CASH_LABELS:
        amounts = _parse_column(raw, columns[name], "cash", is_own_output)
        cash_amounts.update(amounts[~np.isnan(amounts) & ~is_total].tolist())
    if len(cash_amounts) > 1 or not all(map(np.isfinite, cash_amounts)):
        examples = ", ".join(map(str, sorted(cash_amounts)[:3]))
        raise DataError(f"{raw.get_source_name()} needs one finite `cash` amount; got {examples}.")
    holdings: dict[str, float] = {}
    for row in np.flatnonzero(~is_total & ~is_cash & list(map(bool, row_symbols))).tolist():
        symbol, shares = row_symbols[row], float(share_counts[row])
        if not np.isfinite(shares) or (shares < 0 and not allow_shorts):
            raise DataError(
                f"{raw.format_row_location(row)}: {symbol} needs 0 or more shares; got {shares}."
                + " Short positions need --long-short." * (shares < 0)
            )
        holdings[symbol] = holdings.get(symbol, 0.0) + shares
    return Positions(holdings, next(iter(cash_amounts), None))


def _parse_column(raw: RawTable, cells: Any, name: str, is_unambiguous: bool) -> np.ndarray:
    for row, cell in enumerate(() if is_unambiguous else cells.to_pylist()):
        if raw.decimal == "." and isinstance(cell, str) and _AMBIGUOUS_NUMBER.fullmatch(cell):
            raise DataError(
                f"{raw.format_row_location(row)}: {name}={cell} may mean thousands or a fraction. "
                "Write it without separators, or with a fourth decimal."
            )
    try:
        return parse_numbers(cells, raw.decimal)
    except CellError as error:
        problem = f"{name}={error.text!r} is not a number"
        raise DataError(f"{raw.format_row_location(error.row)}: {problem}.") from None


def _read_raw_table(source: Holdings, encoding: str) -> RawTable:
    if isinstance(source, Mapping):
        source = pd.DataFrame({"symbol": list(source), "shares": list(source.values())})
    if isinstance(source, pd.DataFrame):
        return RawTable(convert_frame_to_table(source))
    path = Path(source).expanduser()
    if not path.is_file():
        raise DataError(f"The holdings file {path} does not exist.")
    if files.get_format_suffix(path) in files.PARQUET_SUFFIXES:
        return binary.read_parquet(path, None, LoadLog())
    heading_keys = {*_SYMBOL_HEADINGS, *_SHARE_HEADINGS, *_CASH_LABELS}
    header_keys = HeaderKeys(heading_keys, verbatim=heading_keys)
    if files.get_format_suffix(path) in files.WORKBOOK_SUFFIXES:
        raw_tables = iter(binary.read_workbook(path, header_keys.known))
    else:
        raw_tables = read_text_files([path], header_keys, LoadLog(), [], encoding)
    with suppress(NoHeaderError):
        for raw_table in raw_tables:
            return raw_table
    raise DataError(
        f"{path} needs a header row with the columns `symbol` and `shares`, and a row for each "
        "holding. With nothing held, omit --holdings."
    )


def read_benchmark(
    source: DataSource | pd.Series, symbol: str | None, *, encoding: str = "utf-8"
) -> Index:
    """Return the adjusted closes of `symbol`. They include dividends if it has an `adj_factor`.

    Raises:
        DataError: If a Series is not of positive levels by date, or the data cannot be loaded.
        SettingsError: If `symbol` does not identify exactly one symbol of the data.
    """
    if isinstance(source, pd.Series):
        if not isinstance(source.index, pd.DatetimeIndex) or not (source.dropna() > 0).all():
            raise DataError("A benchmark Series must hold positive levels, not returns, by date.")
        levels = source.tz_localize(None).sort_index()
        return Index(str(source.name or "the benchmark"), levels, has_dividends=False)
    settings = DataSettings(
        holdout_from=date.max,
        universe="all",
        encoding=encoding,
        instruments="all",
        strict_units=False,
    )
    panel = load_market(source, settings).build_full_panel()
    keys = [get_symbol_key(name) for name in panel.symbols]
    # An index's bare code, such as 000300, would be parsed as a Shenzhen stock code.
    matches = [
        column
        for column, key in enumerate(keys)
        if symbol is None or get_symbol_key(symbol) == key or symbol == key.partition(".")[0]
    ]
    if len(matches) != 1:
        raise SettingsError(
            f"--benchmark-symbol must match one of the data's {len(keys)} symbols; got {symbol!r}. "
            f"Symbols: {', '.join(panel.symbols[:8])}{' ...' if len(keys) > 8 else '.'}"
        )
    column = matches[0]
    levels = pd.Series(panel.fields["close"][:, column].astype(np.float64), panel.times)
    factors = pd.Series(panel.trading.get("adj_factor", np.ones(panel.shape))[:, column])
    return Index(panel.symbols[column], levels, has_dividends=factors.nunique() > 1)


def read_benchmark_weights(source: DataSource, *, encoding: str = "utf-8") -> BenchmarkWeights:
    """Read a long table of `date`, `symbol` and `weight`, in any unit.

    Raises:
        DataError: If it has no `weight` column, or a weight is missing, negative or given twice.
    """
    is_frame = isinstance(source, pd.DataFrame)
    name = "the benchmark weights" if is_frame else resolve_source_paths(source)[0].name
    rows = read_values(source, encoding)
    columns = {normalize_heading(heading): column for heading, column in rows.columns.items()}
    weights = next((columns[key] for key in _WEIGHT_HEADINGS if key in columns), None)
    if weights is None or not is_numeric(weights):
        raise DataError(
            f"--benchmark-weights needs `date`, `symbol` and a numeric `weight` in {name}."
        )
    if len(invalid := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise DataError(
            f"The weight of {rows.format_row(invalid[0])} in {name} must be a number, 0 or more; "
            f"got {weights[invalid[0]]:g}."
        )
    if not weights.any():
        raise DataError(f"Every weight in {name} is 0.")
    day_codes, days = pd.factorize(pd.DatetimeIndex(rows.times).normalize())
    key_codes, keys = pd.factorize(pd.Index(map(get_symbol_key, rows.symbols)))
    require_memory(24 * len(days) * len(keys), f"The {len(days):,} dates of {name}")
    table = np.zeros((len(days), len(keys)))
    cells = day_codes[rows.time_codes], key_codes[rows.symbol_codes]
    table[cells] = weights
    if len(conflicts := np.flatnonzero(table[cells] != weights)):
        raise DataError(
            f"There are two weights for {rows.format_row(conflicts[0])} in {name}. Keep the rows "
            "of one index."
        )
    return BenchmarkWeights(name, pd.DataFrame(table, days, keys))
