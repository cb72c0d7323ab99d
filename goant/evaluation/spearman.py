"""One sort of a signal gives both its exact rank IC and its rank weights.

Each row's members are sorted by label once, with the unlabelled last. The signal is gathered in
that order and ranked, among all members and among the labelled. Two passes over the row re-rank the
labels over the cells that have a value, without a second sort.
"""

from functools import partial
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import Int32s, allocate_aligned_zeros
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Value,
    add_exact_product,
    make_filled,
    make_vector,
    select_max,
    where,
)
from goant.engine.kernels.tracing import (
    Kernel,
    LoopVariables,
    TracedArray,
    build_kernel,
    emit_if,
    loop,
)
from goant.engine.ranking_methods import MAX_COMPARED_SLOTS, RankingTask
from goant.engine.ranking_tile import (
    LANES,
    AverageRanks,
    Tile,
    allocate_tile,
)
from goant.market.panel import Grid
from goant.market.sample_size import MIN_MEMBERS


class _Variant(NamedTuple):
    """A kernel for rows of up to `max_members`.

    Attributes:
        pair_type: Holds two ranks: among values in its low half, and among labelled values. Twice
            a rank must fit in a signed half.
        sum_type: Holds a sum of products of ranks exactly.
    """

    max_members: int
    pair_type: Any
    sum_type: Any


_VARIANTS = (
    _Variant(MAX_COMPARED_SLOTS, INT32, INT32),
    _Variant(1800, INT32, INT32),  # The sum of squares is under members ** 3 / 3.
    _Variant(2**14 - 1, INT32, FLOAT64),
    _Variant(2**30 - 1, INT64, FLOAT64),
)


class Layout(NamedTuple):
    """Members in label order, in tiles of `LANES` rows. The last tile repeats the last row.

    Attributes:
        cells: (tiles, slots), each slot's offset from its tile's first cell.
        value_cells: Like `cells`, in the grid of values, which may be packed.
        is_tied: (tiles, slots), 1 where the previous slot's label is equal.
        member_counts, label_counts: (tiles, lanes).
    """

    cells: NDArray[np.int32]
    value_cells: NDArray[np.int32]
    is_tied: NDArray[np.int8]
    member_counts: NDArray[np.int32]
    label_counts: NDArray[np.int32]
    symbol_count: int


class RankBuffers(NamedTuple):
    """Reusable output buffers for one signal. Arrays are flat and padded.

    Attributes:
        weights: Per cell, centred ranks scaled so that each leg sums to 1, independent of labels.
            NaN without a value, and on a row that is constant or has too few values.
        dispersion: Per row, the root mean square of the weights.
        value_counts: Per row, the number of members with a value.
        ic: Per row, Spearman's correlation with the label, or NaN.
    """

    weights: NDArray[np.float32]
    dispersion: NDArray[np.float32]
    value_counts: NDArray[np.int64]
    ic: NDArray[np.float64]


def build_layout(labels: Grid, members: NDArray[np.bool_]) -> Layout:
    row_count, symbol_count = labels.shape
    tile_count, width = -(-row_count // LANES), int(members.sum(axis=1).max())
    cells = np.empty((tile_count, width, LANES), np.int32)
    is_tied = np.zeros((tile_count, width, LANES), np.int8)
    counts = np.empty((2, tile_count, LANES), np.int32)
    block_size = max(1, (1 << 20) // (symbol_count * LANES))
    for first_tile in range(0, tile_count, block_size):
        block = slice(first_tile, min(first_tile + block_size, tile_count))
        rows = np.minimum(np.arange(block.start * LANES, block.stop * LANES), row_count - 1)
        keys = np.where(members[rows], np.fmin(labels[rows], np.finfo("f4").max), np.inf)
        order = np.argsort(keys, axis=1)[:, :width]
        keys = np.take_along_axis(keys, order, axis=1).reshape(-1, LANES, width)
        order += (rows % LANES * symbol_count)[:, None]
        cells[block] = order.reshape(-1, LANES, width).transpose(0, 2, 1)
        is_tied[block, 1:] = (keys[..., 1:] == keys[..., :-1]).transpose(0, 2, 1)
        counts[0, block] = (keys < np.inf).sum(axis=2)
        counts[1, block] = (keys < np.finfo("f4").max).sum(axis=2)
    cells_by_tile, ties_by_tile = cells.reshape(tile_count, -1), is_tied.reshape(tile_count, -1)
    return Layout(cells_by_tile, cells_by_tile, ties_by_tile, counts[0], counts[1], symbol_count)


def pack_layout(layout: Layout, packed_columns: Int32s, column_count: int) -> Layout:
    """Return the layout for packed values, given the (rows, symbols) columns of a `Packing`."""
    lanes = (np.arange(len(packed_columns), dtype=np.int32) % LANES)[:, None]
    first_cells = np.arange(len(layout.cells))[:, None] * (LANES * layout.symbol_count)
    offsets = packed_columns + lanes * column_count
    return layout._replace(value_cells=offsets.take(first_cells + layout.cells))


def allocate_rank_buffers(layout: Layout) -> RankBuffers:
    row_count = layout.member_counts.size
    weights = allocate_aligned_zeros(row_count * layout.symbol_count, np.float32)
    weights[:] = np.nan  # Cells outside the layout are never written again.
    dispersion, value_counts, ic = (
        allocate_aligned_zeros(row_count, dtype) for dtype in (np.float32, np.int64, np.float64)
    )
    return RankBuffers(weights, dispersion, value_counts, ic)


def rank_signal(values: Grid, layout: Layout, buffers: RankBuffers, *, with_weights: bool) -> None:
    """Fill `buffers` from `values`; its weights and dispersion only if `with_weights`."""
    slot_count = layout.cells.shape[1] // LANES
    kernel = next(kernel for max_count, kernel in _KERNELS if slot_count <= max_count)
    kernel(np.ascontiguousarray(values, np.float32), layout, buffers, with_weights)


def _trace_kernel(
    variant: _Variant, values: TracedArray, layout: Any, buffers: Any, with_weights: Value
) -> None:
    tile_count, tile_size = layout.cells.shape
    with (
        allocate_tile(tile_size // LANES * (variant.pair_type.width // 32)) as tile,
        loop(0, tile_count) as tile_index,
    ):
        rows = _TileRows(layout, tile_index, values)
        ranked = _rank_values(tile, rows, variant, buffers)
        _correlate_with_labels(tile, rows, variant, *ranked, with_weights, buffers)


class _TileRows:
    """One tile of a `Layout` of traced arrays."""

    def __init__(self, layout: Any, tile_index: Value, values: TracedArray) -> None:
        self._values = values
        self._layout, self._first_index = layout, tile_index * layout.cells.shape[1]
        self.first_row, self.symbol_count = tile_index * LANES, layout.symbol_count
        self.first_cell = self.first_row * self.symbol_count
        self.member_counts = layout.member_counts.load_unchecked(self.first_row)
        self.label_counts = layout.label_counts.load_unchecked(self.first_row)
        self.slot_count = self.member_counts.reduce_lanes(select_max).to(INT64)
        self._cells_per_slot = self.symbol_count * LANES // select_max(self.slot_count, 1) + 1

    def load_values(self, slot: Value) -> Value:
        index, first_cell = self._first_index + slot * LANES, self.first_row * self._values.shape[1]
        offsets = (self._layout.value_cells[index + lane] for lane in range(LANES))
        return make_vector([self._values[first_cell + offset] for offset in offsets])

    def list_cells(self, slot: Value) -> list[Value]:
        index = self._first_index + slot * LANES
        return [self.first_cell + self._layout.cells[index + lane] for lane in range(LANES)]

    def prefetch_slot(self, slot: Value, weights: TracedArray) -> None:
        """Prefetch a share of this tile's weights and of the next tile's inputs.

        The hardware prefetcher cannot predict accesses in label order.
        """
        offset, layout = slot * self._cells_per_slot, self._layout
        weights.prefetch_element(self.first_cell + offset, cache_level=2)
        next_tile = (self.first_row + LANES) * self._values.shape[1]
        self._values.prefetch_element(next_tile + offset, cache_level=2)
        index = self._first_index + layout.cells.shape[1] + slot * LANES
        for array in (layout.cells, layout.value_cells, layout.is_tied):
            array.prefetch_element(index, cache_level=2)

    def is_tied(self, slot: Value) -> Any:
        return self._layout.is_tied.load_unchecked(self._first_index + slot * LANES).to(INT32) > 0


def _unpack_pair(pair: Value) -> tuple[Value, Value]:
    half_bits = pair.element.width // 2
    return (pair & ((1 << half_bits) - 1)).to(INT32), (pair >> half_bits).to(INT32)


def _rank_values(
    tile: Tile, rows: _TileRows, variant: _Variant, buffers: Any
) -> tuple[Value, Value]:
    """Store pairs of ranks in `tile.keys`, in label order, with 0 for a missing value.

    Returns:
        The pair of counts, and the factor from a centred rank to its weight.
    """
    pair_type, sums = variant.pair_type, LoopVariables(*[make_filled(0, variant.sum_type)] * 2)

    def get_increment(indices: Value) -> Value:
        is_labelled = indices < rows.label_counts * LANES
        return (is_labelled.to(pair_type) << pair_type.width // 2) | 1

    def visit_ranks(step: Value, pair: Value, counts: Value) -> None:
        if not is_compared:
            rows.prefetch_slot(step, buffers.weights)
        deviation = _unpack_pair(pair)[0] - _unpack_pair(counts)[0]
        magnitude = where(pair > 0, abs(deviation), 0).to(variant.sum_type)
        total, squares = sums.get_values()
        sums.set_values(total + magnitude, add_exact_product(squares, magnitude, magnitude))

    is_compared = variant.max_members <= MAX_COMPARED_SLOTS
    inputs = rows.load_values, rows.slot_count, rows.member_counts
    task = RankingTask(tile, *inputs, get_increment, visit_ranks)
    counts = task.rank_by_comparing() if is_compared else task.rank_by_sorting()
    count, _ = _unpack_pair(counts)
    total, squares = (x.to(FLOAT64) for x in sums.get_values())
    scale = where((count < MIN_MEMBERS) | total.equals(0), nan, 2 / total)
    dispersion = (squares / count).sqrt() * scale
    buffers.value_counts.store_unchecked(rows.first_row, count.to(INT64))
    buffers.dispersion.store_unchecked(rows.first_row, dispersion.to(FLOAT32))
    return counts, scale.to(FLOAT32)


def _correlate_with_labels(
    tile: Tile,
    rows: _TileRows,
    variant: _Variant,
    counts: Value,
    scale: Value,
    with_weights: Value,
    buffers: Any,
) -> None:
    """Store the ICs and the weights. Ranks are doubled and centred, so each sum is of integers."""
    pairs, (value_count, pair_count) = tile.keys.view_as(counts.raw.type), _unpack_pair(counts)

    def is_paired(slot: Value) -> Value:
        return (pairs[slot] > 0) & (rows.label_counts > slot)

    label_ranks = AverageRanks(tile.spare, rows.slot_count, rows.is_tied, is_paired)
    sums = LoopVariables(*[make_filled(0, variant.sum_type)] * 3)
    with label_ranks.loop_backward() as (slot, label_rank):
        rank, paired_rank = _unpack_pair(pairs[slot])
        x = where(is_paired(slot), paired_rank - pair_count, 0).to(variant.sum_type)
        y = where(is_paired(slot), label_rank - pair_count, 0).to(variant.sum_type)
        sums.set_values(
            *map(add_exact_product, sums.get_values(), (x, x, y), (x, y, y), strict=True)
        )
        with emit_if(with_weights):
            weights = where(rank > 0, (rank - value_count).to(FLOAT32) * scale, nan)
            for cell, weight in zip(rows.list_cells(slot), weights.list_lanes(), strict=True):
                buffers.weights[cell] = weight
    xx, xy, yy = (total.to(FLOAT64) for total in sums.get_values())
    ic = where(pair_count < MIN_MEMBERS, nan, xy / (xx * yy).sqrt())
    buffers.ic.store_unchecked(rows.first_row, ic)


def _build_variant(variant: _Variant) -> Kernel:
    name, trace = f"rank_signal_{variant.max_members}", partial(_trace_kernel, variant)
    return build_kernel(name, trace, LANES, optimizes_fully=True)


_KERNELS = [(variant.max_members, _build_variant(variant)) for variant in _VARIANTS]
