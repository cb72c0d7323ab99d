"""Concatenate the rows of files whose columns differ."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from goant.market.reading.cells import normalize_symbol
from goant.market.rows import Column, Rows, is_categorical, is_numeric, remap_codes


def concatenate_rows(parts: list[Rows]) -> Rows:
    """Concatenate `parts`, padding absent columns. The list is emptied to release memory."""
    if len(parts) == 1:
        return parts[0]
    times = np.unique(np.concatenate([part.times for part in parts]))
    symbols = pd.Index(list(dict.fromkeys(symbol for part in parts for symbol in part.symbols)))
    time_codes = [remap_codes(p.time_codes, np.searchsorted(times, p.times)) for p in parts]
    symbol_codes = [remap_codes(p.symbol_codes, symbols.get_indexer([*p.symbols])) for p in parts]
    names = dict.fromkeys(name for part in parts for name in part.columns)
    row_counts = [len(part) for part in parts]
    part_columns = [dict(part.columns) for part in parts]
    parts.clear()
    columns = {
        name: _concatenate_chunks([part.pop(name, None) for part in part_columns], row_counts)
        for name in names
    }
    return Rows(times, tuple(symbols), np.hstack(time_codes), np.hstack(symbol_codes), columns)


def _concatenate_chunks(chunks: Sequence[Column | None], row_counts: Sequence[int]) -> Column:
    if all(chunk is None or getattr(chunk, "dtype", None) == np.bool_ for chunk in chunks):
        missing: object = False
    elif any(chunk is not None and chunk.dtype.kind == "M" for chunk in chunks):
        missing = np.datetime64("NaT", "ns")
    else:
        missing = np.float32("nan")
    padded = [
        np.full(row_count, missing) if chunk is None else chunk
        for chunk, row_count in zip(chunks, row_counts, strict=True)
    ]
    if not any(map(is_categorical, padded)):
        return np.concatenate(padded)
    categoricals = list(map(_convert_to_categorical, padded))
    categories = sorted({category for chunk in categoricals for category in chunk.categories})
    codes = [chunk.set_categories(categories).codes for chunk in categoricals]
    return pd.Categorical.from_codes(np.concatenate(codes), categories)


def _convert_to_categorical(column: Column) -> pd.Categorical:
    if is_categorical(column):
        return column
    return pd.Categorical(column).rename_categories(normalize_symbol if is_numeric(column) else str)
