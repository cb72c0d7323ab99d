"""Time a ten-year, 1,000-stock top-k backtest against 50 evaluations on the same panel.

    python -m benchmarks.backtest [--symbols 1000] [--days 2500]

The market is simulated, under A-share rules. An evaluation scores a new formula from the plain
grammar, without the subtree cache. A backtest computes all that `goant backtest` reports for one
phase: the real and frictionless ledgers, five fund sizes, attribution and quantiles. Computing the
score from 50 formulas is timed separately. One thread, CPU time, best of three. Exits 1 above the
target. `benchmarks.portfolio` times the optimised default.
"""

import argparse
import random
import sys
from collections.abc import Callable
from functools import partial
from time import process_time

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.formula.grammar import Grammar
from goant.market.loading import load_market
from goant.market.simulator import simulate_market
from goant.models.combination import compute_combined_score, fit_combination
from goant.portfolio.backtest import backtest_scores
from goant.portfolio.settings import BacktestSettings

EVALUATION_COUNT = 50


def measure_seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = process_time()
        function()
        times.append(process_time() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--symbols", type=int, default=1000)
    parser.add_argument("--days", type=int, default=2500)
    options = parser.parse_args()

    scoring = ScoringSettings(market="cn")
    panel = load_market(
        simulate_market(symbols=options.symbols, days=options.days), scoring
    ).build_full_panel()
    evaluator, grammar = Evaluator(panel, scoring, cache_bytes=0), Grammar(panel.vocabulary)
    rng = random.Random(1)
    formulas = [grammar.sample(rng) for _ in range(EVALUATION_COUNT)]
    combination = fit_combination(evaluator, formulas, "equal")
    scores = compute_combined_score(combination, evaluator)
    weekly, daily = (BacktestSettings(portfolio="top-k", phases=1, rebalance=n) for n in (5, 1))

    def backtest_from_formulas(settings: BacktestSettings) -> None:
        backtest_scores(panel, compute_combined_score(combination, evaluator), scoring, settings)

    evaluation_seconds = (
        measure_seconds(lambda: evaluator.evaluate_many(formulas)) / EVALUATION_COUNT
    )
    print(f"{options.days} days, {options.symbols} stocks.")
    print(f"Evaluation: {evaluation_seconds * 1e3:.1f} ms")
    ratios = []
    for name, settings in (("every 5 days (default)", weekly), ("daily", daily)):
        ratios.append(
            measure_seconds(partial(backtest_scores, panel, scores, scoring, settings))
            / evaluation_seconds
        )
        total_ratio = (
            measure_seconds(partial(backtest_from_formulas, settings)) / evaluation_seconds
        )
        print(
            f"Rebalanced {name}: {ratios[-1] * evaluation_seconds * 1e3:.0f} ms, or "
            f"{ratios[-1]:.0f} evaluations; {total_ratio:.0f} with the score computed from "
            f"{EVALUATION_COUNT} formulas."
        )
    return int(max(ratios) > EVALUATION_COUNT)


if __name__ == "__main__":
    sys.exit(main())
