"""The rows of a sharded panel on which models are fitted.

They are evenly spaced whole cross-sections, and depend only on the panel's shape. A panel of up to
`MAX_TRAINING_CELLS` cells gives all of its rows, and so the model of an ordinary run.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from goant.engine.interpreter import Engine
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.labels import Labels, compute_labels
from goant.evaluation.measuring import Measurement
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel
from goant.market.sample_size import mark_scorable_bars
from goant.runs.sharding import stored_panel
from goant.runs.sharding.stored_panel import MEMBERS, StoredGrid, StoredPanel

MAX_TRAINING_CELLS = 1 << 21
_MIN_TRAINING_ROWS = 512


class ShardCaller(Protocol):
    def __call__(self, formulas: Sequence[Formula], method: str, *args: object) -> list[Any]: ...


class RowEngine(Engine):
    """An engine whose values come from `fetch_values`. Its panel has no intraday data."""

    def __init__(self, panel: Panel, fetch_values: Callable[[Formula], Grid]) -> None:
        self.panel, self._fetch_values = panel, fetch_values

    def values(self, formula: Formula) -> Grid:
        return self._fetch_values(formula)

    def prefetch_reductions(self, formulas: Iterable[Formula], threads: int = 1) -> None:
        pass


class TrainingSample(Evaluator):
    """Its signals, labels and members are those of the sampled rows; `evaluate` scores all rows."""

    def __init__(
        self, parent: Evaluator, panel: StoredPanel, labels: StoredGrid, call_shards: ShardCaller
    ) -> None:
        self._parent, self._stored_panel, self._call_shards = parent, panel, call_shards
        self.settings, self.library, self.first_row = parent.settings, {}, 0
        self.days, self.max_threads = parent.days, parent.max_threads
        bar_count, symbol_count = panel.shape
        max_count = max(MAX_TRAINING_CELLS // symbol_count, _MIN_TRAINING_ROWS)
        rows = np.arange(bar_count)
        if bar_count > max_count:
            # Stratified sampling: a fixed step could alias with an intraday or weekly cycle.
            rows = np.flatnonzero(panel.members.any(axis=1))
            rng, strata = np.random.default_rng(0), np.array_split(rows, min(max_count, len(rows)))
            rows = np.unique([*map(rng.choice, strata), bar_count - 1])
        self._rows, members = rows, panel.members[rows]
        # A fit reads only the names of the columns.
        empty_grid = np.broadcast_to(np.float32("nan"), members.shape)
        self.panel = stored_panel.assemble_panel(
            stored_panel.get_attributes(panel) | {"times": panel.times[rows]},
            dict.fromkeys(stored_panel.list_grids(panel), empty_grid) | {MEMBERS: members},
        )
        self.engine = RowEngine(self.panel, partial(_fetch_rows, call_shards, rows, False))
        self.labels = self._sample_labels(labels, self.settings.horizon)

    def compute_signal(self, formula: Formula) -> Grid:
        return _fetch_rows(self._call_shards, self._rows, True, formula)

    def compute_labels(self, horizon: int) -> Labels:
        settings = self.settings.model_copy(update={"horizon": horizon})
        [grid] = self._stored_panel.derive_grids(
            lambda group: {"labels": compute_labels(group, settings).values}
        ).values()
        return self._sample_labels(grid, horizon)

    @property
    def market_engine(self) -> Engine:
        """Its panel has one member, whose values are the means of the real members."""
        times = self._stored_panel.times
        panel = replace(self.panel, times=times, members=np.ones((len(times), 1), bool))

        def fetch_means(formula: Formula) -> Grid:
            means = self._call_shards([formula], "compute_member_means", formula)
            return np.concatenate(means)[:, None]

        return RowEngine(panel, fetch_means)

    def _measure_formula(self, unsigned: Formula, sign: int, *, is_screening: bool) -> Measurement:
        return self._parent._measure_formula(unsigned, sign, is_screening=is_screening)

    def _sample_labels(self, grid: StoredGrid, horizon: int) -> Labels:
        panel, span = self._stored_panel, self.settings.entry_lag + horizon
        scorable = mark_scorable_bars(panel.times, panel.closes_overnight, span)
        return Labels(grid[self._rows], scorable[self._rows], span)


def _fetch_rows(call_shards: ShardCaller, rows: Any, is_signal: bool, formula: Formula) -> Grid:
    return np.concatenate(call_shards([formula], "compute_rows", formula, rows, is_signal))
