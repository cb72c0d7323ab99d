"""A compact signature of a run's development data, which locates a later change.

A content hash rejects a file that was only saved in another format or adjusted from another base
date. The signature accepts those, and names the symbol, field and date of any other change. For
each field it stores which cells have a value, a weighted sum per symbol and block of bars, and a
sum per day.
"""

import io
from collections.abc import Iterator, Mapping
from compression import zstd
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataChangedError
from goant.market.panel import Grid, Panel
from goant.market.rows import PRICE_FIELDS

_BLOCK_BARS = 32
# Distinct weights make the sum sensitive to the order of the values.
_WEIGHTS = np.linspace(1, 2, _BLOCK_BARS, dtype=np.float32)
# Bounds of the relative tolerance of a block sum: float32 rounding, and prices rounded to cents.
_MIN_TOLERANCE, _MAX_TOLERANCE = 2e-6, 3e-4
_TOLERANCE_PER_MEDIAN_ERROR = 8

type _Array = NDArray[Any]


def compute_signature(panel: Panel, library: Mapping[str, Grid]) -> bytes:
    """Serialize the signature of `panel` and of the `library` grids, which have its shape."""
    arrays: dict[str, Any] = {"times": panel.times, "symbols": np.array(panel.symbols)}
    for name, grid in _iter_grids(panel, library):
        values, is_valid = _fill_gaps(grid)
        block_sums = _sum_blocks(values)
        arrays[f"valid/{name}"] = np.packbits(is_valid, axis=0)
        arrays[f"blocks/{name}"] = block_sums
        arrays[f"days/{name}"] = _sum_days(panel, values, _get_magnitudes(block_sums))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return zstd.compress(buffer.getbuffer(), level=1)


def verify_signature(signature: bytes, panel: Panel, library: Mapping[str, Grid]) -> None:
    """Check that the data equals the signed data, up to rounding and one scale per symbol.

    Raises:
        DataChangedError: With the first difference found.
    """
    stored = np.load(io.BytesIO(zstd.decompress(signature)))
    grids = dict(_iter_grids(panel, library))
    stored_names = [key.removeprefix("days/") for key in stored if key.startswith("days/")]
    _require_same_items("the symbol", stored["symbols"], np.array(panel.symbols))
    _require_same_items("the date", stored["times"], panel.times)
    _require_same_items("the column", np.array(stored_names), np.array(list(grids)))
    price, factor = (
        _fit_scales(_sum_blocks(_fill_gaps(grids[name])[0]), stored[f"blocks/{name}"])
        for name in ("close", "adj_factor")
    )
    scales = dict.fromkeys(PRICE_FIELDS, (price,)) | {"adj_factor": (factor,)}
    # Another field is unscaled, a raw or adjusted price, or a share count.
    other_scales = (np.ones_like(price), price, price * factor, 1 / price, 1 / (price * factor))
    for name, grid in grids.items():
        candidates = np.array(scales.get(name, other_scales))
        if cell := _find_changed_cell(stored, name, panel, grid, candidates):
            day = panel.times[cell[0]].astype("datetime64[D]")
            raise DataChangedError(f"{name} of {panel.symbols[cell[1]]} on {day} is different")


def _find_changed_cell(
    stored: Mapping[str, _Array], name: str, panel: Panel, grid: Grid, candidate_scales: _Array
) -> tuple[int, int] | None:
    """Return the row and column of a changed cell in the earliest changed block."""
    values, is_valid = _fill_gaps(grid)
    was_valid = np.unpackbits(stored[f"valid/{name}"], axis=0, count=len(grid)).view(np.bool_)
    if len(changed_cells := np.argwhere(is_valid != was_valid)):
        return changed_cells[0, 0], changed_cells[0, 1]

    expected, actual = stored[f"blocks/{name}"], _sum_blocks(values)
    nearest = np.abs(candidate_scales - _fit_scales(actual, expected)).argmin(axis=0)
    scales = np.take_along_axis(candidate_scales, nearest[None], axis=0)[0]
    differences = np.abs(actual / scales - expected)
    errors = differences / np.maximum(_sum_blocks(np.abs(values)) / scales, 1e-30)
    median_errors = np.ma.median(np.ma.masked_where(expected == 0, errors), axis=0).filled(0)
    tolerances = (_TOLERANCE_PER_MEDIAN_ERROR * median_errors).clip(_MIN_TOLERANCE, _MAX_TOLERANCE)
    is_changed = errors > tolerances
    if not is_changed.any():
        return None

    block, magnitudes = int(is_changed.any(axis=1).argmax()), _get_magnitudes(expected)
    column = int(np.argmax(is_changed[block] * differences[block] / magnitudes))
    day_errors = np.abs(_sum_days(panel, values, magnitudes * scales) - stored[f"days/{name}"])
    rows = np.arange(block * _BLOCK_BARS, min((block + 1) * _BLOCK_BARS, len(grid)))
    days = np.searchsorted(_find_day_starts(panel), rows, side="right") - 1
    return int(rows[day_errors[days].argmax()]), column


def _iter_grids(panel: Panel, library: Mapping[str, Grid]) -> Iterator[tuple[str, Grid]]:
    """Yield unadjusted values, so that a change appears only in the column that has it."""
    adjustment = panel.trading.get("adj_factor", np.float32(1))
    for name, grid in panel.fields.items():
        unit = panel.vocabulary.fields.get(name)
        exponent = unit.price - unit.shares if unit else 0
        if name != "returns":  # It derives from `close`.
            yield name, grid / adjustment**exponent if exponent else grid
    is_gap = np.isnan(panel.fields["close"])
    yield from {**panel.trading, "adj_factor": np.where(is_gap, np.nan, adjustment)}.items()
    if panel.intraday_data:
        yield "the intraday data", panel.intraday_data.checksums
    yield "universe membership", panel.members.astype(np.float32)
    for name, codes in panel.groups.items():
        # Renumbered in order of appearance, since the order of categories depends on the format.
        yield name, pd.factorize(codes.ravel())[0].reshape(codes.shape).astype(np.float32)
    yield from ((f"{name} (library's values)", grid) for name, grid in library.items())


def _require_same_items(kind: str, expected: _Array, actual: _Array) -> None:
    for change, items in (
        ("is missing", np.setdiff1d(expected, actual)),
        ("was added", np.setdiff1d(actual, expected)),
    ):
        if len(items):
            is_time = items.dtype.kind == "M"
            item = np.datetime_as_string(items[0], unit="auto") if is_time else items[0]
            raise DataChangedError(f"{kind} {item} {change}")


def _fill_gaps(grid: Grid) -> tuple[Grid, NDArray[np.bool_]]:
    is_valid = np.isfinite(grid)
    return np.where(is_valid, grid, np.float32(0)), is_valid


def _sum_blocks(values: Grid) -> Grid:
    """Return the weighted sums, of shape (blocks, symbols)."""
    block_count, remainder = divmod(len(values), _BLOCK_BARS)
    split = block_count * _BLOCK_BARS
    blocks = values[:split].reshape(block_count, _BLOCK_BARS, values.shape[1])
    return np.vstack([_WEIGHTS @ blocks, _WEIGHTS[:remainder] @ values[split:]])


def _get_magnitudes(block_sums: Grid) -> Grid:
    magnitudes = np.abs(block_sums).max(axis=0)
    return np.where(magnitudes > 0, magnitudes, 1)


def _sum_days(panel: Panel, values: Grid, magnitudes: _Array) -> _Array:
    bar_sums = np.einsum("ts,s->t", values, 1 / magnitudes, dtype=np.float64)
    return np.add.reduceat(bar_sums, _find_day_starts(panel))


def _find_day_starts(panel: Panel) -> NDArray[np.intp]:
    days = panel.times.astype("datetime64[D]")
    return np.flatnonzero(np.append(True, days[1:] != days[:-1]))


def _fit_scales(actual: Grid, expected: Grid) -> _Array:
    """Return each symbol's median ratio of block sums, or 1 if it has no positive one."""
    scales = np.ma.median(np.ma.divide(actual.astype(np.float64), expected), axis=0).filled(1)
    return np.where(scales > 0, scales, 1)
