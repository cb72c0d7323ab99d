"""The signals that a model combines. This module reads no label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from goant.compilation import compiled
from goant.engine.alignment import AlignedEngine, count_history_bars
from goant.engine.interpreter import Engine
from goant.evaluation.exposures import Library, collect_exposures
from goant.evaluation.residual import Neutralizer, count_median_members
from goant.evaluation.settings import ScoringSettings
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel

# A smaller saving does not repay a new engine and its exposures.
_MAX_NARROWED_SHARE = 0.8


class SignalSource(Protocol):
    """An `Evaluator`, or `Signals` where there are no labels."""

    panel: Panel
    engine: Engine
    settings: ScoringSettings

    @property
    def library(self) -> Library: ...

    def compute_signal(self, formula: Formula) -> Grid: ...


class Signals:
    """Computes the signals that an evaluator with `settings` would score, without labels.

    `library` has (times, symbols) values to remove as well. Each needs a value from `first_row` on.
    If `panel` is the part of `parent`'s from row `offset` on, its signals have the same bits.
    """

    def __init__(
        self,
        panel: Panel,
        settings: ScoringSettings,
        library: Library | None = None,
        first_row: int = 0,
        *,
        parent: SignalSource | None = None,
        offset: int = 0,
    ) -> None:
        self.panel, self.settings, self.library = panel, settings, library or {}
        self.engine: Engine = AlignedEngine(panel, offset + (parent.engine.offset if parent else 0))
        exposures = collect_exposures(panel, settings, self.library, first_row)
        median_members = count_median_members(parent.panel.members) if parent else 0
        self._neutralizer = Neutralizer(self.engine, exposures, median_members)

    def compute_signal(self, formula: Formula) -> Grid:
        return self._neutralizer.compute_residual(self.engine.values(formula))[0]


def slice_panel(panel: Panel, start: int, stop: int) -> Panel:
    """Return a view of the rows from `start` to `stop`."""
    tables: dict[str, Any] = {
        name: {key: grid[start:stop] for key, grid in getattr(panel, name).items()}
        for name in ("fields", "groups", "trading")
    }
    rows = slice(start, stop)
    return replace(panel, times=panel.times[rows], members=panel.members[rows], **tables)


def slice_source(source: SignalSource, start: int, stop: int) -> Signals:
    """Return the signals of the rows from `start` to `stop`, without earlier history."""
    library = _slice_library(source.library, start, stop)
    return Signals(slice_panel(source.panel, start, stop), source.settings, library)


def narrow_source(
    source: SignalSource, formulas: Sequence[Formula], start: int, stop: int
) -> tuple[SignalSource, slice]:
    """Return a source that computes little more than the rows from `start` to `stop`.

    Returns:
        The source, and the rows in which it has the same signals of `formulas`.
    """
    exposures = collect_exposures(source.panel, source.settings, source.library, 0)
    needed = [
        f for f in (*formulas, *exposures.styles, *exposures.library) if isinstance(f, Formula)
    ]
    offset = max(start - max(map(count_history_bars, needed)), 0)
    library = _slice_library(source.library, offset, stop)
    has_empty_factor = any(
        not (np.isfinite(grid) & source.panel.members[offset:stop]).any()
        for grid in library.values()
        if not isinstance(grid, Formula)
    )
    if has_empty_factor or stop - offset > _MAX_NARROWED_SHARE * len(source.panel.times):
        return source, slice(start, stop)
    panel = slice_panel(source.panel, offset, stop)
    narrowed = Signals(panel, source.settings, library, parent=source, offset=offset)
    return narrowed, slice(start - offset, stop - offset)


def _slice_library(library: Library, start: int, stop: int) -> Library:
    return {
        name: factor if isinstance(factor, Formula) else factor[start:stop]
        for name, factor in library.items()
    }


@compiled
def add_weighted_ranks(total: Grid, ranks: Grid, weights: np.ndarray) -> None:
    """Add `ranks` times each row's weight to `total`. A cell is NaN until a value is added."""
    for t in range(total.shape[0]):
        weight = np.float32(weights[t])
        for j in range(total.shape[1]):
            current = total[t, j] if total[t, j] == total[t, j] else np.float32(0)
            updated = current + weight * ranks[t, j]
            total[t, j] = updated if updated == updated else total[t, j]
