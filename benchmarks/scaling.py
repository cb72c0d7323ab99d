"""The speed-up of a whole default run with the number of cores, and its serial share.

    python -m benchmarks.scaling DATA [--universe in_csi300] [--holdout-from DATE] [--budget 5000]

Each run has its own process, pinned to its cores, with kernels and q* cached. The one-core run
times every task that threads could share, and the strategy and journal, which overlap evaluation.
The rest is serial. The projection ignores memory bandwidth and the GIL, so it is an upper bound.
Use an idle machine.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from benchmarks.markdown import print_header, print_row

PROJECTED_CORE_COUNTS = (2, 4, 16, 64)


@dataclass
class Timeline:
    """Seconds: of each task of each parallel section, and of the work that overlaps evaluation."""

    search_sections: list[list[float]] = field(default_factory=list)
    other_sections: list[list[float]] = field(default_factory=list)
    overlapped: float = 0.0
    total: float = 0.0
    digest: str = ""

    @property
    def serial(self) -> float:
        parallel = sum(map(sum, self.search_sections + self.other_sections))
        return self.total - parallel - self.overlapped

    def project_seconds(self, cores: int) -> float:
        search, other = (
            sum(max(sum(tasks) / cores, *tasks) for tasks in sections)
            for sections in (self.search_sections, self.other_sections)
        )
        return self.serial + max(search + self.overlapped / cores, self.overlapped) + other


def instrument_run(timeline: Timeline) -> None:
    from goant.evaluation.evaluator import map_in_threads
    from goant.search import loop

    is_in_strategy = False

    def map_timed(
        function: Callable[[Any], Any], items: Iterable[Any], threads: int
    ) -> Iterator[Any]:
        tasks, section_count = [], len(timeline.other_sections)
        for item in items:
            start_time = perf_counter()
            result = function(item)
            tasks.append(perf_counter() - start_time)
            yield result
        # Of nested sections, only the innermost counts.
        if (
            tasks
            and threads > 1
            and not is_in_strategy
            and len(timeline.other_sections) == section_count
        ):
            is_search = getattr(function, "keywords", {}).get("orient")
            (timeline.search_sections if is_search else timeline.other_sections).append(tasks)

    def start_timed_task(task: Callable[[], Any], **_: bool) -> Any:
        def call_timed() -> Any:
            nonlocal is_in_strategy
            is_in_strategy, start_time = True, perf_counter()
            result = task()
            timeline.overlapped += perf_counter() - start_time
            is_in_strategy = False
            return result

        return start_task(call_timed, in_background=False)

    for name, module in list(sys.modules.items()):
        if name.startswith("goant.") and vars(module).get("map_in_threads") is map_in_threads:
            module.map_in_threads = map_timed
    start_task, loop._start_task = loop._start_task, start_timed_task


def time_run(cores: int, data: Path, directory: Path, settings: dict[str, Any]) -> Timeline:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    from goant.api import mine

    mine(data, directory / "warm-up", threads=cores, **settings | {"budget": 50})
    timeline = Timeline()
    if cores == 1:
        instrument_run(timeline)
    start_time = perf_counter()
    # The instrumented run requests threads, to mark its parallel sections, but starts none.
    run = mine(data, directory / "run", threads=max(cores, 2), **settings)
    timeline.total, timeline.digest = perf_counter() - start_time, run.digest
    return timeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--universe", default="all")
    parser.add_argument("--holdout-from")
    parser.add_argument("--budget", type=int, default=5000)
    settings = vars(parser.parse_args())
    data, baseline = settings.pop("data"), None
    print_header("cores", "seconds", "speed-up")
    for cores in (2**power for power in range((os.process_cpu_count() or 1).bit_length())):
        with TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            os.environ["GOANT_LEDGER"] = f"{name}/ledger.sqlite"
            timeline = pool.submit(time_run, cores, data, Path(name), settings).result()
        baseline = baseline or timeline
        assert timeline.digest == baseline.digest, "the digests differ"
        print_row(cores, f"{timeline.total:.1f}", f"{baseline.total / timeline.total:.2f}")
    for cores in PROJECTED_CORE_COUNTS:
        seconds = baseline.project_seconds(cores)
        print_row(f"{cores}, projected", f"{seconds:.1f}", f"{baseline.total / seconds:.2f}")
    print(
        f"\nOf the one-core run, {baseline.serial / baseline.total:.1%} is serial, and "
        f"{baseline.overlapped / baseline.total:.1%} is the strategy, which overlaps evaluation."
    )


if __name__ == "__main__":
    main()
