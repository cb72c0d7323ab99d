"""Measure the sketch's error against the exact mean Spearman, on random admitted formulas.

python -m benchmarks.sketch DATA [--universe COLUMN] [--holdout-from DATE] [--bar LENGTH]
"""

import argparse
import random

import numpy as np

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Evaluation
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.sketch import estimate_correlation
from goant.evaluation.spearman import allocate_rank_buffers, build_layout, rank_signal
from goant.formula.grammar import Grammar
from goant.market.loading import load_market

FORMULA_COUNT = 36


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    for option in ("--universe", "--holdout-from", "--bar"):
        parser.add_argument(option)
    options = vars(parser.parse_args())
    data, settings = options.pop("data"), ScoringSettings(**options)
    panel = load_market(data, settings).development()
    evaluator, grammar, rng = (
        Evaluator(panel, settings),
        Grammar(panel.vocabulary),
        random.Random(5),
    )
    admitted: list[Evaluation] = []
    while len(admitted) < FORMULA_COUNT:
        if (evaluation := evaluator.evaluate(grammar.sample(rng))).admitted:
            admitted.append(evaluation)

    signals, errors = [evaluator.compute_signal(evaluation.formula) for evaluation in admitted], []
    for i in range(FORMULA_COUNT):
        layout = build_layout(signals[i], panel.members)
        buffers = allocate_rank_buffers(layout)
        for j in range(i):
            rank_signal(signals[j], layout, buffers, with_weights=False)
            exact = np.nanmean(buffers.ic[: len(panel.times)])
            errors.append(abs(estimate_correlation(admitted[i].sketch, admitted[j].sketch) - exact))
    print(
        f"{len(errors)} pairs: root mean square error {np.sqrt(np.mean(np.square(errors))):.3f}, "
        f"largest {max(errors):.3f}"
    )


if __name__ == "__main__":
    main()
