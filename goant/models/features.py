"""Encodes formulas' values as bytes, which are a model's inputs. This module reads no label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.engine.ranking import compute_standard_ranks
from goant.evaluation.evaluator import map_in_threads
from goant.formula.tree import Formula
from goant.market.memory import require_memory
from goant.market.panel import Grid
from goant.models.signals import SignalSource

BIN_COUNT = 32
MISSING_RANK = -128
RANK_STEPS_PER_SIGMA = 32
_EDGE_SAMPLE_SIZE = 8192
# Values that differ by less than this fraction are equal up to float32 rounding.
_MIN_RELATIVE_GAP = 1e-5

type Edges = tuple[float, ...]
# Receives each formula and its (times, symbols) signal, on any thread.
type SignalCallback = Callable[[Formula, Grid], None]


@dataclass(frozen=True, eq=False)
class Features:
    """The encoded cells of a mask, in row-major order.

    Attributes:
        ranks: (formulas, cells), the standardized rank among the row's members, in steps of
            1 / `RANK_STEPS_PER_SIGMA`, or `MISSING_RANK`.
        bins: (formulas, cells), the number of the formula's edges below the raw value.
        row_starts: The first cell of each row, then the cell count.
        edges: Each formula's ascending bin edges.
    """

    ranks: NDArray[np.int8]
    bins: NDArray[np.uint8]
    row_starts: NDArray[np.int64]
    edges: tuple[Edges, ...]


def encode_features(
    source: SignalSource,
    formulas: Sequence[Formula],
    rows: slice,
    cells: NDArray[np.bool_],
    edges: Sequence[Edges] | None = None,
    threads: int = 1,
    on_signal: SignalCallback | None = None,
) -> Features:
    """Encode the (rows, symbols) mask `cells`. Without `edges`, fit them on those cells.

    Raises:
        DataError: If the features do not fit in memory.
    """
    indices, members = np.flatnonzero(cells), np.ascontiguousarray(source.panel.members[rows])
    require_memory(2 * len(formulas) * len(indices), f"A model of {len(formulas)} formulas")
    ranks = np.empty((len(formulas), len(indices)), np.int8)
    bins = np.empty(ranks.shape, np.uint8)
    positions = {formula: position for position, formula in enumerate(formulas)}

    def encode_formula(formula: Formula) -> Edges:
        signal = source.compute_signal(formula)
        if on_signal:
            on_signal(formula, signal)
        position, grid = positions[formula], signal[rows]
        values = grid.ravel()[indices]
        formula_edges = _fit_edges(values) if edges is None else edges[position]
        _quantize_ranks(compute_standard_ranks(grid, members).ravel(), indices, ranks[position])
        _count_edges_below(values, np.array(formula_edges, np.float32), bins[position])
        return formula_edges

    source.engine.prefetch_reductions(formulas, threads)
    fitted_edges = tuple(map_in_threads(encode_formula, formulas, threads))
    return Features(ranks, bins, np.append(0, cells.sum(axis=1).cumsum()), fitted_edges)


def _fit_edges(values: NDArray[np.float32]) -> Edges:
    """Return quantile edges, each midway between two values, so that rounding moves no tie."""
    sample = values[:: len(values) // _EDGE_SAMPLE_SIZE | 1].astype(float)
    sample = np.sort(sample[~np.isnan(sample)])
    lower, upper = sample[:-1], sample[1:]
    gaps = np.flatnonzero(upper - lower > _MIN_RELATIVE_GAP * np.maximum(-lower, upper))
    if not len(gaps):
        return ()
    targets = np.arange(1, BIN_COUNT) * len(sample) // BIN_COUNT
    selected = np.unique(gaps[np.minimum(np.searchsorted(gaps, targets), len(gaps) - 1)])
    return tuple(float(f"{edge:.7g}") for edge in (lower[selected] + upper[selected]) / 2)


@compiled
def _quantize_ranks(ranks: Grid, indices: NDArray[np.intp], out: NDArray[np.int8]) -> None:
    for i in range(len(indices)):
        steps = np.rint(ranks[indices[i]] * np.float32(RANK_STEPS_PER_SIGMA))
        out[i] = np.int32(min(max(steps, -127), 127)) if steps == steps else MISSING_RANK


@compiled
def _count_edges_below(values: Grid, edges: Grid, out: NDArray[np.uint8]) -> None:
    counts = np.empty(1024, np.int32)
    for start in range(0, len(values), len(counts)):
        block = values[start : start + len(counts)]
        counts[:] = 0
        for edge in edges:
            for i in range(len(block)):
                counts[i] += np.int32(block[i] > edge)
        for i in range(len(block)):
            out[start + i] = counts[i]


def combine_ranks(features: Features, weights: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return each cell's weighted sum of standardized ranks. No rank may be missing."""
    total = np.zeros(features.ranks.shape[1], np.float32)
    _add_weighted_rows(total, features.ranks, (weights / RANK_STEPS_PER_SIGMA).astype(np.float32))
    return total


@compiled
def _add_weighted_rows(total: Grid, ranks: NDArray[np.int8], weights: Grid) -> None:
    for k in range(len(weights)):
        row, weight = ranks[k], weights[k]
        for i in range(len(total)):
            total[i] += weight * np.float32(row[i])
