import shutil

import numpy as np
import pandas as pd
import pytest

from goant.api import evaluate, mine, open_run, resume
from goant.errors import DataError, FormulaError, RunError, SettingsError
from goant.formula.parser import parse
from goant.runs.execution import CancelledError
from tests.markets import get_small_market


def create_stop_callback(trial_count, error=CancelledError):
    def on_progress(progress):
        if progress.stage == "searching" and progress.done >= trial_count:
            raise error

    return on_progress


def test_mine_spends_budget_and_selects_factors_above_quality_floor(finished_run):
    summary = finished_run.summary()
    assert (summary["status"], summary["spent"]) == ("finished", 120)
    assert [trial["number"] for trial in summary["trials"]] == list(range(1, 121))
    excess = [factor["score"] - summary["quality_floor"] for factor in summary["factors"]]
    assert excess == sorted(excess, reverse=True)
    assert min(excess) >= 0
    assert summary["yield"] == pytest.approx(sum(excess))
    assert summary["holdout_openings"] == 0
    assert set(summary["allocation"]) == {"explorer", "exploiter", "connector"}


def test_factors_csv_formulas_reproduce_scores(finished_run, market_file):
    table = pd.read_csv(finished_run.path / "factors.csv")
    assert not table["formula"].str.startswith("-").any()
    scores = evaluate(market_file, table["formula"]).table
    assert list(scores["formula"]) == list(finished_run.factors["formula"])
    assert list(scores["score"]) == list(finished_run.factors["score"])


def test_thread_count_source_type_and_cache_do_not_change_trials(
    finished_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "cache"))
    run = mine(get_small_market(), tmp_path / "run", budget=120, threads=3)
    assert run.digest == finished_run.digest
    pd.testing.assert_frame_equal(run.trials, finished_run.trials)
    assert mine(get_small_market(), tmp_path / "other", budget=120, seed=5).digest != run.digest


def test_trials_are_independent_of_holdout_rows(finished_run, tmp_path):
    frame = get_small_market().copy()
    is_holdout = frame["date"] >= pd.Timestamp(finished_run.directory.data.holdout_from)
    float_columns = frame.select_dtypes("float").columns
    order = np.random.default_rng(0).permutation(is_holdout.sum())
    frame.loc[is_holdout, float_columns] = frame.loc[is_holdout, float_columns].to_numpy()[order]
    run = mine(frame, tmp_path / "run", budget=120)
    pd.testing.assert_frame_equal(run.trials, finished_run.trials)


def test_cancelled_run_resumes_to_same_result(finished_run, market_file, tmp_path):
    run = mine(market_file, tmp_path / "run", budget=120, on_progress=create_stop_callback(50))
    assert (run.status, len(run.trials)) == ("cancelled", 50)
    with pytest.raises(RunError, match="not locked yet"):
        run.holdout()
    assert resume(run.path).digest == finished_run.digest
    pd.testing.assert_frame_equal(run.factors, finished_run.factors)
    pd.testing.assert_frame_equal(run.cells, finished_run.cells)


def test_resume_rejects_changed_data_and_accepts_appended_dates(finished_run, tmp_path):
    path = tmp_path / "data.parquet"
    frame = get_small_market()
    is_included = frame["date"] < frame["date"].max() - pd.Timedelta(days=30)
    frame[is_included].to_parquet(path)
    split = finished_run.directory.data.holdout_from
    run = mine(
        path, tmp_path / "run", budget=120, holdout_from=split, on_progress=create_stop_callback(30)
    )
    frame.assign(volume=frame["volume"] + 100).to_parquet(path)
    with pytest.raises(RunError, match="data has changed"):
        resume(run.path)
    assert len(run.trials) == 30
    assert resume(run.path, data=frame).digest == finished_run.digest


def test_resume_rejects_run_locked_by_another_process(market_file, tmp_path):
    def assert_resume_is_rejected(progress):
        if progress.stage == "searching":
            assert open_run(tmp_path / "run").status == "running"
            with pytest.raises(RunError, match="Another process"):
                resume(tmp_path / "run")

    assert (
        mine(market_file, tmp_path / "run", budget=5, on_progress=assert_resume_is_rejected).status
        == "finished"
    )


def test_exception_sets_failed_status_and_keeps_trials(market_file, tmp_path):
    with pytest.raises(ZeroDivisionError):
        mine(market_file, tmp_path / "run", on_progress=create_stop_callback(20, ZeroDivisionError))
    summary = open_run(tmp_path / "run").summary()
    assert (summary["status"], len(summary["trials"])) == ("failed", 20)
    assert "ZeroDivisionError" in summary["error"]


def test_holdout_replays_locked_factors_and_logs_opening(finished_run, tmp_path):
    run = open_run(shutil.copytree(finished_run.path, tmp_path / "run"))
    holdout = run.holdout()
    factors = holdout.factors
    assert list(factors["formula"]) == list(run.factors["formula"])
    assert holdout.record.window.first >= run.directory.data.holdout_from
    assert holdout.retention == pytest.approx(
        factors["rank_ic"].sum() / run.factors["rank_ic"].sum()
    )
    excess = (factors["score"] - holdout.record.quality_floor).clip(lower=0)
    assert holdout.summary()["yield"] == pytest.approx(excess.sum())
    assert holdout.combined.rank_ic > factors["rank_ic"].median() > 0
    assert run.holdout().usage.holdout_openings == run.summary()["holdout_openings"] == 2


def test_ledger_counts_deleted_runs_on_same_data(market_file, tmp_path):
    mine(market_file, tmp_path / "first", budget=20).holdout()
    shutil.rmtree(tmp_path / "first")
    usage = mine(market_file, tmp_path / "second", budget=30, horizon=3).holdout().usage
    assert (usage.runs, usage.trials, usage.holdout_openings) == (2, 50, 2)


@pytest.mark.parametrize(
    ("change", "settings", "error", "message"),
    [
        (lambda frame: frame.drop(columns="close"), {}, DataError, "close"),
        (
            lambda frame: frame[frame["date"] < frame["date"].unique()[9]],
            {},
            DataError,
            "bars|date",
        ),
        (lambda frame: frame.assign(in_index=True), {}, SettingsError, "universe"),
        (lambda frame: frame, {"budget": 0}, SettingsError, "budget"),
        (lambda frame: frame, {"budgit": 5}, SettingsError, "Unknown setting 'budgit'"),
        (lambda frame: frame, {"method": "magic"}, SettingsError, "goant-paper"),
        (lambda frame: frame, {"queen": "usb"}, SettingsError, "ucb"),
        (lambda frame: frame, {"options": {"radios": 1}}, SettingsError, "radius"),
    ],
)
def test_invalid_input_raises_and_creates_no_directory(tmp_path, change, settings, error, message):
    with pytest.raises(error, match=message):
        mine(change(get_small_market()), tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_mine_rejects_nonempty_directory(finished_run, market_file, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RunError, match="must be empty or absent"):
        mine(market_file, tmp_path)
    with pytest.raises(RunError, match="already holds a run"):
        mine(market_file, finished_run.path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_evaluate_keeps_sign_and_reads_any_numeric_column():
    frame = get_small_market().assign(mood=lambda table: table["close"] / table["open"])
    scores = evaluate(frame, ["up: ts_mean(returns, 5)", "-ts_mean(returns, 5)", "mood", "close"])
    table = scores.table.set_index("name")
    assert table["rank_ic"].iloc[0] == pytest.approx(-table["rank_ic"].iloc[1])
    assert table.index[0] == "up"
    assert table["unit_problem"].notna().tolist() == [False, False, False, True]
    values = scores.values()
    assert len(values) == len(frame)
    assert list(values.columns) == ["date", "symbol", *table.index]
    with pytest.raises(FormulaError, match="mood"):
        evaluate(frame, {"typo": parse("rank(moud)")})
