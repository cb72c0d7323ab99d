"""Convert a raw table to rows: name the columns, parse the cells, and derive each row's key."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from goant.errors import DataError
from goant.market.findings import LoadLog, format_examples
from goant.market.reading import cells, conventions
from goant.market.reading.files import parse_partition_keys, parse_path_date, parse_symbol_from_path
from goant.market.reading.header import NoHeaderError, count_numbers
from goant.market.reading.headings import normalize_heading
from goant.market.reading.naming import map_columns
from goant.market.reading.raw_table import LEVEL_SEPARATOR, RawTable
from goant.market.reading.side_layouts import SIDE_DATE_ALIASES
from goant.market.reading.text import NOT_A_DATA_ROW
from goant.market.reading.vendors import NUMERIC_COLUMNS, get_heading_keys
from goant.market.rows import (
    PRICE_FIELDS,
    Codes,
    Column,
    Mask,
    Rows,
    Times,
    is_book_bars,
    is_categorical,
    map_in_parallel,
    mark_used_codes,
    remap_codes,
)
from goant.market.settings import DataSettings
from goant.market.symbols import format_suggestion
from goant.market.times import Offsets, parse_times, parse_times_of_day, parse_utc_offsets
from goant.market.zones import compute_zone_offsets, localize_rows, localize_side_dates

UNDATED = np.datetime64("1800-01-01", "ns")
# The Parquet metadata key with which a clean table declares that its times are those of bar ends.
END_STAMP_KEY = b"goant.end_stamped"
# `Total` may also be a ticker, which `instruments` decides.
_TOTAL_LABELS = {"grand total", "合计", "总计"}
# Above this row count, Arrow's unused memory is returned to the system after each column.
_MEMORY_RELEASE_ROWS = 1 << 22


class TableConverter:
    """Converts one raw table, once. Each Arrow column is released as soon as it is parsed."""

    def __init__(
        self, raw: RawTable, settings: DataSettings, log: LoadLog, *, is_side_table: bool = False
    ) -> None:
        self._raw, self._date_format, self._log = raw, settings.date_format, log
        self._source_name, self._row_count = raw.get_source_name(), raw.table.num_rows
        if not self._row_count:
            raise NoHeaderError(f"{self._source_name} has no data rows.")
        self._headings: list[str] = raw.table.schema.names
        self._mapping = map_columns(self._headings, settings, self._source_name, is_side_table)
        self._vendor = self._mapping.vendor
        self._timezone, self._is_side_table = settings.timezone, is_side_table
        self._is_end_stamped = END_STAMP_KEY in (raw.table.schema.metadata or {})
        # The UTC offsets of the distinct times that `_pop_times` returned, if it parsed any.
        self._offsets: Offsets | None = None
        self._arrays = {name: raw.table.column(i) for name, i in self._mapping.indices.items()}
        self._unnamed_arrays = [raw.table.column(i) for i in self._mapping.unnamed_indices]
        raw.table = None
        log.mapped_columns |= self._mapping.renamed

    def convert_bars(self) -> Rows:
        is_book = is_book_bars(self._arrays)
        self._require_columns(PRICE_FIELDS if is_book else (*PRICE_FIELDS, "volume"))
        conventions.record_layout(self._mapping, self._is_end_stamped, self._log)
        has_integer_prices = pa.types.is_integer(self._arrays["close"].type)
        rows = self._build_rows(*(self._pop_times() or self._parse_times_from_paths()), {})
        return conventions.convert_prices(rows, self._mapping, has_integer_prices, self._log)

    def convert_values(self) -> Rows:
        """Rename only the key columns, because a factor may have a name such as `vol`."""
        arrays = dict(self._arrays)
        rows = self._build_rows(*(self._pop_times() or self._parse_times_from_paths()), {})
        for name, column in rows.columns.items():
            # One invalid cell must not make a factor categorical, which would drop it silently.
            categories = column.categories if is_categorical(column) else ()
            if 2 * count_numbers(categories) > len(categories):
                self._parse_numbers(name, arrays[name])
        return replace(
            rows, columns={self._mapping.headings[n]: c for n, c in rows.columns.items()}
        )

    def convert_side_table(self) -> Rows:
        """Key the rows by `date` if it is the only date. Other dates become datetime64 columns."""
        dates = {}
        for name in SIDE_DATE_ALIASES:
            if name in self._arrays:
                codes, times = self._parse_dates(self._arrays.pop(name))
                dates[name] = times[codes]
        if encoded_times := self._pop_times():
            codes, times = encoded_times
            if dates.keys() <= {"updated"}:
                return self._build_rows(codes, times, {})
            dates.setdefault("period", times[codes])
        return self._build_rows(np.zeros(self._row_count, np.int32), np.array([UNDATED]), dates)

    def _clear_notes(self, no_date: Mask) -> Mask:
        """Mark the undated rows and those with a note instead of prices, and clear their text."""
        is_note = no_date
        prices = [self._arrays[name] for name in PRICE_FIELDS if name in self._arrays]
        if len(prices) == len(PRICE_FIELDS) and any(map(cells.is_text, prices)):
            has_note, has_value = np.any(list(map(cells.mark_notes, prices)), axis=0)
            is_note = no_date | (has_note & ~has_value)
        if is_note.any():
            self._arrays = {n: cells.clear_cells(a, is_note) for n, a in self._arrays.items()}
        return is_note

    def _build_rows(self, time_codes: Codes, times: Times, columns: dict[str, Column]) -> Rows:
        symbol_codes, symbols = self._pop_symbols(len(times))
        no_date = np.isnat(times)[time_codes] if np.isnat(times).any() else False
        is_note = self._clear_notes(np.broadcast_to(no_date, self._row_count))
        names = list(self._arrays)
        parsed = zip(names, map_in_parallel(self._pop_column, names, self._row_count), strict=True)
        columns |= {name: column for name, column in parsed if column is not None}
        symbol_mapping, distinct_symbols = pd.factorize(np.array(symbols, object))
        symbol_codes = remap_codes(symbol_codes, symbol_mapping)
        rows = Rows(times, tuple(distinct_symbols), time_codes, symbol_codes, columns)
        conventions.scale_columns(rows, self._mapping, self._log)
        offsets = self._offsets
        if self._vendor.written_zone:
            offsets = compute_zone_offsets(times, self._vendor.written_zone)
        if offsets is not None and not self._is_side_table:
            times = localize_rows(rows, offsets, self._timezone, self._vendor.zone, self._log)
        rows = rows.assign_times(times)
        is_empty_symbol = distinct_symbols == ""
        if not (is_empty_symbol.any() or is_note.any()):
            return rows
        no_symbol = is_empty_symbol[symbol_codes] & ~is_note
        dates: Column = columns.get("announced", columns.get("start", times[time_codes]))
        self._log.defer_set_aside(NOT_A_DATA_ROW, dates[is_note])
        self._log.defer_set_aside("no symbol", dates[no_symbol])
        if (is_note | no_symbol).all():
            raise NoHeaderError(f"{self._source_name} has no row with a date and a symbol.")
        return rows.take_in_place(np.flatnonzero(~is_note & ~no_symbol))

    def _require_columns(self, names: Sequence[str]) -> None:
        missing = [name for name in names if name not in self._arrays]
        if not missing:
            return
        cause = f"{self._source_name} has no column {', '.join(missing)}."
        headings = format_examples([h.replace(LEVEL_SEPARATOR, "/") for h in self._headings], 20)
        if not set(PRICE_FIELDS) <= set(missing):
            candidates = [name for name in self._mapping.indices if name not in NUMERIC_COLUMNS]
            raise DataError(
                f"{cause}{format_suggestion(missing[0], candidates)} It has {headings}. Map a "
                f"column with --column {missing[0]}=SOURCE."
            )
        alternative = (
            "pass a side table with --join"
            if self._raw.files
            else 'concatenate wide tables: pd.concat({"open": ..., "close": ...}, axis=1)'
        )
        raise NoHeaderError(
            f"{cause} It has {headings}. Map a column with --column close=SOURCE, or {alternative}."
        )

    def _pop_column(self, name: str) -> Column | None:
        array = self._arrays.pop(name)
        is_flag = array.type == pa.bool_() and name in ("is_st", "suspended", "simulated")
        if is_flag or (name not in NUMERIC_COLUMNS and self._mapping.scales.get(name, 1) == 1):
            column = cells.parse_column(array, self._raw.decimal)
        else:
            column = self._parse_numbers(name, array)
        if self._row_count > _MEMORY_RELEASE_ROWS:
            del array
            pa.default_memory_pool().release_unused()
        return column

    def _parse_numbers(self, name: str, array: pa.ChunkedArray) -> Column:
        if name == "vendor_return" and self._vendor.missing_codes and cells.is_text(array):
            texts = pc.utf8_trim_whitespace(array.cast(pa.string()))
            is_code = pc.is_in(texts, pa.array(["", *self._vendor.missing_codes]))
            array = cells.clear_cells(array, is_code.to_numpy())
        try:
            return cells.parse_numbers(array, self._raw.decimal)
        except cells.CellError as error:
            raise DataError(
                f"{self._raw.format_row_location(error.row)}: {error.text[:40]!r} in column "
                f"'{self._mapping.headings[name]}' is not a number. Correct the cell or leave it "
                "empty."
            ) from None

    def _pop_times(self) -> tuple[Codes, Times] | None:
        date, time = self._arrays.pop("date", None), self._arrays.pop("time", None)
        if date is not None and time is not None:
            return self._add_time_of_day(*self._parse_dates(date), time)
        if date is not None or time is not None:
            return self._parse_dates(time if date is None else date)
        for index, array in enumerate(self._unnamed_arrays):
            if _is_date_text(str(array[0].as_py())):
                return self._parse_dates(self._unnamed_arrays.pop(index))
        return None

    def _parse_dates(self, array: pa.ChunkedArray) -> tuple[Codes, Times]:
        codes, values = cells.dictionary_encode(array)
        try:
            times = parse_times(values, self._date_format)
        except DataError as error:
            raise DataError(f"In {self._source_name}, {error}") from None
        # Totals and notes have no date. An invalid date in a row with values is an error.
        for code in np.flatnonzero(np.isnat(times) & mark_used_codes(codes, len(times))):
            text, row = str(values[code].as_py()), int(np.argmax(codes == code))
            others = [self._arrays["close"]] if "close" in self._arrays else self._arrays.values()
            has_values = (other[row].as_py() not in (None, "") for other in others)
            if re.search(r"\d", text) and any(has_values):
                raise DataError(
                    f"{self._raw.format_row_location(row)}: {text[:40]!r} is not a date. Write it "
                    "as YYYY-MM-DD, or give its format with --date-format."
                )
        self._offsets = parse_utc_offsets(values)
        if self._is_side_table:
            times = localize_side_dates(times, self._offsets, self._timezone, self._log)
        return codes, times

    def _add_time_of_day(
        self, day_codes: Codes, days: Times, array: pa.ChunkedArray
    ) -> tuple[Codes, Times]:
        offset_codes, values = cells.dictionary_encode(array)
        day_offsets = self._offsets
        if np.isnat(parse_times_of_day(values[:100])).all():
            # Baostock repeats the date in its `time` column; an empty column adds nothing.
            codes, times = self._parse_dates(array)
            if not np.isnat(times).all():
                return codes, times
            self._offsets = day_offsets
            return day_codes, days
        self._offsets = None
        offsets = parse_times_of_day(values)
        codes, pairs = pd.factorize(day_codes.astype(np.int64) * len(offsets) + offset_codes)
        midnights = days.astype("datetime64[D]")[pairs // len(offsets)]
        return codes.astype(np.int32), midnights + offsets[pairs % len(offsets)]

    def _parse_times_from_paths(self) -> tuple[Codes, Times]:
        """With one file per day, the date may be in the path."""
        dates = list(map(parse_path_date, self._raw.files))
        if not dates or None in dates or "symbol" not in self._arrays:
            self._require_columns(["date"])
        return self._build_file_codes(), np.array(dates, "datetime64[ns]")

    def _pop_symbols(self, time_count: int) -> tuple[Codes, list[str]]:
        array = self._arrays.pop("symbol", None)
        if array is None:
            array = next((a for a in self._unnamed_arrays if _is_symbol_array(a, time_count)), None)
        if array is not None:
            codes, values = cells.dictionary_encode(array)
            symbols = list(map(cells.normalize_symbol, values.to_pylist()))
            if "issue" in self._vendor.aliases and "symbol" not in self._mapping.renamed:
                codes, symbols = self._append_issues(codes, symbols)
            return codes, ["" if symbol.lower() in _TOTAL_LABELS else symbol for symbol in symbols]
        max_file_rows = max(self._raw.row_counts or [self._row_count])
        if max_file_rows > 1.5 * time_count + 5 or time_count == 1 < self._row_count:
            self._require_columns(["symbol"])
        names = self._list_partition_symbols()
        names = names or list(map(parse_symbol_from_path, self._raw.files))
        return self._build_file_codes(), names or [conventions.DEFAULT_SYMBOL]

    def _append_issues(self, codes: Codes, companies: list[str]) -> tuple[Codes, list[str]]:
        """Compustat identifies a stock by its company and its issue, as in 001690.01."""
        if "issue" not in self._arrays:
            return codes, companies
        issue_codes, values = cells.dictionary_encode(self._arrays.pop("issue"))
        issues = list(map(cells.normalize_symbol, values.to_pylist()))
        pair_codes, pairs = pd.factorize(codes.astype(np.int64) * len(issues) + issue_codes)
        symbols = [f"{companies[p // len(issues)]}.{issues[p % len(issues)]}" for p in pairs]
        return pair_codes.astype(np.int32), symbols

    def _list_partition_symbols(self) -> list[str]:
        keys = get_heading_keys("symbol")
        values = [
            value
            for path in self._raw.files
            for heading, value in parse_partition_keys(path).items()
            if normalize_heading(heading) in keys
        ]
        return values if len(values) == len(self._raw.files) else []

    def _build_file_codes(self) -> Codes:
        row_counts = self._raw.row_counts or [self._row_count]
        return np.repeat(np.arange(len(row_counts), dtype=np.int32), row_counts)


def _is_date_text(text: str) -> bool:
    if re.fullmatch(r"\d{0,7}", text):
        return False
    is_year_last = re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d+.*", text) is not None
    return is_year_last or not np.isnat(parse_times(pa.array([text]))[0])


def _is_symbol_array(array: pa.ChunkedArray, time_count: int) -> bool:
    first = array[0].as_py()
    is_text = isinstance(first, str) and bool(first.strip())
    return is_text and len(cells.dictionary_encode(array)[1]) * time_count <= 4 * len(array)
