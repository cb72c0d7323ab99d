"""Time a real search, with the subtree cache and threads, against falsealpha on the same formulas.

    python -m benchmarks.search [--budget 500] [--sample 60] [CASE ...]

The cases are those of `benchmarks.evaluation`. The default method runs on one thread and on two,
each time with an empty cache, and is timed by wall clock, so use an idle machine. falsealpha, on
one thread, evaluates and backtests an even sample of the trials. Where it lacks an operator it gets
a simpler one, such as a mean for a median, which can only favour it. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import falsealpha

from benchmarks.evaluation import load_case_panel, measure_cpu_and_wall_seconds, time_falsealpha
from benchmarks.markdown import print_header, print_row
from goant.evaluation.calibration import calibrate_evaluator
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Calibration, Evaluation
from goant.formula.operators import OPERATORS, Kind
from goant.formula.tree import Formula, make_call
from goant.market.panel import Panel
from goant.methods.registry import create_strategy
from goant.runs.preparation import resolve_settings
from goant.search.journal import Journal
from goant.search.loop import run_search
from goant.search.settings import RunSettings
from goant.search.strategy import SearchContext, create_grammar, summarize_panel

TARGET_PEER_SPEEDUP, TARGET_THREAD_SPEEDUP = 25, 1.7
PEER_OPERATORS = {operator["name"] for operator in falsealpha.operators()}


def translate_for_peer(formula: Formula) -> Formula:
    if not formula.args:
        return formula
    args, operator = list(map(translate_for_peer, formula.args)), OPERATORS[formula.op]
    if formula.op in PEER_OPERATORS:
        return make_call(formula.op, *args, params=formula.params)
    if operator.windowed:
        substitute = {Kind.LAG: "ts_delta", Kind.PAIRED: "ts_cov"}.get(operator.kind, "ts_mean")
        return make_call(substitute, *args, params=formula.params[:1])
    if operator.arity == 3:
        return make_call("add", args[0], make_call("add", *args[1:]))
    return make_call("abs" if operator.arity == 1 else "sub", *args)


def time_search(
    panel: Panel, settings: RunSettings, calibration: Calibration, threads: int
) -> tuple[float, float, list[Formula]]:
    """Return the evaluation seconds per trial, the total seconds per trial, and the formulas."""
    evaluator, formulas, durations = Evaluator(panel, settings), [], []

    def evaluate_formulas(proposed: Sequence[Formula]) -> list[Evaluation]:
        start_time = perf_counter()
        evaluations = evaluator.evaluate_many(proposed, orient=True, threads=threads)
        durations.append(perf_counter() - start_time)
        formulas.extend(proposed)
        return evaluations

    with TemporaryDirectory() as directory, Journal(Path(directory, "j"), create=True) as journal:
        grammar, summary = (
            create_grammar(panel.vocabulary, settings),
            summarize_panel(panel, settings),
        )
        strategy = create_strategy(SearchContext(settings, grammar, calibration, panel=summary))
        _, total_seconds = measure_cpu_and_wall_seconds(
            lambda: list(run_search(strategy, settings, evaluate_formulas, journal))
        )
    return sum(durations) / len(formulas), total_seconds / len(formulas), formulas


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["csi300", "2000x500"])
    parser.add_argument("--budget", type=int, default=500)
    parser.add_argument("--sample", type=int, default=60)
    options = parser.parse_args()
    settings, has_missed_target = resolve_settings({"budget": options.budget}), False

    print_header(
        *("ms a trial", "falsealpha", "evaluating, 1 thread", "evaluating, 2 threads"),
        *("whole search, 2 threads", "2 threads over 1"),
    )
    for case in options.cases:
        if (panel := load_case_panel(case)) is None:
            continue
        calibration = calibrate_evaluator(Evaluator(panel, settings), threads=2)
        time_search(panel, resolve_settings({"budget": 200}), calibration, 2)  # loads the kernels
        one_thread, _, formulas = time_search(panel, settings, calibration, 1)
        two_threads, total_seconds, _ = time_search(panel, settings, calibration, 2)
        sample = list(map(translate_for_peer, formulas[:: max(1, len(formulas) // options.sample)]))
        peer = time_falsealpha(panel, sample) / len(sample)
        cells = (
            f"{time * 1e3:.2f} ({peer / time:.0f}x)"
            for time in (one_thread, two_threads, total_seconds)
        )
        print_row(case, f"{peer * 1e3:.0f}", *cells, f"{one_thread / two_threads:.2f}x")
        has_missed_target |= (
            peer / two_threads < TARGET_PEER_SPEEDUP
            or one_thread / two_threads < TARGET_THREAD_SPEEDUP
        )
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main())
