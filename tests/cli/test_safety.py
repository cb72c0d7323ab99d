"""Protection of inputs, of the holdout, and of runs whose data changes."""

import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from goant.api import open_run
from goant.search.directory import DATA
from tests.markets import GOANT_COMMAND, get_small_market, run_goant

PRICE_COLUMNS = ["open", "high", "low", "close"]
MINE_OPTIONS = ("--budget", 20, "--json")


@pytest.fixture
def prices(cli):
    """A table of adjusted prices, also saved as prices.parquet."""
    market = get_small_market()
    table = market[["date", "symbol", *PRICE_COLUMNS, "volume"]].copy()
    table[PRICE_COLUMNS] = table[PRICE_COLUMNS].mul(market["adj_factor"], axis=0)
    table["symbol"] = table["symbol"].astype(str)
    table.attrs = {}
    table.to_parquet("prices.parquet")
    return table


@pytest.fixture
def dates(prices):
    return pd.DatetimeIndex(np.unique(prices["date"]))


def mine_run(cli, data="prices.parquet", out="run", *arguments):
    return cli("mine", data, "--out", out, *MINE_OPTIONS, *arguments).parse_json()


def write_side_table(prices, path):
    prices[["date", "symbol"]].assign(quality=prices["close"] % 1).to_csv(path, index=False)


def count_openings(cli, run):
    return cli("holdout", run, "--json").parse_json()["ledger"]["holdout_openings"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("eval", "prices.parquet", "--formula", "close", "--values", "prices.parquet"),
        ("eval", "prices.parquet", "--formula", "close", "--values", "run/journal.sqlite"),
        ("eval", "prices.parquet", "--file", "formulas.txt", "--values", "formulas.txt"),
        (
            "eval",
            "prices.parquet",
            "--formula",
            "close",
            "--config",
            "c.toml",
            "--values",
            "c.toml",
        ),
        ("rules", "prices.parquet", "--out", "prices.parquet"),
        ("export", "run", "--to", "json", "--out", "side.csv"),
        ("export", "run", "--to", "json", "--out", "run/factors.csv"),
        ("apply", "run", "prices.parquet", "--holdings", "held.csv", "--out", "held.csv"),
        ("apply", "run", "prices.parquet", "--config", "c.toml", "--out", "c.toml"),
    ],
    ids=lambda arguments: f"{arguments[0]}-{arguments[-1]}",
)
def test_output_never_replaces_input_or_run_file(cli, prices, arguments):
    write_side_table(prices, "side.csv")
    Path("formulas.txt").write_text("close\n")
    Path("c.toml").write_text("capital = 1e6\n")
    Path("held.csv").write_text(f"symbol,shares\n{prices['symbol'].iloc[0]},100\n")
    if any(argument.startswith("run") for argument in arguments):
        mine_run(cli, "prices.parquet", "run", "--join", "side.csv")
    expected_bytes = Path(arguments[-1]).read_bytes()
    cli(*arguments).assert_error(arguments[-1])
    assert Path(arguments[-1]).read_bytes() == expected_bytes


def test_parallel_exports_to_one_path_all_succeed(cli, prices):
    mine_run(cli)
    arguments = ("export", "run", "--to", "parquet", "--out", "values.parquet")
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(lambda _: run_goant(*arguments), range(3)))
    assert [result.returncode for result in results] == [0] * 3, results
    assert len(pd.read_parquet("values.parquet"))


def test_mine_succeeds_after_write_failure_during_run_creation(cli, prices):
    mine_run(cli, out="first")  # Fills the kernel and calibration caches.
    result = subprocess.run(
        [*GOANT_COMMAND, "mine", "prices.parquet", "--out", "run", "--budget", "20"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )
    assert result.returncode == 2, result.stderr
    assert mine_run(cli)["status"] == "finished"


def test_holdout_finding_is_printed_only_on_request(cli, prices, dates):
    symbol, jump_date = "BRK B", dates[-20]
    prices["symbol"] = prices["symbol"].replace(prices["symbol"].iloc[-1], symbol)
    prices.loc[(prices["symbol"] == symbol) & (prices["date"] >= jump_date), PRICE_COLUMNS] *= 1.78
    prices.to_parquet("prices.parquet")
    for arguments in (
        ("check", "prices.parquet"),
        ("mine", "prices.parquet", "--out", "run", "--budget", 20),
        ("show", "run"),
        ("eval", "prices.parquet", "--formula", "close"),
        (
            "refine",
            "prices.parquet",
            "--formula",
            "-returns",
            "--budget",
            10,
            "--set",
            "options.simulations=2",
        ),
    ):
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
        assert str(jump_date.date()) not in result.stdout + result.stderr, arguments
    assert str(jump_date.date()) in cli("check", "prices.parquet", "--holdout").stdout
    assert count_openings(cli, "run") == 2


def test_eval_scores_sealed_dates_only_on_request_and_logs_it(cli, prices, dates):
    mine_run(cli, "prices.parquet", "run", "--holdout-from", dates[300].date())
    arguments = ("eval", "prices.parquet", "--formula", "-returns")
    cli(*arguments).assert_error("--holdout-from", str(dates[300].date()))
    assert cli(*arguments, "--holdout-from", dates[300].date()).exit_code == 0
    assert "warning" in cli(*arguments, "--holdout-from", dates[400].date()).stderr
    assert count_openings(cli, "run") == 2


def test_opening_count_survives_appended_dates_and_copied_run(cli, prices, dates):
    prices[prices["date"] < dates[-4]].to_parquet("earlier.parquet")
    split_options = ("--holdout-from", dates[360].date())
    mine_run(cli, "earlier.parquet", "earlier", *split_options)
    shutil.copytree("earlier", "copy")
    assert [count_openings(cli, "earlier") for _ in range(2)] == [1, 2]
    assert cli("report", "copy", "--sheets", 0).exit_code == 0
    mine_run(cli, "prices.parquet", "later", *split_options)
    assert count_openings(cli, "later") == 3


def test_eval_requires_universe_if_data_has_membership_column(cli, prices):
    prices.assign(in_index=True).to_parquet("prices.parquet")
    arguments = ("eval", "prices.parquet", "--formula", "close")
    cli(*arguments).assert_error("--universe", "in_index")
    assert cli(*arguments, "--universe", "in_index").exit_code == 0


def test_mine_rejects_holdout_date_after_last_date(cli, prices):
    arguments = ("prices.parquet", "--out", "run", "--holdout-from", "2099-01-01")
    cli("mine", *arguments).assert_error("2099-01-01")


def test_show_does_not_describe_empty_holdout_as_sealed(cli, finished_run):
    directory = open_run(shutil.copytree(finished_run.path, "run")).directory
    directory.set_fact(DATA, directory.data.model_copy(update={"has_holdout": False}))
    output = cli("show", "run").stdout
    assert "the holdout is empty" in output
    assert "sealed" not in output
    assert "goant holdout" not in output


def test_holdout_accepts_rescaled_or_converted_data_and_locates_real_change(cli, prices, dates):
    mine_run(cli)
    symbol = prices["symbol"].iloc[0]
    prices.to_csv("prices.csv", index=False)
    assert cli("holdout", "run", "--data", "prices.csv").exit_code == 0
    prices.loc[prices["symbol"] == symbol, PRICE_COLUMNS] *= 0.98
    prices.to_parquet("prices.parquet")
    assert cli("holdout", "run").exit_code == 0
    prices.loc[(prices["symbol"] == symbol) & (prices["date"] == dates[50]), "volume"] *= 3
    prices.to_parquet("prices.parquet")
    cli("holdout", "run").assert_error(symbol, "volume", str(dates[50].date()))


def test_run_with_join_survives_move_and_accepts_newer_side_table(cli, prices, dates):
    Path("project").mkdir()
    earlier_prices = prices[prices["date"] < dates[-5]]
    earlier_prices.to_parquet("project/prices.parquet")
    write_side_table(earlier_prices, "project/side.csv")
    join_options = ("--join", "project/side.csv", "--field", "quality:none")
    mine_run(cli, "project/prices.parquet", "project/run", *join_options)
    Path("project").rename("moved")
    assert cli("holdout", "moved/run").exit_code == 0
    Path("moved/side.csv").unlink()
    cli("holdout", "moved/run").assert_error("side.csv")
    write_side_table(prices, "newer.csv")
    assert cli("holdout", "moved/run", "--join", "newer.csv").exit_code == 0
    arguments = ("prices.parquet", "--join", "newer.csv", "--as-of", dates[-1].date(), "--json")
    assert cli("apply", "moved/run", *arguments).parse_json()["date"] == str(dates[-1].date())


@pytest.mark.parametrize(("column", "count"), [("symbol", 1), ("date", 5)])
def test_check_reports_data_that_mine_rejects(cli, prices, column, count):
    prices[prices[column].isin(prices[column].unique()[:count])].to_parquet("prices.parquet")
    cli("mine", "prices.parquet", "--out", "run").assert_error()
    assert cli("check", "prices.parquet", "--json").parse_json()["problems"]
    assert "nothing that stops a search" not in cli("check", "prices.parquet").stdout
