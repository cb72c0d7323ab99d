"""External sort, for sources that are not in time order.

One partition is in memory at a time: one day of at most `_SYMBOLS_PER_PARTITION` symbols.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from goant.errors import DataError
from goant.market.books.sessions import DAY
from goant.market.books.snapshots import BATCH_ROWS, BookSchema, SnapshotBatch
from goant.market.memory import require_memory
from goant.market.rows import mark_run_starts

_SYMBOLS_PER_PARTITION = 32
_KEY_DTYPES = {"time": "i8", "symbol": "i4", "is_halted": "?"}


def sort_by_time(batches: Iterable[SnapshotBatch], schema: BookSchema) -> Iterator[SnapshotBatch]:
    """Sort each symbol's rows by time. Ties are ordered by running totals, then by source order."""
    with TemporaryDirectory(prefix="goant-") as directory:
        paths: dict[int, Path] = {}
        for batch in batches:
            records = _pack_records(batch)
            keys = (batch.time // DAY << 24) + batch.symbol // _SYMBOLS_PER_PARTITION
            order = np.argsort(keys, kind="stable")
            starts = np.flatnonzero(mark_run_starts(keys[order]))
            for indices in np.split(order, starts[1:]):
                key = int(keys[indices[0]])
                _append_records(paths.setdefault(key, Path(directory, str(key))), records[indices])
        for key in sorted(paths):
            require_memory(2 * paths[key].stat().st_size, "Sorting one day of snapshots")
            records = np.fromfile(paths[key], records.dtype)
            paths[key].unlink()
            totals = [records[name] for name in sorted(schema.cumulative_fields)]
            order = np.lexsort([*totals, records["time"], records["symbol"]])
            for start in range(0, len(order), BATCH_ROWS):
                chunk = records[order[start : start + BATCH_ROWS]]
                time, symbol, is_halted = (chunk[name].copy() for name in _KEY_DTYPES)
                trades = {name: chunk[name].copy() for name in schema.trade_fields}
                yield SnapshotBatch(time, symbol, is_halted, trades, list(chunk["book"].T.copy()))


def _pack_records(batch: SnapshotBatch) -> np.ndarray:
    trade_dtypes = [(name, "f8") for name in sorted(batch.trades)]
    fields = [*_KEY_DTYPES.items(), *trade_dtypes, ("book", "f8", (len(batch.book),))]
    records = np.empty(len(batch), np.dtype(fields, align=True))
    for name, values in {**{n: getattr(batch, n) for n in _KEY_DTYPES}, **batch.trades}.items():
        records[name] = values
    records["book"] = np.stack(batch.book, axis=1)
    return records


def _append_records(path: Path, records: np.ndarray) -> None:
    try:
        with path.open("ab") as file:
            file.write(records.tobytes())
    except OSError as error:
        raise DataError(
            f"The snapshots are not in time order, and sorting them in {path.parent.parent} "
            f"failed: {error.strerror}. Set TMPDIR to a disk with more free space, or sort them."
        ) from error
