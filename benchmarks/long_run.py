"""Time per trial and memory use over the course of a long search.

    python -m benchmarks.long_run [--budget 50000] [--method goant] [--objective model]

The market is simulated and small, so that the search's overhead dominates. It uses one thread,
and the times are CPU time. Under `yield`, `goant` changes stage at 16% and 56% of its budget.
"""

import argparse
import json
import os
import resource
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import psutil
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_header, print_row
from goant.api import mine
from goant.market.simulator import simulate_market
from goant.runs.execution import Progress

INTERVAL_COUNT = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=50_000)
    parser.add_argument("--method", default="goant")
    parser.add_argument("--objective", default="model", choices=["model", "yield"])
    parser.add_argument("--out", type=Path, help="Store the run in this directory.")
    options = parser.parse_args()
    process, checkpoints = psutil.Process(), []

    def record_progress(progress: Progress) -> None:
        if progress.stage == "calibrating":
            checkpoints[:] = [(0, process_time())]
        elif progress.done * INTERVAL_COUNT >= len(checkpoints) * options.budget:
            checkpoints.append((progress.done, process_time()))
            (first, start_time), (last, end_time) = checkpoints[-2:]
            print_row(
                f"{first + 1:,} to {last:,}",
                f"{(end_time - start_time) / (last - first) * 1e3:.2f}",
                f"{process.memory_info().rss / 1e6:.0f}",
            )

    print_header("trials", "ms per trial", "memory, MB")
    with TemporaryDirectory() as temp_directory, threadpool_limits(1):
        # With an empty cache, the last calibration event marks the start of the search.
        os.environ.update(GOANT_CACHE=temp_directory, GOANT_LEDGER=f"{temp_directory}/ledger")
        out = options.out or Path(temp_directory, "run")
        market = simulate_market(symbols=60, days=480, seed=1, strength=0.08)
        settings = {name: getattr(options, name) for name in ("budget", "method", "objective")}
        run = mine(market, out, threads=1, on_progress=record_progress, **settings)
        finish_time = process_time()
        json.dumps(run.summary())
        factor_count = len(run.directory.snapshot.factors)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(
            f"\nFitting the combination and writing {factor_count:,} factors "
            f"took {finish_time - checkpoints[-1][1]:.1f} s, and `show --json` "
            f"{process_time() - finish_time:.1f} s. Memory peaked at {peak / 1e6:,.0f} MB. "
            f"The run takes {sum(p.stat().st_size for p in out.iterdir()) / 1e6:,.0f} MB of disk."
        )


if __name__ == "__main__":
    main()
