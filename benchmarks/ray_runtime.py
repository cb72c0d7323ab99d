"""The Ray runtime against the local runtime on the same cores.

    python -m benchmarks.ray_runtime [DATA] [--universe in_csi300] [--holdout-from DATE]
        [--budgets 500 5000]

DATA defaults to cn_daily.parquet under GOANT_TEST_DATA, or else to a simulated market. The two
runtimes alternate on the same seeds, with q* already cached. `whole` is all of `mine`; `search`
excludes reading the data and fitting the combination; `CPU` is the whole's, over all of Ray's
processes. Exits 1 if `whole` is above the target.
"""

import argparse
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from goant.api import mine
from goant.cluster.connection import connect
from goant.market.simulator import simulate_market
from goant.runs.execution import Progress

MAX_SLOWDOWN = 1.15
_run_numbers = count()


def get_cpu_seconds(with_ray: bool) -> float:
    descendants = psutil.Process().children(recursive=True) if with_ray else []
    return time.process_time() + sum(sum(process.cpu_times()[:2]) for process in descendants)


def time_run(data: Path, temp_directory: Path, **settings: Any) -> tuple[float, float, float, str]:
    """Return total seconds, seconds between the first and last rounds, CPU seconds, and digest."""
    round_end_times: list[float] = []
    on_ray = bool(settings.get("ray"))
    start_cpu_time, start_time = get_cpu_seconds(on_ray), time.perf_counter()

    def record_progress(progress: Progress) -> None:
        if progress.stage == "searching":
            round_end_times.append(time.perf_counter())

    run = mine(
        data, temp_directory / str(next(_run_numbers)), on_progress=record_progress, **settings
    )
    total_seconds = time.perf_counter() - start_time
    return (
        total_seconds,
        round_end_times[-1] - round_end_times[0],
        get_cpu_seconds(on_ray) - start_cpu_time,
        run.digest,
    )


def compare_runtimes(data: Path, temp_directory: Path, repeats: int, **settings: Any) -> bool:
    pairs = []
    for seed in range(1, repeats + 1):
        local, on_ray = (
            time_run(data, temp_directory, seed=seed, ray=r, **settings) for r in (None, "local")
        )
        assert local[-1] == on_ray[-1], "the digests differ"
        pairs.append((local, on_ray))
    ratios = []
    for index, label in enumerate(("whole", "search", "CPU")):
        local_seconds, ray_seconds = (
            median(pair[side][index] for pair in pairs) for side in (0, 1)
        )
        ratios.append(median(on_ray[index] / local[index] for local, on_ray in pairs))
        print(
            f"budget {settings['budget']:>6,} {label:6}  local {local_seconds:6.2f} s   "
            f"Ray {ray_seconds:6.2f} s   {ratios[-1]:.2f}x"
        )
    return ratios[0] <= MAX_SLOWDOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--universe", default="all")
    parser.add_argument("--holdout-from")
    parser.add_argument("--budgets", nargs="*", type=int, default=[500, 5000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        temp_directory, data, universe = Path(name), arguments.data, arguments.universe
        os.environ["GOANT_LEDGER"] = f"{name}/ledger.sqlite"
        settings = {"universe": universe, "holdout_from": arguments.holdout_from}
        if data is None and "GOANT_TEST_DATA" in os.environ:
            data = Path(os.environ["GOANT_TEST_DATA"], "data", "cn_daily.parquet")
        elif data is None:
            data = temp_directory / "simulated.parquet"
            simulate_market(symbols=500, days=2000).to_parquet(data)
        print(f"{data.name}, universe {universe}, {os.process_cpu_count()} cores")
        time_run(data, temp_directory, **settings)
        start_time = time.perf_counter()
        with connect("local"):
            print(f"Starting Ray: {time.perf_counter() - start_time:.1f} s")
            cold_start_seconds = time_run(data, temp_directory, ray="local", **settings)[0]
            print(f"The first run of 500, which starts the actors: {cold_start_seconds:.1f} s")
            meets_target = [
                compare_runtimes(data, temp_directory, arguments.repeats, budget=budget, **settings)
                for budget in arguments.budgets
            ]
    sys.exit(not all(meets_target))


if __name__ == "__main__":
    main()
