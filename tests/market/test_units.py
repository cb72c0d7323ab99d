"""Volume and amount are rescaled only where their units are declared or can be measured."""

import re

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.reading.headings import parse_heading_scale
from tests.market.bars import (
    PRICE_FIELDS,
    assert_same_bars,
    get_finding_kinds,
    load_test_market,
    make_bars,
)

BARS = make_bars(6)
A_SHARES = make_bars(names=[f"60000{number}.SH" for number in range(6)])
_AKSHARE_HEADINGS = "日期 股票代码 开盘 最高 最低 收盘 成交量 成交额"


def divide_columns(bars, volume=1.0, amount=1.0, where=True):
    divisors = {"volume": volume, "amount": amount}
    return bars.assign(**{n: bars[n] / np.where(where, d, 1) for n, d in divisors.items()})


def convert_to_akshare(bars):
    change = bars.groupby("symbol").close.diff().fillna(0)
    return bars.set_axis(_AKSHARE_HEADINGS.split(), axis=1).assign(振幅=1.0, 涨跌额=change)


@pytest.mark.parametrize(
    ("heading", "scale"),
    [
        *(
            ("成交额(百万)", 1e6),
            ("成交额(百万元)", 1e6),
            ("成交额(万港元)", 1e4),
            ("成交量(股)", 1),
        ),
        *(("成交量(万手)", 1e6), ("Amount (USD mn)", 1e6), ("Amount [$m]", 1e6), ("Amount", None)),
        *(("Volume ('000)", 1e3), ("TURNOVER_LACS", 1e5), ("Turnover (Rs. Cr)", 1e7)),
        *(("Turnover (%)", None), ("volume_m", None), ("Volume (in thousands)", 1e3)),
    ],
)
def test_heading_declares_its_scale(heading, scale):
    assert parse_heading_scale(heading) == scale


@pytest.mark.parametrize("heading", ["成交额(百万)", "Amount (millions)", "Turnover (USD mn)"])
def test_amount_in_millions_does_not_change_volume(heading):
    source = divide_columns(BARS, amount=1e6).rename(columns={"amount": heading})
    assert_same_bars(load_test_market(source), BARS)


def test_declared_volume_determines_the_unit_of_amount():
    source = divide_columns(BARS, amount=1e6).rename(columns={"volume": "Volume (shares)"})
    assert_same_bars(load_test_market(source), BARS)


@pytest.mark.parametrize("names", [["00700", "09988"], ["105.QQA", "106.QQB"], ["700", "9988"]])
def test_akshare_volume_outside_the_mainland_is_in_shares(names):
    bars = make_bars(names=names)
    assert_same_bars(load_test_market(convert_to_akshare(bars)), bars)


def test_akshare_volume_of_adjusted_hong_kong_prices_is_in_shares():
    bars = make_bars(names=["00700", "09988"])
    bars[PRICE_FIELDS] *= 0.8
    assert_same_bars(load_test_market(convert_to_akshare(bars)), bars)


def test_vendor_scale_is_undone_for_symbols_that_are_in_shares():
    source = divide_columns(A_SHARES, 100, where=A_SHARES.symbol > "600001.SH")
    assert_same_bars(load_test_market(convert_to_akshare(source)), A_SHARES)


@pytest.mark.parametrize(("volume", "amount"), [(100, 1), (10, 1), (1, 1e3), (1, 1e6), (1, 100)])
def test_error_gives_the_options_that_read_undeclared_units(volume, amount):
    source = divide_columns(BARS, volume, amount)
    with pytest.raises(DataError, match="does not say which column") as error:
        load_test_market(source)
    options = re.findall(r"--column '([^']+)' --column '([^']+)'", str(error.value))
    assert_same_bars(load_test_market(source, columns=options[amount > 1]), BARS)
    unchanged = load_test_market(source, columns=options[-1])
    assert_same_bars(unchanged, source)
    assert "vwap" not in unchanged.schema.fields


def test_a_share_units_that_fit_two_readings_are_rejected():
    bars = A_SHARES.assign(volume=A_SHARES.volume + np.arange(len(A_SHARES)) % 100)
    with pytest.raises(DataError, match=r"units of 1,000,000, pass.* units of 100,000,000, pass"):
        load_test_market(divide_columns(bars, amount=1e6))


@pytest.mark.parametrize("start", ["2021-02-01", "2021-03-15"], ids=["development", "holdout"])
@pytest.mark.parametrize("is_later", [True, False])
@pytest.mark.parametrize(
    ("bars", "volume", "amount"),
    [(BARS, 100, 1), (BARS, 1, 1000), (A_SHARES, 100, 1000), (A_SHARES, 1, 1e4)],
)
def test_switch_of_units_within_a_file_is_measured(bars, volume, amount, is_later, start):
    source = divide_columns(bars, volume, amount, where=(bars.date >= start) == is_later)
    if bars is BARS and not is_later and start == "2021-03-15":
        # Holdout rows cannot choose the units of the development rows.
        with pytest.raises(DataError, match="does not say which column"):
            load_test_market(source)
    else:
        assert_same_bars(load_test_market(source), bars)


def test_ambiguous_units_of_a_holdout_listing_block_only_the_holdout():
    listing = divide_columns(make_bars(names=["NEW"]), 100)[-10:]
    market = load_test_market(pd.concat([BARS, listing]))
    assert get_finding_kinds(market, "holdout") == {"units"}
    assert market.warnings == []


def test_prices_adjusted_for_a_ten_for_one_split_are_not_a_unit():
    bars = BARS.copy()
    bars.loc[:19, PRICE_FIELDS] /= 10
    assert_same_bars(load_test_market(bars), bars)


def test_stored_runs_keep_the_released_units():
    market = load_test_market(divide_columns(BARS, 100, 1000), strict_units=False)
    assert_same_bars(market, BARS)
