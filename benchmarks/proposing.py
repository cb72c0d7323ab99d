"""Each method's CPU time in proposing and learning, against its time in evaluating.

    python -m benchmarks.proposing [--data cn_daily.parquet] [--budget 500] [METHOD ...]

One thread, on the CSI 300's development window. Each method starts with an empty subtree cache,
after a short run that loads its libraries and kernels. The data defaults to GOANT_TEST_DATA's.
Time in AlphaCFG's network is separate. Exits 1 if proposing takes longer than evaluating.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from time import process_time
from typing import Any

from threadpoolctl import threadpool_limits

from goant.evaluation.evaluator import Evaluator
from goant.methods.registry import METHODS, create_strategy
from goant.search.context import EvaluationContext
from goant.search.loop import iter_rounds
from goant.search.settings import RunSettings
from goant.search.strategy import SearchContext, create_grammar, summarize_panel
from goant.search.trial import Trial

WARM_UP_BUDGET = 100


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def wrap_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed_function(*args: Any, **kwargs: Any) -> Any:
            start_time = process_time()
            result = function(*args, **kwargs)
            self.seconds += process_time() - start_time
            return result

        return timed_function


def measure_seconds(
    context: EvaluationContext, settings: RunSettings
) -> tuple[float, float, float]:
    """Return the CPU seconds spent proposing, in the network, and evaluating."""
    evaluator, calibration = (
        Evaluator(context.panel, settings),
        context.get_data_record().calibration,
    )
    network, evaluating, start_time = Stopwatch(), Stopwatch(), process_time()
    evaluate = evaluating.wrap_function(evaluator.evaluate_many)
    grammar = create_grammar(context.panel.vocabulary, settings)
    summary = summarize_panel(context.panel, settings)
    strategy = create_strategy(SearchContext(settings, grammar, calibration, panel=summary))
    if model := getattr(strategy, "network", None):
        model.predict, model.train_batch = (
            network.wrap_function(model.predict),
            network.wrap_function(model.train_batch),
        )
    for numbers in iter_rounds(settings):
        proposals = strategy.ask(numbers)
        results = evaluate([p.formula for p in proposals], orient=True, threads=1)
        strategy.tell([Trial(*fields) for fields in zip(numbers, proposals, results, strict=True)])
    strategy.close()
    proposing = process_time() - start_time - network.seconds - evaluating.seconds
    return proposing, network.seconds, evaluating.seconds


def main(data: Path, budget: int, methods: Sequence[str]) -> int:
    split = {"universe": "in_csi300", "holdout_from": date(2022, 1, 1)}
    context = EvaluationContext(data, RunSettings(**split), threads=1)
    print(f"{'method':<12} {'proposing':>10} {'network':>8} {'evaluating':>11} {'ratio':>6}")
    any_slow = False
    for method in methods:
        measure_seconds(context, RunSettings(**split, method=method, budget=WARM_UP_BUDGET, seed=1))
        settings = RunSettings(**split, method=method, budget=budget)
        proposing, network, evaluating = measure_seconds(context, settings)
        is_slow = proposing > evaluating
        any_slow |= is_slow
        print(
            f"{method:<12} {proposing:>9.2f}s {network:>7.2f}s {evaluating:>10.2f}s "
            f"{proposing / evaluating:>6.2f}{'  MISSED' * is_slow}"
        )
    return int(any_slow)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--budget", type=int, default=500)
    arguments = parser.parse_args()
    if arguments.data is None and "GOANT_TEST_DATA" not in os.environ:
        parser.error("give --data, or set GOANT_TEST_DATA")
    path = arguments.data or Path(os.environ["GOANT_TEST_DATA"], "data", "cn_daily.parquet")
    with threadpool_limits(1):
        sys.exit(main(path, arguments.budget, arguments.methods))
