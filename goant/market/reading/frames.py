"""Convert DataFrames to flat Arrow tables, and wide tables to long ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from goant.errors import DataError
from goant.market.reading.headings import normalize_heading
from goant.market.reading.raw_table import LEVEL_SEPARATOR, RawTable
from goant.market.reading.vendors import KNOWN_KEYS


def convert_frame_to_table(frame: pd.DataFrame) -> pa.Table:
    """Convert index levels to columns, and join two-level headings with `LEVEL_SEPARATOR`.

    Raises:
        DataError: If `frame` has more than two column levels.
    """
    if frame.columns.nlevels > 2:
        raise DataError("The DataFrame has over two column levels. Keep the field and the symbol.")
    names, arrays = [], []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name not in frame.columns and (name is not None or not _is_row_number_index(values)):
            names.append(f"__index_level_{level}__" if name is None else str(name))
            arrays.append(_convert_to_array(values))
    for heading, values in frame.items():
        levels = heading if isinstance(heading, tuple) else (heading,)
        names.append(LEVEL_SEPARATOR.join(str(label) for label in levels if label != ""))
        arrays.append(_convert_to_array(values))
    return pa.Table.from_arrays(arrays, names)


def _is_row_number_index(index: pd.Index) -> bool:
    """Distinguish row numbers from integer dates such as 20240131."""
    return index.dtype.kind in "iu" and (index.empty or index.min() < 19_000_000)


def _convert_to_array(values: Any) -> pa.Array:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp(how="end").floor("D")
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:
        return pa.array([None if pd.isna(value) is True else str(value) for value in values])


def split_wide_table(raw: RawTable) -> list[RawTable]:
    """Split a wide table into one long table per symbol. Return any other table unchanged."""
    table, names = raw.table, raw.table.schema.names
    pairs = {i: n.split(LEVEL_SEPARATOR, 1) for i, n in enumerate(names) if LEVEL_SEPARATOR in n}
    if not pairs:
        return [raw]
    known_counts = [
        len({normalize_heading(pair[level]) for pair in pairs.values()} & KNOWN_KEYS)
        for level in (0, 1)
    ]
    field_level = int(known_counts[1] > known_counts[0])
    shared = {name: table.column(index) for index, name in enumerate(names) if index not in pairs}
    by_symbol: dict[str, dict[str, pa.ChunkedArray]] = {}
    for index, pair in pairs.items():
        by_symbol.setdefault(pair[1 - field_level], {})[pair[field_level]] = table.column(index)
    codes = pa.array(np.zeros(len(table), np.int32))
    tables = []
    for symbol, fields in by_symbol.items():
        if not known_counts[field_level] or KNOWN_KEYS & set(map(normalize_heading, fields)):
            fields["symbol"] = pa.DictionaryArray.from_arrays(codes, [symbol])
            tables.append(replace(raw, table=pa.table(shared | fields)))
    return tables
