"""Each layout of the vendor table loads without mappings, with a split adjusted."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from tests.market.bars import PRICE_FIELDS, add_split, assert_same_bars, load_test_market, make_bars
from tests.market.test_stamps import US, make_session_bars

BARS = make_bars(days=40, names=["600001", "600002", "600003"])
RAW = add_split(BARS, "600002", 12).rename(columns={"adj_factor": "factor"})
RAW["step"] = (RAW.factor / RAW.groupby("symbol").factor.shift()).fillna(1)
RAW["later"] = RAW.factor / RAW.groupby("symbol").factor.transform("last")
RAW["before"] = RAW.groupby("symbol").close.shift()
RAW["nanoseconds"] = RAW.date.dt.tz_localize("America/New_York").dt.as_unit("ns").astype("int64")
RAW["milliseconds"] = RAW.nanoseconds // 10**6
OHLC = "open high low close"
# Each vendor's headings, with the expression that fills a column if it is not the heading.
LAYOUTS = [
    (
        "CSMAR",
        "Stkcd=symbol Trddt=date Opnprc=open Hiprc=high Loprc=low Clsprc=close Dnshrtrd=volume "
        "Dnvaltrd=amount Adjprcwd=close*factor",
    ),
    (
        "Wind",
        "S_INFO_WINDCODE=symbol TRADE_DT=date S_DQ_OPEN=open S_DQ_HIGH=high S_DQ_LOW=low "
        "S_DQ_CLOSE=close S_DQ_VOLUME=volume/100 S_DQ_AMOUNT=amount/1000 S_DQ_ADJFACTOR=factor",
    ),
    (
        "CRSP",
        "PERMNO=symbol date BIDLO=low ASKHI=high PRC=close VOL=volume OPENPRC=open BID=low "
        "ASK=high CFACPR=1/factor",
    ),
    (
        "CRSP",
        "PERMNO=symbol DlyCalDt=date DlyPrc=close DlyRet=close*step/before-1 DlyVol=volume "
        "DlyClose=close DlyLow=low DlyHigh=high DlyOpen=open",
    ),
    (
        "Compustat",
        "gvkey=symbol datadate=date prcod=open prchd=high prcld=low prccd=close cshtrd=volume "
        "ajexdi=1/factor trfd=step/step",
    ),
    (
        "J-Quants",
        "Date=date Code=symbol O=open H=high L=low C=close Vo=volume Va=amount AdjFactor=1/step",
    ),
    ("Tiingo", f"symbol date {OHLC} volume adjClose=close*factor divCash=0*step splitFactor=step"),
    (
        "Alpha Vantage",
        f"symbol timestamp=date {OHLC} adjusted_close=close*factor volume dividend_amount=0*step",
    ),
    ("Sharadar", f"ticker=symbol date {OHLC} volume closeadj=close*factor closeunadj=close"),
    (
        "Sharadar",
        "ticker=symbol date open=open*later high=high*later low=low*later close=close*later "
        "volume=volume/later closeadj=close*factor closeunadj=close",
    ),
    ("EODHD", f"Code=symbol Date=date {OHLC} Adjusted_close=close*factor Volume=volume/later"),
    ("EODHD", f"Code=symbol Date=date {OHLC} Adjusted_close=close*factor Volume=volume"),
]
# These layouts have no column that adjusts.
UNADJUSTED_LAYOUTS = [
    ("NSE", f"SYMBOL=symbol SERIES=step {OHLC} TOTTRDQTY=volume TOTTRDVAL=amount TIMESTAMP=date"),
    (
        "NSE",
        "SYMBOL=symbol SERIES=step DATE1=date PREV_CLOSE=open OPEN_PRICE=open HIGH_PRICE=high "
        "LOW_PRICE=low CLOSE_PRICE=close TTL_TRD_QNTY=volume TURNOVER_LACS=amount/100000",
    ),
    (
        "NSE",
        "TradDt=date TckrSymb=symbol SctySrs=step OpnPric=open HghPric=high LwPric=low "
        "ClsPric=close TtlTradgVol=volume TtlTrfVal=amount",
    ),
    ("Polygon", f"ticker=symbol volume {OHLC} window_start=nanoseconds"),
    ("Polygon", "T=symbol v=volume vw=close o=open c=close h=high l=low t=milliseconds"),
    ("Databento", f"ts_event=nanoseconds rtype=step instrument_id=step {OHLC} volume symbol"),
    (
        "Bloomberg",
        "ticker=symbol date PX_OPEN=open PX_HIGH=high PX_LOW=low PX_LAST=close PX_VOLUME=volume",
    ),
]


def build_layout(layout):
    headings = (heading.partition("=") for heading in layout.split())
    return pd.DataFrame({name: RAW.eval(formula or name) for name, _, formula in headings})


@pytest.mark.parametrize(("vendor", "layout"), LAYOUTS + UNADJUSTED_LAYOUTS)
def test_layout_loads_without_mappings(tmp_path, vendor, layout):
    build_layout(layout).to_csv(tmp_path / "a.csv", index=False)
    market = load_test_market(tmp_path / "a.csv")
    assert market.audit.layouts == (vendor,)
    fields = [*PRICE_FIELDS, "volume", *["amount"] * ("=amount" in layout)]
    assert_same_bars(market, BARS if (vendor, layout) in LAYOUTS else RAW, fields)
    for name in ("open", "volume"):
        np.testing.assert_allclose(market.rows[name], RAW[name])


def test_csmar_descriptions_below_the_header_are_skipped(tmp_path):
    descriptions = "证券代码,交易日期,日开盘价,日最高价,日最低价,日收盘价,股数,金额,可比价格"
    text = build_layout(LAYOUTS[0][1]).to_csv(index=False)
    (tmp_path / "a.csv").write_text(text.replace("\n", f"\n{descriptions}\n没有单位,,,,,,,,\n", 1))
    assert_same_bars(load_test_market(tmp_path / "a.csv"), BARS)


def test_crsp_midpoints_return_codes_and_repeated_distributions_are_read(tmp_path):
    table = build_layout(LAYOUTS[2][1] + " RET=close*step/before-1").assign(DISTCD=1232)
    table["RET"] = table.RET.astype(object).fillna("C")
    # The day before the split has a quote and no closing trade.
    table.loc[51, ["PRC", "BIDLO", "ASKHI"]] *= -1
    pd.concat([table, table[52:53].assign(DISTCD=5523)]).to_csv(tmp_path / "a.csv", index=False)
    market = load_test_market(tmp_path / "a.csv")
    assert_same_bars(market, BARS.drop(index=51), PRICE_FIELDS)
    assert market.audit.set_aside == {"identical duplicate": 1, "quote midpoint": 1}
    assert market.get_problems("development") == []


def test_compustat_issues_of_one_company_are_different_stocks():
    table = build_layout(LAYOUTS[4][1]).assign(gvkey="012345", iid="0" + RAW.symbol.str[-1])
    assert load_test_market(table).development().symbols == ("012345.01", "012345.02", "012345.03")


def test_databento_integer_prices_are_in_billionths():
    table = build_layout(UNADJUSTED_LAYOUTS[5][1])
    table[PRICE_FIELDS] = (table[PRICE_FIELDS] * 1e9).round().astype("int64")
    assert_same_bars(load_test_market(table), RAW, PRICE_FIELDS)


@pytest.mark.parametrize("options", [{}, {"header": False}, {"header": False, "sep": ";"}])
def test_binance_files_in_milliseconds_and_microseconds_load(tmp_path, options):
    bars = make_session_bars("00:00-24:00", 60, ["QQAUSDT"], days=2)
    headings = "close_time quote_volume count taker_buy_volume taker_buy_quote_volume ignore"
    for (day, group), unit in zip(bars.groupby(bars.start.dt.date), ("ms", "us"), strict=True):
        start, end = (group[name].dt.as_unit(unit).astype("int64") for name in ("start", "end"))
        others = dict(zip(headings.split(), (end - 1, group.amount, 9, 1.5, 2.5, 0), strict=True))
        table = pd.DataFrame({"open_time": start, **group[[*PRICE_FIELDS, "volume"]], **others})
        table.to_csv(tmp_path / f"QQAUSDT-1h-{day}.zip", index=False, **options)
    panel = load_test_market(tmp_path, bar="4h").build_full_panel()
    assert (panel.symbols, panel.times[0]) == (("QQAUSDT",), np.datetime64("2023-03-06T04:00"))
    np.testing.assert_allclose(panel.fields["close"][:, 0], bars.close[3::4], rtol=1e-6)
    np.testing.assert_allclose(panel.fields["amount"].sum(), bars.amount.sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("heading", "others"), [("window_start", {}), ("timestamp", {"trade_count": 1, "vwap": np.nan})]
)
@pytest.mark.parametrize("sessions", [US, "10:05-10:50"])
def test_us_vendor_minutes_end_on_the_new_york_clock(heading, others, sessions):
    bars = make_session_bars(sessions, 5, ["AAA"], days=10)
    times = bars.start.dt.tz_localize("America/New_York").dt.as_unit("ns").astype("int64")
    source = bars.drop(columns=["start", "end"]).rename(columns={"symbol": "ticker"})
    market = load_test_market(source.assign(**{heading: times}, **others))
    np.testing.assert_array_equal(market.build_full_panel().times, bars.end)


def test_crsp_codes_are_missing_numbers_but_not_missing_share_classes(tmp_path):
    table = build_layout(LAYOUTS[2][1] + " RET=close*step/before-1").assign(SHRCLS="A")
    table.loc[5, ["RET", "VOL"]] = -66, -99
    table["RET"] = table["RETX"] = table.RET.astype(object).fillna("C")
    table.to_csv(tmp_path / "a.csv", index=False)
    market = load_test_market(tmp_path / "a.csv")
    assert_same_bars(market, BARS.assign(volume=BARS.volume.mask(BARS.index == 5)), ["volume"])
    assert_same_bars(market, BARS, PRICE_FIELDS)
    assert market.group_columns == ("SHRCLS",)


def test_ciz_rows_that_differ_only_in_their_distribution_are_one_bar():
    table = build_layout(LAYOUTS[3][1]).assign(DisSeqNbr=1, DisType="CD", DisDivAmt=0.1)
    repeat = table[52:53].assign(DisSeqNbr=2, DisType="FRS", DisDivAmt=0.0)
    assert_same_bars(load_test_market(pd.concat([table, repeat])), BARS, PRICE_FIELDS)


def test_alpha_vantage_numbered_headings_load(tmp_path):
    table = build_layout(LAYOUTS[7][1]).set_index(["symbol", "timestamp"])
    table.columns = [f"{number}. {name}" for number, name in enumerate(table.columns, 1)]
    table.to_csv(tmp_path / "a.csv")
    assert_same_bars(load_test_market(tmp_path / "a.csv"), BARS, PRICE_FIELDS)


@pytest.mark.parametrize("vendor", ["Stooq", "EODHD"])
def test_times_without_an_offset_are_in_the_zone_of_the_vendor(vendor):
    # New York moves to summer time in the second week, and Warsaw does not.
    bars = make_session_bars(US, 5, ["AAA"], days=10)
    times = bars.start.dt.tz_localize("America/New_York")
    source = bars.drop(columns=["start", "end"]).rename(columns={"symbol": "ticker"})
    if vendor == "Stooq":
        times = times.dt.tz_convert("Europe/Warsaw").dt
        source = source.assign(per=5, date=times.strftime("%Y%m%d"), openint=0)
        source["time"] = times.strftime("%H%M%S")
    else:
        source = source.assign(Gmtoffset=0, Datetime=times.dt.tz_convert(None))
    np.testing.assert_array_equal(load_test_market(source).build_full_panel().times, bars.end)


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("cum_adj_factor", RAW.factor),
        ("foreAdjustFactor", RAW.factor),
        ("cfacpr", 1 / RAW.factor),
        ("adj_factor", (1 / RAW.step).where(RAW.step != 1)),
    ],
)
def test_factor_under_another_name_or_only_on_its_ex_date_adjusts(heading, values):
    source = build_layout(f"symbol date {OHLC} volume").assign(**{heading: values})
    assert_same_bars(load_test_market(source), BARS, PRICE_FIELDS)


def test_unit_in_the_last_words_of_a_heading_is_applied():
    source = BARS.assign(volume=BARS.volume / 1e3, amount=BARS.amount / 1e6)
    headings = {"volume": "Volume in thousands", "amount": "amount_usd_mn"}
    assert_same_bars(load_test_market(source.rename(columns=headings)), BARS)


def test_lots_of_another_size_are_rejected():
    bars = make_bars(names=["09901", "09902"])
    source = bars.assign(volume=bars.volume / 500).rename(columns={"volume": "Volume (lots)"})
    with pytest.raises(DataError, match="Give the lot size"):
        load_test_market(source)
    assert_same_bars(load_test_market(source, columns=["volume=Volume (lots)*500"]), bars)


@pytest.mark.parametrize(
    "headings",
    [
        "indno,permno,start,ending",
        "indno,permno,mbrstartdt,mbrenddt",
        "S_INFO_WINDCODE,S_CON_WINDCODE,S_CON_INDATE,S_CON_OUTDATE",
    ],
)
def test_member_list_of_crsp_or_wind_makes_a_universe(tmp_path, headings):
    (tmp_path / "top.csv").write_text(f"{headings}\n300,600002,20210106,20210112\n")
    market = load_test_market(BARS, joins=[tmp_path / "top.csv"], universe="in_top")
    np.testing.assert_array_equal(np.flatnonzero(market.members), range(42, 47))


def test_total_row_does_not_change_the_format_of_times(tmp_path):
    bars = make_session_bars(US, 30, ["AAA"])
    source = bars.assign(date=bars.end.dt.date, time=bars.end.dt.strftime("%H%M%S"))
    text = source[["symbol", "date", "time", *PRICE_FIELDS, "volume"]].to_csv(index=False)
    (tmp_path / "a.csv").write_text(f"{text}Total,2021-03-06,6738000,1,1,1,1,1\n")
    np.testing.assert_array_equal(load_test_market(tmp_path / "a.csv").rows.times, bars.end)
