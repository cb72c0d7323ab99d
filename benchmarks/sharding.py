"""Peak memory of a search and its holdout, whole and sharded over two nodes with a memory cap.

    python -m benchmarks.sharding [panel|intraday] [--symbols N] [--days N] [--cap-gb GB]

`panel` mines simulated five-minute bars directly, and `intraday` one-minute bars beside daily ones.
The cap is each node's `memory` resource. Each side has its own cache, so each fits q* itself. Exits
1 if a process of the sharded run exceeds the cap, or if the trials of the two runs differ.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from goant.api import open_run
from goant.cluster.embedded import EmbeddedRay
from goant.cluster.ray_internals import apply_offline_environment
from goant.market.intraday.simulator import iter_intraday_days
from goant.market.simulator import simulate_market
from tests.cluster.nodes import start_worker_node

# The symbols, days, bars a day and cap in GB of each kind.
DEFAULTS = {"panel": (400, 400, 48, 0.95), "intraday": (1000, 240, 240, 1.2)}


def write_data(directory: Path, symbols: int, days: int, bars_per_day: int) -> int:
    """Write daily.parquet and bars.parquet, and return the number of bars."""
    daily = simulate_market(symbols=symbols, days=days)
    daily.to_parquet(directory / "daily.parquet")
    tables = map(pa.Table.from_pandas, iter_intraday_days(daily, bars_per_day, 0, 0.1))
    first_table = next(tables)
    with pq.ParquetWriter(directory / "bars.parquet", first_table.schema) as writer:
        writer.write_table(first_table)
        for table in tables:
            writer.write_table(table)
    return pq.read_metadata(directory / "bars.parquet").num_rows


def read_peak_bytes(process: psutil.Process) -> int:
    """Return the high-water mark of the resident set, which no sampling interval can miss."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max((1024 * int(line.split()[1]) for line in lines if "VmHWM" in line), default=0)


def measure_command(
    arguments: list[object], cache: Path, nodes: list[psutil.Process]
) -> dict[str, int]:
    """Run `goant`, and return the peak bytes of its process and of each node's largest shard."""
    command = [sys.executable, "-m", "goant.cli", *map(str, arguments)]
    environment = os.environ | {"GOANT_CACHE": str(cache), "GOANT_LEDGER": str(cache / "ledger")}
    peaks: dict[str, int] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                peaks["driver"] = read_peak_bytes(psutil.Process(driver.pid)) or peaks["driver"]
                for number, node in enumerate(nodes, 1):
                    for process in node.children(recursive=True):
                        if "Shard" in "".join(process.cmdline()[:1]):
                            name = f"node {number}"
                            peaks[name] = max(peaks.get(name, 0), read_peak_bytes(process))
            time.sleep(0.25)
    if driver.returncode:
        sys.exit(driver.returncode)
    return peaks


def measure_run(
    path: Path, mine_options: list[object], options: list[object], nodes: list[psutil.Process]
) -> int:
    """Mine and open the holdout. Print each command's peaks, and return the largest."""
    largest_peak, cache = 0, path.with_suffix(".cache")
    for arguments in (["mine", *mine_options, "--out", path], ["holdout", path]):
        start_time = time.perf_counter()
        peaks = measure_command([*arguments, *options], cache, nodes)
        sizes = "   ".join(f"{name} {size / 1e9:.2f} GB" for name, size in sorted(peaks.items()))
        seconds = time.perf_counter() - start_time
        print(f"{path.name:8} {arguments[0]:8} {seconds:4.0f} s   {sizes}", flush=True)
        largest_peak = max(largest_peak, *peaks.values())
    return largest_peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=DEFAULTS, default="panel")
    parser.add_argument("--symbols", type=int)
    parser.add_argument("--days", type=int)
    parser.add_argument("--cap-gb", type=float)
    parser.add_argument("--budget", type=int, default=30)
    arguments = parser.parse_args()
    symbols, days, bars_per_day, cap_gb = DEFAULTS[arguments.kind]
    cap_bytes = int(1e9 * (arguments.cap_gb or cap_gb))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        shape = arguments.symbols or symbols, arguments.days or days, bars_per_day
        print(f"{write_data(directory, *shape):,} bars, cap {cap_bytes / 1e9:.2f} GB", flush=True)
        options: list[object] = [directory / "bars.parquet", "--budget", arguments.budget]
        if arguments.kind == "intraday":
            options = [directory / "daily.parquet", "--intraday", *options]
        with (
            EmbeddedRay(0) as head,
            apply_offline_environment(head.driver_environment),
            start_worker_node(head.address, 1, cap_bytes) as first,
            start_worker_node(head.address, 1, cap_bytes) as second,
        ):
            ray_options: list[object] = ["--ray", head.address]
            peak = measure_run(directory / "sharded", options, ray_options, [first, second])
        measure_run(directory / "whole", options, ["--threads", 1], [])
        sharded, whole = (open_run(directory / side) for side in ("sharded", "whole"))
        is_same = sharded.trials.equals(whole.trials)
        print(f"Digests {sharded.digest[:12]} and {whole.digest[:12]}; equal metrics: {is_same}")
        holdouts = [holdout for run in (sharded, whole) if (holdout := run.get_opened_holdout())]
        print("Holdout rank IC", " and ".join(f"{h.combined.rank_ic:.4f}" for h in holdouts))
    sys.exit(peak > cap_bytes or not is_same)


if __name__ == "__main__":
    main()
