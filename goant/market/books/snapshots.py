"""The canonical form of a batch of snapshots, to which every vendor layout is converted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BATCH_ROWS = 64_000
TEXT_BLOCK_SIZE = 1 << 22
MAX_LEVELS = 10

VOLUME, AMOUNT, LAST, PREV_CLOSE = range(4)
BID_PX, BID_SZ, ASK_PX, ASK_SZ = range(4)
QUANTITY_FIELDS = {"volume": VOLUME, "amount": AMOUNT}
TRADE_FIELDS = {**QUANTITY_FIELDS, "last": LAST, "prev_close": PREV_CLOSE}


class BookSchema(NamedTuple):
    """A source's level count, its `TRADE_FIELDS`, and which of those are running totals."""

    level_count: int
    trade_fields: frozenset[str]
    cumulative_fields: frozenset[str]

    def __str__(self) -> str:
        names = ["cum_" * (n in self.cumulative_fields) + n for n in sorted(self.trade_fields)]
        return ", ".join([f"{self.level_count} level{'s' * (self.level_count > 1)}", *names])


@dataclass(frozen=True, eq=False)
class SnapshotBatch:
    """Contiguous columns of equal length, possibly views of the source. Missing values are NaN.

    time: nanoseconds since 1970, in exchange time.
    is_halted: whether the exchange's phase is not continuous trading.
    trades: the `TRADE_FIELDS` that the source has.
    book: BID_PX, BID_SZ, ASK_PX and ASK_SZ for each level, best first, all of one dtype.
    """

    time: NDArray[np.int64]
    symbol: NDArray[np.int32]
    is_halted: NDArray[np.bool_]
    trades: Mapping[str, NDArray[np.floating[Any]]]
    book: Sequence[NDArray[np.floating[Any]]]

    def __len__(self) -> int:
        return len(self.time)
