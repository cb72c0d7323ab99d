"""How far `--label` looks ahead, and the removal of values that read past a panel's end.

No kernel is imported, so that `check` starts fast.
"""

from collections.abc import Collection

import numpy as np

from goant.errors import SettingsError
from goant.evaluation.settings import ScoringSettings
from goant.formula.label import compute_look_ahead, parse_label
from goant.formula.parser import bind_names
from goant.formula.tree import Formula
from goant.market.panel import Panel
from goant.market.targets import get_target_grids, replace_target_grids


def bind_label(
    settings: ScoringSettings,
    fields: Collection[str],
    groups: Collection[str],
    targets: Collection[str],
) -> tuple[Formula, int]:
    """Return the label with the data's column names, and the number of bars that it looks ahead.

    Raises:
        FormulaError: If it reads an unknown column.
        SettingsError: If it does not look ahead.
    """
    assert settings.label is not None
    label = bind_names(parse_label(settings.label), [*fields, *targets], groups)
    span = compute_look_ahead(label, targets, settings.entry_lag + settings.horizon)
    if span < 1 or not label.fields:
        raise SettingsError(
            f"label={settings.label!r} does not look ahead, so formulas could compute it. Use "
            "lead(x, bars), or a column of future values that is neither a standard field nor "
            "named by --field."
        )
    return label, span


def purge_targets(panel: Panel, settings: ScoringSettings) -> Panel:
    """Return `panel` without the values of target columns that may read later rows.

    Those are the last `entry_lag + horizon` rows of each symbol, and not only of the calendar: a
    column that was shifted by rows reaches across a suspension.
    """
    if not (targets := get_target_grids(panel)):
        return panel
    remaining_counts = np.cumsum(~np.isnan(panel.fields["close"][::-1]), axis=0, dtype=np.int32)
    is_realised = remaining_counts[::-1] > settings.entry_lag + settings.horizon
    purged = {name: np.where(is_realised, grid, np.nan) for name, grid in targets.items()}
    return replace_target_grids(panel, purged)
