import json
import sys

import pandas as pd
import pytest

from goant.api import mine
from goant.api.trading import apply, backtest, combine, export
from goant.cli.main import main
from goant.errors import RunError, SettingsError
from goant.search.directory import SNAPSHOT
from goant.search.records import SearchSnapshot
from tests.markets import get_small_market


@pytest.fixture
def cli(monkeypatch, capsys):
    def invoke_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["goant", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return invoke_cli


def count_openings(run):
    return run.summary()["holdout_openings"]


def test_backtest_opens_holdout_only_on_request_and_logs_it(run):
    holdout_from = run.directory.data.holdout_from
    sealed = backtest(run)
    assert sealed.daily["date"].max().date() < holdout_from
    assert "in-sample" in sealed.notes[0]
    with pytest.raises(SettingsError, match="--window"):
        backtest(run, end=get_small_market()["date"].max().date())
    backtest(run, window="all", end=run.directory.data.development.last)
    assert count_openings(run) == 0

    opened = backtest(run.path, window="holdout")
    assert opened.daily["date"].min().date() > holdout_from
    assert opened.metrics["gross"] > opened.metrics["net"]
    assert opened.quantiles["excess"].iloc[-1] > 0
    assert count_openings(run) == 1
    assert backtest(run).summary() == opened.summary()
    assert count_openings(run) == 2


def test_combine_caches_other_methods_and_preserves_default(run):
    locked = combine(run)
    equal = combine(run, "equal")
    assert len({term.weight for term in equal.terms}) == 1
    assert combine(run, "equal", data="gone.parquet") == equal
    assert combine(run) == locked
    fixed, refitted = (backtest(run, window="holdout", refit_every=n) for n in (None, 50))
    assert fixed.metrics != refitted.metrics
    assert fixed.daily["date"].equals(refitted.daily["date"])


def test_ensemble_apply_matches_export_and_python_export_is_rejected(run):
    day = get_small_market()["date"].max()
    full = export(run, "parquet", combination="ensemble").content.query("date == @day")
    scores = apply(run, get_small_market(), combination="ensemble", as_of=day.date()).scores
    assert scores.sort_values("symbol")["score"].tolist() == full["score"].tolist()
    with pytest.raises(SettingsError, match="ensemble"):
        export(run, "python", combination="ensemble")


def test_backtest_command_prints_and_writes_tables(run, cli, market_file, tmp_path):
    exit_code, out, _ = cli("backtest", run.path, "--top", 5, "--out", tmp_path / "tables")
    assert exit_code == 0
    assert all(argument in out for argument in ("development", "impact", "long_short", "simulated"))
    ledger, daily = (pd.read_csv(tmp_path / "tables" / f"{n}.csv") for n in ("ledger", "daily"))
    assert 1e7 + ledger["cash"].sum() == pytest.approx(daily["cash"].iloc[-1])

    arguments = ("--benchmark", market_file, "--benchmark-symbol", "sim0002", "--fund-size", 5e5)
    summary = json.loads(cli("backtest", run.path, *arguments, "--json")[1])
    assert summary["benchmark_name"] == "SIM0002"
    assert [row["capital"] for row in summary["capacity"]] == [5e5]
    assert {"return", "excess", "sharpe", "drawdown", "turnover"} <= set(summary["years"][0])


def test_export_and_apply_commands_match_api(run, cli, market_file):
    assert cli("export", run.path, "--to", "python")[1] == export(run, "python").content
    output_path = json.loads(cli("export", run.path, "--to", "parquet", "--json")[1])["path"]
    assert "score" in pd.read_parquet(output_path)
    day = get_small_market()["date"].max().date()
    assert "order" in cli("apply", run.path, market_file, "--as-of", day)[1]
    summary = json.loads(cli("apply", run.path, market_file, "--as-of", day, "--json")[1])
    assert summary["date"] == str(day)
    assert sum(row["weight"] for row in summary["holdings"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("apply", "DATA"), "stale"),
        (("apply", "DATA", "--holdings", "none.csv"), "does not exist"),
        (("export", "--to", "excel"), "Choose from"),
        (("export", "--to", "json", "--out", "no/such/directory.json"), "existing directory"),
        (("backtest", "--top", "0"), "top"),
        (("backtest", "--capital", "nan"), "capital"),
        (("backtest", "--combination", "lasso"), "ridge"),
        (("backtest", "--start", "2015-12-01", "--end", "2015-11-01"), "Fewer than 3 days"),
        (("backtest", "--benchmark", "DATA", "--window", "holdout"), "--benchmark-symbol"),
    ],
)
def test_invalid_arguments_exit_2_with_one_message(run, cli, market_file, arguments, message):
    command, *options = (market_file if argument == "DATA" else argument for argument in arguments)
    exit_code, out, error = cli(command, run.path, *options)
    assert (exit_code, out, error.count("goant:")) == (2, "", 1)
    assert message in error
    assert count_openings(run) == 0


def test_backtest_rejects_run_without_factors(run):
    run.directory.set_fact(SNAPSHOT, SearchSnapshot())
    with pytest.raises(RunError, match="locked no factor"):
        backtest(run)


def test_confirmed_model_is_usable_without_locked_factors(tmp_path):
    table = get_small_market()
    run = mine(table, tmp_path, budget=30, threads=1)
    run.directory.set_fact(SNAPSHOT, SearchSnapshot())
    assert run.holdout().combined.confirmed
    settings = {"as_of": table["date"].max().date(), "top": 5}
    assert len(apply(run, table, **settings).holdings) == 5
    with pytest.raises(RunError, match=r"'equal' .* has no formula"):
        apply(run, table, combination="equal", **settings)


def test_backtest_obeys_market_rules_on_real_a_shares(real_data, tmp_path):
    years = [("date", ">=", pd.Timestamp("2020-01-01")), ("date", "<", pd.Timestamp("2022-01-01"))]
    table = pd.read_parquet(real_data / "data" / "cn_daily.parquet", filters=years)
    run = mine(table, tmp_path / "run", universe="in_csi300", budget=100)
    index = {"benchmark": real_data / "data" / "cn_index.parquet", "benchmark_symbol": "000300.SH"}
    result = backtest(run, window="all", top=100, capital=1e8, **index)
    fills = result.ledger.query("kind in ['buy', 'sell'] and shares != 0").merge(table)
    assert (fills["price"] - fills["open"]).abs().max() < 1e-3
    assert (fills["shares"].abs() <= 0.1001 * fills["volume"]).all()
    assert {"dividend", "split"} <= set(result.ledger["kind"])
    assert result.years.set_index("year")["benchmark"][2021] == pytest.approx(-0.052, abs=1e-3)
