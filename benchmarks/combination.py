"""The default model against Alpha158 + LightGBM, on three universes.

    python -m benchmarks.combination [--holdout] [--universes csi300 others sp500] [--seeds 5]
        [--arms goant random-genes goant:budget=5000] [--keep DIRECTORY]

Both are fitted on the dates before 2019 and tested on 2019-21. `--holdout` fits on the dates before
2022 and tests on the rest, which is logged as an opening. `others` are the stocks of cn_daily that
were never in the CSI 300. The data is under GOANT_TEST_DATA. `--keep` stores each measurement, so
that an interrupted call resumes. CPU time covers loading, features or search, and fitting.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from goant.comparison.arms import parse_arm
from goant.engine.ranking import compute_standard_ranks
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.neutral_ic import evaluate_neutral_ic
from goant.formula.library import load_builtin_library
from goant.market.panel import Grid
from goant.models.combination import compute_combined_score
from goant.runs.combination import load_run_combination
from goant.runs.execution import execute_run
from goant.runs.holdout import log_opening
from goant.runs.preparation import create_run, resolve_settings
from goant.search.context import EvaluationContext

type Measurement = dict[str, Any]

PEER = "Alpha158 + LightGBM"
UNIVERSES = {
    "csi300": ("cn_daily", "in_csi300"),
    "others": ("cn_daily", "all"),
    "sp500": ("us_daily", "in_sp500"),
}
HOLDOUT_START, INNER_START = date(2022, 1, 1), date(2019, 1, 1)
TREE_COUNT = 500
# Qlib's settings for Alpha158, except for the learning rate.
LIGHTGBM_PARAMS = {
    "objective": "mse",
    "learning_rate": 0.02,
    "colsample_bytree": 0.8879,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
    "max_bin": 63,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbosity": -1,
}


def write_universe(name: str, *, holdout: bool, directory: Path) -> Path:
    """Return the path of the universe's table, which ends in 2021 unless `holdout` is set."""
    source = Path(os.environ.get("GOANT_TEST_DATA", "."), "data", f"{UNIVERSES[name][0]}.parquet")
    if holdout and name != "others":
        return source
    table = pd.read_parquet(source)
    if name == "others":
        table = table[~table.groupby("symbol")["in_csi300"].transform("any")]
    if not holdout:
        table = table[table["date"] < pd.Timestamp(HOLDOUT_START)]
    table.to_parquet(path := directory / f"{name}.parquet")
    return path


def measure_scores(name: str, test: Evaluator, scores: Grid, seconds: float) -> Measurement:
    metrics, neutral = test.evaluate_ic(scores).metrics, evaluate_neutral_ic(test, scores)
    return {
        "model": name,
        "rank IC": metrics.rank_ic,
        "s.e.": metrics.rank_ic / metrics.t_stat,
        "ICIR": metrics.icir,
        "style-neutral": neutral.metrics.rank_ic if neutral else np.nan,
        "CPU s": seconds,
    }


def measure_peer(data: Path, settings: dict[str, Any]) -> Iterator[Measurement]:
    def compute_features(evaluator: Evaluator, cells: np.ndarray) -> np.ndarray:
        formulas, _ = load_builtin_library("alpha158").bind_available(evaluator.panel.fields)
        table = np.empty((cells.sum(), len(formulas)), np.float32, order="F")
        for index, formula in enumerate(formulas.values()):
            table[:, index] = evaluator.compute_signal(formula)[cells]
        return table

    start = time.process_time()
    context = EvaluationContext(data, resolve_settings(settings), threads=1)
    development = context.development
    target = compute_standard_ranks(development.labels.values, development.panel.members)
    has_label = ~np.isnan(target)
    dataset = lightgbm.Dataset(compute_features(development, has_label), target[has_label])
    model = lightgbm.train(LIGHTGBM_PARAMS, dataset, TREE_COUNT)
    seconds, test = time.process_time() - start, context.holdout
    is_test_cell = test.panel.members.copy()
    is_test_cell[: test.first_row] = False
    scores = np.full(is_test_cell.shape, np.nan, np.float32)
    scores[is_test_cell] = model.predict(compute_features(test, is_test_cell), num_threads=1)
    yield measure_scores(PEER, test, scores, seconds)


def measure_arm(data: Path, settings: dict[str, Any], arm: str, seed: int) -> Iterator[Measurement]:
    start = time.process_time()
    context = EvaluationContext(data, parse_arm(arm, settings).build_settings(seed), threads=1)
    with TemporaryDirectory() as runs_path:
        directory = create_run(data, Path(runs_path, "run"), context.settings)
        execute_run(directory, context)
        seconds, test = time.process_time() - start, context.holdout
        if settings["holdout_from"] == HOLDOUT_START:
            log_opening(directory, context, "benchmark")
        for name, label in (("default", arm), ("linear", f"{arm}, 20 formulas")):
            combination, _ = load_run_combination(directory, context, name)
            scores = compute_combined_score(combination, test, slice(test.first_row, None))
            yield measure_scores(label, test, scores, seconds)


def load_or_measure(path: Path, measure: Callable[[], Iterator[Measurement]]) -> pd.DataFrame:
    if not path.exists():
        pd.DataFrame(measure()).to_csv(path, index=False)
    return pd.read_csv(path)


def measure_universe(name: str, options: argparse.Namespace, directory: Path) -> pd.DataFrame:
    """Return each model's means over the seeds."""
    data = write_universe(name, holdout=options.holdout, directory=directory)
    split = HOLDOUT_START if options.holdout else INNER_START
    settings = {"universe": UNIVERSES[name][1], "holdout_from": split}
    jobs = {"peer": partial(measure_peer, data, settings)} | {
        f"{arm}-{seed}": partial(measure_arm, data, settings, arm, seed)
        for seed in range(101, 101 + options.seeds)
        for arm in options.arms
    }
    prefix = (options.keep or directory) / f"{name}-{split.year}"
    results = [load_or_measure(Path(f"{prefix}-{key}.csv"), job) for key, job in jobs.items()]
    by_model = pd.concat(results).groupby("model", sort=False)
    table = by_model.mean().assign(**{"s.d. of seeds": by_model["rank IC"].std()})
    return table.assign(**{"IC / peer": table["rank IC"] / table.loc[PEER, "rank IC"]})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--holdout", action="store_true")
    parser.add_argument("--universes", nargs="+", choices=UNIVERSES, default=list(UNIVERSES))
    parser.add_argument("--arms", nargs="*", default=["goant", "random-genes"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    print(f"Means of {options.seeds} seeds. The data has survivorship bias.")
    for name in options.universes:
        with TemporaryDirectory() as directory:
            table = measure_universe(name, options, Path(directory))
        print(f"\n{name}\n{table.round(4).to_string()}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
