"""Each column's quantile, with linear interpolation. NaN is skipped.

If the quantile is among a column's `_TAIL_LENGTH` lowest or highest values, only those are kept,
in registers. Otherwise a network sorts the column. Both give the same bits.
"""

from collections.abc import Callable
from functools import cache
from math import inf, nan

import numpy as np

from goant.engine.arrays import Float32s, Int64s
from goant.engine.kernels.day_strips import Strip, build_reducer
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    INT32,
    WIDTH,
    Value,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import LoopVariables, TracedArray, allocate_scratch, loop
from goant.market.panel import Grid

_TAIL_LENGTH = 12


def compute_quantile(out: Float32s, x: Grid, quantile: float) -> None:
    """Write the `quantile` of each column of `x` to `out`."""
    lower_index = int((len(x) - 1) * quantile)
    if min(lower_index + 2, len(x)) <= _TAIL_LENGTH:
        _TAIL_KERNEL(out, x, 1, quantile)
    elif len(x) - lower_index <= _TAIL_LENGTH:
        _TAIL_KERNEL(out, x, -1, quantile)
    else:
        _NETWORK_KERNEL(out, x, _list_network_layers(len(x)), quantile)


def _encode_order(x: Value) -> Value:
    """Return integers in the order of `x`, with NaN as infinity. Floats swap more slowly."""
    x = select_min(x, inf)
    magnitude = abs(x).view(INT32)
    return where(x < 0, -magnitude, magnitude)


def _decode_order(key: Value) -> Value:
    return where(key < 0, -(-key).view(FLOAT32), key.view(FLOAT32))


def _interpolate_keys(count: Value, quantile: Value, get_key: Callable[[Value], Value]) -> Value:
    """`get_key` maps each lane's index among its `count` sorted values to that value's key."""
    position = (count - 1).to(FLOAT64) * quantile
    lower_index = position.to(INT32)
    indices = lower_index, select_min(lower_index + 1, count - 1)
    low, high = (_decode_order(get_key(index)).to(FLOAT64) for index in indices)
    return where(count > 0, low + (high - low) * (position - lower_index), nan)


def _trace_tail(strip: Strip, direction: Value, quantile: Value) -> Value:
    """Keep the lowest values of `direction * x` by insertion. `direction` is 1 or -1."""

    def insert_row(state: tuple[Value, ...], row: tuple[Value, ...]) -> tuple[Value, ...]:
        key, keys = _encode_order(row[0] * direction), []
        for kept_key in state[1:]:
            keys.append(select_min(key, kept_key))
            key = select_max(key, kept_key)
        return state[0] + row[0].equals(row[0]), *keys

    infinity = _encode_order(strip.make_filled(inf, FLOAT32))
    initial = strip.make_filled(0, INT32), *[infinity] * _TAIL_LENGTH
    count, *tail = strip.fold_rows(initial, insert_row)

    def get_key(index: Value) -> Value:
        tail_index, key = where(direction > 0, index, count - 1 - index), infinity
        for candidate_index, candidate in enumerate(tail):
            key = where(tail_index.equals(candidate_index), candidate, key)
        return key * direction

    return _interpolate_keys(count, quantile, get_key)


def _trace_network(strip: Strip, layers: TracedArray, quantile: Value) -> Value:
    infinity = _encode_order(strip.make_filled(inf, FLOAT32))
    with allocate_scratch(strip.row_count, infinity) as keys:
        count = LoopVariables(strip.make_filled(0, INT32))
        with strip.loop_over_rows() as (row, (value,)):
            keys[row] = _encode_order(value)
            count.set_values(count.get_values()[0] + value.equals(value))
        with loop(0, layers.size, 4) as layer:
            bit, offset, distance, pair_count = (layers[layer + i] for i in range(4))
            with loop(0, pair_count) as pair:
                first = pair + (pair & -bit) + offset
                a, b = keys[first], keys[first + distance]
                keys[first], keys[first + distance] = select_min(a, b), select_max(a, b)

        def get_key(index: Value) -> Value:
            key = LoopVariables(infinity)
            with loop(0, strip.row_count) as row:
                key.set_values(where(index.equals(row), keys[row], *key.get_values()))
            return key.get_values()[0]

        return _interpolate_keys(count.get_values()[0], quantile, get_key)


@cache
def _list_network_layers(size: int) -> Int64s:
    """Return Batcher's merge exchange sort for `size` elements (Knuth, algorithm 5.2.2M).

    A layer (bit, offset, distance, count) compares i with i + distance, for the first `count`
    indices with i & bit == offset.
    """
    bits, layers = [1 << level for level in range((size - 1).bit_length())][::-1], []
    for bit in bits:
        for offset, distance in [(0, bit), *((bit, high - bit) for high in bits if high > bit)]:
            count = sum(index & bit == offset for index in range(size - distance))
            layers.append((bit, offset, distance, count))
    return np.array(layers, np.int64).reshape(-1, 4)


_TAIL_KERNEL = build_reducer("day_quantile_tail", _trace_tail)
_NETWORK_KERNEL = build_reducer("day_quantile", _trace_network, lane_count=WIDTH)
