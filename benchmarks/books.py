"""Order books to bars: GoAnt against pandas groupby, and GoAnt's memory by day count.

    python -m benchmarks.books [BOOK.parquet] [--bar 1min] [--skip-memory]

The book defaults to book_cn_10x79d.parquet under GOANT_TEST_DATA, if that is set. A simulated
book, with 10 levels and its symbols interleaved, is always timed too. Exits 1 if the bars differ.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.pandas_bars import compute_pandas_bars, find_mismatched_columns
from goant.market.books import book_bars
from goant.market.books.simulator import simulate_book


def measure_seconds(job: Callable[[], object]) -> tuple[float, float]:
    """Return the elapsed time, and the CPU time of all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare_speed(name: str, path: Path, bar: str) -> bool:
    book = pd.read_parquet(path)
    mismatches = find_mismatched_columns(book_bars(book, bar).table, compute_pandas_bars(book, bar))
    status = f"DIFFER in {', '.join(mismatches)}" if mismatches else "agree in every column"
    print(f"{name}: {len(book):,} snapshots; the {bar} bars {status}")
    jobs = {
        "from a DataFrame": (lambda: book_bars(book, bar), lambda: compute_pandas_bars(book, bar)),
        "from Parquet": (
            lambda: book_bars(path, bar),
            lambda: compute_pandas_bars(pd.read_parquet(path), bar),
        ),
    }
    for label, pair in jobs.items():
        goant_times, pandas_times = np.min(
            [[measure_seconds(job) for job in pair] for _ in range(5)], axis=0
        )
        for clock, goant_time, pandas_time in zip(
            ("elapsed", "CPU"), goant_times, pandas_times, strict=True
        ):
            case = f"{label}, {clock}"
            times = f"GoAnt {goant_time:.2f} s   pandas {pandas_time:.2f} s"
            print(f"  {case:26} {times}   {pandas_time / goant_time:.1f}x")
    read_time = min(measure_seconds(lambda: pq.read_table(path))[1] for _ in range(3))
    print(f"  pyarrow.parquet.read_table alone takes {read_time:.2f} s of CPU")
    return not mismatches


def write_days(path: Path, days: int, step: int) -> None:
    """Write one simulated day `days` times, oldest first or, with `step=-1`, newest first."""
    day = simulate_book(symbols=10, days=1)[::step]
    schema = pa.Schema.from_pandas(day, preserve_index=False)
    with pq.ParquetWriter(path, schema) as writer:
        for offset in range(days)[::step]:
            shifted = day.assign(time=day["time"] + pd.Timedelta(days=offset))
            writer.write_table(pa.Table.from_pandas(shifted, schema, preserve_index=False))


def measure_peak_megabytes(path: Path, bar: str) -> tuple[float, float]:
    """Build the bars; return this process's peak resident memory and the table's size."""
    table = book_bars(path, bar).table
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return peak / 1e6, table.memory_usage().sum() / 1e6


def compare_memory(directory: Path, bar: str) -> None:
    print("Peak memory of a fresh process, 10 stocks")
    # A child inherits its parent's peak, so fork it from a server with no preloaded modules.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    for order, step, bars in (("in order", 1, (bar, "1d")), ("newest first", -1, ("1d",))):
        for days in (15, 150):
            path = directory / "days.parquet"
            write_days(path, days, step)
            for length in bars:
                with ProcessPoolExecutor(1, context) as pool:
                    peak, table_size = pool.submit(measure_peak_megabytes, path, length).result()
                case = f"{order}, {days} days, {length} bars"
                print(f"  {case:34} {peak:4.0f} MB, of which the bars are {table_size:.0f} MB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book", nargs="?", type=Path)
    parser.add_argument("--bar", default="1min")
    parser.add_argument("--skip-memory", action="store_true")
    options = parser.parse_args()
    books = {options.book.name: options.book} if options.book else {}
    if not books and (data := os.environ.get("GOANT_TEST_DATA")):
        books["book_cn_10x79d.parquet"] = Path(data, "data", "book_cn_10x79d.parquet")
    with tempfile.TemporaryDirectory() as directory:
        books["simulated"] = Path(directory, "simulated.parquet")
        simulate_book(symbols=100, days=3, levels=10).to_parquet(books["simulated"])
        matches = [compare_speed(name, path, options.bar) for name, path in books.items()]
        if not options.skip_memory:
            compare_memory(Path(directory), options.bar)
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
