"""Each kind of factor gives the same returns, and the audit names the cause of a bad one."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from tests.market.bars import (
    PRICE_FIELDS,
    add_split,
    get_finding_kinds,
    load_test_market,
    make_bars,
)

BARS = make_bars(8, 120)
RAW = add_split(add_split(add_split(BARS, "S00", 30, 1.1), "S00", 60), "S01", 100, 0.2)
FACTOR = RAW.adj_factor
STEP = (FACTOR / FACTOR.groupby(RAW.symbol).shift()).fillna(1)
UNADJUSTED = RAW.drop(columns="adj_factor")
RETURNS = load_test_market(BARS).build_full_panel().fields["returns"]


def assert_true_returns(market, expected=RETURNS):
    np.testing.assert_allclose(market.build_full_panel().fields["returns"], expected, atol=1e-6)
    assert market.get_problems("development") == market.get_problems("holdout") == []


FACTOR_COLUMNS = {
    "inverse": {"adj_factor": 7 / FACTOR},
    "per event": {"adj_factor": 1 / STEP},
    "per event, in shares": {"adj_factor": STEP},
    "split ratio": {"splitFactor": STEP},
    "sparse split ratio": {"Split Ratio": STEP.where(STEP != 1)},
    **{
        heading: {heading: RAW.close * FACTOR}
        for heading in ("closeadj", "AdjustmentClose", "Close (adj.)", "收盘价_后复权", "adjusted")
    },
}


@pytest.mark.parametrize("kind", FACTOR_COLUMNS)
def test_factor_of_any_kind_gives_true_returns(kind):
    assert_true_returns(load_test_market(UNADJUSTED.assign(**FACTOR_COLUMNS[kind])))


@pytest.mark.parametrize("mapping", ["adj_factor=1/F", "inverse_factor=F", "adj_factor=F"])
def test_inverse_factor_can_be_mapped(mapping):
    assert_true_returns(load_test_market(UNADJUSTED.assign(F=4 / FACTOR), columns=[mapping]))


def test_cumulative_factor_under_a_per_event_heading_is_not_accumulated():
    source = RAW.rename(columns={"symbol": "Code", "adj_factor": "AdjustmentFactor"})
    assert_true_returns(load_test_market(source))


def test_only_event_of_a_factor_may_be_in_the_holdout():
    raw = add_split(BARS, "S01", 100, 1.1)
    assert_true_returns(
        load_test_market(raw.assign(adj_factor=np.where(raw.index == 220, 1 / 1.1, 1)))
    )


def test_event_on_a_day_without_trades_is_kept():
    source = UNADJUSTED.assign(AdjustmentFactor=1 / STEP).rename(columns={"symbol": "Code"})
    source.loc[60, [*PRICE_FIELDS, "volume"]] = np.nan
    panel = load_test_market(source.sample(frac=1, random_state=0)).build_full_panel()
    np.testing.assert_allclose(panel.fields["close"][61:, 0], BARS.close[61:120], rtol=1e-6)


def test_split_column_beside_adjusted_prices_is_not_applied():
    assert_true_returns(load_test_market(BARS.assign(split_ratio=STEP)))


def test_column_that_does_not_follow_the_close_is_not_an_adjusted_close():
    market = load_test_market(BARS.assign(adjusted=True))
    assert_true_returns(market)
    assert "adjusted_close" in get_finding_kinds(market)


def test_custom_column_named_after_the_adjusted_close_keeps_its_name():
    assert "adj_close_ma20" in load_test_market(BARS.assign(adj_close_ma20=1.0)).numeric_columns


@pytest.mark.parametrize("ratio", [1.5, 2, 5, 0.1])
@pytest.mark.parametrize(("value_multiple", "high_multiple"), [(4, 1), (6, 1), (2, 1.05)])
def test_split_on_a_busy_day_blocks_development(ratio, value_multiple, high_multiple):
    bars = add_split(BARS, "S00", 40, ratio).drop(columns="adj_factor")
    bars.loc[40, ["volume", "amount"]] *= value_multiple
    bars.loc[40, "high"] *= high_multiple
    bars["Prev Close"] = bars.groupby("symbol").close.shift()
    market = load_test_market(bars)
    assert get_finding_kinds(market, "development") == {"unadjusted_splits"}
    assert market.audit.conversions == ()


def make_overstated_dividends():
    """Return bars whose adjusted close has a false 30% dividend for S02, and for S03 later."""
    is_after = (BARS.index % 120 >= BARS.symbol.map({"S02": 40, "S03": 100})).to_numpy()
    return BARS.assign(adj_close=BARS.close * np.where(is_after, 1.4, 1))


def test_overstated_dividend_is_not_reported_as_double_adjustment():
    market = load_test_market(make_overstated_dividends())
    assert get_finding_kinds(market, "development") == {"wrong_factors"}
    with pytest.raises(DataError, match=r"S02 on 2021-03-01.*--drop-suspect stocks"):
        market.require_valid_window("development")


def test_dropping_stocks_removes_a_holdout_suspect_only_from_its_date():
    market = load_test_market(make_overstated_dividends(), drop_suspect="stocks")
    expected = np.delete(RETURNS, 2, axis=1)
    expected[100:, 2] = np.nan
    assert_true_returns(market, expected)
    assert market.audit.set_aside == {"suspect price": 90}
    assert "S03" not in " ".join(market.warnings)


def test_dropping_days_cancels_the_false_factor():
    market = load_test_market(make_overstated_dividends(), drop_suspect="days")
    assert market.get_problems("development") == market.get_problems("holdout") == []
    expected = load_test_market(BARS.drop(index=[280, 460])).build_full_panel().fields["close"]
    np.testing.assert_allclose(market.build_full_panel().fields["close"], expected, rtol=1e-6)


def test_dropping_the_day_of_an_unadjusted_split_leaves_no_jump():
    bars = add_split(BARS, "S00", 40).drop(columns="adj_factor")
    market = load_test_market(bars, drop_suspect="days")
    close = market.build_full_panel().fields["close"][:, 0]
    assert close[41] / close[39] == pytest.approx(BARS.close[41] / BARS.close[39], rel=0.02)
    assert get_finding_kinds(market) == {"suspects_dropped"}


def test_excluded_symbols_are_counted_and_no_longer_block():
    source = pd.concat([BARS, BARS[5:6].assign(close=1.0)])
    market = load_test_market(source, exclude=["s00,S01", "ABSENT"])
    assert market.get_problems("development") == []
    assert market.audit.set_aside == {"excluded": 181}
    assert market.warnings == ["--exclude names no symbol: ABSENT."]
