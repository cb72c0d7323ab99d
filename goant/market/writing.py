"""Write clean bars as one long Parquet table, which loads to the same panel."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from goant.market.loading import Market
from goant.market.reading.conversion import END_STAMP_KEY
from goant.market.rows import PRICE_FIELDS, is_categorical
from goant.storage.atomic import write_atomically

_LEADING_COLUMNS = (*PRICE_FIELDS, "volume", "amount", "vwap", "turnover", "adj_factor")


def build_clean_table(market: Market) -> pa.Table:
    """Return raw prices, volume in shares, amount in currency units, and `adj_factor`."""
    rows = market.rows
    columns = {"adj_factor": np.ones(len(rows), np.float32), **rows.columns}
    if market.schema.simulated:
        columns["simulated"] = np.ones(len(rows), bool)
    arrays = {
        "time" if market.schema.intraday else "date": rows.times[rows.time_codes],
        "symbol": pa.array(rows.symbols).take(rows.symbol_codes),
    }
    for name in dict.fromkeys([*(n for n in _LEADING_COLUMNS if n in columns), *columns]):
        array = pa.array(columns[name], from_pandas=True)
        arrays[name] = array.cast(pa.string()) if is_categorical(columns[name]) else array
    is_end_stamped = market.schema.intraday and all(
        finding.kind != "bar_stamps" for finding in market.log.findings
    )
    return pa.table(arrays, metadata={END_STAMP_KEY: b"true"} if is_end_stamped else None)


def write_clean_table(market: Market, path: Path) -> None:
    """Write the clean table to `path` atomically, creating its directory.

    Raises:
        OutputError: If the file cannot be written.
    """
    # If this fails, so does the write, which reports the error.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        pq.write_table(build_clean_table(market), temporary_path, compression="zstd")
