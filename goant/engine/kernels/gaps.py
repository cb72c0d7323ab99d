"""Window operators that skip gaps, so that they are also defined on a series' first rows."""

import numpy as np

from goant.engine.kernels.blocks import Bar, Rolling, Summary, build_rolling_kernel
from goant.engine.kernels.lanes import FLOAT64, INT32, make_constant, make_filled, where


def _keep_newest(older: Summary, newer: Summary) -> Summary:
    return (where(newer[0].is_nan(), older[0], newer[0]),)


def _summarize_selected(bar: Bar) -> Summary:
    x, condition = bar.operands
    is_selected = (condition > 0) & x.equals(x)
    return where(is_selected, x, 0).to(FLOAT64), is_selected.to(INT32)


def _summarize_decayed(bar: Bar) -> Summary:
    """Return the weighted sum, the sum of weights, and the factor by which older bars decay."""
    x, decay = bar.operands[0], bar.tables[0][make_constant(0)]
    is_valid = x.equals(x)
    return where(is_valid, x, 0).to(FLOAT64), is_valid.to(FLOAT64), make_filled(decay, FLOAT64)


def _merge_decayed(older: Summary, newer: Summary) -> Summary:
    decay = newer[2]
    return older[0] * decay + newer[0], older[1] * decay + newer[1], older[2] * decay


_BACKFILL = Rolling(lambda bar: bar.operands, lambda bar, x: x, _keep_newest, skips_gaps=True)
_MEAN_IF = Rolling(_summarize_selected, lambda bar, total, count: total / count, skips_gaps=True)
_DECAY = Rolling(
    _summarize_decayed,
    lambda bar, total, weight, _: total / weight,
    _merge_decayed,
    skips_gaps=True,
)
_DECAY_KERNEL = build_rolling_kernel("decay_exp", _DECAY)

KERNELS = {
    "ts_backfill": build_rolling_kernel("ts_backfill", _BACKFILL),
    "ts_mean_if": build_rolling_kernel("ts_mean_if", _MEAN_IF, arity=2),
    "decay_exp": lambda out, x, w, decay: _DECAY_KERNEL(out, x, w, np.array([decay])),
}
