"""Traced code that ranks a tile of `LANES` rows exactly, one row per SIMD lane.

A float32 and its index need more than 32 bits, but sorting 64-bit words is about three times slower
with AVX2. So a word holds the leading bits of a key, followed by its slot:

1. Each row's keys are rescaled to use the word's whole range, and the words are sorted.
2. An insertion sort on the full keys orders the few that shared their leading bits.
3. If it exceeds its step limit, as on tight clusters, a radix sort with word-sized digits runs
   instead, also for the next few tiles.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from goant.engine.kernels.lanes import (
    INT32,
    INT64,
    REGISTER_WIDTH,
    Value,
    make_constant,
    make_filled,
    make_lane_indices,
    make_vector,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    LoopVariables,
    ScratchBuffer,
    allocate_scratch,
    emit_if,
    loop,
    loop_while,
)
from goant.engine.ranking_network import BLOCK, MAX_WORD, count_index_bits, sort_words

LANES = REGISTER_WIDTH
MISSING_KEY = MAX_WORD

_SIGN_BIT = -(2**31)
_INFINITY_BITS = 0x7F800000
_EXPONENT_UNIT = 1 << 23
_TILES_WITHOUT_INSERTION = 7

type SlotReader = Callable[[Value], Value]


class Tile:
    """Buffers of int32 slots, for one tile after another. A cell's index is slot * LANES + lane.

    Attributes:
        keys: Integers in the order of the values, or `MISSING_KEY` where a value is not finite.
        sorted_keys: Each row's keys in ascending order.
        order: The index in `keys` of each sorted key.
        spare: Overwritten by `sort_rows`, and then free for the caller, as is `keys`.
    """

    def __init__(self, buffers: Iterable[ScratchBuffer]) -> None:
        self.keys, self.sorted_keys, self.order, self.spare = buffers
        self._radix_tile_count = LoopVariables(make_constant(0))

    def sort_rows(self, read_values: SlotReader, slot_count: Value, sizes: Value) -> None:
        """Sort `slot_count` slots of float32 values, of which each lane uses `sizes`."""
        rescale_key = self._store_keys(read_values, slot_count, sizes)
        index_bits = count_index_bits(slot_count)
        index_mask, digit_bits = (make_constant(1) << index_bits) - 1, 32 - index_bits
        last_pass = (31 + digit_bits) // digit_bits

        def pack_word(slot: Value, unsigned_key: Value) -> None:
            self.order[slot] = (unsigned_key & ~index_mask) ^ (slot + _SIGN_BIT)

        # Pass 0 sorts the rescaled keys, and the others are the radix sort. One loop runs them all,
        # so that the network compiles once.
        state = LoopVariables((self._radix_tile_count.value > 0).to(INT64))
        self._radix_tile_count.set_values(self._radix_tile_count.value - 1)
        with loop_while(lambda: state.value <= last_pass):
            pass_index = state.value
            shift = select_max(32 - pass_index * digit_bits, 0)
            with emit_if(pass_index.equals(0)), loop(0, slot_count) as slot:
                pack_word(slot, rescale_key(self.keys[slot]))
            with emit_if(pass_index.equals(1)), loop(0, slot_count) as slot:
                pack_word(slot, (self.keys[slot] ^ _SIGN_BIT) << shift)
            with emit_if(pass_index > 1), loop(0, slot_count) as slot:
                self.spare[slot] = self.order[slot]
                pack_word(slot, (self.sorted_keys[slot] ^ _SIGN_BIT) << shift)
            sort_words(self.order, slot_count)
            with loop(0, slot_count) as slot:
                self.order[slot] = (self.order[slot] & index_mask) * LANES + make_lane_indices()
            with emit_if(pass_index > 1), loop(0, slot_count) as slot:
                self.order[slot] = self._gather_lanes(self.spare, slot)
            with loop(0, slot_count) as slot:
                self.sorted_keys[slot] = self._gather_lanes(self.keys, slot)
            state.set_values(pass_index + 1)
            with emit_if(pass_index.equals(0)):
                is_sorted = self._sort_by_insertion(slot_count)
                state.set_values(where(is_sorted, last_pass + 1, 1))
                self._radix_tile_count.set_values(where(is_sorted, 0, _TILES_WITHOUT_INSERTION))

    def scatter_lanes(self, slot: Value, vector: Value) -> None:
        """Store the values of a sorted slot in `keys`, at their indices before the sort."""
        for index, value in zip(self._list_indices(slot), vector.list_lanes(), strict=True):
            self.keys.view_as(vector.element)[index] = value

    def is_present(self, slot: Value) -> Value:
        return self.sorted_keys[slot] < MISSING_KEY

    def is_tied(self, slot: Value) -> Value:
        """Return whether each sorted key equals its predecessor."""
        return self.sorted_keys[slot].equals(self.sorted_keys[select_max(slot - 1, 0)])

    def _list_indices(self, slot: Value) -> list[Value]:
        return [self.order.view_as(INT32)[slot * LANES + lane] for lane in range(LANES)]

    def _gather_lanes(self, source: ScratchBuffer, slot: Value) -> Value:
        return make_vector([source.view_as(INT32)[index] for index in self._list_indices(slot)])

    def _store_keys(
        self, read_values: SlotReader, slot_count: Value, sizes: Value
    ) -> Callable[[Value], Value]:
        """Fill `keys`, and return a monotonic map from a key to an unsigned 32-bit integer."""
        infinity = make_filled(_INFINITY_BITS, INT32)
        bounds = LoopVariables(infinity, -infinity, infinity)
        with loop(0, slot_count) as slot:
            bits = read_values(slot).view(INT32)
            magnitude = bits & MAX_WORD
            is_present = (magnitude < infinity) & (sizes > slot)
            key = where(is_present, where(bits < 0, -magnitude, magnitude), MISSING_KEY)
            self.keys[slot] = key
            minimum, maximum, min_magnitude = bounds.get_values()
            bounds.set_values(
                select_min(minimum, key),
                select_max(maximum, where(is_present, key, _SIGN_BIT)),
                select_min(min_magnitude, (abs(key) - 1) & MAX_WORD),  # 0 wraps to the maximum
            )
        minimum, maximum, min_magnitude = bounds.get_values()
        # Most exponents lie unused between the smallest magnitude and 0. One is kept as a margin.
        gap = select_max(min_magnitude - _EXPONENT_UNIT, 0)

        def remove_gap(key: Value) -> Value:
            return key - select_min(select_max(key, -gap), gap)

        origin = remove_gap(minimum)
        shift = ((remove_gap(maximum) - origin) | 1).count_leading_zeros()
        return lambda key: where(key < MISSING_KEY, (remove_gap(key) - origin) << shift, -1)

    def _sort_by_insertion(self, slot_count: Value) -> Value:
        """Sort `sorted_keys` and `order` in place. Return whether the step limit sufficed."""
        keys, order = self.sorted_keys, self.order
        step_budget = LoopVariables(slot_count + BLOCK)

        def has_inversion(slot: Value) -> Value:
            return (keys[slot] < keys[select_max(slot - 1, 0)]).has_true_lane()

        with loop(1, slot_count) as first_slot, emit_if(has_inversion(first_slot)):
            position = LoopVariables(first_slot)
            with loop_while(lambda: (step_budget.value > 0) & has_inversion(position.value)):
                slot = position.value
                a, b, first, second = keys[slot - 1], keys[slot], order[slot - 1], order[slot]
                # A swap by selection compiles to masked stores, which are slow on AMD processors.
                difference = where(b < a, first ^ second, 0)
                keys[slot - 1], keys[slot] = select_min(a, b), select_max(a, b)
                order[slot - 1], order[slot] = first ^ difference, second ^ difference
                position.set_values(slot - 1)
                step_budget.set_values(step_budget.value - 1)
        return step_budget.value > 0


class AverageRanks:
    """The ranks of sorted slots, in two passes. The constructor emits the first.

    Args:
        starts: A buffer for the count before each cell's run of ties.
        is_tied: Maps a slot to whether its cells tie with those of the previous slot.
        count_cell: Maps a slot to 1 for the cells to rank, and 0 for the others. Several bit fields
            give several rankings at once.

    Attributes:
        count: Per lane, the sum of `count_cell`.
    """

    def __init__(
        self, starts: ScratchBuffer, slot_count: Value, is_tied: SlotReader, count_cell: SlotReader
    ) -> None:
        self._starts, self._slot_count = starts, slot_count
        zero = make_filled(0, starts.slot_type.element)
        state = LoopVariables(zero, zero)
        with loop(0, slot_count) as slot:
            count, start = state.get_values()
            start = where(is_tied(slot), start, count)
            state.set_values(count + count_cell(slot), start)
            starts[slot] = start
        self.count = state.get_values()[0]

    @contextmanager
    def loop_backward(self) -> Iterator[tuple[Value, Value]]:
        """Yield each slot, and 2 * rank - 1 of its counted cells, whose mean is `count`."""
        state = LoopVariables(self.count, self.count)
        with loop(0, self._slot_count) as distance:
            slot = self._slot_count - 1 - distance
            start, (next_start, end) = self._starts[slot], state.get_values()
            end = where(start.equals(next_start), end, next_start)
            state.set_values(start, end)
            yield slot, start + end


@contextmanager
def allocate_tile(max_slot_count: Value) -> Iterator[Tile]:
    size, prototype = make_constant(1) << count_index_bits(max_slot_count), make_filled(0, INT32)
    with ExitStack() as stack:
        yield Tile(stack.enter_context(allocate_scratch(size, prototype)) for _ in range(4))
