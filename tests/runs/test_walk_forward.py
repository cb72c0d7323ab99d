"""A walk-forward is causal, resumable and sealed, and its score can be traded and reported."""

import json
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import GoAntError, RunError, SettingsError
from goant.market import cached_source
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market
from goant.runs.walk_forward.schedule import plan_steps, resolve_schedule
from goant.search.walk_forward_settings import WalkForwardSettings
from tests.markets import GOANT_COMMAND

SETTINGS = {"holdout_from": "2015-12-01", "test_from": "2015-08-01", "step": "2m", "budget": 20}
PRICES = ["open", "high", "low", "close"]


@pytest.fixture(scope="module")
def bars():
    return simulate_market(symbols=24, days=280, seed=4, strength=0.12)


@pytest.fixture(scope="module")
def data_path(bars, tmp_path_factory):
    bars.to_parquet(path := tmp_path_factory.mktemp("data") / "bars.parquet")
    return path


@pytest.fixture(scope="module")
def finished(data_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "steps"
    return api.walk_forward(data_path, path, threads=1, **SETTINGS)


@pytest.fixture
def copy(finished, tmp_path):
    return api.open_run(shutil.copytree(finished.path, tmp_path / "copy"))


@pytest.mark.parametrize("train", [None, "40d", "3m"])
@pytest.mark.parametrize("step", [None, "7d", "1m", "9999y"])
def test_steps_partition_the_tested_days_and_train_only_on_earlier_ones(bars, step, train):
    market = load_market(bars, DataSettings(holdout_from="2015-12-01"))
    settings = resolve_schedule(WalkForwardSettings(step=step, train=train), market)
    steps, days = plan_steps(settings, market, holdout=True), sorted(set(bars["date"].dt.date))
    tested = [day for s in steps for day in days if s.test.first <= day <= s.test.last]
    assert tested == [day for day in days if day >= settings.test_from]
    for s in steps:
        assert days.index(s.train.last) + 1 == days.index(s.test.first)
        assert (s.train.first == days[0]) == (train is None)
        assert (
            s.in_holdout
            == (s.test.first >= market.holdout_from)
            == (s.test.last >= market.holdout_from)
        )
    development = tuple(s for s in steps if not s.in_holdout)
    assert plan_steps(settings, market, holdout=False) == development


def test_metrics_equal_a_direct_computation_from_the_scores(finished, bars):
    opens = bars[bars["date"] < "2015-12-01"].assign(price=bars["open"] * bars["adj_factor"])
    opens = opens.pivot(index="date", columns="symbol", values="price")
    scores = finished.scores.pivot(index="date", columns="symbol", values="score")
    ics = scores.corrwith(
        (opens.shift(-6) / opens.shift(-1)).loc[scores.index], axis=1, method="spearman"
    )
    assert finished.result.combined.rank_ic == pytest.approx(ics.mean(), abs=0.01)
    assert finished.result.combined.rank_ic > 0.05
    assert finished.steps["days"].sum() == finished.result.combined.days == ics.count()
    assert finished.steps["neutral_rank_ic"].notna().all()


def test_a_step_equals_an_ordinary_run(finished, data_path, tmp_path):
    run = api.mine(data_path, tmp_path / "run", holdout_from="2015-10-01", budget=20)
    assert finished.get_step(2).digest == run.digest


@pytest.mark.parametrize("cut", ["2015-08-20", "2015-10-09"])
def test_changing_later_rows_changes_no_earlier_score(finished, bars, tmp_path, cut):
    changed, is_later = bars.copy(), bars["date"] >= cut
    rng = np.random.default_rng(0)
    factors = rng.uniform(0.97, 1.03, (is_later.sum(), 1)).astype(np.float32)
    changed.loc[is_later, [*PRICES, "amount"]] *= factors
    changed.loc[is_later, "turnover"] *= 3
    changed = changed[~is_later | (changed["symbol"] != "SIM0002")]
    scores = api.walk_forward(changed, tmp_path / "changed", **SETTINGS).scores
    expected = finished.scores
    pd.testing.assert_frame_equal(
        scores[scores["date"] < cut], expected[expected["date"] < cut], check_exact=True
    )
    assert not scores["score"].tail(100).equals(expected["score"].tail(100))


def test_killed_walk_forward_resumes_to_the_same_scores(finished, data_path, tmp_path, monkeypatch):
    path = tmp_path / "killed"
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    command = [*GOANT_COMMAND, "walk-forward", str(data_path), f"--out={path}", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (path / "steps/002/journal.sqlite").exists():
            time.sleep(0.01)
        process.kill()
    assert api.open_run(path).summary()["status"] == "interrupted"
    reads, read_tables = [], cached_source.read_tables
    monkeypatch.setattr(cached_source, "read_tables", lambda *a: reads.append(1) or read_tables(*a))
    resumed = api.resume(path)
    assert resumed.result == finished.result
    assert resumed.scores.equals(finished.scores)
    assert len(reads) == 1


def test_resume_restores_a_deleted_score_file(copy, finished):
    next(copy.path.glob("steps/001/*.parquet")).unlink()
    with pytest.raises(RunError, match="goant resume"):
        _ = copy.scores
    assert api.resume(copy).scores.equals(finished.scores)


def test_holdout_is_sealed_until_it_is_opened_once(copy, finished, data_path, tmp_path):
    assert copy.scores["date"].max() < pd.Timestamp("2015-12-01")
    assert copy.get_ledger_usage().holdout_openings == 0
    # The steps' test periods seal nothing.
    assert not any("opening" in w for w in api.evaluate(data_path, "close").warnings)
    with pytest.raises(SettingsError, match="goant holdout"):
        api.backtest(copy, window="holdout")
    result = copy.holdout().result
    assert result.holdout.days > 20
    assert result.development == finished.result.development
    assert copy.get_ledger_usage().holdout_openings == 1


def test_stitched_score_is_backtested_exported_and_reported(finished, tmp_path):
    summary = api.backtest(finished, top=5, fund_sizes=()).summary()
    assert "2015-08-03" <= summary["first"] < summary["last"] <= "2015-11-30"
    api.export(finished, "parquet", out=tmp_path / "scores.parquet")
    assert pd.read_parquet(tmp_path / "scores.parquet").equals(finished.scores)
    report = api.report(finished).report_data
    assert report["verdict"]["headline"] == finished.summary()["verdict"]
    assert report["backtests"]["development"]["backtest"]["first"] == summary["first"]
    comparison, expected = report["comparisons"]["development"], finished.summary()["combined"]
    assert len(comparison["days"]) == expected["days"]
    assert comparison["scores"]["model"]["rank_ic"] == pytest.approx(expected["rank_ic"], abs=1e-5)
    assert None not in comparison["scores"]["alpha158"]["daily_ic"]
    json.dumps(finished.summary(), allow_nan=False)
    with pytest.raises(RunError, match="steps/002"):
        api.export(finished, "python")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": "quarterly"}, "step"),
        ({"test_from": "2015-12-15"}, "--holdout"),
        ({"test_from": "2001-01-01"}, "after the first date"),
        ({"train": "5d"}, "Step 1 cannot train"),
    ],
)
def test_invalid_schedule_writes_nothing(data_path, tmp_path, settings, message):
    with pytest.raises(GoAntError, match=message):
        api.walk_forward(data_path, tmp_path / "steps", **SETTINGS | settings)
    assert not (tmp_path / "steps").exists()


def test_other_settings_leave_an_existing_walk_forward_unchanged(copy, data_path):
    with pytest.raises(RunError, match="step=2m"):
        api.walk_forward(data_path, copy.path, **SETTINGS | {"step": "1m"})
    assert api.walk_forward(data_path, copy.path, **SETTINGS).result == copy.result
