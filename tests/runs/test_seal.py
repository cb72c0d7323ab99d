"""Sealed dates are scored or printed only on request, and every such request is logged."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import DataError, RunError, SettingsError
from goant.market.simulator import simulate_market
from tests.markets import get_small_market

PRICE_COLUMNS = ["open", "high", "low", "close", "amount"]
RULE_SETTINGS = {"population": 20, "generations": 2}


@pytest.fixture
def sealed_run(table, dates, tmp_path):
    """A run whose holdout starts before the default split."""
    return api.mine(table, tmp_path / "runs" / "a", budget=20, holdout_from=dates[150].date())


def count_openings(run):
    return run.get_ledger_usage().holdout_openings


def add_jump(table, day, ratio):
    table = table.copy()
    is_after = (table["symbol"] == table["symbol"].iloc[0]) & (table["date"] >= day)
    table.loc[is_after, PRICE_COLUMNS] *= ratio
    return table


@pytest.mark.parametrize("command", ["evaluate", "mine", "refine", "evolve_rule", "compare"])
def test_default_split_over_sealed_dates_is_rejected(sealed_run, table, dates, tmp_path, command):
    argument = {"mine": tmp_path / "b", "compare": tmp_path / "b", "evolve_rule": None}
    with pytest.raises(SettingsError, match=f"--holdout-from {dates[150].date()}"):
        getattr(api, command)(table, argument.get(command, "ts_mean(returns, 5)"))
    assert count_openings(sealed_run) == 0
    assert not (tmp_path / "b").exists()


def test_seal_applies_to_longer_rescaled_and_narrower_copy(sealed_run, long_table, dates, tmp_path):
    copy = long_table[long_table["symbol"].isin(long_table["symbol"].unique()[:8])].copy()
    copy[PRICE_COLUMNS] *= 0.97
    copy[copy["date"] >= dates[30]].to_csv(tmp_path / "copy.csv", index=False)
    shutil.rmtree(sealed_run.path.parent)
    with pytest.raises(SettingsError, match="sealed this data"):
        api.evaluate(tmp_path / "copy.csv", "returns")


@pytest.mark.parametrize("seed", range(5, 10))
def test_seal_ignores_other_data_with_same_symbols_and_dates(sealed_run, dates, seed):
    scores = api.evaluate(simulate_market(symbols=20, days=240, seed=seed), "returns")
    assert scores.window.last > dates[150].date()
    assert count_openings(sealed_run) == 0


def test_explicit_split_is_logged_only_if_it_scores_holdout_dates(sealed_run, table, dates):
    api.evaluate(table, "returns", holdout_from=dates[150].date())
    assert count_openings(sealed_run) == 0
    scores = api.evaluate(table, "returns", holdout_from=dates[170].date())
    assert "an opening was logged" in scores.warnings[-1]
    assert sealed_run.holdout().usage.holdout_openings == 2


def test_ledger_does_not_change_scores(table, dates, tmp_path):
    expected = api.evaluate(table, "returns").summary()
    run = api.mine(table, tmp_path / "a", budget=20, holdout_from=dates[150].date())
    run.holdout()
    assert api.evaluate(table, "returns").summary() == expected
    assert count_openings(run) == 2


def test_rule_search_opens_holdout_only_on_request(tmp_path):
    table = get_small_market()
    run, symbol = api.mine(table, tmp_path / "a", budget=10), table["symbol"].iloc[0]
    holdout_from = run.directory.data.holdout_from
    rule = api.evolve_rule(table, symbol, **RULE_SETTINGS)
    assert (rule.summary()["holdout"], count_openings(run)) == (None, 0)
    assert rule.bars["date"].max().date() < holdout_from
    opened = api.evolve_rule(table, symbol, holdout=True, **RULE_SETTINGS)
    assert (opened.formula, count_openings(run)) == (rule.formula, 1)
    assert opened.holdout.window.first == holdout_from


def test_opening_that_cannot_be_logged_is_rejected(table, tmp_path, monkeypatch):
    monkeypatch.setenv("GOANT_LEDGER", str(tmp_path))
    with pytest.raises(RunError, match="GOANT_LEDGER"):
        api.check(table, holdout=True)


def test_holdout_finding_is_printed_only_after_opening(table, dates, tmp_path):
    jumped, day = add_jump(table, dates[200], 1.78), str(dates[200].date())
    run = api.mine(jumped, tmp_path / "a", budget=30, market="plain")
    outputs = [
        run.summary(),
        api.report(run).html,
        api.check(jumped, market="plain").summary(),
        api.evaluate(jumped, "returns", market="plain").warnings,
        api.apply(run, jumped, as_of=dates[239].date()).warnings,
    ]
    assert day not in json.dumps(outputs)
    assert count_openings(run) == 0
    assert day in " ".join(api.check(jumped, market="plain", holdout=True).warnings)
    holdout = run.holdout()
    assert day in " ".join(holdout.warnings)
    assert holdout.usage.holdout_openings == 2


def test_check_withholds_findings_between_seal_and_default_split(sealed_run, table, dates):
    result = api.check(add_jump(table, dates[160], 0.5))
    assert str(dates[160].date()) not in json.dumps(result.summary())
    assert result.audit.holdout_from == dates[150].date()
    assert count_openings(sealed_run) == 0


def test_failed_holdout_audit_is_counted_but_leaves_run_unopened(table, dates, tmp_path):
    negative = table.assign(low=np.where(table["date"] == dates[200], -1, table["low"]))
    run = api.mine(negative, tmp_path / "a", budget=20)
    with pytest.raises(DataError, match=str(dates[200].date())):
        run.holdout()
    assert (run.summary()["holdout_openings"], count_openings(run)) == (0, 1)


def test_openings_are_counted_across_appended_days(table, long_table, dates, tmp_path):
    first = api.mine(table, tmp_path / "a", budget=20)
    first.holdout()
    first.holdout()
    second = api.mine(long_table[long_table["date"] < dates[244]], tmp_path / "b", budget=30)
    usage = second.holdout().usage
    assert (usage.runs, usage.trials, usage.holdout_openings) == (2, 50, 3)


def test_opening_of_disjoint_holdout_is_not_counted(table, long_table, dates, tmp_path):
    api.mine(table, tmp_path / "a", budget=20).holdout()
    later = api.mine(long_table, tmp_path / "b", budget=20, holdout_from=dates[240].date())
    assert (later.get_ledger_usage().runs, count_openings(later)) == (2, 0)


def test_stale_copy_of_run_cannot_lower_count(sealed_run):
    copy = api.open_run(shutil.copytree(sealed_run.path, sealed_run.path.with_name("copy")))
    sealed_run.holdout()
    api.report(copy)
    assert count_openings(copy) == count_openings(sealed_run) == 1
    assert copy.holdout().usage.holdout_openings == 2


def test_ledger_beside_runs_is_shared_between_users(sealed_run, table, tmp_path, monkeypatch):
    monkeypatch.setenv("GOANT_LEDGER", str(tmp_path / "other-user.sqlite"))
    with pytest.raises(SettingsError, match="sealed this data"):
        api.mine(table, sealed_run.path.with_name("b"))


def test_counts_in_format_1_ledger_are_kept(sealed_run, table, dates, tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "goant-ledger.sqlite")) as ledger, ledger:
        ledger.execute("CREATE TABLE runs (run TEXT PRIMARY KEY, data_set, trials, openings)")
        row = ("2026-01-01T00:00:00+00:00", sealed_run.directory.data.data_set, 500, 3)
        ledger.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)
    run = api.mine(table, tmp_path / "old" / "b", budget=20, holdout_from=dates[150].date())
    usage = run.holdout().usage
    assert (usage.runs, usage.trials, usage.holdout_openings) == (3, 540, 4)


def test_evaluate_requires_universe_choice(table):
    with pytest.raises(SettingsError, match="--universe in_index or all"):
        api.evaluate(table.assign(in_index=True), "returns")


def test_holdout_date_after_data_is_rejected_or_reported_as_empty(table, dates, tmp_path):
    with pytest.raises(DataError, match=str(dates[239].date())):
        api.mine(table, tmp_path / "a", holdout_from=dates[239].date() + pd.Timedelta(days=60))
    run = api.mine(table, tmp_path / "a", budget=10, holdout_from=dates[240].date())
    assert run.summary()["data"]["holdout_from"] is None
