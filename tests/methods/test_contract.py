"""The contract of every search method. Each of `METHODS` and `MODEL_METHODS` is tested."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from goant.api import combine, compare, mine, open_run, resume
from goant.cluster.connection import connect
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.sketch import estimate_correlation
from goant.formula.invariance import is_unit_invariant
from goant.formula.parser import parse
from goant.market.simulator import PLANTED_FORMULAS, simulate_market
from goant.runs.preparation import resolve_settings
from goant.search.context import EvaluationContext
from goant.search.selection import select_factors
from tests.markets import get_small_market, search_in_memory
from tests.methods.crash_runs import CRASH_ROUND, STRATEGIES

# Not a multiple of the round width, so that the last round is short.
BUDGET = 67
pytestmark = pytest.mark.xdist_group("ray")
for_each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@pytest.fixture(scope="module")
def local_run(market_file, tmp_path_factory):
    @cache
    def get_run(strategy):
        directory = tmp_path_factory.mktemp("runs") / strategy
        return mine(market_file, directory, **STRATEGIES[strategy], budget=BUDGET, threads=1)

    return get_run


def assert_runs_equal(run, expected):
    assert run.digest == expected.digest
    pd.testing.assert_frame_equal(run.trials, expected.trials)
    pd.testing.assert_frame_equal(run.factors, expected.factors)
    pd.testing.assert_frame_equal(run.cells, expected.cells)
    assert combine(run) == combine(expected)


@for_each_strategy
def test_method_evaluates_exactly_budget_distinct_formulas(strategy, local_run, monkeypatch):
    computed, evaluate = [], Evaluator.evaluate

    def evaluate_and_record(evaluator, formula, **keywords):
        computed.append(formula.unsigned)
        return evaluate(evaluator, formula, **keywords)

    summary = local_run(strategy).summary()
    monkeypatch.setattr(Evaluator, "evaluate", evaluate_and_record)
    journal = search_in_memory(**STRATEGIES[strategy], budget=BUDGET)
    assert len(computed) == len(set(computed)) == journal.spent == summary["spent"] == BUDGET
    assert [trial["number"] for trial in summary["trials"]] == list(range(1, BUDGET + 1))
    assert journal.digest == summary["digest"]


@for_each_strategy
def test_method_proposes_only_unit_invariant_formulas(strategy, local_run):
    formulas = local_run(strategy).trials["formula"]
    assert [text for text in formulas if not is_unit_invariant(parse(text))] == []


@pytest.fixture(scope="module")
def crashed_runs(market_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("crashed_runs")
    command = [
        sys.executable,
        "-m",
        "tests.methods.crash_runs",
        market_file,
        directory,
        str(BUDGET),
    ]
    subprocess.run(command, check=True, timeout=600, cwd=Path(__file__).parents[2])
    return directory


@for_each_strategy
def test_resume_after_mid_round_kill_matches_uninterrupted_run(strategy, crashed_runs, local_run):
    summary = open_run(crashed_runs / strategy).summary()
    assert (summary["status"], summary["spent"]) == ("interrupted", 10 * CRASH_ROUND)
    assert len(summary["trials"]) == 10 * (CRASH_ROUND - 1)
    assert_runs_equal(resume(crashed_runs / strategy, threads=2), local_run(strategy))


@for_each_strategy
def test_run_is_independent_of_holdout_values(strategy, local_run, tmp_path):
    frame, expected = get_small_market().copy(), local_run(strategy)
    is_holdout = frame["date"] >= pd.Timestamp(expected.directory.data.holdout_from)
    columns = frame.select_dtypes("float").columns
    order = np.random.default_rng(0).permutation(is_holdout.sum())
    frame.loc[is_holdout, columns] = frame.loc[is_holdout, columns].to_numpy()[order]
    assert_runs_equal(
        mine(frame, tmp_path / "run", **STRATEGIES[strategy], budget=BUDGET, threads=1), expected
    )


@cache
def get_planted_context():
    market = simulate_market(symbols=60, days=480, seed=2, signals=["reversal"], strength=0.12)
    return EvaluationContext(market, resolve_settings({}), threads=1)


@for_each_strategy
def test_method_finds_planted_signal_significant_on_holdout(strategy):
    context = get_planted_context()
    planted = context.development.evaluate(parse(PLANTED_FORMULAS["reversal"]))
    journal = search_in_memory(context, **STRATEGIES[strategy])
    best = select_factors(
        journal, context.get_data_record().calibration.quality_floor, spent=500
    ).factors[0]
    assert estimate_correlation(journal.get_sketch(best), planted.sketch) > 0.4
    assert context.holdout.evaluate(parse(journal.get_trial(best).formula)).metrics.t_stat > 3


@pytest.fixture(scope="class")
def cluster():
    with connect("local", cpus=2):
        yield


@pytest.mark.usefixtures("cluster")
class TestOnRay:
    @for_each_strategy
    def test_ray_run_matches_local_run(self, strategy, local_run, market_file, tmp_path):
        run = mine(
            market_file, tmp_path / "run", **STRATEGIES[strategy], budget=BUDGET, ray="local"
        )
        assert_runs_equal(run, local_run(strategy))

    def test_ray_comparison_matches_local_comparison(self, market_file, tmp_path):
        arms = "goant:objective=model,goant-paper:growth=false,alphacfg"
        settings = {"methods": arms, "objective": "yield", "seeds": "1-2", "budget": 30}
        local = compare(market_file, tmp_path / "local", threads=1, **settings)
        remote = compare(market_file, tmp_path / "remote", threads=2, ray="local", **settings)
        pd.testing.assert_frame_equal(*(c.runs.drop(columns="seconds") for c in (local, remote)))
