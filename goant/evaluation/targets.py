"""The user's own target, `--label`. It replaces forward returns in ICs and in fitting only."""

from dataclasses import replace

import numpy as np

from goant.engine.interpreter import Engine
from goant.errors import DataError
from goant.evaluation.labels import Labels, compute_labels, find_session_ends
from goant.evaluation.purging import bind_label, purge_targets
from goant.evaluation.settings import ScoringSettings
from goant.formula.label import is_lead
from goant.formula.tree import Formula, make_field
from goant.market.panel import Grid, Panel
from goant.market.targets import get_target_grids

# The length of a block of rows that share a random sign, in label overlaps.
_SHUFFLED_BLOCK_OVERLAPS = 4


def compute_scoring_labels(
    panel: Panel, settings: ScoringSettings, shuffle_seed: int | None = None
) -> Labels:
    """Return the values of `settings.label`, or the forward returns if it is not set.

    `scorable` is always that of the forward returns, since it limits the simulated trades.

    Raises:
        GoAntError: If the label reads an unknown column, does not look ahead or has no value.
    """
    returns = compute_labels(panel, settings, shuffle_seed)
    if settings.label is None:
        return returns
    targets = get_target_grids(purge_targets(panel, settings))
    label, span = bind_label(settings, panel.fields, panel.groups, targets)
    fields = {**panel.fields, **targets}
    engine = Engine(replace(panel, fields=fields), cache_bytes=0)
    values = engine.values(_materialize_leads(label, engine, fields)).copy()
    values[np.arange(len(values)) >= find_session_ends(panel) - span] = np.nan
    if np.isnan(values[panel.members]).all():
        limit = "a session" if panel.closes_overnight else "the data"
        raise DataError(
            f"label={settings.label!r} has no value for any member. It looks {span} bars ahead, "
            f"which must stay inside {limit}."
        )
    if shuffle_seed is not None:
        block_rows = _SHUFFLED_BLOCK_OVERLAPS * settings.label_overlap
        signs = np.random.default_rng(shuffle_seed).choice([-1, 1], len(values) // block_rows + 1)
        values *= signs.repeat(block_rows)[: len(values), None]
    values.flags.writeable = False
    return Labels(values, returns.scorable, span)


def _materialize_leads(node: Formula, engine: Engine, fields: dict[str, Grid]) -> Formula:
    """Return `node` with each lead replaced by a new entry of `fields`, which `engine` reads."""
    if not node.args:
        return node
    args = [_materialize_leads(arg, engine, fields) for arg in node.args]
    if not is_lead(node):
        return node.replace_args(args)
    later_rows = engine.values(args[0])[-node.window :]
    grid = np.full(engine.panel.shape, np.nan, np.float32)
    grid[: len(later_rows)] = later_rows
    fields[node.text] = grid
    return make_field(node.text)
