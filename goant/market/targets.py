"""The columns that `--label` reads, and that no feature may.

A column that is neither a standard field nor declared with `--field` may hold the future. It is
stored in `Panel.trading`, where formulas cannot reach it.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from goant.errors import DataError, SettingsError
from goant.formula.label import list_target_columns, parse_label
from goant.market.loading import DataSource, Market, load_market
from goant.market.panel import Grid, Panel
from goant.market.point_in_time import PointInTimeJoin
from goant.market.reading.headings import normalize_heading
from goant.market.rows import Column, is_categorical, is_numeric
from goant.market.settings import DataSettings

_PREFIX = "label:"


def load_labelled_market(
    source: DataSource,
    settings: DataSettings,
    label: str | None,
    *,
    extra_columns: Collection[str] = (),
    all_columns: bool = False,
) -> Market:
    """Like `load_market`, with the columns of `label`. Its targets are hidden from formulas.

    Raises:
        SettingsError: If a target is among `extra_columns`, or is the universe.
        DataError: If a target holds text.
    """
    if label is None:
        return load_market(source, settings, extra_columns=extra_columns, all_columns=all_columns)
    formula = parse_label(label)
    columns = (*extra_columns, *formula.fields, *formula.groups)
    market = load_market(source, settings, extra_columns=columns, all_columns=all_columns)
    rows, schema = market.rows, market.schema
    targets = [name for name in list_target_columns(formula, schema.units) if name in rows]
    feature_keys = set(map(normalize_heading, (*extra_columns, settings.universe or "all")))
    for name in targets:
        if normalize_heading(name) in feature_keys:
            raise SettingsError(
                f"'{name}' is read by --label, so it may hold the future: no formula, library, "
                "--neutralize or --universe can read it. If its values are known on their own "
                f"date, declare it with --field {name}:UNIT."
            )
        if is_categorical(rows[name]):
            raise DataError(f"--label needs numbers, but the column '{name}' holds text.")
    aliases = {_PREFIX + name: _get_target_column(market, name) for name in targets}
    fields = tuple(name for name in schema.fields if name not in targets)
    schema = replace(schema, fields=fields, trading=(*schema.trading, *aliases))
    return replace(market, rows=rows.assign_columns(**aliases), schema=schema)


def _get_target_column(market: Market, name: str) -> Column:
    """Return a column without the values that a join carried forward, which describe the past."""
    rows, side_table = market.rows, market.joined_tables.get(name)
    if side_table is None or not is_numeric(rows[name]):
        return rows[name]
    join = PointInTimeJoin(rows, side_table.rows)
    matches = join.match_column(name, side_table.rows[name], market.schema.intraday, True)
    return np.where(matches >= 0, rows[name], np.nan)


def get_target_grids(panel: Panel) -> dict[str, Grid]:
    """Return the values of each target column, by its name in the label."""
    trading = panel.trading
    return {
        name.removeprefix(_PREFIX): trading[name] for name in trading if name.startswith(_PREFIX)
    }


def replace_target_grids(panel: Panel, grids: dict[str, Grid]) -> Panel:
    aliases = {_PREFIX + name: grid for name, grid in grids.items()}
    return replace(panel, trading={**panel.trading, **aliases})
