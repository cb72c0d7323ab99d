"""Evaluates a formula: its score, gates, descriptor and sketch.

1. Compute the formula without its outer sign (`engine`), and remove any exposures (`residual`).
2. Rank it once, which gives each bar's IC and the weights (`spearman`).
3. Choose or apply the sign (`statistics`). Ranks negate exactly, so both give the same bits.
4. Trade the weights (`trading`), summarize them (`descriptors`, `sketch`) and apply the `gates`.

`measuring` runs the kernels of steps 2 to 4 as one batch.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.engine.interpreter import Engine, PackedEngine
from goant.engine.memory import DEFAULT_CACHE_BYTES
from goant.engine.packing import Packing, pack_members
from goant.errors import DataError
from goant.evaluation.descriptors import DescriptorCalculator
from goant.evaluation.exposures import Library, collect_exposures
from goant.evaluation.footprint import compute_max_threads
from goant.evaluation.gates import ADMISSION_GATES, VERIFICATION_GATES, Candidate, list_failed_gates
from goant.evaluation.labels import Labels, compute_labels
from goant.evaluation.measuring import Measurement, SignalMeasurer
from goant.evaluation.notes import build_scoring_notes
from goant.evaluation.residual import Neutralizer
from goant.evaluation.result import Evaluation, SignalScore
from goant.evaluation.scorer import Scorer
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.sketch import Sketcher
from goant.evaluation.trading import (
    Trader,
    compute_days_per_year,
    compute_market_history,
)
from goant.formula.tree import Formula
from goant.formula.warm_up import count_warm_up_bars
from goant.market.panel import Grid, Panel


class Screening(NamedTuple):
    """The part of an evaluation that needs no costs. A formula that is not admitted scores 0."""

    sign: int
    score: float
    admitted: bool
    descriptor: tuple[float, ...]


# It maps a source of signals and its scored rows to (times, symbols) grids, or to None for some.
type SignalFunction = Callable[[Any, slice], Sequence[Grid | None]]


class Evaluator:
    """Scores formulas on one panel. It is pure and thread-safe.

    Args:
        first_row: The first scored row. Time-series operators also read earlier rows.
        cache_bytes: The capacity of the engine's subtree cache.
        library: Factors to remove from every signal, as formulas or (times, symbols) values.
        shuffle_seed: If given, labels are randomised, which gives the null distribution.

    Raises:
        DataError: If the window has too few bars, members or labels, or memory is insufficient.
        SettingsError: If `settings.neutralize` names an unknown exposure.
    """

    def __init__(
        self,
        panel: Panel,
        settings: ScoringSettings,
        *,
        first_row: int = 0,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        library: Library | None = None,
        shuffle_seed: int | None = None,
    ) -> None:
        self.max_threads = compute_max_threads(panel, cache_bytes)
        self.panel, self.settings, self.first_row = panel, settings, first_row
        self.engine = Engine(panel, cache_bytes)
        self.library, self._shuffle_seed = dict(library or {}), shuffle_seed
        self._cache_bytes = cache_bytes
        exposures = collect_exposures(panel, settings, self.library, first_row)
        # A residual needs whole grids.
        packing = None if any(exposures) else self._pack_members()
        self._scorer = scorer = Scorer(panel, settings, first_row, shuffle_seed)
        self.labels, self.days = scorer.labels, scorer.days
        self._compute_values, packed_columns = self.engine.values, None
        if packing:
            self._compute_values = PackedEngine(self.engine, packing).compute_values
            packed_columns = packing.compute_columns()
            scorer.ranker.accept_packed_values(packed_columns[first_row:], packing.shape[1])

        self.days_per_year = compute_days_per_year(scorer.days)
        history = compute_market_history(panel, settings, shuffle_seed)
        trader = Trader(panel, settings, first_row, scorer.labels.scorable, history)
        descriptors = DescriptorCalculator(
            history.half_spread, first_row, settings.horizon, packed_columns
        )
        del history, packed_columns  # lowers the peak memory
        trader.fit_benchmark(panel.members[first_row:])
        sketcher = Sketcher(panel.members[first_row:])
        self._measurer = SignalMeasurer(panel, scorer, descriptors, sketcher, trader)
        self._neutralizer = Neutralizer(self.engine, exposures)
        self.notes = build_scoring_notes(panel, settings, len(exposures.library))

    def _pack_members(self) -> Packing | None:
        """Return the packing, if it saves columns and fits in memory, and lower `max_threads`."""
        if packing := pack_members(self.engine.members):
            cell_count = math.prod(packing.shape)
            if thread_count := compute_max_threads(self.panel, self._cache_bytes, cell_count):
                self.max_threads = thread_count
                return packing
        return None

    def __reduce__(self) -> tuple[Callable[..., Evaluator], tuple[Panel, ScoringSettings]]:
        """Pickle the constructor's arguments only."""
        constructor = partial(
            Evaluator,
            first_row=self.first_row,
            cache_bytes=self._cache_bytes,
            library=self.library,
            shuffle_seed=self._shuffle_seed,
        )
        return constructor, (self.panel, self.settings)

    @cached_property
    def scoring_hash(self) -> str:
        """A hash that is equal for evaluators with the same scores and descriptors."""
        setting_names = {"horizon", "entry_price", "entry_lag", "neutralize", "library_formulas"}
        setting_names |= {"label"} if self.settings.label else set()
        identity = (self.panel.content_hash, self.first_row, self._shuffle_seed)
        digest = hashlib.sha256(repr(identity).encode())
        digest.update(self.settings.model_dump_json(include=setting_names).encode())
        for factor in self.library.values():
            if isinstance(factor, Formula):
                digest.update(repr(factor).encode())
            else:
                digest.update(self._convert_to_grid(factor).data)
        return digest.hexdigest()

    def evaluate(self, formula: Formula, *, orient: bool = False) -> Evaluation:
        """Score the formula as written or, with `orient`, with its better sign."""
        unsigned, sign = formula.unsigned, 0 if orient else get_sign(formula)
        sign, metrics, descriptor, coverage, explained, daily_ic, sketch = self._measure_formula(
            unsigned, sign, is_screening=False
        )
        assert sketch is not None
        turnover_margin = (self.settings.max_turnover or np.inf) - metrics.turnover
        has_operators = bool(self.settings.operators)
        candidate = Candidate(unsigned, *coverage, explained, turnover_margin, has_operators)
        rejections = list_failed_gates(ADMISSION_GATES, candidate)
        failed_gates = list_failed_gates(VERIFICATION_GATES, metrics)
        if self.settings.admission == "verified":
            rejections += failed_gates
        if orient:
            formula = unsigned if sign > 0 else unsigned.negated
        rejected_by = rejections[0] if rejections else None
        return Evaluation(formula, metrics, descriptor, rejected_by, failed_gates, daily_ic, sketch)

    def evaluate_many(
        self, formulas: Iterable[Formula], *, orient: bool = False, threads: int = 1
    ) -> list[Evaluation]:
        """Evaluate `formulas` in order, on at most `max_threads` of the requested `threads`."""
        self.engine.prefetch_reductions(formulas := list(formulas), threads)
        evaluate_formula = partial(self.evaluate, orient=orient)
        return list(map_in_threads(evaluate_formula, formulas, min(threads, self.max_threads)))

    def screen_formula(self, formula: Formula, *, orient: bool = False) -> Screening:
        """Evaluate a formula without simulating trades or building a sketch."""
        unsigned, sign = formula.unsigned, 0 if orient else get_sign(formula)
        sign, metrics, descriptor, coverage, explained, *_ = self._measure_formula(
            unsigned, sign, is_screening=True
        )
        admitted = not list_failed_gates(ADMISSION_GATES, Candidate(unsigned, *coverage, explained))
        return Screening(sign, metrics.score if admitted else 0.0, admitted, descriptor)

    def _measure_formula(self, unsigned: Formula, sign: int, *, is_screening: bool) -> Measurement:
        """Do all the work that reads market data. `sign=0` selects the better sign."""
        values, explained = self._neutralizer.compute_residual(self._compute_values(unsigned))
        warm_up_rows = self.engine.find_first_input_row(unsigned) + count_warm_up_bars(unsigned)
        return self._measurer.measure_signal(
            values, explained, sign, unsigned.depth, warm_up_rows, is_screening=is_screening
        )

    def compute_signal(self, formula: Formula) -> Grid:
        """Return the scored (times, symbols) signal: the formula's values or their residual."""
        values, _ = self._neutralizer.compute_residual(self.engine.values(formula.unsigned))
        return values if get_sign(formula) > 0 else -values

    def evaluate_ic(self, values: NDArray[np.floating]) -> SignalScore:
        """Return the IC metrics of (times, symbols) `values`, without removing exposures."""
        return self._scorer.score_signal(self._convert_to_grid(values))

    def score_signals(
        self, compute: SignalFunction, formulas: Sequence[Formula]
    ) -> list[SignalScore | None]:
        """Return the IC metrics of each grid that the picklable `compute` derives from `formulas`.

        Unlike `evaluate_ic`, this works on a sharded panel, where no process has a whole grid.
        """
        grids = compute(self, slice(self.first_row, None))
        return [None if grid is None else self.evaluate_ic(grid) for grid in grids]

    def compute_labels(self, horizon: int) -> Labels:
        """Return the forward returns over another `horizon`."""
        return compute_labels(self.panel, self.settings.model_copy(update={"horizon": horizon}))

    def select_training_rows(self) -> Evaluator:
        """Return the evaluator on which models are fitted. A sharded one gives a sample of rows."""
        return self

    @property
    def market_engine(self) -> Engine:
        """An engine of all rows, from which only the members' mean of a formula may be read."""
        return self.engine

    def _convert_to_grid(self, values: NDArray[np.floating]) -> Grid:
        if values.shape != self.panel.shape:
            raise DataError(f"values must have shape {self.panel.shape}; got {values.shape}.")
        return np.ascontiguousarray(values, np.float32)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterable[Result]:
    """Yield the results in order. An error or an interrupt cancels the pending items."""
    if threads <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def get_sign(formula: Formula) -> int:
    """Return the sign that `formula` applies to `formula.unsigned`."""
    return -get_sign(formula.args[0]) if formula.op == "neg" else 1
