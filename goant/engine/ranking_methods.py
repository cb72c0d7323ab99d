"""Traced code that stores a tile's ranks: by sorting, or by comparing every pair of a few slots."""

from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

from goant.engine.kernels.lanes import FLOAT32, INT32, Value, make_filled, make_lane_indices, where
from goant.engine.kernels.tracing import LoopVariables, loop
from goant.engine.ranking_tile import LANES, AverageRanks, SlotReader, Tile

# Up to this many slots, comparing every pair is faster than sorting.
MAX_COMPARED_SLOTS = 24


class RankingTask(NamedTuple):
    """Both methods store 2 * rank - 1 of each finite value in `tile.keys`, and 0 for the others.

    They return the sum of the increments of each lane.

    Attributes:
        read_values, slot_count, sizes: As for `Tile.sort_rows`.
        get_increment: Maps the indices of cells to their `count_cell` of `AverageRanks`.
        visit_ranks: Called once for each slot, in any order, with the number of earlier calls,
            the stored ranks and the sum of the increments.
    """

    tile: Tile
    read_values: SlotReader
    slot_count: Value
    sizes: Value
    get_increment: Callable[[Value], Value]
    visit_ranks: Callable[[Value, Value, Value], None]

    def rank_by_sorting(self) -> Value:
        tile, slot_count = self.tile, self.slot_count

        def count_cell(slot: Value) -> Value:
            return where(tile.is_present(slot), self.get_increment(tile.order[slot]), 0)

        tile.sort_rows(self.read_values, slot_count, self.sizes)
        starts = tile.spare.view_as(self.get_increment(make_lane_indices()).raw.type)
        ranks = AverageRanks(starts, slot_count, tile.is_tied, count_cell)
        with ranks.loop_backward() as (slot, rank):
            rank = where(tile.is_present(slot), rank, 0)
            self.visit_ranks(slot_count - 1 - slot, rank, ranks.count)
            tile.scatter_lanes(slot, rank)
        return ranks.count

    def rank_by_comparing(self) -> Value:
        """The increments must be int32."""
        tile, slot_count, zero = self.tile, self.slot_count, make_filled(0, INT32)
        values = tile.sorted_keys.view_as(make_filled(0, FLOAT32).raw.type)
        increments, balances, count = tile.order, tile.spare, LoopVariables(zero)
        with loop(0, slot_count) as slot:
            value = self.read_values(slot).view(FLOAT32)
            is_present = (abs(value) < inf) & (self.sizes > slot)
            values[slot] = where(is_present, value, nan)
            increment = self.get_increment(make_lane_indices() + slot * LANES)
            increments[slot] = where(is_present, increment, 0)
            count.add_terms(increments[slot])
        # A balance is the increments of the smaller values less those of the larger ones.
        with loop(0, slot_count) as slot:
            value, increment, balance = values[slot], increments[slot], LoopVariables(zero)
            with loop(0, slot) as other:
                sign = (value > values[other]).to(INT32) - (value < values[other])
                balance.add_terms(sign * increments[other])
                balances[other] -= sign * increment
            balances[slot] = balance.value
        with loop(0, slot_count) as slot:
            tile.keys[slot] = rank = where(increments[slot] > 0, count.value + balances[slot], 0)
            self.visit_ranks(slot, rank, count.value)
        return count.value
