"""The role of each column of a clean table: field, group, universe or trading input."""

import re
from collections.abc import Iterable

import numpy as np

from goant.errors import DataError, SettingsError
from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, UNITS, Unit
from goant.market.books.fields import FIELD_UNITS, MINED_FIELDS
from goant.market.reading.headings import normalize_heading
from goant.market.rows import PRICE_FIELDS, Mask, Rows, is_categorical, is_numeric
from goant.market.symbols import format_suggestion

CONTRACT_FIELDS = dict.fromkeys(PRICE_FIELDS, PRICE) | {"volume": SHARES, "amount": MONEY}
CONTRACT_FIELDS |= {"vwap": PRICE, "returns": NONE, "turnover": NONE}
PROFILE_COLUMNS = ("lot_size", "borrow_rate", "is_shortable")
_TRADING_COLUMN = re.compile(
    r"adj_factor|limit_(up|down)|is_st|half_spread|(bid|ask)_(cost|value)\d+"
)


def is_trading_column(name: str) -> bool:
    """Return whether column `name` belongs in `Panel.trading`."""
    return name in PROFILE_COLUMNS or _TRADING_COLUMN.fullmatch(name) is not None


def get_default_fields(rows: Rows) -> dict[str, Unit]:
    """Return the fields that the miner uses without `--field`, present in `rows` or not."""
    return CONTRACT_FIELDS | (MINED_FIELDS if "half_spread" in rows else {})


def get_known_units(rows: Rows) -> dict[str, Unit]:
    """Return the units of the columns that `adj_factor` adjusts without `--field`."""
    return CONTRACT_FIELDS | {"prev_close": PRICE} | (FIELD_UNITS if "half_spread" in rows else {})


def add_column_aliases(rows: Rows, requested_names: Iterable[str]) -> Rows:
    """Alias each requested name to the one custom column that matches it but for case or spaces."""
    known = get_known_units(rows)
    custom = [name for name in rows.columns if name not in known and not is_trading_column(name)]
    for name in requested_names:
        if name not in rows:
            matches = [c for c in custom if normalize_heading(c) == normalize_heading(name)]
            if len(matches) == 1:
                rows = rows.assign_columns(**{name: rows[matches[0]]})
    return rows


def parse_field_specs(specs: Iterable[str], rows: Rows) -> tuple[dict[str, Unit], tuple[str, ...]]:
    """Return the field units and the group names that `--field NAME:UNIT` settings declare."""
    units: dict[str, Unit] = {}
    groups: set[str] = set()
    for spec in specs:
        name, _, unit = spec.rpartition(":")
        if not name or (unit != "group" and unit not in UNITS):
            raise SettingsError(
                f"--field {spec} needs the form NAME:UNIT, with one of the units "
                f"{', '.join(UNITS)} or group."
            )
        if name == "adj_factor":
            raise SettingsError("adj_factor cannot be mined: its level can reveal later splits.")
        _require_column(rows, name, "--field")
        if not name.isidentifier():
            raise SettingsError(
                f"A formula cannot name '{name}'. Rename it with --column 'NEW_NAME={name}'."
            )
        if unit == "group":
            groups.add(name)
        elif is_categorical(rows[name]):
            raise DataError(f"Column '{name}' holds text. To group by it, use {name}:group.")
        else:
            units[name] = UNITS[unit]
    return dict(sorted(units.items())), tuple(sorted(groups))


def mark_members(rows: Rows, universe: str | None) -> Mask:
    if universe is None or universe == "all":
        return np.ones(len(rows), bool)
    _require_column(rows, universe, "--universe")
    column = rows[universe]
    if is_numeric(column) and np.isin(column[~np.isnan(column)], (0, 1)).all():
        return column == 1
    if is_numeric(column) or is_categorical(column):
        raise DataError(f"--universe needs a true/false or 1/0 column, and '{universe}' is not.")
    return column


def list_universe_columns(rows: Rows) -> tuple[str, ...]:
    return tuple(name for name in rows.columns if name.lower().startswith("in_"))


def _require_column(rows: Rows, name: str, option: str) -> None:
    if name not in rows:
        raise DataError(
            f"{option} names '{name}', which is not a column."
            f"{format_suggestion(name, rows.columns)} The data has: {', '.join(rows.columns)}."
        )
