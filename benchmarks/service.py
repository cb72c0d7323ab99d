"""The service under load, over real HTTP and its embedded Ray.

    python -m benchmarks.service [--budget 100] [--symbols 100] [--days 600]

First 20 runs are submitted at once, while two clients ask for their status every 20 ms. Then 50
more are created, and the memory of the server and all its processes is read after every tenth. The
market is simulated and small, so that the service's overhead dominates. The exit status is 1
if a target is missed.
"""

import argparse
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from goant.market.simulator import simulate_market
from tests.server.server import Server

MAX_P95_LATENCY_SECONDS = 0.1
MAX_MEMORY_GROWTH = 0.05


def time_status_requests(
    server: Server, run_ids: list[str], stop_event: threading.Event
) -> list[float]:
    latencies, run_id_cycle = [], cycle(run_ids)
    with server.create_client(server.token) as http:
        while not stop_event.wait(0.02):
            start_time = time.perf_counter()
            http.get(f"/v1/runs/{next(run_id_cycle)}").raise_for_status()
            latencies.append(time.perf_counter() - start_time)
    return latencies


def measure_burst(server: Server, budget: int) -> bool:
    start_time, stop_event = time.perf_counter(), threading.Event()
    with ThreadPoolExecutor(20) as pool:
        run_ids = list(
            pool.map(lambda seed: server.submit_run(budget=budget, seed=seed), range(20))
        )
        clients = [
            pool.submit(time_status_requests, server, order, stop_event)
            for order in (run_ids, run_ids[::-1])
        ]
        try:
            runs = [server.wait_for_end(run_id) for run_id in run_ids]
        finally:
            stop_event.set()
    finished_count = sum(run["status"] == "finished" and run["spent"] == budget for run in runs)
    latencies = [latency for client in clients for latency in client.result()]
    median_latency, p95_latency, max_latency = np.percentile(latencies, [50, 95, 100])
    print(
        f"20 runs at once: {finished_count} finished, in {time.perf_counter() - start_time:.0f} s"
    )
    print(
        f"  {len(latencies):,} status requests: median {median_latency * 1e3:.0f} ms, "
        f"95th percentile {p95_latency * 1e3:.0f} ms, slowest {max_latency * 1e3:.0f} ms"
    )
    return finished_count == len(set(run_ids)) == 20 and p95_latency < MAX_P95_LATENCY_SECONDS


def get_memory_megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size, which counts a shared page once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def measure_memory_growth(server: Server, budget: int) -> bool:
    total_megabytes = []
    for run_count in range(0, 51, 10):
        for run_id in [
            server.submit_run(budget=budget, seed=100 + run_count + index)
            for index in range(10)
            if run_count
        ]:
            assert server.wait_for_end(run_id)["status"] == "finished"
        processes = [server.process, *server.list_descendants()]
        total_megabytes.append(get_memory_megabytes(processes))
        print(
            f"after {run_count:2} more runs: "
            f"server {get_memory_megabytes([server.process]):4.0f} MB, "
            f"all {len(processes)} processes {total_megabytes[-1]:5.0f} MB"
        )
    growth = total_megabytes[-1] / total_megabytes[0] - 1
    print(f"  growth {growth:+.1%}")
    return growth < MAX_MEMORY_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--symbols", type=int, default=100)
    parser.add_argument("--days", type=int, default=600)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as runs:
        market = simulate_market(symbols=arguments.symbols, days=arguments.days)
        market.to_parquet(Path(data, "market.parquet"))
        with Server(data, runs, "--dashboard-port", 0) as server:
            targets_met = [
                measure_burst(server, arguments.budget),
                measure_memory_growth(server, arguments.budget),
            ]
    sys.exit(not all(targets_met))


if __name__ == "__main__":
    main()
