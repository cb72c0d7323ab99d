"""The per-symbol state that persists between batches, and the types that the kernels share."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from goant.compilation import NO_REFERENCE_COUNTING, compiled

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.int64]
type Codes = NDArray[np.int32]
type Records = NDArray[Any]

# The kernels allocate nothing, and reference counting would double their run time.
kernel = partial(compiled, **NO_REFERENCE_COUNTING)
inlined = njit(error_model="numpy", forceinline=True, **NO_REFERENCE_COUNTING)

STATUS_NAMES = (
    "outside continuous trading",
    "auction or halt",
    "empty book",
    "crossed book",
    "levels out of order",
    "price or size missing",
    "identical duplicate",
    "valid",
)
CLOSED, HALTED, EMPTY, CROSSED, UNSORTED, INCOMPLETE, DUPLICATE, VALID = range(8)
NEVER = -(2**62)
# The row of a book from an earlier block, which is stored in `SymbolState.books`.
NOT_IN_BLOCK = -1
# Not a power of two, which would map all of a snapshot's values to one CPU cache set.
BLOCK_ROWS = 1000

CURSOR = np.dtype(
    [
        ("hours", "i8"),  # the symbol's row of SESSIONS
        ("last_time", "i8"),  # the time of the latest snapshot
        ("last_valid_time", "i8"),
        ("row", "i8"),  # the block row of the latest valid snapshot
        ("quantities", "f8", (2,)),  # its volume and amount, as reported
        ("bar_time", "i8"),
        ("bar_deadline", "i8"),  # until this time, `bar_time` needs no session lookup
    ]
)
BAR = np.dtype(
    [
        ("symbol", "i8"),
        ("time", "i8"),
        ("day_end", "i8"),
        ("fill_until", "i8"),  # the last time to which the bar's book may be forward-filled
        ("row", "i8"),
        ("snapshot_count", "i8"),
        ("two_sided_count", "i8"),
        *((name, "f8") for name in ("open", "high", "low", "close", "last", "prev_close")),
        *((name, "f8") for name in ("flow", "deep_flow", "variance")),
        *((name, "f8") for name in ("imbalance_sum", "spread_sum", "size_sum", "depth_sum")),
        # Volume and amount: the source's latest value, the total not yet in a bar, this bar's
        # total, and that total signed by the side that took liquidity.
        *((name, "f8", (2,)) for name in ("reported", "pending", "traded", "signed")),
        ("is_reported", "i8", (2,)),  # whether the source has reported a value on this day
        ("change_counts", "i8", (2, 2)),  # intraday increases and decreases of `reported`
    ]
)
