import json

from tests.library.markets import DATES, SIGNAL, make_market


def test_add_monitor_retire_and_list(cli, tmp_path):
    make_market(decays_from=400).to_parquet(tmp_path / "bars.parquet")
    dates = ("--holdout-from", DATES[400].date(), "--adopted-on", DATES[399].date())
    formulas = ("--formula", f"reversal: {SIGNAL}", "--formula", "ts_mean(volume, 5)")
    assert "Added: 2." in cli("library", "add", "desk", "bars.parquet", *formulas, *dates).stdout

    result = cli("monitor", "desk", "--json", "--report", "monitor.html")
    assert (result.exit_code, json.loads(result.stdout)["flagged"]) == (3, [1])
    assert "1 decayed" in (tmp_path / "monitor.html").read_text()
    assert "goant library retire desk 1" in cli("monitor", "desk").stdout

    assert cli("library", "retire", "desk", 1, "--reason", "decayed").exit_code == 0
    assert cli("monitor", "desk").exit_code == 0
    assert [entry["id"] for entry in cli("library", "list", "desk", "--json").parse_json()] == [2]
    assert "reversal" in cli("library", "list", "desk", "--retired").stdout


def test_run_is_added(cli, finished_run):
    arguments = ("library", "add", "desk", finished_run.path, "--include", "factors", "--top", 2)
    assert len(cli(*arguments, "--json").parse_json()["added"]) == 2
    assert cli(*arguments, "--json").parse_json()["existing"] == [1, 2]


def test_invalid_input_exits_2(cli, finished_run):
    cli("monitor", "missing").assert_error("is not a library")
    cli("library", "add", "desk", finished_run.path, "--horizon", 2).assert_error("'horizon'")
    cli("library", "add", "desk", finished_run.path, "--factor", 999).assert_error("1 to 120")
