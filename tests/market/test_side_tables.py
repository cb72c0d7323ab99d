import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.writing import write_clean_table
from tests.market.bars import (
    add_split,
    assert_same_bars,
    get_finding_kinds,
    load_test_market,
    make_bars,
)

# Ten weekdays from Monday 2021-01-04.
BARS = make_bars(days=10, names=["000001.SZ", "600000.SH"])
NAN = np.nan


@pytest.fixture
def side_table_loader(tmp_path):
    def load_with_side_table(text, name="side", bars=BARS, **settings):
        (tmp_path / f"{name}.csv").write_text("\n".join(text.split()))
        extra_columns = ["eps", "industry", "cap", f"in_{name}"]
        return load_test_market(bars, extra_columns, joins=[tmp_path / f"{name}.csv"], **settings)

    return load_with_side_table


def test_announced_values_apply_from_next_day(side_table_loader):
    market = side_table_loader("""
        ts_code,ann_date,end_date,eps
        000001.SZ,20210112,20200930,9
        000001.SZ,20210108,20201231,2
        000001.SZ,20210105,20200930,1
        000001.SZ,20210113,20201231,3
        000001.SZ,,20210331,8
        600001.SH,20210105,20200930,7
    """)
    eps = market.build_full_panel().fields["eps"]
    np.testing.assert_array_equal(eps[:, 0], [NAN, NAN, 1, 1, 1, 2, 2, 2, 3, 3])
    assert np.isnan(eps[:, 1]).all()
    assert "eps" not in market.development().vocabulary.fields


@pytest.mark.parametrize("heading", ["end_date", "report_date", "date"])
def test_values_dated_by_reporting_period_are_rejected(side_table_loader, heading):
    with pytest.raises(DataError, match="look ahead"):
        side_table_loader(f"symbol,{heading},eps 000001.SZ,20200930,1 000001.SZ,20201231,2")


def test_announcement_column_can_be_mapped(side_table_loader):
    market = side_table_loader("symbol,date,eps 000001.SZ,20210104,1", columns=["announced=date"])
    np.testing.assert_array_equal(market.build_full_panel().fields["eps"][:2, 0], [NAN, 1])


def test_event_factors_adjust_split(side_table_loader):
    raw = add_split(BARS, "600000.SH", 4).drop(columns="adj_factor")
    market = side_table_loader(
        "code,dividOperateDate,backAdjustFactor sh.600000,2021-01-08,2", bars=raw
    )
    assert_same_bars(market, BARS)


@pytest.mark.parametrize(
    "text",
    [
        "symbol,in_date,out_date 1,20200101,20210106 SH600000,20210107, 1,20210113,",
        "con_code,trade_date,weight 000001.SZ,20201231,5 600000.SH,20210107,5 "
        "000001.SZ,20210113,5 600000.SH,20210113,5",
    ],
)
def test_membership_joins_from_intervals_or_dated_lists(side_table_loader, text):
    members = side_table_loader(text, "top", universe="in_top").build_full_panel().members
    assert members.T.astype(int).tolist() == [[1, 1, 1, 0, 0, 0, 0, 1, 1, 1], [0, 0, 0, *[1] * 7]]


def test_dated_value_applies_from_its_date(side_table_loader):
    market = side_table_loader("symbol,date,industry 000001,2021-01-05,bank 000001,2021-01-09,auto")
    assert market.build_full_panel().groups["industry"][:, 0].tolist() == [
        -1,
        1,
        1,
        1,
        1,
        0,
        0,
        0,
        0,
        0,
    ]


def test_undated_table_warns_of_hindsight(side_table_loader):
    market = side_table_loader("股票代码,所属行业 000001,银行 600000,银行")
    assert (market.build_full_panel().groups["industry"] == 0).all()
    assert "snapshot" in get_finding_kinds(market)


def test_daily_value_applies_to_intraday_bars_from_next_day(side_table_loader):
    times = pd.to_datetime(
        [f"2021-01-0{day} {hour}:00" for day in (4, 5) for hour in range(10, 15)]
    )
    market = side_table_loader(
        "symbol,date,cap 000001,2021-01-04,5", bars=BARS.assign(date=np.tile(times, 2))
    )
    np.testing.assert_array_equal(
        market.build_full_panel().fields["cap"][:, 0], [NAN] * 5 + [5] * 5
    )


@pytest.mark.parametrize("heading", ["ann_date", "date", "start_date"])
@pytest.mark.parametrize("stated_on", ["2020-12-15", "2021-01-06"])
def test_per_share_values_use_factor_of_their_own_date(side_table_loader, heading, stated_on):
    market = side_table_loader(
        f"symbol,{heading},eps,cap 600000,{stated_on},1,100 600000,2021-01-13,0.5,200",
        bars=add_split(BARS, "600000.SH", 4),
        fields=["eps:price", "cap:shares"],
    )
    fields = market.build_full_panel().fields
    np.testing.assert_array_equal(fields["eps"][3:, 1], 1)
    np.testing.assert_array_equal(fields["cap"][3:, 1], 100)


def test_value_announced_on_eve_of_split_is_in_old_shares(side_table_loader, tmp_path):
    text, bars = "symbol,ann_date,eps 600000,2021-01-07,1", add_split(BARS, "600000.SH", 4)
    market = side_table_loader(text, bars=bars, fields=["eps:price"])
    write_clean_table(market, tmp_path / "clean.parquet")
    for loaded in (market, load_test_market(tmp_path / "clean.parquet", fields=["eps:price"])):
        np.testing.assert_array_equal(loaded.build_full_panel().fields["eps"][4:, 1], 1)
    assert "per_share" in get_finding_kinds(side_table_loader(text, bars=bars))
    with pytest.raises(DataError, match="eps has the unit price but no date"):
        side_table_loader("symbol,eps 600000,1", bars=bars, fields=["eps:price"])


@pytest.mark.parametrize("heading", ["ann_date", "end_date"])
@pytest.mark.parametrize("cells", ["2.5 loss", "1 1 1 NM n.m.", "12 13 亏损"])
def test_word_among_numbers_is_an_error(side_table_loader, heading, cells):
    lines = [f"000001,{2010 + index}1231,{cell}" for index, cell in enumerate(cells.split())]
    with pytest.raises(DataError, match=r"in column 'pe' for 000001 is not a number.*pe:group"):
        side_table_loader(f"symbol,{heading},pe {' '.join(lines)}")


def test_codes_and_declared_groups_may_mix_digits_and_letters(side_table_loader):
    text = "symbol,cusip,sector 000001,037833100,10 600000,38259P508,Other"
    market = side_table_loader(text, fields=["sector:group"])
    assert {"cusip", "sector"} <= set(market.group_columns)


LONG_BARS = make_bars(days=800, names=["000001.SZ", "600000.SH"])
LONG_BARS = LONG_BARS[~LONG_BARS.date.between("2021-09-23", "2021-10-07")]


def format_dated_values(dates, values=None):
    values = range(len(dates)) if values is None else values
    pairs = zip(pd.DatetimeIndex(dates), values, strict=True)
    return "symbol,date,eps " + " ".join(f"000001,{date:%Y-%m-%d},{value}" for date, value in pairs)


def list_dates(frequency):
    return pd.date_range("2019-01-01", "2023-12-31", freq=frequency)


@pytest.mark.parametrize(
    "text",
    [
        format_dated_values(list_dates("BQE")),
        format_dated_values(["2021-06-30", "2021-09-22"]),
        format_dated_values([*list_dates("BQE"), "2022-05-10"]),
        format_dated_values(list_dates("BQE-JAN")),
        format_dated_values(list_dates("QS")),
        format_dated_values(["2020-09-26", "2020-12-26", "2021-03-27", "2021-07-03"]),
        format_dated_values(list_dates("B"), list_dates("B").isin(list_dates("BQE")).cumsum()),
        "symbol,start_date,end_date,eps 1,20210101,20210331,1 1,20210401,20210630,2",
        format_dated_values(["2021-03-31", "2021-06-30"], ["beat", "miss"]),
    ],
    ids=["weekday", "holiday", "stray", "fiscal", "start", "weeks", "filled", "interval", "text"],
)
def test_figures_stamped_at_period_bounds_are_rejected(side_table_loader, text):
    with pytest.raises(DataError, match="look ahead"):
        side_table_loader(text, bars=LONG_BARS)


@pytest.mark.parametrize(
    "dates",
    [
        *map(list_dates, ("B", "W-FRI", "BME", "MS")),
        ["2021-10-31", "2022-04-30", "2022-08-31", "2022-10-31", "2023-04-30"],
        ["2021-03-30", "2021-04-29", "2021-08-31", "2021-10-29", "2022-03-31", "2022-04-28"],
    ],
)
def test_daily_weekly_monthly_and_announced_figures_are_joined(side_table_loader, dates):
    market = side_table_loader(format_dated_values(dates), bars=LONG_BARS)
    assert market.build_full_panel().fields["eps"][-1, 0] == len(dates) - 1


def test_classifications_may_be_dated_by_quarter(side_table_loader):
    text = "symbol,date,sector,board 1,20201231,bank,main 1,20210331,auto,main"
    assert {"sector", "board"} <= set(side_table_loader(text, bars=LONG_BARS).group_columns)


def test_mapped_announcement_date_does_not_delay_factor(side_table_loader):
    raw = add_split(BARS, "600000.SH", 4).drop(columns="adj_factor")
    text = "symbol,date,adj_factor 600000,2021-01-08,2"
    assert_same_bars(side_table_loader(text, bars=raw, columns=["announced=date"]), BARS)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("updateDate,code,code_name", "{date},{exchange}.{code},名"),
        ("updateDate,code,code_name,date", "2020-01-01,{exchange}.{code},名,{date}"),
        (
            "日期,指数代码,指数名称,指数英文名称,成分券代码,成分券名称,成分券英文名称,交易所,"
            "交易所英文名称,权重",
            "{date},000300,沪深300,CSI300,{code},名,Name,所,Exchange,0.5",
        ),
        ("日期,样本代码,样本简称,所属行业,总市值,权重", "{date},{code},名,金融,9.5,0.5"),
    ],
)
def test_vendor_member_lists_make_a_universe(side_table_loader, header, line):
    entries = [("2020-12-28", "sz", "000001"), ("2021-01-07", "sh", "600000")]
    lines = [line.format(date=date, exchange=e, code=code) for date, e, code in entries]
    market = side_table_loader(" ".join([header, *lines]), "top", universe="in_top")
    members = market.build_full_panel().members
    assert members.T.astype(int).tolist() == [[1] * 3 + [0] * 7, [0] * 3 + [1] * 7]


def test_current_members_with_entry_dates_warn_of_survivorship(side_table_loader):
    text = "品种代码,品种名称,纳入日期 000001,名,2005-04-08 600000,名,2021-01-07"
    market = side_table_loader(text, "top", universe="in_top")
    assert market.build_full_panel().members.sum(axis=0).tolist() == [10, 7]
    assert "snapshot" in get_finding_kinds(market)


def test_list_dated_after_development_applies_to_past_only_on_request(side_table_loader):
    text = "updateDate,code,code_name 2024-06-03,sh.600000,名"
    with pytest.raises(DataError, match="--column snapshot=NAME"):
        side_table_loader(text, "top", universe="in_top")
    market = side_table_loader(text, "top", universe="in_top", columns=["snapshot=updateDate"])
    assert market.development().symbols == ("600000.SH",)
    assert "snapshot" in get_finding_kinds(market)


def test_each_index_of_a_list_is_a_universe(side_table_loader):
    text = "index_code,con_code,trade_date 000300.SH,000001,20210104 000905.SH,600000,20210107"
    for universe, expected in (("in_top", [10, 7]), ("in_top_000905_sh", [7])):
        panel = side_table_loader(text, "top", universe=universe).build_full_panel()
        assert panel.members.sum(axis=0).tolist() == expected


def test_universe_option_makes_any_table_a_list(side_table_loader):
    market = side_table_loader("code,mktcap 600000,5.5", "top", universe="in_top")
    assert market.development().symbols == ("600000.SH",)


def test_download_date_does_not_hide_industries(side_table_loader):
    market = side_table_loader("updateDate,code,industry 2024-06-03,sh.600000,银行")
    assert (market.development().groups["industry"][:, 1] == 0).all()
    assert "snapshot" in get_finding_kinds(market)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,industry AAPL,tech", "shares no symbol"),
        ("symbol,industry 000001,bank 000001,auto", "two values of 'industry' for 000001"),
        ("date,cap 2021-01-04,1 2021-01-05,2", "symbol"),
    ],
)
def test_invalid_side_table_error_names_cause(side_table_loader, text, message):
    with pytest.raises(DataError, match=message):
        side_table_loader(text)
