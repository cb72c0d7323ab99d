"""Read a stray word in a custom numeric column of bars as a missing value, and report it."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from goant.errors import DataError
from goant.market.findings import LoadLog, format_count, split_by_window
from goant.market.reading import cells
from goant.market.reading.headings import normalize_heading
from goant.market.reading.text_layout import detect_decimal_mark
from goant.market.rows import Rows, is_categorical
from goant.market.settings import DataSettings


def clear_stray_words(rows: Rows, settings: DataSettings, log: LoadLog) -> Rows:
    """Parse each text column that is mostly numbers, unless `--field` declares it a group."""
    groups = (name for name, unit in settings.field_units.items() if unit == "group")
    group_keys = {"industry", *map(normalize_heading, groups)}
    for name, column in rows.columns.items():
        if not is_categorical(column) or normalize_heading(name) in group_keys:
            continue
        if not (is_word := cells.mark_stray_words(column)).any():
            continue
        texts = cells.clear_cells(pa.chunked_array([pa.array(column)]), is_word)
        decimal = detect_decimal_mark(Path(name), list(column.categories), ",")
        try:
            rows = rows.assign_columns(**{name: cells.parse_numbers(texts, decimal)})
        except cells.CellError:
            raise DataError(f"Column '{name}' mixes decimal points and commas. Use one.") from None
        time_codes, symbol_codes = rows.time_codes[is_word], rows.symbol_codes[is_word]
        words = Rows(rows.times, rows.symbols, time_codes, symbol_codes, {name: column[is_word]})
        log.deferred.append(partial(_report_words, log, words, name))
    return rows


def _report_words(log: LoadLog, words: Rows, name: str, holdout_start: np.datetime64) -> None:
    for window, indices in split_by_window(np.arange(len(words)), words.mark_before(holdout_start)):
        first = words.sort_indices(indices)[0]
        log.add_finding(
            "stray_words",
            f"Column '{name}' holds numbers, so its text in {format_count(len(indices), 'row')} is "
            f"read as missing, such as {words[name][first][:40]!r} for {words.format_row(first)}. "
            f"If the column is a classification, use --field {name}:group.",
            window,
        )
