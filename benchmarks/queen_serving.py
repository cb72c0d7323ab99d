"""Measure the run time that a served Queen adds, with a real llama.cpp server.

    python -m benchmarks.queen_serving [DATA] [--adapter DIR] [--llama-server PATH] [--seeds 5]
    python -m benchmarks.queen_serving [DATA] --url http://127.0.0.1:8001/v1
    python -m benchmarks.queen_serving [DATA] --latency 0.1

DATA defaults to GOANT_TEST_DATA's cn_daily.parquet. UCB and the Queen alternate on each seed,
with q* cached. The search gets one thread and the server another. A time is the whole of `mine`
in a warm process, so it excludes Python's startup. Exits 1 if the target is missed.

With --latency, a mock with no model returns a fixed plan after that many seconds. That shows the
latency that a server must reach, and measures no real one.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from threadpoolctl import threadpool_limits

from benchmarks.queen_gguf import run_llama_server, write_gguf
from goant.api import mine
from goant.queen.model.card import SHIPPED_ADAPTER
from tests.queen.servers import build_plan_response, serve_model

TARGET_RATIO = 1.25
SETTINGS = {"universe": "in_csi300", "holdout_from": "2022-01-01", "threads": 1}


def compare_run_times(data: Path, url: str, directory: Path, seed_count: int) -> bool:
    mine(data, directory / "warm-up", budget=60, queen=url, **SETTINGS)
    ratios, passed = [], True
    print("seed   UCB s  Queen s  waited s  decisions  parsed")
    for seed in range(101, 101 + seed_count):
        seconds = []
        for name, queen in (("ucb", "ucb"), ("served", url)):
            start_time = time.perf_counter()
            run = mine(data, directory / f"{name}-{seed}", seed=seed, queen=queen, **SETTINGS)
            seconds.append(time.perf_counter() - start_time)
        audit = run.summary(trials=False)["queen"]
        ratios.append(seconds[1] / seconds[0])
        passed &= audit["passed"]
        print(
            f"{seed:4} {seconds[0]:7.2f} {seconds[1]:8.2f} {audit['seconds_waited']:9.2f} "
            f"{audit['decisions']:10} {audit['parse_rate'] or 0:7.0%}"
        )
    print(
        f"Queen / UCB: median {median(ratios):.2f}, worst {max(ratios):.2f}, target {TARGET_RATIO}"
    )
    print(f"Every audit passed: {passed}. Load average: {os.getloadavg()[0]:.1f}")
    return passed and median(ratios) <= TARGET_RATIO


def _respond_after_delay(seconds: float, *_: object) -> object:
    time.sleep(seconds)
    return build_plan_response("C")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(os.environ.get("GOANT_TEST_DATA", ".")) / "data" / "cn_daily.parquet"
    parser.add_argument("data", nargs="?", type=Path, default=default)
    parser.add_argument("--adapter", type=Path, default=SHIPPED_ADAPTER)
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--url", help="Time this server instead of starting one.")
    parser.add_argument("--latency", type=float, help="Time a mock with this latency in seconds.")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as stack:
        directory, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), options.url
        stack.enter_context(threadpool_limits(1))
        if options.latency is not None:
            url = stack.enter_context(
                serve_model(partial(_respond_after_delay, options.latency))
            ).url
        elif url is None:
            write_gguf(options.adapter, directory)
            url = stack.enter_context(run_llama_server(options.llama_server, directory))
        return 0 if compare_run_times(options.data, url, directory, options.seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
