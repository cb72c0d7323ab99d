"""The exposures to remove from a signal: library factors, groups and styles."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.errors import DataError, SettingsError
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import bind_names, parse
from goant.formula.tokens import suggest_name
from goant.formula.tree import Formula, make_field
from goant.market.panel import Grid, Panel

type Library = Mapping[str, Formula | Grid]

_STYLES = {"volatility": "ts_std(returns, 20)", "reversal": "ts_pct(close, 20)"}
_SIZE_COLUMNS = ("market_cap", "market_value", "float_mv", "circ_mv", "total_mv")


class Exposures(NamedTuple):
    groups: list[NDArray[np.int32]]
    styles: list[Formula]
    library: list[Formula | Grid]


def list_exposure_columns(settings: ScoringSettings) -> tuple[str, ...]:
    """Return the columns to load for `settings`, if the data has them."""
    names = [*settings.neutralize, *(_SIZE_COLUMNS if "size" in settings.neutralize else ())]
    for formula in map(parse, settings.library_formulas):
        names += [*formula.fields, *formula.groups]
    return tuple(dict.fromkeys(names))


def get_style_formula(panel: Panel, name: str) -> Formula:
    """Return the column `name`, else that style's formula. Ranks make a logarithm unnecessary.

    Raises:
        DataError: If `name` is "size" and the data has no market value, amount or volume.
        SettingsError: If `name` is neither a column nor a style.
    """
    if name in panel.fields:
        return make_field(name)
    if name == "size":
        for column in _SIZE_COLUMNS:
            if column in panel.fields:
                return make_field(column)
        if "amount" not in panel.fields and "volume" not in panel.fields:
            raise DataError("A proxy for size needs amount or volume. Add a column named size.")
        traded_value = "close * volume" if "volume" in panel.fields else "amount"
        return parse(f"ts_mean({traded_value}, 20)")
    if name in _STYLES:
        return parse(_STYLES[name])
    hint = suggest_name(name, [*panel.groups, "size", *_STYLES, *panel.fields])
    requirement = "neutralize must name a column, size, volatility or reversal"
    raise SettingsError(f"{requirement}; got '{name}'. {hint}".strip())


def collect_exposures(
    panel: Panel, settings: ScoringSettings, library: Library, first_row: int
) -> Exposures:
    """Return the exposures of `settings` and `library`.

    Raises:
        DataError: If a library grid has the wrong shape, or no value from `first_row` on.
    """
    for name, factor in library.items():
        if isinstance(factor, Formula):
            continue
        if factor.shape != panel.shape:
            raise DataError(f"The library's '{name}' has shape {factor.shape}, not {panel.shape}.")
        if not (np.isfinite(factor[first_row:]) & panel.members[first_row:]).any():
            first_date = panel.times[first_row].astype("M8[D]")
            raise DataError(
                f"The library's '{name}' has no value from {first_date} on for any member. "
                "Give values for the data's dates and symbols."
            )
    names = dict.fromkeys(settings.neutralize)
    formulas = [bind_names(parse(t), panel.fields, panel.groups) for t in settings.library_formulas]
    return Exposures(
        [panel.groups[name] for name in names if name in panel.groups],
        [get_style_formula(panel, name) for name in names if name not in panel.groups],
        [*formulas, *library.values()],
    )
