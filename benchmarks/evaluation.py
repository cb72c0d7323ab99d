"""A full evaluation of uncached formulas against falsealpha's evaluate + backtest.

    python -m benchmarks.evaluation [--formulas 24] [--seed 1] [--without-avx512] [CASE ...]
    python -m benchmarks.evaluation --threads 2 --formulas 300 csi300 book

GoAnt computes values, score, costs, descriptors and the sketch, with the subtree cache disabled.
Both run sequentially on one thread, on the same formulas: depth 2-5, sampled from their common
operators. Data layout conversion is not timed. The real cases require GOANT_TEST_DATA.
The case `cli` times whole processes instead: `goant eval` on 300 stocks, and a falsealpha script.
With --threads, it compares the elapsed time on one thread and on that many, with the subtree cache.
Exits with status 1 if a case misses its target.
"""

import argparse
import os
import random
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import TYPE_CHECKING

from benchmarks.eval_command import time_commands
from benchmarks.markdown import print_header, print_row
from benchmarks.operators import disable_avx512

if TYPE_CHECKING:
    from goant.formula.tree import Formula
    from goant.market.panel import Panel

TARGET_SPEEDUPS = {
    "2000x500": 20,
    "750x5000": 20,
    "cn_daily": 20,
    "csi300": 20,
    "sp500": 20,
    "16000x10": 10,
    "book": 10,
    "cli": 12,
}
BARS_PER_DAY = 200


def build_simulated_panel(row_count: int, symbols: int) -> Panel:
    """Simulate a panel; one with under 100 symbols gets one-minute timestamps."""
    import numpy as np

    from goant.market.loading import load_market
    from goant.market.settings import DataSettings
    from goant.market.simulator import simulate_market

    panel = load_market(
        simulate_market(symbols=symbols, days=row_count), DataSettings()
    ).build_full_panel()
    if symbols >= 100:
        return panel
    day, minute = np.divmod(np.arange(len(panel.times)), BARS_PER_DAY)
    times = panel.times[0] + day.astype("m8[D]") + (600 + minute).astype("m8[m]")
    return replace(panel, times=times, intraday=True)


def load_case_panel(case: str) -> Panel | None:
    from goant.market.loading import load_market
    from goant.market.settings import DataSettings

    if case[0].isdigit():
        return build_simulated_panel(*map(int, case.split("x")))
    if "GOANT_TEST_DATA" not in os.environ:
        print(f"Skipped {case}: GOANT_TEST_DATA is not set.", file=sys.stderr)
        return None
    directory = Path(os.environ["GOANT_TEST_DATA"], "data")
    if case == "book":
        settings = DataSettings(bar="1min", market="cn")
        return load_market(directory / "book_cn_10x79d.parquet", settings).development()
    path = directory / "cn_daily.parquet"
    if case == "cn_daily":
        return load_market(path, DataSettings(universe="all")).build_full_panel()
    if case == "sp500":
        path = directory / "us_daily.parquet"
    settings = DataSettings(universe=f"in_{case}", holdout_from=date(2022, 1, 1))
    return load_market(path, settings).development()


def sample_common_formulas(panel: Panel, count: int, seed: int) -> list[Formula]:
    import falsealpha

    from goant.formula.grammar import Grammar

    grammar = Grammar(panel.vocabulary, [operator["name"] for operator in falsealpha.operators()])
    rng = random.Random(seed)
    formulas: dict[Formula, None] = {}
    while len(formulas) < count:
        formulas[grammar.sample(rng, 2 + len(formulas) % 4)] = None
    return list(formulas)


def measure_cpu_and_wall_seconds(job: Callable[[], object]) -> tuple[float, float]:
    cpu, wall = process_time(), perf_counter()
    job()
    return process_time() - cpu, perf_counter() - wall


def measure_cpu_seconds(job: Callable[[], object]) -> float:
    """Return the minimum of up to five runs, since timings under a second are noisy."""
    times = [measure_cpu_and_wall_seconds(job)[0]]
    while len(times) < 5 and sum(times) < 1:
        times.append(measure_cpu_and_wall_seconds(job)[0])
    return min(times)


def time_falsealpha(panel: Panel, formulas: list[Formula]) -> float:
    import falsealpha

    fields = {name: grid.astype(float) for name, grid in panel.fields.items()}
    data = falsealpha.Data(fields, panel.members)

    def score_formula(formula: Formula) -> None:
        falsealpha.backtest(falsealpha.evaluate(formula.text, data), "returns", data)

    score_formula(formulas[0])
    return measure_cpu_seconds(lambda: list(map(score_formula, formulas)))


def time_goant(panel: Panel, formulas: list[Formula]) -> float:
    from goant.evaluation.evaluator import Evaluator
    from goant.evaluation.settings import ScoringSettings

    evaluator = Evaluator(panel, ScoringSettings(), cache_bytes=0)
    # This loads the kernels and fills the buffer pools. No value is cached.
    evaluator.evaluate_many(formulas)
    return measure_cpu_seconds(lambda: evaluator.evaluate_many(formulas, orient=True))


def time_case(case: str, formula_count: int, seed: int) -> dict[str, tuple[float, float]]:
    """Return GoAnt's and the peer's CPU seconds per formula, by row title."""
    if case == "cli":
        return time_commands(lambda panel, count: sample_common_formulas(panel, count, seed))
    if (panel := load_case_panel(case)) is None:
        return {}
    formulas = sample_common_formulas(panel, formula_count, seed)
    title = "{:,} x {:,}, ".format(*panel.shape) + ("simulated" if case[0].isdigit() else case)
    seconds, peer_seconds = time_goant(panel, formulas), time_falsealpha(panel, formulas)
    return {title: (seconds / formula_count, peer_seconds / formula_count)}


def compare_threads(cases: list[str], formula_count: int, seed: int, threads: int) -> None:
    """Print the elapsed time per formula on one thread and on `threads`: the best of three runs."""
    from goant.evaluation.evaluator import Evaluator
    from goant.evaluation.settings import ScoringSettings

    print_header("elapsed ms per formula", "1 thread", f"{threads} threads", "speed-up")
    for case in cases:
        if case == "cli" or (panel := load_case_panel(case)) is None:
            continue
        formulas = sample_common_formulas(panel, formula_count, seed)
        seconds = dict.fromkeys((1, threads), float("inf"))
        for count in (1, threads) * 3:
            job = partial(
                Evaluator(panel, ScoringSettings()).evaluate_many, formulas, threads=count
            )
            seconds[count] = min(seconds[count], measure_cpu_and_wall_seconds(job)[1])
        times = (f"{seconds[count] / formula_count * 1e3:.2f}" for count in (1, threads))
        print_row(case, *times, f"{seconds[1] / seconds[threads]:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=list(TARGET_SPEEDUPS), help="or any ROWSxSYMBOLS"
    )
    parser.add_argument("--formulas", type=int, default=24)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-avx512", action="store_true")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.without_avx512:
        disable_avx512()
    if options.threads:
        compare_threads(options.cases, options.formulas, options.seed, options.threads)
        return 0

    print_header("CPU ms per formula", "GoAnt", "falsealpha", "ratio")
    missed_target = False
    for case in options.cases:
        for name, (seconds, peer_seconds) in time_case(
            case, options.formulas, options.seed
        ).items():
            ratio = peer_seconds / seconds
            print_row(name, f"{seconds * 1e3:.2f}", f"{peer_seconds * 1e3:.1f}", f"{ratio:.1f}x")
            missed_target |= ratio < TARGET_SPEEDUPS.get(case, 0)
    return int(missed_target)


if __name__ == "__main__":
    sys.exit(main())
