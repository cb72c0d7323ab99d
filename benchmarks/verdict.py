"""The verdict's false positive rate, and the recovery of planted signals, on simulated markets.

python -m benchmarks.verdict [--empty 40] [--planted 10] [--objective model] [--no-staples]
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from goant.api import Run, evaluate, mine
from goant.evaluation.result import Evaluation
from goant.evaluation.sketch import estimate_correlation
from goant.market.simulator import PLANTED_FORMULAS, simulate_market

MIN_CORRELATION = 0.5


def measure_recovery(
    run: Run, confirmed: set[int], planted: Mapping[str, Evaluation]
) -> list[float]:
    """For each planted signal, its highest correlation with a confirmed factor."""
    with run.directory.open_journal() as journal:
        sketches = [journal.get_sketch(number) for number in confirmed]
    return [
        max((estimate_correlation(signal.sketch, sketch) for sketch in sketches), default=0.0)
        for signal in planted.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--empty", type=int, default=40, help="markets with no signal")
    parser.add_argument("--planted", type=int, default=10, help="markets with signals of IC 0.03")
    parser.add_argument("--objective", default="model", choices=["model", "yield"])
    parser.add_argument(
        "--no-staples", action="store_true", help="under `yield`: four planted formulas are staples"
    )
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    settings = {"objective": options.objective, "threads": options.threads}
    settings["options"] = {"staples": False} if options.no_staples else {}

    def mine_and_verify(seed: int, signals: tuple[str, ...]) -> tuple[int, int, bool, list[float]]:
        market = simulate_market(seed=seed, signals=signals, strength=0.03)
        with tempfile.TemporaryDirectory() as directory:
            run = mine(market, Path(directory, "run"), **settings)
            holdout = run.holdout(threads=options.threads)
            factors, is_model_confirmed = holdout.factors, bool(holdout.combined.confirmed)
            confirmed = set(factors["number"][factors["confirmed"]])
            planted = evaluate(market, PLANTED_FORMULAS).evaluations if signals else {}
            recovery = measure_recovery(run, confirmed, planted)
            return len(factors), len(confirmed), is_model_confirmed, recovery

    if options.empty:
        locked, confirmed, models, _ = zip(
            *(mine_and_verify(1000 + n, ()) for n in range(options.empty)), strict=True
        )
        print(
            f"No signal, {options.empty} markets: {np.mean(locked):.0f} factors locked on average; "
            f"a factor was confirmed in {np.count_nonzero(confirmed)}, the model in {sum(models)}, "
            f"and either in {np.logical_or(confirmed, models).sum()}."
        )
    if options.planted:
        results = (
            mine_and_verify(2000 + n, tuple(PLANTED_FORMULAS)) for n in range(options.planted)
        )
        locked, confirmed, models, correlations = map(np.array, zip(*results, strict=True))
        print(
            f"Planted, {options.planted} markets: {locked.mean():.0f} locked and "
            f"{confirmed.mean():.0f} confirmed on average; {models.sum()} models confirmed; "
            f"{np.sum(correlations >= MIN_CORRELATION)} of "
            f"{correlations.size} signals correlate at {MIN_CORRELATION} or more with a "
            f"confirmed factor (median {np.median(correlations):.2f})."
        )
        for name, column in zip(PLANTED_FORMULAS, correlations.T, strict=True):
            print(f"  {name}: {np.sum(column >= MIN_CORRELATION)}, median {np.median(column):.2f}")


if __name__ == "__main__":
    main()
