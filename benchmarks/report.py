"""The report's build time against the run's, and the page's response time on a very long run.

    python -m benchmarks.report build [DATA] [--universe COLUMN] [--holdout-from DATE] [--budget N]
    python -m benchmarks.report page [--budget 50000] [--run RUN]

`build` compares the CPU time of mining with an empty cache and of reporting, with the holdout
sealed and then opened, on one thread, after a warm-up. The default DATA is simulated.

`page` opens a run in Chromium through a real server, and measures the CPU time of the page's main
thread for each user action. It mines a small simulated market unless --run names a run that holds
its own data. Both take --objective. The exit status is 1 if a target is missed.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.page_actions import list_page_actions
from goant import api
from goant.market.simulator import simulate_market
from tests.page.browser import (
    create_monitored_page,
    go_back,
    launch_browser,
    sign_in,
    wait_for_rendering,
)
from tests.server.server import Server

MAX_MEGABYTES = 15
MAX_ACTION_SECONDS = 0.1
# An action also pays for what it defers until an element is in view or the browser is idle.
DEFERRED_WORK_MILLISECONDS = 150


def measure_cpu_time[T](function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    start_time = time.process_time()
    return function(*args, **kwargs), time.process_time() - start_time


def benchmark_build(arguments: argparse.Namespace, directory: Path) -> bool:
    data_path = arguments.data or directory / "market.parquet"
    if not arguments.data:
        simulate_market(symbols=arguments.symbols, days=arguments.days).to_parquet(data_path)
    api.report(api.mine(simulate_market(symbols=30, days=300), directory / "warm-up", threads=1))
    settings = {"universe": arguments.universe, "holdout_from": arguments.holdout_from}
    settings |= {"budget": arguments.budget or 500, "objective": arguments.objective, "threads": 1}
    run, run_seconds = measure_cpu_time(api.mine, data_path, directory / "cold", **settings)
    print(f"The run: {len(run.factors)} factors in {run_seconds:.1f} s.")

    def measure_report(holdout_state: str) -> bool:
        path = directory / "report.html"
        _, seconds = measure_cpu_time(api.report, run, path, threads=1)
        megabytes, ratio = path.stat().st_size / 1e6, seconds / run_seconds
        print(
            f"Report, {holdout_state}: {seconds:.1f} s, {ratio:.2f} of the run; {megabytes:.1f} MB."
        )
        return ratio < 1 and megabytes < MAX_MEGABYTES

    is_sealed_met = measure_report("sealed")
    _, opening_seconds = measure_cpu_time(run.holdout, threads=1)
    print(f"Opening the holdout: {opening_seconds:.1f} s.")
    return measure_report("opened") and is_sealed_met


def list_report_actions(page: Any) -> dict[str, Callable[[], object]]:
    """Return the actions in order. They use CSS selectors, whose cost on the page is the least."""

    def click(selector: str) -> Callable[[], object]:
        return page.locator(selector).first.click

    def select(label: str, value: str) -> Callable[[], object]:
        return partial(page.locator(f"select[aria-label='{label}']").select_option, value)

    return {
        "go to the map": click(".section-links a[href*='view=map']"),
        "change an axis": select("Up axis", "skewness"),
        "highlight a theme": click(".theme-legend a"),
        "end the highlight": click(".theme-legend a"),
        "colour by score": select("Colour by", "score"),
        "hover on the map": page.locator(".map svg").hover,
        "open a cell": click(".definitions a"),
        "follow it to its factor": click("dialog .card a"),
        "close the dialog": partial(page.keyboard.press, "Escape"),
        "go to the factors": click(".section-links a[href*='view=factors']"),
        "sort by turnover": click("th button[name=turnover]"),
        "turn the page": click("button[name='Next page']"),
        "filter the table": partial(page.locator("input[name=search]").fill, "ts_"),
        "sort by score": click("th button[name=score]"),
        "open a tear sheet": click("table.factors tbody a"),
        "show the next factor": partial(page.keyboard.press, "ArrowRight"),
        "go back": partial(go_back, page),
    }


def benchmark_page(arguments: argparse.Namespace, directory: Path) -> bool:
    run_path = directory / "runs" / "long"
    if arguments.run:
        shutil.copytree(arguments.run, run_path)
    else:
        market = simulate_market(symbols=60, days=480)
        api.mine(
            market,
            run_path,
            budget=arguments.budget or 50_000,
            objective=arguments.objective,
            threads=1,
        )
    run = api.open_run(run_path).summary(trials=False)
    print(f"{run['spent']:,} trials, {len(run['factors']):,} factors, {run['cells']:,} cells.")
    with (
        Server(directory, run_path.parent, "--no-dashboard", "--threads", 1) as server,
        launch_browser("chromium") as browser,
    ):
        page = create_monitored_page(browser)
        page.set_default_timeout(600_000)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_main_thread_seconds() -> float:
            page.wait_for_timeout(DEFERRED_WORK_MILLISECONDS)
            wait_for_rendering(page)
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        sign_in(page, server)
        start_time = time.monotonic()
        megabytes = len(server.http.get("/v1/runs/long/report", timeout=None).content) / 1e6
        print(
            f"The report: {megabytes:.1f} MB in {time.monotonic() - start_time:.1f} s of wall time."
        )
        page.locator(".list").wait_for()
        start_seconds = get_main_thread_seconds()
        page.locator(".list [title=long]").click()
        page.locator(".verdict").wait_for()
        print(f"Loading it: {1000 * (get_main_thread_seconds() - start_seconds):.0f} ms, once.")
        durations = []
        for name, action in (list_report_actions(page) | list_page_actions(page, "long")).items():
            start_seconds = get_main_thread_seconds()
            action()
            durations.append(get_main_thread_seconds() - start_seconds)
            print(f"{name}: {1000 * durations[-1]:.0f} ms")
        print(f"Console errors: {page.errors}.")
        return max(durations) < MAX_ACTION_SECONDS and not page.errors


def main() -> None:
    benchmarks = {"build": benchmark_build, "page": benchmark_page}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--universe")
    parser.add_argument("--holdout-from")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--objective", choices=("model", "yield"), default="model")
    parser.add_argument("--symbols", type=int, default=300)
    parser.add_argument("--days", type=int, default=1500)
    parser.add_argument("--run", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["GOANT_CACHE"] = str(Path(directory, "cache"))
        os.environ["GOANT_LEDGER"] = str(Path(directory, "ledger.sqlite"))
        sys.exit(not benchmarks[arguments.benchmark](arguments, Path(directory)))


if __name__ == "__main__":
    main()
