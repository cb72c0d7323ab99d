"""A run accepts equivalent data, and locates any other change."""

import shutil

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import RunError

PRICE_COLUMNS = ["open", "high", "low", "close"]


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    return api.mine(table, tmp_path_factory.mktemp("runs") / "run", budget=40)


def assert_same_holdout(actual, expected):
    assert actual.record.window == expected.record.window
    assert list(actual.factors["rank_ic"]) == pytest.approx(
        list(expected.factors["rank_ic"]), abs=2e-3
    )


def test_table_saved_as_csv_is_accepted(run, table, tmp_path):
    table.to_csv(tmp_path / "prices.csv", index=False, float_format="%.7g")
    assert_same_holdout(run.holdout(data=tmp_path / "prices.csv"), run.holdout())


@pytest.mark.parametrize("scale", [0.99, 0.5])
def test_rescaled_adjustment_factor_is_accepted(run, table, scale):
    scales = np.where(table["symbol"] == table["symbol"].iloc[0], scale, 1)
    rescaled = table.assign(adj_factor=table.get("adj_factor", 1) * scales)
    assert_same_holdout(run.holdout(data=rescaled), run.holdout())


def test_rescaled_prices_rounded_to_cents_are_accepted(table, tmp_path):
    prices = table[["date", "symbol", *PRICE_COLUMNS, "volume"]].copy()
    prices[PRICE_COLUMNS] = (10 * prices[PRICE_COLUMNS]).astype(float).round(2)
    run = api.mine(prices, tmp_path / "run", budget=20, market="plain", trust_prices=True)
    is_rescaled = prices["symbol"] == prices["symbol"].iloc[0]
    prices.loc[is_rescaled, PRICE_COLUMNS] = (0.987 * prices.loc[is_rescaled, PRICE_COLUMNS]).round(
        2
    )
    assert_same_holdout(run.holdout(data=prices), run.holdout())


@pytest.mark.parametrize("seed", range(12))
def test_changed_cell_is_named(run, table, dates, seed):
    rng = np.random.default_rng(seed)
    label = rng.choice(table.index[table["date"] < dates[180]])
    column, ratio = [("high", 1.002), ("low", 0.998), ("volume", 1.01)][seed % 3]
    changed = table.astype({column: float})
    changed.loc[label, column] *= ratio
    symbol, day = table.loc[label, ["symbol", "date"]]
    with pytest.raises(RunError, match=f"{column} of {symbol} on {day.date()} is different"):
        run.holdout(data=changed)


@pytest.mark.parametrize(("column", "field"), [("close", "close"), ("adj_close", "adj_factor")])
def test_change_beside_adjusted_close_names_its_field(table, dates, tmp_path, column, field):
    prices = table[["date", "symbol", *PRICE_COLUMNS, "volume"]].assign(
        adj_close=table["close"] * table["adj_factor"]
    )
    run = api.mine(prices, tmp_path / "run", budget=10)
    label = prices.index[prices["date"] == dates[40]][3]
    prices.loc[label, column] *= 1.001
    message = f"{field} of {prices.loc[label, 'symbol']} on {dates[40].date()} is different"
    with pytest.raises(RunError, match=message):
        run.holdout(data=prices)


def test_missing_symbol_date_column_and_row_are_named(run, table, dates):
    symbol, day = table["symbol"].iloc[0], dates[40]
    is_symbol, is_day = table["symbol"] == symbol, table["date"] == day
    for changed, message in (
        (table[~is_symbol], f"symbol {symbol} is missing"),
        (table[~is_day], f"date {day.date()} is missing"),
        (table.drop(columns="amount"), "column amount is missing"),
        (table[~(is_symbol & is_day)], f"of {symbol} on {day.date()} is different"),
    ):
        with pytest.raises(RunError, match=message):
            run.holdout(data=changed)


@pytest.fixture
def joined_run(table, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    table.to_parquet(project / "prices.parquet")
    # The next bars' return, which makes the side table's column certain to be a factor.
    opens = (table["open"] * table.get("adj_factor", 1)).groupby(table["symbol"])
    noise = np.random.default_rng(0).normal(0, 0.1, len(table))
    mood = (opens.shift(-6) / opens.shift(-1)).fillna(1) + noise
    table[["date", "symbol"]].assign(mood=mood).to_csv(project / "side.csv", index=False)
    return api.mine(
        project / "prices.parquet",
        project / "runs" / "a",
        budget=10,
        joins=project / "side.csv",
        fields=["mood:none"],
        trust_fields=["mood"],
        options={"inherit": ["ts_mean(mood, 3)"]},
    )


def test_inputs_that_moved_with_run_are_found(joined_run, tmp_path):
    expected = joined_run.holdout()
    moved = shutil.move(tmp_path / "project", tmp_path / "moved")
    assert_same_holdout(api.open_run(moved / "runs" / "a").holdout(), expected)


def test_side_table_is_found_beside_moved_data_or_named(joined_run, tmp_path):
    expected, moved = joined_run.holdout(), tmp_path / "moved"
    moved.mkdir()
    for name in ("prices.parquet", "side.csv"):
        shutil.move(tmp_path / "project" / name, moved)
    assert_same_holdout(joined_run.holdout(data=moved / "prices.parquet"), expected)
    side = (moved / "side.csv").rename(moved / "renamed.csv")
    assert_same_holdout(joined_run.holdout(data=moved / "prices.parquet", joins=side), expected)


def test_apply_reads_newer_side_table(joined_run, table, dates, tmp_path):
    assert any("mood" in term.formula for term in api.combine(joined_run).terms)
    side = pd.read_csv(tmp_path / "project" / "side.csv", dtype={"symbol": str})
    side.assign(mood=2 - side["mood"]).to_csv(tmp_path / "newer.csv", index=False)
    as_of = dates[239].date()
    before = api.apply(joined_run, table, as_of=as_of).table.set_index("symbol")["score"]
    (tmp_path / "project" / "side.csv").unlink()
    after = api.apply(joined_run, table, joins=tmp_path / "newer.csv", as_of=as_of).table
    assert after.set_index("symbol")["score"].corr(before) < 0.99
