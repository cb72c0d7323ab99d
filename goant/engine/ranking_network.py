"""Sorts several rows of int32 words at once, one row per SIMD lane, with a bitonic network.

A slot is a vector that holds one word of each row. The network is branchless, so ties and short
rows cost nothing extra. Each step loads some slots into registers and applies several layers of the
network: sixteen adjacent slots, or eight distant ones, since sixteen addresses would spill. Every
comparator sorts ascending, so the padding after the last slot never moves, and steps that would
read only padding are skipped.
"""

from collections.abc import Iterable

from goant.engine.kernels.lanes import (
    INT32,
    Value,
    make_constant,
    make_filled,
    select_max,
    select_min,
)
from goant.engine.kernels.tracing import LoopVariables, ScratchBuffer, emit_if, loop, loop_while

MAX_WORD = 2**31 - 1
BLOCK = 16

Comparators = list[tuple[int, int]]


def _list_half_cleaners(length: int, slot_count: int) -> Comparators:
    """Return the comparators that sort each bitonic sequence of `length` among `slot_count`."""
    return [(i, i + d) for d in (8, 4, 2, 1) if d < length for i in range(slot_count) if not i & d]


_ODD_EVEN_SORT = [
    (i, i + distance)
    for run in (1, 2, 4, 8)
    for distance in (8, 4, 2, 1)
    if distance <= run
    for start in range(distance % run, BLOCK - distance, 2 * distance)
    for i in range(start, start + distance)
    if i // (2 * run) == (i + distance) // (2 * run)
]
_MIRRORED_MERGE = [(i, 7 - i) for i in range(4)] + _list_half_cleaners(4, 8)


def count_index_bits(slot_count: Value) -> Value:
    """Return the base-2 logarithm of the padded slot count, which `sort_words` writes."""
    return 64 - (select_max(slot_count, BLOCK) - 1).count_leading_zeros()


def sort_words(words: ScratchBuffer, slot_count: Value) -> None:
    """Emit an ascending sort of each lane's first `slot_count` words."""
    padded_count = make_constant(1) << count_index_bits(slot_count)
    with loop(slot_count, padded_count) as slot:
        words[slot] = make_filled(MAX_WORD, INT32)
    # Depth-first order merges short runs while they are in the L1 cache.
    with loop(0, padded_count, BLOCK) as start:
        with emit_if(start < slot_count):
            _apply_step(words, _ODD_EVEN_SORT, (start + k for k in range(BLOCK)))
        end, run = start + BLOCK, LoopVariables(make_constant(BLOCK))
        with loop_while(lambda: (end & run.value).equals(0)):
            with emit_if(end - run.value < slot_count):
                _merge_runs(words, end - 2 * run.value, run.value, select_min(end, slot_count))
            run.set_values(2 * run.value)


def _merge_runs(words: ScratchBuffer, start: Value, run: Value, end: Value) -> None:
    """Merge two sorted runs of `run` slots from `start`. The slots from `end` on are padding."""
    stride = run >> 2
    with loop(0, stride) as i:
        firsts = start + i, start + run + stride - 1 - i
        _apply_step(words, _MIRRORED_MERGE, (j + stride * k for j in firsts for k in range(4)))
    length = LoopVariables(stride)  # of the bitonic sequences that remain
    with loop_while(lambda: length.value > BLOCK):
        stride = length.value >> 3
        with loop(start, end, length.value) as first, loop(first, first + stride) as i:
            _apply_step(words, _list_half_cleaners(8, 8), (i + stride * k for k in range(8)))
        length.set_values(stride)
    for last_length in (16, 8, 4):
        size = max(last_length, 8)
        with emit_if(length.value.equals(last_length)), loop(start, end, size) as i:
            _apply_step(words, _list_half_cleaners(last_length, size), (i + k for k in range(size)))


def _apply_step(words: ScratchBuffer, comparators: Comparators, slots: Iterable[Value]) -> None:
    slots = list(slots)
    registers = [words[slot] for slot in slots]
    for i, j in comparators:
        a, b = registers[i], registers[j]
        registers[i], registers[j] = select_min(a, b), select_max(a, b)
    for slot, register in zip(slots, registers, strict=True):
        words[slot] = register
