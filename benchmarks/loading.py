"""Time loading and auditing against a plain pyarrow read of the same text.

    python -m benchmarks.loading [--days 1000] [--file DATA.csv]

The simulated market has 5,000 symbols, saved as one CSV file, as a file per symbol and in CRSP's
layout. The two readers alternate, and the minimum wall and CPU time of each is reported. For the
directory, pyarrow's time is the minimum of its dataset reader and a loop over the files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset

from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market

TARGET_RATIO = 2.0


def write_market(directory: Path, symbols: int, days: int) -> tuple[Path, ...]:
    frame = simulate_market(symbols=symbols, days=days).drop(columns="simulated")
    frame = frame.round(dict.fromkeys(frame.select_dtypes("number"), 4)).sort_values(
        ["symbol", "date"]
    )
    table = pa.Table.from_pandas(frame, preserve_index=False)
    table = table.set_column(0, "date", table["date"].cast(pa.date32()))
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(table, directory / "market.csv", options)
    (directory / "stocks").mkdir()
    names, starts, row_counts = np.unique(
        frame["symbol"].to_numpy(object), return_index=True, return_counts=True
    )
    for name, start, row_count in zip(names, starts, row_counts, strict=True):
        symbol_table = table.slice(start, row_count).drop_columns("symbol")
        pyarrow.csv.write_csv(symbol_table, directory / "stocks" / f"{name}.csv", options)
    pyarrow.csv.write_csv(build_crsp_table(frame), directory / "crsp.csv", options)
    return directory / "market.csv", directory / "stocks", directory / "crsp.csv"


def build_crsp_table(frame: pd.DataFrame) -> pa.Table:
    """Return `frame` with return codes, quarterly dividends, and quote midpoints in 2% of rows."""
    is_quote = np.random.default_rng(0).random(len(frame)) < 0.02
    returns = (
        (frame["close"] * frame["adj_factor"]).groupby(frame["symbol"]).pct_change().to_numpy()
    )
    dividends = 0.005 * (np.arange(len(frame)) % 63 == 0)
    total_returns, price_returns = (
        pa.array(values.round(6), from_pandas=True).cast(pa.string()).fill_null("C")
        for values in (returns + dividends, returns)
    )
    columns = {
        "PERMNO": 10_000 + pd.factorize(frame["symbol"])[0],
        "date": pa.array(frame["date"]).cast(pa.date32()),
        "BIDLO": frame["low"],
        "ASKHI": frame["high"],
        "PRC": frame["close"] * np.where(is_quote, -1, 1),
        "VOL": frame["volume"].astype(np.int64) * ~is_quote,
        "RET": total_returns,
        "OPENPRC": frame["open"].mask(is_quote),
        "CFACPR": (1 / frame["adj_factor"]).round(6),
        "RETX": price_returns,
    }
    return pa.table(columns)


def build_pyarrow_readers(path: Path) -> list[Callable[[], object]]:
    if path.is_file():
        return [lambda: pyarrow.csv.read_csv(path)]
    # A column of integers in the first file may have fractions in the next.
    first = pyarrow.csv.read_csv(min(path.iterdir())).schema
    schema = pa.schema(f.with_type(pa.float64()) if f.type == pa.int64() else f for f in first)
    return [
        lambda: pyarrow.dataset.dataset(path, schema, format="csv").to_table(),
        lambda: [pyarrow.csv.read_csv(file) for file in sorted(path.iterdir())],
    ]


def compare_readers(path: Path, repeats: int) -> None:
    readers = [lambda: load_market(path, DataSettings()).audit, *build_pyarrow_readers(path)]
    best_times = np.full((len(readers), 2), np.inf)
    for _ in range(repeats):
        for index, reader in enumerate(readers):
            start = _read_clocks()
            reader()
            best_times[index] = np.minimum(best_times[index], _read_clocks() - start)
    goant_times, pyarrow_times = best_times[0], best_times[1:].min(axis=0)
    files = [path] if path.is_file() else list(path.iterdir())
    size = sum(file.stat().st_size for file in files) / 1e6
    print(f"{path.name}: {len(files):,} file(s), {size:,.0f} MB")
    for label, goant_time, pyarrow_time in zip(
        ("wall", "CPU"), goant_times, pyarrow_times, strict=True
    ):
        print(
            f"  {label:4}  load and audit {goant_time:5.2f} s   pyarrow {pyarrow_time:5.2f} s   "
            f"ratio {goant_time / pyarrow_time:.2f} (target {TARGET_RATIO:g} or less)"
        )


def _read_clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--symbols", type=int, default=5000)
    parser.add_argument("--days", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--file", type=Path, nargs="+", help="CSV files or directories to time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for path in arguments.file or write_market(
            Path(temporary_directory), arguments.symbols, arguments.days
        ):
            compare_readers(path, arguments.repeats)


if __name__ == "__main__":
    main()
