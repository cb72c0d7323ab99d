"""An `Evaluator` whose panel is divided among nodes by date."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.engine.alignment import count_history_bars
from goant.engine.arrays import Float64s, Int64s, copy_with_padding
from goant.errors import SettingsError
from goant.evaluation import trading
from goant.evaluation.descriptors import DescriptorCalculator
from goant.evaluation.evaluator import Evaluator, SignalFunction
from goant.evaluation.exposures import collect_exposures
from goant.evaluation.measuring import Measurement, build_measurement
from goant.evaluation.notes import build_scoring_notes
from goant.evaluation.residual import count_median_members, summarize_variances
from goant.evaluation.result import SignalScore
from goant.evaluation.scorer import WindowSummarizer
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.sketch import Sketcher
from goant.evaluation.spearman import RankBuffers
from goant.evaluation.targets import compute_scoring_labels
from goant.formula.tree import Formula
from goant.formula.warm_up import count_warm_up_bars
from goant.market.panel import Grid, Panel
from goant.market.sample_size import mark_scorable_bars
from goant.runs.jobs.backends import Backend
from goant.runs.sharding.placement import PlacedShard, ShardSet, call_shards
from goant.runs.sharding.planning import Window
from goant.runs.sharding.shard import LABELS, RowResults, ShardSpec
from goant.runs.sharding.stored_panel import StoredPanel, get_attributes, list_grids
from goant.runs.sharding.training import RowEngine, TrainingSample

# The styles of the neutral IC, and the trends of a ridge.
_STANDARD_WARM_UP_BARS = 64
_tokens = count()


class ShardedEvaluator(Evaluator):
    """It has the results of an `Evaluator`, but offers no whole grid of values or labels.

    `max_threads` is the number of formulas in progress, which keeps every node's threads busy.
    """

    panel: StoredPanel

    def __init__(
        self,
        backend: Backend,
        panel: StoredPanel,
        settings: ScoringSettings,
        *,
        max_threads: int,
        first_row: int = 0,
        shuffle_seed: int | None = None,
    ) -> None:
        self.panel, self.settings, self.first_row = panel, settings, first_row
        self.max_threads, self.library, self._shuffle_seed = max_threads, {}, shuffle_seed
        self.engine = RowEngine(panel, _reject_whole_grid)
        label_counts = np.zeros(len(panel.times), np.int64)

        def derive_grids(group: Panel) -> dict[str, Grid]:
            labels = compute_scoring_labels(group, settings, shuffle_seed).values
            label_counts[:] += (group.members & ~np.isnan(labels)).sum(axis=1)
            history = trading.compute_market_history(group, settings, shuffle_seed)
            return {LABELS: labels, **history._asdict()}

        self._derived_grids = grids = panel.derive_grids(derive_grids)
        self._summarizer = WindowSummarizer(panel, settings, first_row, label_counts[first_row:])
        self.days, day_starts = self._summarizer.days, self._summarizer.day_starts + first_row
        self.days_per_year = trading.compute_days_per_year(self.days)
        self._descriptors = DescriptorCalculator(grids["half_spread"], first_row, settings.horizon)  # type: ignore[arg-type]
        self._sketcher = Sketcher(panel.members[first_row:])
        exposures = collect_exposures(panel, settings, {}, first_row)
        formulas = (f for f in (*exposures.styles, *exposures.library) if isinstance(f, Formula))
        self._min_warm_up = max([_STANDARD_WARM_UP_BARS, *map(count_history_bars, formulas)])
        self.notes = build_scoring_notes(panel, settings, len(exposures.library))
        window = Window(
            day_starts, panel.shape[1], len(list_grids(panel)), [*panel.trading], settings
        )
        samples = self._descriptors.input_rows + first_row, self._sketcher.cells.astype(np.int64)
        create_spec = partial(_create_spec, panel, window, *samples)
        self.shards = ShardSet(backend, window, panel, grids, create_spec)

    def score_signals(
        self, compute: SignalFunction, formulas: Sequence[Formula]
    ) -> list[SignalScore | None]:
        results = self._call_shards(formulas, "score_signals", compute)
        return [
            None
            if any(ics is None for ics in row_ics)
            else self._summarizer.score_rows(np.concatenate(row_ics))
            for row_ics in zip(*results, strict=True)
        ]

    def select_training_rows(self) -> Evaluator:
        return TrainingSample(self, self.panel, self._derived_grids[LABELS], self._call_shards)

    def _call_shards(self, formulas: Sequence[Formula], method: str, *args: object) -> list[Any]:
        """Call a method of every shard, with enough warm-up for `formulas`."""
        return self.shards.run_operation(
            self._count_warm_up(formulas), lambda shards: call_shards(shards, method, *args)
        )

    def _count_warm_up(self, formulas: Sequence[Formula]) -> int:
        return max([self._min_warm_up, *map(count_history_bars, formulas)])

    def _measure_formula(self, unsigned: Formula, sign: int, *, is_screening: bool) -> Measurement:
        measure = partial(self._measure_on_shards, unsigned, sign, is_screening)
        return self.shards.run_operation(self._count_warm_up([unsigned]), measure)

    def _measure_on_shards(
        self, unsigned: Formula, sign: int, is_screening: bool, shards: Sequence[PlacedShard]
    ) -> Measurement:
        token, summarizer = None if is_screening else next(_tokens), self._summarizer
        parts = call_shards(shards, "rank_formula", unsigned, token)
        rows = RowResults(*map(np.concatenate, zip(*parts, strict=True)))
        statistics = summarizer.summarize_ic(rows.ic, sign)
        sign, daily_ic = statistics.sign, statistics.daily_ic
        ranks = RankBuffers(rows.cell_weights, rows.dispersion, rows.value_counts, rows.ic)
        coverage = summarizer.measure_coverage(ranks, daily_ic, count_warm_up_bars(unsigned))
        trading_metrics, sketch = np.empty(0), None
        if token is not None:
            totals = self._trade_weights(shards, token, sign)
            trading_metrics = trading.summarize_totals(
                self.panel, totals, summarizer.day_starts, self.days_per_year
            )
            sketch = self._sketcher.build_from_cells(rows.cell_weights, rows.dispersion, sign)
        axes = self._compute_descriptor(rows, ranks, unsigned.depth)
        explained = summarize_variances(rows.variances)
        return build_measurement(statistics, trading_metrics, axes, coverage, explained, sketch)

    def _trade_weights(self, shards: Sequence[PlacedShard], token: int, sign: int) -> Float64s:
        """Trade shard by shard, since a blocked order's position can last through any overlap."""
        totals, state = [], trading.allocate_state(self.panel.shape[1])
        for shard in shards:
            shard_totals, state = shard.host.submit("trade_weights", token, sign, state)()
            totals.append(shard_totals)
        return np.concatenate(totals)

    def _compute_descriptor(self, rows: RowResults, ranks: RankBuffers, depth: int) -> Float64s:
        input_rows = self._descriptors.input_rows
        indices = np.unique(input_rows, return_inverse=True)[1]
        weights = copy_with_padding(rows.sampled_weights[indices])
        ranks = ranks._replace(weights=weights, dispersion=rows.dispersion[input_rows])
        return self._descriptors.compute_from_input_rows(rows.sampled_values[indices], ranks, depth)


def _create_spec(
    panel: Panel,
    window: Window,
    sampled_rows: Int64s,
    sampled_cells: NDArray[np.int64],
    rows: range,
    warm_up: int,
) -> ShardSpec:
    """`sampled_cells` counts from the window's first row, and `sampled_rows` from the panel's."""
    settings, starts, symbol_count = window.settings, window.day_starts, window.symbol_count
    offset, lead_row = max(rows.start - warm_up, 0), max(rows.start - settings.horizon, starts[0])
    # An order of the last row fills `entry_lag` rows later, and is marked on the row after that.
    stop = rows.stop + settings.entry_lag + 1
    span = settings.entry_lag + settings.horizon
    cells = sampled_cells + starts[0] * symbol_count
    return ShardSpec(
        attributes=get_attributes(panel) | {"times": panel.times[offset:stop]},
        settings=settings,
        offset=offset,
        lead_row=int(lead_row),
        rows=rows,
        scorable=mark_scorable_bars(panel.times, panel.closes_overnight, span)[lead_row:stop],
        day_starts=starts[(starts >= rows.start) & (starts <= rows.stop)],
        sampled_rows=np.intersect1d(sampled_rows, np.arange(rows.start, rows.stop)),
        sampled_cells=cells[
            (cells >= rows.start * symbol_count) & (cells < rows.stop * symbol_count)
        ],
        median_members=count_median_members(panel.members),
    )


def _reject_whole_grid(formula: Formula) -> Grid:
    raise SettingsError("This command needs whole grids, so it cannot read a sharded panel.")
