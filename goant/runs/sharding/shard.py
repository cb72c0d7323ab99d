"""One node's block of dates. Every result of a row has the bits of the whole panel's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from goant.engine.alignment import AlignedEngine
from goant.engine.arrays import Float32s, Float64s, Int64s, Mask, copy_with_padding
from goant.evaluation.evaluator import SignalFunction, get_sign
from goant.evaluation.exposures import Library, collect_exposures
from goant.evaluation.residual import Neutralizer
from goant.evaluation.scorer import Ranker
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.trading import MarketHistory, Trader
from goant.formula.tree import Formula
from goant.market.panel import Grid
from goant.models.signals import slice_panel
from goant.models.trends import compute_member_means
from goant.runs.sharding.planning import CACHE_BYTES
from goant.runs.sharding.stored_panel import GridKey, assemble_panel

LABELS = "labels"


class ShardSpec(NamedTuple):
    """All row numbers are those of the whole panel.

    Attributes:
        attributes: The arguments of `Panel`, for the rows from `offset` on.
        lead_row: The first row whose weights are still held on the first of `rows`. The derived
            grids and `scorable` start there.
        day_starts: The first row of each day of `rows`, and then its end.
        sampled_rows, sampled_cells: The descriptor's rows and the sketch's cells within `rows`.
        median_members: That of the whole panel.
    """

    attributes: Mapping[str, Any]
    settings: ScoringSettings
    offset: int
    lead_row: int
    rows: range
    scorable: Mask
    day_starts: Int64s
    sampled_rows: Int64s
    sampled_cells: Int64s
    median_members: float


class RowResults(NamedTuple):
    """A formula's results. The first four have one entry for each row of a shard."""

    ic: Float64s
    dispersion: Float32s
    value_counts: Int64s
    variances: Float64s
    sampled_values: Grid
    sampled_weights: Grid
    cell_weights: Float32s


class Shard:
    """A thread-safe `SignalSource`. It receives its grids one at a time, and is then built."""

    def __init__(self) -> None:
        self.library: Library = {}
        self._grids: dict[GridKey, NDArray[Any]] = {}
        self._weights: dict[int, Grid] = {}

    def store_grid(self, key: GridKey, grid: NDArray[Any]) -> None:
        self._grids[key] = grid.copy()  # The argument may be in memory that Ray needs back.

    def build(self, spec: ShardSpec) -> None:
        grids, self._grids = self._grids, {}
        self._spec, self.settings = spec, spec.settings
        self.panel = panel = assemble_panel(spec.attributes, grids)
        self.engine = AlignedEngine(panel, spec.offset, CACHE_BYTES)
        self._ranked_rows = slice(spec.lead_row - spec.offset, spec.rows.stop - spec.offset)
        self._own_rows = slice(spec.rows.start - spec.offset, spec.rows.stop - spec.offset)
        # The same rows, in the buffers of the ranks.
        self._own_ranks = slice(spec.rows.start - spec.lead_row, spec.rows.stop - spec.lead_row)
        members = panel.members[self._ranked_rows].copy()
        members[0, 0] |= not members.any()  # A layout needs a member, and one has no rank.
        self._ranker = Ranker(grids.pop(GridKey("", LABELS))[: len(members)], members)
        history = MarketHistory(*(grids.pop(GridKey("", name)) for name in MarketHistory._fields))
        traded_panel = slice_panel(panel, self._ranked_rows.start, len(panel.times))
        self._trader = Trader(traded_panel, spec.settings, 0, spec.scorable, history)
        del history
        exposures = collect_exposures(panel, spec.settings, {}, 0)
        self._neutralizer = Neutralizer(self.engine, exposures, spec.median_members)

    def fit_benchmark(self, state: Grid) -> Grid:
        """Continue the benchmark from the previous shard's `state`, and return the new one."""
        members, state = self.panel.members[self._ranked_rows], state.copy()
        self._trader.fit_benchmark(members, self._own_ranks.start, state)
        return state

    def rank_formula(self, unsigned: Formula, token: int | None) -> RowResults:
        """Rank a formula. With a `token`, keep its weights until `trade_weights` is called."""
        spec, symbol_count = self._spec, self.panel.shape[1]
        values, variances = self._neutralizer.compute_row_variances(self.engine.values(unsigned))
        with self._ranker.rank_signal(values[self._ranked_rows], with_weights=True) as ranks:
            weights = ranks.weights[: self._own_ranks.stop * symbol_count]
            if token is not None:
                self._weights[token] = copy_with_padding(weights)
            return RowResults(
                ranks.ic[self._own_ranks].copy(),
                ranks.dispersion[self._own_ranks].copy(),
                ranks.value_counts[self._own_ranks].copy(),
                variances[self._own_rows],
                values[spec.sampled_rows - spec.offset],
                weights.reshape(-1, symbol_count)[spec.sampled_rows - spec.lead_row],
                weights[spec.sampled_cells - spec.lead_row * symbol_count],
            )

    def trade_weights(self, token: int, sign: int, state: Grid) -> tuple[Float64s, Grid]:
        """Continue from the previous shard's positions. Return each day's totals and the state."""
        starts, state = self._spec.day_starts - self._spec.lead_row, state.copy()
        return self._trader.simulate_periods(self._weights.pop(token), sign, starts, state), state

    def compute_signal(self, formula: Formula) -> Grid:
        values, _ = self._neutralizer.compute_residual(self.engine.values(formula.unsigned))
        return values if get_sign(formula) > 0 else -values

    def compute_rows(self, formula: Formula, rows: Int64s, is_signal: bool) -> Grid:
        """Return the formula's signal or its plain values, on those of `rows` that are scored."""
        values = self.compute_signal(formula) if is_signal else self.engine.values(formula)
        own_rows = rows[(rows >= self._spec.rows.start) & (rows < self._spec.rows.stop)]
        return values[own_rows - self._spec.offset]

    def compute_member_means(self, formula: Formula) -> Float64s:
        return compute_member_means(self.engine, formula, self._own_rows)

    def score_signals(self, compute: SignalFunction) -> list[Float64s | None]:
        """Return each row's IC for each grid of `compute`. See `Evaluator.score_signals`."""

        def score_grid(grid: Grid) -> Float64s:
            with self._ranker.rank_signal(grid[self._ranked_rows], with_weights=False) as ranks:
                return ranks.ic[self._own_ranks].copy()

        return [None if g is None else score_grid(g) for g in compute(self, self._own_rows)]
