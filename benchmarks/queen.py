"""Measure the Queen's decision and the shipped adapter against UCB, on one thread.

    python -m benchmarks.queen hindsight [--markets 12] [--objective NAME]
    python -m benchmarks.queen compare [--markets 20] [--objective NAME] [--arms queen families]
        [--queen-model DIR]
    python -m benchmarks.queen corpus --out corpus.jsonl

Each seed has its own market. In rotation, that is 96 stocks of the CSI 300, 96 of the S&P 500, or a
simulated market. Real data comes from GOANT_TEST_DATA, and ends with 2021; its holdout is 2020-21.
Ratios are of means over the markets, with a 95% bootstrap interval that resamples the markets.

`hindsight` chooses plans by rollouts of one search, and scores them on a search with another seed,
so that no choice is scored on the noise that selected it. Under `model` it also chooses on one half
of the reserved days, and scores a ridge on the other. `compare` scores the yield, and the default
model's holdout rank IC; its arm `families` is UCB with the Queen's arms. `corpus` collects the
shipped adapter's states, from other simulated markets and from A-shares that were never in the
CSI 300. `--first-seed` and `--markets` select a range of markets.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.markdown import print_header, print_row
from goant.api.queen import collect
from goant.methods.registry import search_in_memory
from goant.methods.rollout import Rollout
from goant.models.candidates import score_combination, select_candidates
from goant.models.combination import fit_combination
from goant.queen.allocators import Ucb
from goant.queen.distil.settings import FIRST_SEED
from goant.queen.factory import validate_allocator
from goant.queen.model.plans import PLANS, REFERENCE_PLANS
from goant.runs.corpus_collection import create_rollout, simulate_random_market
from goant.runs.preparation import resolve_settings
from goant.search.context import EvaluationContext
from goant.search.selection import select_factors

ARMS = ("families", "queen")
SYMBOL_COUNT = 96
TEST_MARKETS = ("CSI 300", "S&P 500", "simulated")
FIRST_SEEDS = {"hindsight": 501, "compare": 301}
MARKET_COUNTS = {"hindsight": 12, "compare": 20}
# The indices of the periods before and after blending starts, at the default settings.
LAST_SEARCH_PERIOD, FIRST_BLEND_PERIOD = 2, 3
# The objective, the numbers of simulated and real markets, and the rollouts per run.
CORPUS_PARTS = (("yield", 6, 4, 6), ("model", 8, 6, 1), ("yield", 8, 5, 0), ("model", 9, 7, 0))
# These searches add the states that blend early, or never.
OTHER_BLEND_SHARES = (0.0, 0.8)


@cache
def load_table(kind: str) -> pd.DataFrame:
    """Return 2016-21 for the stocks of `kind`. Each has at least four years of bars."""
    name = "us_daily" if kind == "S&P 500" else "cn_daily"
    table = pd.read_parquet(Path(os.environ["GOANT_TEST_DATA"], "data", f"{name}.parquet"))
    table = table[pd.to_datetime(table["date"]).between("2016-01-01", "2021-12-31")]
    is_member = table["in_sp500" if kind == "S&P 500" else "in_csi300"].fillna(False)
    groups = is_member.astype(float).groupby(table["symbol"], observed=True)
    share = groups.transform("mean")
    is_selected = share == 0 if kind == "other A-shares" else share > 0.3
    columns = [column for column in table if not column.startswith("in_")]
    return table.loc[is_selected & (groups.transform("size") >= 1000), columns]


def sample_market(kind: str, seed: int) -> pd.DataFrame:
    if kind == "simulated":
        return simulate_random_market(seed)
    table = load_table(kind)
    symbols = np.random.default_rng(seed).permutation(sorted(set(table["symbol"])))
    return table[table["symbol"].isin(symbols[:SYMBOL_COUNT])]


def iter_markets(first_seed: int, count: int) -> Iterator[tuple[int, str, EvaluationContext]]:
    for seed in range(first_seed, first_seed + count):
        kind = TEST_MARKETS[seed % len(TEST_MARKETS)]
        settings = resolve_settings({} if kind == "simulated" else {"holdout_from": "2020-01-01"})
        yield seed, kind, EvaluationContext(sample_market(kind, seed), settings, threads=1)


def measure_plan(rollout: Rollout, plan: str) -> np.ndarray:
    (fork := rollout.create_fork()).hold_plan(plan)
    return fork.measure_objective()


def measure_best_plan(teacher: Rollout, scored: Rollout) -> float:
    """Return the objective of `scored` under the plan that is best for `teacher`."""
    best_indices = np.argmax([measure_plan(teacher, plan) for plan in PLANS], axis=0)
    halves = {index: measure_plan(scored, list(PLANS)[index]) for index in set(best_indices)}
    return sum(halves[index][1 - half] for half, index in enumerate(best_indices)) / 2


def measure_hindsight(context: EvaluationContext, objective: str, seed: int) -> dict[str, float]:
    def start_rollout(allocate: str, seed: int) -> Rollout:
        settings = {"objective": objective, "allocate": allocate, "seed": seed}
        return create_rollout(context, resolve_settings(settings))

    (baseline := start_rollout("islands", seed)).run_to_end(Ucb())
    teacher, scored = (start_rollout("families", s) for s in (seed + FIRST_SEED, seed))
    scores = {"UCB": baseline.measure_objective().mean()}
    scores["one plan for the run"] = measure_best_plan(teacher, scored)
    if objective == "yield":
        for period in range(FIRST_BLEND_PERIOD):
            plan = REFERENCE_PLANS[objective]
            if period == LAST_SEARCH_PERIOD:
                gains = teacher.compute_plan_gains()
                plan = max(gains, key=gains.__getitem__)
            for rollout in (teacher, scored):
                rollout.run_period(plan)
        scores["two periods around blending"] = measure_best_plan(teacher, scored)
    return scores


def measure_allocators(
    context: EvaluationContext,
    objective: str,
    seed: int,
    options: argparse.Namespace,
    plans: list[str],
) -> dict[str, float]:
    arms = {
        "UCB": {},
        "families": {"allocate": "families"},
        "queen": {"queen": "local", "queen_model": options.queen_model},
    }
    calibration, scores = context.get_data_record().calibration, {}
    for name in ("UCB", *options.arms):
        arm = arms[name]
        settings = validate_allocator(
            resolve_settings({"objective": objective, "seed": seed} | arm)
        )
        journal = search_in_memory(context.development, calibration, settings)
        if decisions := journal.list_decisions():
            plans.append("".join(str(decision["plan"] or "-") for decision in decisions))
        if objective == "yield":
            snapshot = select_factors(journal, calibration.quality_floor, spent=settings.budget)
            scores[name] = snapshot.total_yield
        else:
            candidates = select_candidates(journal, (), "model", 1)
            combination = fit_combination(context.development, candidates, "model")
            scores[name] = score_combination(combination, context.holdout).rank_ic
    return scores


def format_ratio(values: np.ndarray, baseline: np.ndarray) -> str:
    """Return a paired ratio, or a signed difference if the baseline's mean may not be positive."""
    rows = np.random.default_rng(0).integers(len(values), size=(10_000, len(values)))
    means, baseline_means = values[rows].mean(1), baseline[rows].mean(1)
    if baseline_means.min() <= 0:
        low, high = np.percentile(means - baseline_means, [2.5, 97.5])
        return f"{(values - baseline).mean():+.3f} [{low:+.3f}, {high:+.3f}]"
    low, high = np.percentile(means / baseline_means, [2.5, 97.5])
    return f"{values.sum() / baseline.sum():.2f} [{low:.2f}, {high:.2f}]"


def print_ratios(objective: str, table: pd.DataFrame) -> None:
    arms = list(table.columns.drop("UCB"))
    print_header(f"{objective}: markets", "UCB", *arms)
    for kind, rows in [("all", table), *table.groupby(level=0)]:
        ratios = (format_ratio(rows[arm].to_numpy(), rows["UCB"].to_numpy()) for arm in arms)
        print_row(f"{kind} ({len(rows)})", f"{rows['UCB'].mean():.3g}", *ratios)


def collect_shipped_corpus(out: Path) -> None:
    for objective, simulated_count, real_count, rollout_count in CORPUS_PARTS:
        settings = {"objective": objective, "rollouts": rollout_count, "threads": 1}
        collect(None, out, runs=simulated_count, **settings)
        for seed in range(FIRST_SEED, FIRST_SEED + real_count):
            table = sample_market("other A-shares", seed)
            collect(table, out, runs=1, seed=seed, holdout_from="2022-01-01", **settings)
    for blend_share in OTHER_BLEND_SHARES:
        collect(None, out, runs=3, rollouts=0, threads=1, options={"blend_share": blend_share})


def run_comparison(options: argparse.Namespace, objective: str) -> None:
    first_seed = options.first_seed or FIRST_SEEDS[options.task]
    market_count = options.markets or MARKET_COUNTS[options.task]
    kinds, rows, plans = [], [], []
    for seed, kind, context in iter_markets(first_seed, market_count):
        if options.task == "hindsight":
            scores = measure_hindsight(context, objective, seed)
        else:
            scores = measure_allocators(context, objective, seed, options, plans)
        cells = (f"{name} {score:.4g};" for name, score in scores.items())
        print(seed, kind, *cells, *plans[-1:], flush=True)
        kinds.append(kind)
        rows.append(scores)
    print_ratios(objective, pd.DataFrame(rows, index=kinds))
    if plans:
        print(
            "The Queen's plans:",
            *(f"{text} ({count})" for text, count in Counter(plans).most_common()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("hindsight", "compare", "corpus"))
    parser.add_argument("--markets", type=int)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--objective", choices=("model", "yield"))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--queen-model", default="queen")
    parser.add_argument("--out", type=Path, default=Path("corpus.jsonl"))
    options = parser.parse_args()
    if options.task == "corpus":
        with TemporaryDirectory() as directory:
            os.environ["GOANT_LEDGER"] = str(Path(directory, "ledger.sqlite"))
            collect_shipped_corpus(options.out)
    else:
        for objective in [options.objective] if options.objective else ["yield", "model"]:
            run_comparison(options, objective)


if __name__ == "__main__":
    main()
