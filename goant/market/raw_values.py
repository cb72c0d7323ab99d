"""Restore raw prices and volume where a vendor has adjusted them."""

import numpy as np

from goant.market.findings import LoadLog
from goant.market.rows import PRICE_FIELDS, FloatArray, Mask, Rows, shift_within_symbol

_RAW_PRICE_COLUMNS = (*PRICE_FIELDS, "vwap", "prev_close", "limit_up", "limit_down")
# Below this volume, float32 distinguishes an integer share count from an adjusted one.
_MAX_EXACT_VOLUME = 2**23
# The bars on each side of a split whose volumes are compared.
_COMPARED_BARS = 20


def remove_applied_factor(rows: Rows, factor: FloatArray, development: Mask, log: LoadLog) -> Rows:
    """Divide out a `factor` that the prices already include."""
    log.add_conversion("raw prices are the stored prices divided by their factor")
    rows = rows.assign_columns(**{n: rows[n] / factor for n in _RAW_PRICE_COLUMNS if n in rows})
    if _is_volume_adjusted(rows, factor, development & (np.abs(factor - 1) > 0.05)):
        log.add_conversion("raw volume is the stored volume times the factor")
        rows = rows.assign_columns(volume=rows["volume"] * factor)
    return rows


def _is_volume_adjusted(rows: Rows, factor: FloatArray, sample: Mask) -> bool:
    """Qlib and JoinQuant divide volume by the factor, but some data in their formats does not."""
    volume = rows["volume"][sample]
    if rows.has_values("amount", sample):
        exponent = np.log10(rows["amount"][sample] / (volume * rows["close"][sample]))
        candidates = (exponent - np.log10(factor[sample]), exponent)
        adjusted_error, raw_error = (np.nanmedian(np.abs(e - np.round(e))) for e in candidates)
        return bool(adjusted_error < raw_error)
    exact = volume[volume < _MAX_EXACT_VOLUME]
    return not len(exact) or bool(np.mean(exact == np.round(exact)) < 0.9)


def restore_raw_volume(rows: Rows, development: Mask, log: LoadLog) -> Rows:
    """Divide volume by all later splits in `adj_factor`, unless its level moves with them.

    Other sources share the headings of the layout that declares adjusted volume, hence the test.
    Holdout splits are divided out too, since the vendor's development volume already reveals them.
    """
    steps = rows["adj_factor"] / shift_within_symbol(rows["adj_factor"], rows.symbol_starts)
    quarters = 4 * np.maximum(steps, 1 / steps)
    # Unlike a dividend or a spin-off, a split is a whole number of quarters, from 5-for-4.
    splits = np.flatnonzero((quarters > 4.5) & (np.abs(np.round(quarters) / quarters - 1) < 0.005))
    sample = splits[development[splits]] if development[splits].any() else splits
    codes = rows.symbol_codes[sample, None]
    neighbors = sample[:, None] + np.arange(-_COMPARED_BARS, _COMPARED_BARS)
    neighbors = neighbors.clip(rows.symbol_offsets[codes], rows.symbol_offsets[codes + 1] - 1)
    before, after = np.hsplit(np.log(rows["volume"][neighbors]), 2)
    shifts, sizes = np.median(after, axis=1) - np.median(before, axis=1), np.log(steps[sample])
    if np.nansum(shifts * sizes) >= 0.5 * np.sum(sizes**2):
        return rows
    volume = rows["volume"].copy()
    for index in splits:
        volume[rows.symbol_offsets[rows.symbol_codes[index]] : index] /= steps[index]
    if development[splits].any():
        log.add_conversion("raw volume is the vendor's volume divided by the later splits")
    return rows.assign_columns(volume=volume)
