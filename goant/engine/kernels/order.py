"""Window operators computed by comparison: extrema, ranks and quantiles.

NaN is read as infinity. It is then the window's maximum, and the result is stored as NaN.
"""

from functools import partial
from math import inf, nan

from goant.engine.kernels import blocks, lanes, tracing
from goant.engine.kernels.blocks import Bar, Rolling, Summary, build_rolling_kernel
from goant.engine.kernels.lanes import Value, make_filled, select_max, select_min, where
from goant.engine.kernels.tracing import LoopVariables, TracedArray, allocate_scratch, emit_if, loop

_ROWS_PER_BLOCK = 32


def _replace_nan_with_inf(x: Value) -> Value:
    return select_min(x, inf)


def _mask_incomplete_window(maximum: Value, result: Value) -> Value:
    return where(maximum < inf, result.to(lanes.FLOAT32), nan)


def _summarize_value(direction: int, bar: Bar) -> Summary:
    return (_replace_nan_with_inf(bar.operands[0] * direction),)


def _merge_maxima(older: Summary, newer: Summary) -> Summary:
    return (select_max(older[0], newer[0]),)


def _define_extremum(direction: int) -> Rolling:
    summarize = partial(_summarize_value, direction)
    return Rolling(summarize, lambda bar, extremum: extremum * direction, _merge_maxima)


def _define_arg_extremum(direction: int, *, counts_from_oldest: bool = False) -> Rolling:
    """Locate the extremum by its age, or by its 1-based index; ties go to the smaller result."""

    def summarize_bar(bar: Bar) -> Summary:
        return *_summarize_value(direction, bar), make_filled(bar.offset, lanes.INT32)

    def merge_summaries(older: Summary, newer: Summary) -> Summary:
        selects_older = older[0] >= newer[0] if counts_from_oldest else older[0] > newer[0]
        return *_merge_maxima(older, newer), where(selects_older, older[1], newer[1])

    def locate_extremum(bar: Bar, extremum: Value, offset: Value) -> Value:
        position = offset + (bar.w - bar.offset) if counts_from_oldest else bar.offset - offset
        return _mask_incomplete_window(extremum, position)

    return Rolling(summarize_bar, locate_extremum, merge_summaries)


def _compute_rank(bar: Bar, maximum: Value) -> Value:
    newest, zero = bar.operands[0], make_filled(0, lanes.INT32)
    balance = bar.sum_over_window(lambda total, x: total + (x < newest) - (x > newest), zero)
    return _mask_incomplete_window(maximum, balance + (bar.w + 1)) / (2 * bar.w)


def _trace_quantile(out: TracedArray, x: TracedArray, w: Value, quantile: Value) -> None:
    """Keep each lane's window sorted: one branchless pass removes a bar and inserts another."""
    rows, columns = out.shape
    infinity = make_filled(inf, lanes.FLOAT32)
    position = quantile * (w - 1)
    lower_index = position.to(lanes.INT64)
    upper_index = select_min(lower_index + 1, w - 1)
    slot_count = (columns // lanes.WIDTH + 1) * w
    with allocate_scratch(slot_count, prototype=infinity) as sorted_values:
        with loop(0, slot_count) as slot:
            sorted_values[slot] = infinity
        with (
            loop(0, rows, _ROWS_PER_BLOCK) as first_row,
            blocks.loop_over_strips(columns, _ROWS_PER_BLOCK) as (strip, column, prefetch_offset),
            loop(first_row, select_min(first_row + _ROWS_PER_BLOCK, rows)) as row,
        ):
            cell = row * columns + column
            outgoing_cell = select_max(cell - w * columns, 0)
            for array, index in ((x, cell), (x, outgoing_cell), (out, cell)):
                array.prefetch_element(index + prefetch_offset)
            incoming = _replace_nan_with_inf(x.load_lanes(cell))
            outgoing = where(row < w, infinity, _replace_nan_with_inf(x.load_lanes(outgoing_cell)))

            first_slot = strip * w
            state = LoopVariables(sorted_values[first_slot], -infinity)
            with loop(first_slot, first_slot + w - 1) as slot:
                current, previous_retained = state.get_values()
                next_value = sorted_values[slot + 1]
                retained = where(current < outgoing, current, next_value)
                sorted_values[slot] = select_max(previous_retained, select_min(retained, incoming))
                state.set_values(next_value, retained)
            maximum = select_max(state.get_values()[1], incoming)
            sorted_values[first_slot + w - 1] = maximum

            with emit_if(row >= w - 1):
                low = sorted_values[first_slot + lower_index].to(lanes.FLOAT64)
                high = sorted_values[first_slot + upper_index]
                interpolated = low + (high - low) * (position - lower_index)
                out.store_lanes(cell, _mask_incomplete_window(maximum, interpolated))


_QUANTILE_KERNEL = tracing.build_kernel("ts_quantile", _trace_quantile)

_ROLLING = {
    "ts_max": _define_extremum(1),
    "ts_min": _define_extremum(-1),
    "ts_argmax": _define_arg_extremum(1),
    "ts_argmin": _define_arg_extremum(-1),
    "ts_idxmax": _define_arg_extremum(1, counts_from_oldest=True),
    "ts_idxmin": _define_arg_extremum(-1, counts_from_oldest=True),
    "ts_rank": Rolling(partial(_summarize_value, 1), _compute_rank, _merge_maxima, lambda x: x),
}

KERNELS: dict[str, tracing.Kernel] = {
    "ts_quantile": _QUANTILE_KERNEL,
    "ts_median": lambda out, x, w: _QUANTILE_KERNEL(out, x, w, 0.5),
    **{name: build_rolling_kernel(name, rolling) for name, rolling in _ROLLING.items()},
}
