"""Restate joined per-share figures and share counts in the shares of each bar's date.

A figure is in the shares of the date that its table gives it, and is carried forward over splits.
After restatement it is raw like the prices beside it, so the panel adjusts both alike.
"""

import numpy as np

from goant.errors import DataError
from goant.formula.vocabulary import NONE, UNITS
from goant.market.findings import LoadLog
from goant.market.reading.conversion import UNDATED
from goant.market.reading.headings import normalize_heading
from goant.market.reading.side_layouts import PER_SHARE
from goant.market.rows import FloatArray, Mask, Rows, Times, floor_to_days
from goant.market.settings import DataSettings

# No heading contains whitespace once it is a column name.
_BASIS_SUFFIX = " stated on"


def get_declared_unit_name(name: str, settings: DataSettings) -> str | None:
    """Return the unit that `--field` gives to column `name`, in any letter case."""
    units = {normalize_heading(field): unit for field, unit in settings.field_units.items()}
    return units.get(normalize_heading(name))


def get_basis_column_name(name: str, settings: DataSettings) -> str | None:
    """Return the name of the temporary column of `name`'s dates, if a split affects its values."""
    if unit_name := get_declared_unit_name(name, settings):
        is_affected = not UNITS.get(unit_name, NONE).scale_free
    else:
        is_affected = PER_SHARE.fullmatch(normalize_heading(name)) is not None
    return name + _BASIS_SUFFIX if is_affected else None


def restate_per_share_columns(
    rows: Rows, development: Mask, settings: DataSettings, log: LoadLog
) -> Rows:
    """Restate each column that has a basis column, and drop the basis columns.

    Raises:
        DataError: If a column has no dates, and the development rows have a split or dividend.
    """
    basis_names = [name for name in rows.columns if name.endswith(_BASIS_SUFFIX)]
    for basis_name in basis_names if "adj_factor" in rows else ():
        name, dates = basis_name.removesuffix(_BASIS_SUFFIX), rows[basis_name]
        ratio = _compute_factor_ratio(rows, dates)
        is_stale = development & (np.abs(ratio - 1) > 1e-4) & ~np.isnan(rows[name])
        unit_name = get_declared_unit_name(name, settings)
        if unit_name is None:
            if is_stale.any():
                log.add_finding(
                    "per_share",
                    f"{name} is joined as given, and prices are adjusted for splits and dividends. "
                    f"If it is per share, use --field {name}:price, also with --write.",
                )
            continue
        if np.any(is_stale & (dates == UNDATED)):
            raise DataError(
                f"{name} has the unit {unit_name} but no date, so the splits that it includes are "
                f"unknown. Add an ann_date column, or use --field {name}:none to leave it as given."
            )
        unit = UNITS[unit_name]
        rows = rows.assign_columns(**{name: rows[name] * ratio ** (unit.price - unit.shares)})
        if is_stale.any():
            log.add_conversion(f"{name} restated for splits and dividends after its date")
    return rows.drop_columns(*basis_names)


def _compute_factor_ratio(rows: Rows, dates: Times) -> FloatArray:
    """Divide the factor on `dates`, or the symbol's first if that is later, by each bar's."""
    stride = len(rows.times) + 1
    offsets = rows.symbol_codes.astype(np.int64) * stride
    bar_counts = np.searchsorted(floor_to_days(rows.times), floor_to_days(dates), side="right")
    basis_rows = np.searchsorted(offsets + rows.time_codes, offsets + bar_counts) - 1
    first_rows = rows.repeat_by_symbol(rows.symbol_offsets[:-1])
    # An interval without a start has NaT, which sorts last.
    basis_rows = np.where(np.isnat(dates), first_rows, np.maximum(basis_rows, first_rows))
    factor = rows["adj_factor"].astype(np.float64, copy=False)
    return factor[basis_rows] / factor
