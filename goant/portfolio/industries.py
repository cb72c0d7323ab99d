"""Each stock's industry on each bar, for the risk model and the industry limits."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import SettingsError
from goant.market.loading import Market
from goant.market.panel import Panel
from goant.market.reading.headings import normalize_heading
from goant.market.rows import is_categorical
from goant.market.symbols import format_suggestion
from goant.search.settings import INDUSTRY_COLUMNS

UNKNOWN_INDUSTRY = "(unknown)"


class Industries(NamedTuple):
    """`codes` (times, symbols) indexes `names`, which start with `UNKNOWN_INDUSTRY`."""

    codes: NDArray[np.int32]
    names: tuple[str, ...]


def build_industries(market: Market, panel: Panel, column: str | None = None) -> Industries | None:
    """Return the industries of a panel of `market`, carried over gaps, or None if it has none.

    They are not part of the panel, whose content identifies a run's data.

    Args:
        column: The column to use. Default: `industry`, else `sector`.

    Raises:
        SettingsError: If `column` is not in the data.
    """
    rows = market.rows
    columns = {normalize_heading(name): name for name in rows.columns}
    keys = [normalize_heading(column)] if column else INDUSTRY_COLUMNS
    name = next((columns[key] for key in keys if key in columns), None)
    if name is None and column:
        raise SettingsError(
            f"industry_column must be a column of the data; got {column!r}."
            f"{format_suggestion(column, rows.columns)}"
        )
    if name is None:
        return None
    values = rows[name] if is_categorical(rows[name]) else pd.Categorical(rows[name])
    names = np.array([str(category) for category in values.categories], str)
    sorted_codes = np.append(np.argsort(np.argsort(names)) + 1, 0).astype(np.int32)
    # The extra row and column receive the table's rows that are outside the panel.
    codes = np.zeros(np.add(panel.shape, 1), np.int32)
    row_indices = pd.Index(panel.times).get_indexer(rows.times)[rows.time_codes]
    column_indices = pd.Index(panel.symbols).get_indexer(rows.symbols)[rows.symbol_codes]
    codes[row_indices, column_indices] = sorted_codes[values.codes]
    codes = codes[:-1, :-1].copy()
    for row in range(1, len(codes)):
        np.copyto(codes[row], codes[row - 1], where=codes[row] == 0)
    return Industries(codes, (UNKNOWN_INDUSTRY, *sorted(names.tolist())))
