import gzip
import struct
from compression import zstd

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from goant.errors import DataError
from goant.market.times import parse_times
from tests.market.bars import (
    PRICE_FIELDS,
    add_split,
    assert_same_bars,
    load_test_market,
    make_bars,
    pivot_column,
)

BARS = make_bars(days=30, names=["000001", "000002", "600000"])
SINGLE_SYMBOL_BARS = BARS[BARS.symbol == "000001"]
CSV_TEXT = BARS.to_csv(index=False)


def write_text_file(tmp_path, text, name="bars.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize(
    "name",
    [
        "a.csv",
        "a.CSV",
        "a.txt",
        "a.csv.gz",
        "a.csv.bz2",
        "a.csv.xz",
        "a.csv.zst",
        "a.zip",
        "a.parquet",
        "a.feather",
        "a.xlsx",
    ],
)
def test_each_file_format_loads(tmp_path, name):
    writers = {"parquet": BARS.to_parquet, "feather": BARS.to_feather, "xlsx": BARS.to_excel}
    writers["csv.zst"] = lambda path: path.write_bytes(zstd.compress(CSV_TEXT.encode()))
    writers.get(name[2:], BARS.to_csv)(tmp_path / name)
    assert_same_bars(load_test_market(tmp_path / name), BARS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("ascii_rows", [0, 6000])
def test_text_is_decoded_with_encoding_setting(tmp_path, encoding, ascii_rows):
    bars = make_bars(11, 600) if ascii_rows else BARS
    bars = bars.assign(industry=["bank"] * ascii_rows + ["银行"] * (len(bars) - ascii_rows))
    path = write_text_file(tmp_path, bars.to_csv(index=False), encoding=encoding)
    market = load_test_market(path, encoding=encoding.removesuffix("-sig"))
    assert_same_bars(market, bars)
    assert market.rows["industry"][-1] == "银行"


def format_numbers(formatter):
    return BARS.assign(**{name: BARS[name].map(formatter) for name in BARS.columns[2:]})


TEXT_VARIANTS = {
    "semicolons": CSV_TEXT.replace(",", ";"),
    "tabs": CSV_TEXT.replace(",", "\t"),
    "spaces": CSV_TEXT.replace(",", ", "),
    "old Mac": CSV_TEXT.replace("\n", "\r"),
    "capitals": CSV_TEXT.upper(),
    "title": "Daily prices, exported 2021-03-01\n\n" + CSV_TEXT,
    "units": CSV_TEXT.replace("\n", "\n,,CNY,CNY,CNY,CNY,shares,CNY\n", 1),
    "empty rows": CSV_TEXT.replace("\n", "\n\n  \n,,,,,,,\n", 3),
    "total": CSV_TEXT + "Total,,,,,,12345,67890\nSource: a vendor\n",
    "header again": CSV_TEXT + CSV_TEXT,
    "trailing separator": CSV_TEXT.replace("\n", ",\n").replace(",\n", "\n", 1),
    "decimal comma": BARS.to_csv(index=False, sep=";", decimal=","),
    "thousands": format_numbers("{:,.2f}".format).to_csv(index=False),
    "European": format_numbers(
        lambda number: f"{number:_.2f}".replace(".", ",").replace("_", ".").removesuffix(",00")
    ).to_csv(index=False, sep=";"),
    "currency": BARS.assign(close=BARS.close.map("${}".format)).to_csv(index=False),
    "lost zeros": BARS.astype({"symbol": int}).to_csv(index=False),
    "guarded zeros": BARS.assign(symbol="'" + BARS.symbol).to_csv(index=False),
    "unit in heading": BARS.assign(volume=BARS.volume / 100, amount=BARS.amount / 1e4)
    .rename(columns={"volume": "成交量(手)", "amount": "成交额(万元)"})
    .to_csv(index=False),
    **{
        pattern: BARS.to_csv(index=False, date_format=pattern)
        for pattern in ("%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y年%m月%d日")
    },
    "offsets": BARS.to_csv(index=False, date_format="%Y-%m-%d 00:00:00+08:00"),
    "closing time": BARS.to_csv(index=False, date_format="%Y/%m/%d 15:00"),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variant_loads_like_plain_csv(tmp_path, variant):
    assert_same_bars(load_test_market(write_text_file(tmp_path, TEXT_VARIANTS[variant])), BARS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CSV_TEXT.splitlines()[0], "no data rows"),
        (BARS.to_csv(header=False), "no header row"),
        (BARS.drop(columns="close").to_csv(), "no column close"),
        (BARS.drop(columns="symbol").to_csv(), "no column symbol"),
        (BARS.drop(columns="date").to_csv(), "no column date"),
        (CSV_TEXT.replace("amount", "Close ", 1).replace("close", "CLOSE"), "could be 'close'"),
        (CSV_TEXT + "2021-03-01,000001,9.1,9.2", "8 columns, but line 92 does not"),
        (CSV_TEXT + "2021-03-01,000001,about 9,9,9,9,9,9", "row 91: 'about 9' in column 'open'"),
        (CSV_TEXT + "2021-02-31,000001,9,9,9,9,9,9", "'2021-02-31' is not a date"),
        (SINGLE_SYMBOL_BARS[:5].to_csv(date_format="%d/%m/%Y"), "--date-format"),
        ("date;open;high;low;close;volume\n2021-01-04;1,250;1,250;1,250;1,250;7", "1,250"),
    ],
    ids=lambda value: value[-20:],
)
def test_malformed_text_error_names_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        load_test_market(write_text_file(tmp_path, text))


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.feather", "a.xlsx", "a.csv.gz", "a.csv.zst", "a.day", "a.pkl", "a.csv"]
)
def test_corrupt_file_error_names_file(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CSV_TEXT.encode(), mtime=0)[:501])
    with pytest.raises(DataError, match=name):
        load_test_market(tmp_path / name)


def test_column_mapping_scale_and_date_format_settings_apply(tmp_path):
    bars = (
        SINGLE_SYMBOL_BARS[:5].assign(volume=SINGLE_SYMBOL_BARS.volume / 50).drop(columns="amount")
    )
    text = bars.rename(columns={"date": "when", "close": "px last", "volume": "qty"}).to_csv(
        date_format="%d/%m/%Y"
    )
    columns = {"date": "when", "close": "PX_LAST", "volume": "qty*50"}
    market = load_test_market(
        write_text_file(tmp_path, text), columns=columns, date_format="%d/%m/%Y"
    )
    assert_same_bars(market, SINGLE_SYMBOL_BARS[:5], [*PRICE_FIELDS, "volume"])


@pytest.mark.parametrize(
    "text",
    [
        "2021-01-04T09:35",
        "20210104 09:35:00",
        "20210104093500000",
        "2021/1/4 9:35 AM",
        "44200.3993056",
        "1609752900",
        "1609752900000",
        "Jan 4, 2021 09:35",
        "2021-01-04 09:35:00-05:00",
    ],
)
def test_parse_times_accepts_common_formats(text):
    assert parse_times(pa.array([text]))[0] == np.datetime64("2021-01-04T09:35")


@pytest.mark.parametrize("times_of_day", [("09:35", "14:00"), (935, 1400), (93500, 140000)])
def test_date_and_time_columns_are_combined(times_of_day):
    bars = SINGLE_SYMBOL_BARS[:4].assign(
        date=["2021-01-04"] * 2 + ["2021-01-05"] * 2, time=times_of_day * 2
    )
    assert load_test_market(bars).build_full_panel().times[[0, 3]].astype("M8[m]").astype(
        str
    ).tolist() == [
        "2021-01-04T09:35",
        "2021-01-05T14:00",
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_symbol_is_parsed_from_file_name(tmp_path, suffix):
    for (symbol, group), name in zip(
        BARS.groupby("symbol"), ("{}", "平安_{}_daily", "sub/{}"), strict=True
    ):
        path = tmp_path / f"{name.format(symbol)}.{suffix}"
        path.parent.mkdir(exist_ok=True)
        getattr(group.drop(columns="symbol"), f"to_{suffix}")(path, index=False)
    write_text_file(tmp_path, "code,name\n000001,a\n", "list.csv")
    write_text_file(tmp_path, "", "600001.csv")
    write_text_file(tmp_path, "notes", "README.md")
    market = load_test_market(tmp_path)
    assert_same_bars(market, BARS)
    assert any("list.csv" in warning and "600001.csv" in warning for warning in market.warnings)


def test_empty_line_in_one_file_does_not_shift_rows_of_other_files(tmp_path):
    for symbol, group in BARS.groupby("symbol"):
        text = group.drop(columns="symbol").to_csv(index=False)
        write_text_file(
            tmp_path, text.replace("\n", "\n\n", 2 * (symbol == "000001")), f"{symbol}.csv"
        )
    assert_same_bars(load_test_market(tmp_path), BARS)


def test_error_in_directory_names_its_file(tmp_path):
    for symbol, group in BARS.groupby("symbol"):
        invalid_row = "2021-03-01,600000,x1,9,9,9,9,9" * (symbol == "600000")
        write_text_file(tmp_path, group.to_csv(index=False) + invalid_row, f"{symbol}.csv")
    with pytest.raises(DataError, match=r"600000\.csv, data row 31"):
        load_test_market(tmp_path)


def test_daily_files_worksheets_and_partitions_load(tmp_path):
    (tmp_path / "days").mkdir()
    for day, group in BARS.groupby("date"):
        group.drop(columns="date").to_csv(tmp_path / "days" / f"{day:%Y%m%d}.csv", index=False)
    with pd.ExcelWriter(tmp_path / "tabs.xlsx") as workbook:
        for symbol, group in BARS.groupby("symbol"):
            group.drop(columns="symbol").to_excel(workbook, sheet_name=symbol, index=False)
    BARS.to_parquet(tmp_path / "parts", partition_cols=["symbol"])
    for name in ("days", "tabs.xlsx", "parts"):
        assert_same_bars(load_test_market(tmp_path / name), BARS)


INDEXED = BARS.set_index(["date", "symbol"])
WIDE = BARS.pivot(index="date", columns="symbol").rename(columns=str.title, level=0)
FRAMES = {
    "indexed": INDEXED,
    "unnamed levels": INDEXED.swaplevel().rename_axis([None, None]),
    "field over symbol": WIDE,
    "symbol over field": WIDE.swaplevel(axis=1).rename_axis(None),
    "reset wide": WIDE.reset_index(),
    "zoned": BARS.assign(date=BARS.date.dt.tz_localize("Asia/Shanghai")),
    "nullable": BARS.convert_dtypes(),
    "text": BARS.astype(str),
    "objects": BARS.assign(date=BARS.date.dt.date).astype(object),
    "spare categories": BARS.astype({"symbol": pd.CategoricalDtype(["0", *BARS.symbol.unique()])}),
}


@pytest.mark.parametrize("variant", FRAMES)
def test_each_frame_layout_loads_without_mutation(variant):
    before = FRAMES[variant].copy()
    assert_same_bars(load_test_market(FRAMES[variant]), BARS)
    pd.testing.assert_frame_equal(FRAMES[variant], before)


@pytest.mark.parametrize("variant", ["field over symbol", "symbol over field"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_saved_wide_frame_loads(tmp_path, variant, suffix):
    getattr(FRAMES[variant], f"to_{suffix}")(tmp_path / f"wide.{suffix}")
    assert_same_bars(load_test_market(tmp_path / f"wide.{suffix}"), BARS)


@pytest.mark.parametrize(
    "source", [BARS[:0], pd.DataFrame(), WIDE["Close"], [], "", 7, "absent.csv"]
)
def test_source_without_bars_is_rejected(source):
    with pytest.raises(DataError):
        load_test_market(source)


# Each vendor's heading, and the expression that fills each of its columns.
LAYOUTS = {
    "Tushare": "ts_code=symbol trade_date=date open high low close "
    "pre_close=before vol=volume/100 amount=amount/1000",
    "AkShare/Eastmoney": "日期=date 股票代码=symbol 开盘=open 收盘=close "
    "最高=high 最低=low "
    "成交量=volume/100 成交额=amount 振幅=high-low 涨跌额=close-before",
    "NetEase": "日期=date 股票代码=symbol 收盘价=close 最高价=high "
    "最低价=low 开盘价=open "
    "前收盘=before 成交量=volume 成交金额=amount",
    "Baostock": "date code=symbol open high low close preclose=before volume amount "
    "tradestatus=volume>0",
    "JoinQuant": "time=date code=symbol open=open*factor close=close*factor "
    "high=high*factor low=low*factor volume=volume/factor money=amount factor",
    "Yahoo": "Date=date Ticker=symbol Open=open High=high Low=low Close=close "
    "Adj_Close=close*factor Volume=volume Turnover=amount",
}


@pytest.mark.parametrize("vendor", LAYOUTS)
def test_vendor_layout_loads_to_canonical_units(tmp_path, vendor):
    raw = add_split(BARS, "000002", 12).rename(columns={"adj_factor": "factor"})
    raw["before"] = (raw.close * raw.factor).groupby(raw.symbol).shift() / raw.factor
    headings = (heading.partition("=") for heading in LAYOUTS[vendor].split())
    vendor_table = pd.DataFrame({name: raw.eval(formula or name) for name, _, formula in headings})
    market = load_test_market(write_text_file(tmp_path, vendor_table[::-1].to_csv(index=False)))
    assert market.audit.layouts == (vendor,)
    assert_same_bars(market, BARS)
    assert market.get_problems("development") == []


def test_yfinance_three_row_header_loads(tmp_path):
    rows = SINGLE_SYMBOL_BARS[["date", "close", "high", "low", "open", "volume"]].to_csv(
        index=False, header=False
    )
    text = "Price,Close,High,Low,Open,Volume\nTicker,ACME,ACME,ACME,ACME,ACME\nDate,,,,,\n" + rows
    assert_same_bars(
        load_test_market(write_text_file(tmp_path, text)),
        SINGLE_SYMBOL_BARS.assign(symbol="ACME"),
        [*PRICE_FIELDS, "volume"],
    )


def test_tdx_text_and_binary_files_load(tmp_path):
    rows = SINGLE_SYMBOL_BARS.drop(columns="symbol").to_csv(
        index=False, header=False, date_format="%Y/%m/%d"
    )
    header = "  日期\t 开盘\t 最高\t 最低\t 收盘\t 成交量\t 成交额"
    text = f"000001 某银行 日线 不复权\n{header}\n{rows}数据来源:通达信\n"
    assert_same_bars(
        load_test_market(write_text_file(tmp_path, text, "SZ#000001.txt", "gbk"), encoding="gbk"),
        SINGLE_SYMBOL_BARS.assign(symbol="SZ000001"),
    )
    records = (
        struct.pack(
            "<5If2I",
            int(f"{bar.date:%Y%m%d}"),
            *(round(p * 100) for p in bar[3:7]),
            bar.amount,
            int(bar.volume),
            0,
        )
        for bar in SINGLE_SYMBOL_BARS.itertuples()
    )
    (tmp_path / "sz000001.day").write_bytes(b"".join(records))
    assert_same_bars(
        load_test_market(tmp_path / "sz000001.day"), SINGLE_SYMBOL_BARS.assign(symbol="sz000001")
    )


@pytest.mark.parametrize("adjusted_volume", [True, False])
def test_qlib_directory_loads_with_membership(tmp_path, adjusted_volume):
    raw = make_bars(days=30, names=["SH600000", "SZ000001"]).drop(index=range(30, 35))
    dates = [f"{day:%Y-%m-%d}" for day in raw.date.unique()]
    for directory in ("calendars", "instruments"):
        (tmp_path / directory).mkdir()
    write_text_file(tmp_path, "\n".join(dates), "calendars/day.txt")
    intervals = f"SH600000\t{dates[0]}\t{dates[3]}\nSH600000\t{dates[8]}\t2099-12-31\n"
    write_text_file(tmp_path, intervals, "instruments/top.txt")
    for symbol, group in raw.groupby("symbol"):
        stored = (group[PRICE_FIELDS] * 0.37).assign(
            factor=0.37, volume=group.volume / (0.37 if adjusted_volume else 1)
        )
        (tmp_path / "features" / symbol.lower()).mkdir(parents=True)
        for name, values in stored.items():
            np.float32([30 - len(group), *values]).tofile(
                tmp_path / "features" / symbol.lower() / f"{name}.day.bin"
            )
    panel = load_test_market(tmp_path).build_full_panel()
    factor = panel.trading["adj_factor"]
    np.testing.assert_allclose(
        panel.fields["close"] / factor, pivot_column(raw, "close"), rtol=1e-6
    )
    np.testing.assert_allclose(
        panel.fields["volume"] * factor, pivot_column(raw, "volume"), rtol=1e-6
    )
    members = load_test_market(tmp_path, universe="in_top").build_full_panel().members
    assert np.flatnonzero(~members[:, 0]).tolist() == [4, 5, 6, 7]
