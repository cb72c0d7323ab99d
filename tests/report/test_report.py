import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import GoAntError, SettingsError
from goant.search.directory import DATA
from goant.search.records import Status
from goant.search.replay import HOLDOUT, PERMUTATION_TEST
from goant.search.selection import select_factors
from goant.search.verdict import PermutationTest
from tests.markets import get_small_market, run_goant

PRICE_COLUMNS = ["open", "high", "low", "close"]


@pytest.fixture(scope="module")
def sealed_report_data(finished_run):
    return api.report(finished_run, threads=1).report_data


@pytest.fixture
def run(finished_run, tmp_path):
    return api.open_run(shutil.copytree(finished_run.path, tmp_path / finished_run.path.name))


def perturb_prices(first_date):
    """Return the small market with noise in its prices from `first_date` on."""
    market = get_small_market().copy()
    rows = market["date"] >= pd.Timestamp(first_date)
    noise = np.random.default_rng(0).uniform(0.97, 1.03, rows.sum())
    for name in (*PRICE_COLUMNS, "amount"):
        market.loc[rows, name] = (market.loc[rows, name] * noise).astype(market[name].dtype)
    return market


def add_price_spikes(symbol):
    """Return a market in which `symbol` spikes on a development date and on a holdout date."""
    market = get_small_market().copy()
    is_symbol = market["symbol"] == market["symbol"].iloc[0]
    market["symbol"] = market["symbol"].astype(str).mask(is_symbol, symbol)
    rows = market.index[is_symbol][[100, -20]]
    market.loc[rows, PRICE_COLUMNS] *= 7.7
    return market, *(str(day.date()) for day in market.loc[rows, "date"])


def get_verdict(subject, sheets=0):
    verdict = api.report(subject, sheets=sheets, threads=1).report_data["verdict"]
    return verdict["tone"], verdict["headline"], " ".join(verdict["details"])


def test_report_of_sealed_run_is_independent_of_holdout_prices(run, sealed_report_data):
    record = run.directory.data
    report_data = api.report(run, data=perturb_prices(record.holdout_from), threads=2).report_data
    # The verdict quotes the ledger, which also counts the runs of other tests.
    ledger_keys = {"verdict": None, "ledger": None}
    assert report_data | ledger_keys == sealed_report_data | ledger_keys
    assert report_data["backtests"]["development"]["backtest"]["daily"]["days"]
    dates = set(re.findall(r"\d{4}-\d\d-\d\d", json.dumps(report_data)))
    later_dates = {day for day in dates if day > str(record.development.last)}
    assert later_dates == {str(record.holdout_from)}
    assert run.summary()["holdout_openings"] == 0


@pytest.mark.parametrize("symbol", ["BBB", "BRK B"])
def test_report_of_formulas_omits_warning_about_holdout_row(symbol):
    market, development_date, holdout_date = add_price_spikes(symbol)
    html = api.report(api.evaluate(market, "close", threads=1), sheets=0).html
    assert f"{symbol} on {development_date}" in html
    assert holdout_date not in html
    assert html.count(symbol) == html.count(f"{symbol} on ")


def test_report_of_run_warns_about_holdout_row_only_after_opening(tmp_path):
    market, _, holdout_date = add_price_spikes("BRK B")
    run = api.mine(market, tmp_path / "run", method="random", budget=60, threads=1)
    assert holdout_date not in api.report(run, sheets=1, threads=1).html
    run.holdout(threads=1)
    assert holdout_date in " ".join(api.report(run, sheets=1, threads=1).report_data["warnings"])


def test_report_shows_holdout_only_up_to_last_opened_date(run):
    market = get_small_market()
    last_date = market["date"].drop_duplicates().iloc[-30]
    opened_market = market[market["date"] <= last_date]
    holdout = run.holdout(data=opened_market, threads=1)
    report_data = api.report(run, sheets=3, threads=1).report_data
    window = report_data["windows"]["holdout"]
    assert window["days"][-1] == str(last_date.date())
    ics = [sheet["decay"][5] for sheet in window["sheets"]]
    assert ics == pytest.approx(list(holdout.factors["rank_ic"][:3]))
    model_metrics = report_data["comparisons"]["holdout"]["scores"]["model"]
    assert model_metrics["rank_ic"] == pytest.approx(holdout.combined.rank_ic)

    appended_market = perturb_prices(last_date + timedelta(days=1))
    appended_market.loc[appended_market.index[-100], PRICE_COLUMNS] *= 7.7
    assert api.report(run, data=appended_market, sheets=3, threads=1).report_data == report_data
    assert run.summary()["holdout_openings"] == 1
    backtest = api.backtest(run, data=opened_market)
    assert report_data["backtests"]["holdout"]["backtest"]["return"] == pytest.approx(
        backtest.metrics["return"]
    )


def test_report_of_formulas_does_not_call_empty_holdout_sealed():
    market = get_small_market()
    holdout_from = market["date"].max().date() + timedelta(days=1)
    scores = api.evaluate(market, "close", holdout_from=holdout_from, threads=1)
    *_, details = get_verdict(scores)
    assert "There is no holdout" in details
    assert "sealed" not in details


@pytest.mark.parametrize("is_format_1", [False, True])
def test_report_of_run_does_not_call_empty_holdout_sealed(tmp_path, is_format_1):
    market = get_small_market()
    holdout_from = market["date"].max().date() + timedelta(days=1)
    run = api.mine(market, tmp_path / "run", budget=60, holdout_from=holdout_from, threads=1)
    if is_format_1:
        run.directory.set_fact(DATA, run.directory.data.model_copy(update={"has_holdout": True}))
    report_data = api.report(run, sheets=int(is_format_1), threads=1).report_data
    assert report_data["data"]["holdout_from"] is None
    assert "There is no holdout" in " ".join(report_data["verdict"]["details"])
    assert "sealed" not in json.dumps(report_data["verdict"])


def test_report_of_stale_copy_keeps_ledger_opening_count(run, tmp_path):
    stale_copy = shutil.copytree(run.path, tmp_path / "copy")
    opening_count = run.holdout(threads=1).usage.holdout_openings
    *_, details = get_verdict(stale_copy)
    assert opening_count > 0
    assert f"holdout openings {opening_count}" in details


def test_report_backtest_matches_backtest_command(finished_run, sealed_report_data):
    backtest = sealed_report_data["backtests"]["development"]["backtest"]
    assert backtest["years"] == api.backtest(finished_run).summary()["years"]


def test_progress_curve_matches_selection_at_each_checkpoint(finished_run, sealed_report_data):
    quality_floor, checkpoints = sealed_report_data["quality_floor"], sealed_report_data["progress"]
    with finished_run.directory.open_journal() as journal:
        for checkpoint in checkpoints:
            expected = select_factors(journal, quality_floor, spent=checkpoint["spent"])
            assert checkpoint["factors"] == len(expected.factors)
            assert checkpoint["yield"] == expected.total_yield
    allocations = pd.DataFrame([checkpoint["allocation"] for checkpoint in checkpoints])
    assert allocations.sum().to_dict() == sealed_report_data["allocation"]


def test_ancestors_include_parents_of_blends(yield_run):
    report_data = api.report(yield_run, sheets=0, threads=1).report_data
    blends = [factor for factor in report_data["factors"] if factor["edit"] == "blend"]
    assert blends
    parents = {parent for blend in blends for parent in blend["parents"]}
    assert parents <= report_data["ancestors"].keys()


def test_verdict_headline_is_negative_test_result(run):
    tone, headline, details = get_verdict(run)
    assert (tone, headline[:31]) == ("open", "Nothing is shown to be real yet")
    assert "sealed" in details
    assert "trials 120, holdout openings 0" in details

    holdout = run.holdout(threads=1)
    assert get_verdict(run)[:2] == ("good", holdout.verdict)
    negative_test = PermutationTest(best_score=3, shuffled_scores=(2, 4))
    run.directory.set_fact(PERMUTATION_TEST, negative_test)
    tone, headline, details = get_verdict(run)
    assert (tone, headline) == ("bad", negative_test.verdict)
    assert holdout.verdict in details
    assert "holdout openings 1" in details

    record = run.directory.require_fact(HOLDOUT)
    factors = tuple(factor.model_copy(update={"confirmed": False}) for factor in record.factors)
    combined = record.combined.model_copy(update={"confirmed": False})
    update = {"factors": factors, "combined": combined}
    run.directory.set_fact(HOLDOUT, record.model_copy(update=update))
    positive_test = PermutationTest(best_score=3, shuffled_scores=(1,) * 19)
    run.directory.set_fact(PERMUTATION_TEST, positive_test)
    tone, headline, details = get_verdict(run)
    assert (tone, headline[:22]) == ("bad", "Nothing real was found")
    assert "more than luck" in details

    run.directory.set_status(Status.FAILED, "The disk is full.")
    _, headline, details = get_verdict(run)
    assert headline.startswith("The run failed")
    assert "The disk is full." in details


def test_report_falls_back_to_journal_when_data_is_missing(market_file, tmp_path):
    data_path = shutil.copy(market_file, tmp_path / "moved.parquet")
    run = api.mine(data_path, tmp_path / "run", method="random", budget=60, threads=1)
    data_path.unlink()
    report_data = api.report(run).report_data
    assert report_data["factors"]
    assert report_data["warnings"][0].startswith("There are no tear sheets")
    assert api.report(run, data=market_file, sheets=1).report_data["windows"]
    with pytest.raises(GoAntError):
        api.report(run, data=data_path)


@pytest.mark.parametrize("name", ["journal.sqlite", "factors.csv", "missing/report.html"])
def test_report_rejects_output_that_is_not_html_file(run, name):
    with pytest.raises(SettingsError, match=r"\.html"):
        api.report(run, run.path / name)
    assert run.status is Status.FINISHED


def test_report_rejects_output_that_links_to_input_or_journal(run, market_file, tmp_path):
    report = api.report(run, sheets=0)
    for target in (market_file, run.path / "journal.sqlite"):
        link = tmp_path / f"{target.stem}.html"
        link.symlink_to(target)
        with pytest.raises(SettingsError, match="would overwrite"):
            api.report(run, link, sheets=0)
        with pytest.raises(SettingsError, match="would overwrite"):
            report.write(link)


def test_concurrent_writes_leave_one_complete_report(run, tmp_path):
    report, path = api.report(run, sheets=0), tmp_path / "out" / "report.html"
    path.parent.mkdir()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(report.write, [path] * 64))
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text("utf-8") == report.html


def test_demo_command_prints_report_path_last(tmp_path):
    result = run_goant("demo", "--budget", 20, "--threads", 1, cwd=tmp_path)
    report_path = tmp_path / result.stdout.split()[-1]
    assert "Simulated market" in report_path.read_text("utf-8")
    assert api.open_run(report_path.parent).summary()["holdout_openings"] == 1


def test_report_and_eval_commands_write_and_print_report_path(run, market_file, tmp_path):
    result = run_goant("report", run.path, "--sheets", 2, "--json")
    assert json.loads(result.stdout)["report"] == str(run.path / "report.html")
    assert run.factors["formula"][0] in (run.path / "report.html").read_text("utf-8")

    path = tmp_path / "formulas.html"
    result = run_goant(
        "eval", market_file, "--formula", "反转: -ts_pct(close, 5)", "--report", path
    )
    assert str(path) in result.stderr
    assert "反转" in path.read_text("utf-8")
