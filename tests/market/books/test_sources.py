"""One order book gives the same bars in every vendor layout and file format."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.books import book_bars, is_book, lobster, sources
from goant.market.books.simulator import simulate_book
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market
from tests.market.books.snapshots import assert_same_bars, format_times

BOOK = (
    simulate_book(symbols=2, days=2, minutes=3, levels=2)
    .drop(columns="simulated")
    .replace({"SIM0001": "000001", "SIM0002": "600000"})
)
LEVEL_FIELDS = ("bid_px", "bid_sz", "ask_px", "ask_sz")


def assert_expected_bars(source, **settings):
    settings = DataSettings(**settings)
    assert is_book(source, settings)
    assert_same_bars(book_bars(source, settings=settings).table, book_bars(BOOK).table)


def rename_columns(templates, first_level, **other_names):
    levels = {
        f"{field}{level + 1}": template.format(level + first_level)
        for field, template in zip(LEVEL_FIELDS, templates.split(), strict=True)
        for level in range(2)
    }
    return BOOK.rename(columns=levels | other_names)


def format_time_column(pattern):
    return BOOK.assign(time=BOOK.time.dt.strftime(pattern))


def test_reads_shanghai_layout(tmp_path):
    rename_columns(
        "BidPrice{} BidOrderQty{} OfferPrice{} OfferOrderQty{}",
        0,
        time="DateTime",
        symbol="SecurityID",
        last="LastPx",
        cum_volume="TotalVolumeTrade",
        cum_amount="TotalValueTrade",
    ).to_csv(tmp_path / "a.csv", index=False, date_format="%Y.%m.%dT%H:%M:%S.000")
    assert_expected_bars(tmp_path / "a.csv")


def test_reads_tonglian_layout_with_dates_from_directory_names(tmp_path):
    names = {"time": "UpdateTime", "cum_volume": "TradVolume", "cum_amount": "Turnover"}
    book = rename_columns("BidPrice{} BidVolume{} AskPrice{} AskVolume{}", 1, **names)
    for day, rows in book.groupby(book.UpdateTime.dt.strftime("%Y%m%d")):
        (tmp_path / day).mkdir()
        rows.to_csv(tmp_path / day / "snapshot.csv", index=False, date_format="%H:%M:%S.000")
    assert_expected_bars(tmp_path)


def test_reads_joinquant_and_ricequant_layouts():
    totals = {"cum_volume": "volume", "cum_amount": "money", "last": "current", "symbol": "code"}
    joinquant = rename_columns("b{}_p b{}_v a{}_p a{}_v", 1, **totals)
    assert_expected_bars(joinquant.assign(time=BOOK.time.dt.strftime("%Y%m%d%H%M%S").astype(float)))
    names = {"cum_volume": "volume", "cum_amount": "total_turnover", "time": "datetime"}
    ricequant = rename_columns("b{} b{}_v a{} a{}_v", 1, symbol="order_book_id", **names)
    assert_expected_bars(
        ricequant.assign(open=1, high=2, low=1).set_index(["order_book_id", "datetime"])
    )


def test_column_map_applies_scale():
    book = rename_columns("BP{} BV{} SP{} SV{}", 1, time="ts")
    book[["BV1", "BV2", "SV1", "SV2"]] /= 100
    source_names = ("BP{}", "BV{}*100", "SP{}", "SV{}*100")
    assert not is_book(book)
    levels = [f"{field}{{}}={name}" for field, name in zip(LEVEL_FIELDS, source_names, strict=True)]
    assert_expected_bars(book, columns=["time=ts", *levels])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv.gz", {}),
        ("a.csv", {"sep": ";", "decimal": ","}),
        ("a.txt", {"sep": "\t", "encoding": "utf-16"}),
        ("a.csv", {"encoding": "utf-8-sig", "lineterminator": "\r\n", "quoting": 1}),
        ("a.csv", {"encoding": "gbk"}),
    ],
)
def test_reads_text_file_in_multiple_blocks(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(sources, "TEXT_BLOCK_SIZE", 20_000)
    BOOK.assign(name="平安银行").to_csv(tmp_path / name, index=False, **options)
    assert_expected_bars(
        tmp_path / name, encoding=options.get("encoding", "utf-8").removesuffix("-sig")
    )


def test_reads_file_per_symbol_and_skips_non_table_file(tmp_path):
    (tmp_path / "0 read me.txt").write_text("Exported on Monday.")
    for symbol, rows in BOOK.groupby("symbol"):
        rows.drop(columns="symbol").reset_index(drop=True).to_feather(
            tmp_path / f"{symbol}.feather"
        )
    assert_expected_bars(tmp_path)
    assert "read me" in book_bars(tmp_path).log.get_notes().warnings[0]


UTC = BOOK.time - pd.Timedelta(hours=8)


@pytest.mark.parametrize(
    "book",
    [
        BOOK.set_index(["time", "symbol"]),
        format_time_column("%Y/%m/%d %I:%M:%S %p"),
        format_time_column("%Y%m%d%H%M%S000").astype({"time": int}),
        format_time_column("%Y-%m-%dT%H:%M:%S+08:00"),
        format_time_column("%H%M%S").astype({"time": float}).assign(date=BOOK.time.dt.date),
        BOOK.assign(time=BOOK.time.dt.time, date=BOOK.time.dt.strftime("%Y%m%d").astype(int)),
        BOOK.assign(time=BOOK.time.dt.tz_localize("Asia/Shanghai")),
        BOOK.assign(time=UTC.dt.tz_localize("UTC")),
        BOOK.assign(time=UTC.dt.as_unit("ms").astype("int64")),
        BOOK.astype({"symbol": "category", "bid_sz1": "Int64", "ask_px2": str}),
    ],
)
def test_accepts_time_formats_and_column_dtypes(book):
    assert_expected_bars(book)


def test_ambiguous_date_requires_date_format():
    book = format_time_column("%d/%m/%Y %H:%M:%S")
    with pytest.raises(DataError, match="day-first or month-first"):
        book_bars(book)
    assert_expected_bars(book, date_format="%d/%m/%Y %H:%M:%S")


def test_codes_without_leading_zeros_get_a_share_hours():
    lunch = BOOK.iloc[:2].assign(time=pd.Timestamp("2024-01-03 12:00"))
    bars = book_bars(pd.concat([BOOK, lunch]).astype({"symbol": int}))
    assert bars.set_aside == {"outside continuous trading": 2}


def test_undated_single_day_is_read_with_warning():
    book = format_time_column("%H:%M:%S")
    (warning,) = book_bars(book[BOOK.time < "2024-01-03"]).log.get_notes().warnings
    assert "no date" in warning
    with pytest.raises(DataError, match="no date"):
        book_bars(book)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (BOOK.drop(columns="ask_sz2"), "lacks the column ask_sz2"),
        (BOOK.drop(columns="time"), "no times"),
        (BOOK.drop(columns="symbol"), "no `symbol`"),
        (BOOK.assign(BID_PX1=1), "two columns named"),
        (BOOK.assign(bid_px1="ten"), "bid_px1 of the DataFrame contains 'ten'"),
        (BOOK.assign(time="25:61:00"), "contains '25:61:00'"),
        (BOOK.assign(time=BOOK.time.dt.normalize(), symbol="A"), "no times of day"),
        (format_time_column("%Y%m%d"), "contains '20240102'"),
        (BOOK[:0], "no rows"),
        ([BOOK, BOOK.drop(columns=[f"{field}2" for field in LEVEL_FIELDS])], "has 1 level,"),
    ],
)
def test_invalid_source_error_names_cause(source, message):
    assert is_book(source)
    with pytest.raises(DataError, match=message):
        book_bars(source)


def test_is_book_rejects_bars_and_unreadable_files(tmp_path):
    daily = simulate_market(symbols=2, days=3)
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    assert not is_book(daily.assign(bid=1, ask=2, bid_size=3, ask_size=4))
    assert not is_book(book_bars(BOOK).table)
    assert not is_book(tmp_path / "a.parquet")
    assert not is_book(tmp_path / "absent.csv")


def write_lobster_files(directory, messages, books):
    for kind, lines in (("message", messages), ("orderbook", books)):
        path = directory / f"AAPL_2012-06-21_34200000_57600000_{kind}_1.csv"
        path.write_text("\n".join(lines))
    return path


def test_reads_lobster_pair(tmp_path):
    events = {
        "34200.5,1,1,100,5000000,1": "5000200,50,5000000,100",
        "34210.1,4,2,30,5000200,-1": "5000200,20,5000000,100",
        "34210.1,5,0,10,5000100,1": "5000200,20,5000000,100",
        "34270,7,0,0,-1,-1": "5000200,20,5000000,100",
        "34280,1,3,5,5000000,1": "5000200,20,5000000,105",
        "34390,7,0,0,1,-1": "9999999999,0,5000000,105",
    }
    path = write_lobster_files(tmp_path, events, events.values())
    bars = book_bars(tmp_path)
    assert_same_bars(book_bars(path).table, bars.table)
    assert format_times(bars.table) == ["09:31:00", "09:34:00"]
    assert bars.set_aside == {"auction or halt": 2}
    first = bars.table.iloc[0]
    assert (first.symbol, first.volume, first.order_flow) == ("AAPL", 40, 30)
    assert (first.close, first.amount) == pytest.approx((500.01, 30 * 500.02 + 10 * 500.01))
    assert bars.table.ask_value1[1] == 0


def test_lobster_bars_are_independent_of_block_and_batch_size(tmp_path, monkeypatch):
    messages = [f"{34200 + 7 * row},4,{row},10,5000200,-1" for row in range(40)]
    write_lobster_files(tmp_path, messages, [f"5000200,{50 + row},5000000,9" for row in range(40)])
    expected = book_bars(tmp_path).table
    monkeypatch.setattr(lobster, "TEXT_BLOCK_SIZE", 300)
    monkeypatch.setattr(lobster, "BATCH_ROWS", 4)
    assert_same_bars(book_bars(tmp_path).table, expected)


def test_lobster_requires_paired_files_of_equal_length(tmp_path):
    path = write_lobster_files(
        tmp_path, ["34200.5,1,1,100,5000000,1"], ["5000200,50,5000000,100"] * 2
    )
    with pytest.raises(DataError, match="differ in length"):
        book_bars(tmp_path)
    path.unlink()
    with pytest.raises(DataError, match="come in pairs"):
        book_bars(tmp_path)


def test_real_shanghai_csv_matches_parquet_copy(real_data):
    vendor = book_bars(real_data / "data/vendor/l2_sse_dolphindb", "3s").table
    expected = book_bars(real_data / "data/book_cn_30x1h.parquet", "3s").table
    expected = expected[expected.time <= vendor.time.max()]
    assert len(vendor) == len(expected) == 90
    # The file starts after the auction, so the volume of its first snapshot is unknown.
    vendor, expected = (
        table[table.time > table.time.min()].iloc[:, 2:] for table in (vendor, expected)
    )
    np.testing.assert_allclose(vendor, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("directory", "bid", "ask"), [("l2_sse_tonglian", 1851.2, 1852), ("lobster", 30.87, 30.89)]
)
def test_last_bar_of_real_file_matches_last_quote(real_data, directory, bid, ask):
    last = book_bars(real_data / "data/vendor" / directory).table.iloc[-1]
    assert (last.close, last.spread) == pytest.approx(((bid + ask) / 2, ask - bid))


def test_reads_workbook_with_worksheet_per_symbol(tmp_path):
    book = simulate_book(symbols=2, days=1, minutes=4, levels=2)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        for symbol, rows in book.groupby("symbol"):
            rows.drop(columns="symbol").to_excel(workbook, sheet_name=symbol, index=False)
    assert is_book(tmp_path / "book.xlsx")
    assert_same_bars(book_bars(tmp_path / "book.xlsx").table, book_bars(book).table)


def test_serial_dates_are_distinguished_from_seconds_since_midnight():
    book = simulate_book(symbols=2, days=1, minutes=1, levels=1)
    serials = (book["time"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert_same_bars(book_bars(book.assign(time=serials)).table, book_bars(book).table)
    for step in (0.125, 0.017459617):
        with pytest.raises(DataError, match="not a date or a time"):
            book_bars(book.assign(time=34_200 + step * (1 + book.index)))
