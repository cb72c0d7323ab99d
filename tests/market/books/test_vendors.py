"""Databento's and Tardis's exports give the bars of the same book in GoAnt's layout."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.books import book_bars, is_book
from goant.market.books.simulator import simulate_book
from goant.market.settings import DataSettings
from tests.market.books.snapshots import assert_same_bars

BOOK = simulate_book(symbols=2, days=2, minutes=3, levels=2).filter(regex="^(time|sym|bid|ask)")
BOOK = BOOK.astype(dict.fromkeys(BOOK.columns[2:], float)).round(dict.fromkeys(BOOK.columns[2:], 2))
BOOK.loc[::7, ["ask_px2", "ask_sz2"]] = np.nan, 0
UNDEFINED_PRICE = 2**63 - 1


def rename_levels(templates):
    fields = ("bid_px", "bid_sz", "ask_px", "ask_sz")
    pairs = list(zip(fields, templates.split(), strict=True))
    return BOOK.rename(columns={f"{f}{n + 1}": t.format(n) for f, t in pairs for n in range(2)})


def make_databento(*, fixed_point=False, **columns):
    frame = rename_levels("bid_px_0{} bid_sz_0{} ask_px_0{} ask_sz_0{}").assign(**columns)
    time = frame.pop("time").dt.as_unit("ns")
    frame["ts_recv"] = time.dt.strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
    if fixed_point:
        frame["ts_recv"] = time.astype("int64")
        for name in frame.filter(regex="px|price"):
            integers = (frame[name] * 1e9).round().astype("Int64")
            frame[name] = integers.fillna(UNDEFINED_PRICE)
    # In the bbo schemas this is the time of the last trade, or undefined.
    return frame.assign(ts_event=np.uint64(2**64 - 1), publisher_id=frame.get("publisher_id", 2))


def make_tardis():
    frame = rename_levels("bids[{}].price bids[{}].amount asks[{}].price asks[{}].amount")
    microseconds = frame.pop("time").dt.as_unit("us").astype("int64")
    return frame.assign(exchange="qx", timestamp=microseconds, local_timestamp=microseconds + 900)


@pytest.fixture
def file_reader(tmp_path):
    def read_file(frame, name="book.csv", **settings):
        path = tmp_path / name
        (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(path, index=False)
        assert is_book(path, DataSettings(**settings))
        return book_bars(path, settings=DataSettings(**settings))

    return read_file


@pytest.mark.parametrize("name", ["book.csv", "book.csv.gz", "book.parquet"])
@pytest.mark.parametrize("fixed_point", [False, True])
def test_databento_prices_are_decimal_or_fixed_point(file_reader, name, fixed_point):
    bars = file_reader(make_databento(fixed_point=fixed_point), name)
    assert bars.layouts == ("Databento order book",)
    assert_same_bars(bars.table, book_bars(BOOK).table)


def test_databento_trade_events_give_volume(file_reader):
    actions = np.where(np.arange(len(BOOK)) % 3, "A", "T")
    frame = make_databento(fixed_point=True, action=actions, price=12.5, size=7)
    # The two equal fills of one order are not duplicates.
    frame = frame.loc[frame.index.repeat(1 + (actions == "T"))]
    table = file_reader(frame, bar="1d").table
    assert table["volume"].sum() == 14 * (actions == "T").sum()
    np.testing.assert_allclose(table["vwap"], 12.5)


def test_databento_interval_sizes_are_not_volume(file_reader):
    table = file_reader(make_databento(fixed_point=True, price=12.5, size=7)).table
    assert "volume" not in table
    np.testing.assert_allclose(table["last_gap"], 12.5 / table["close"] - 1, rtol=1e-4)


def test_databento_instrument_id_is_not_an_a_share_code(file_reader):
    frame = make_databento()
    frame["instrument_id"] = frame.pop("symbol").astype(str).str[-1].astype(int) + 600_000
    np.testing.assert_array_equal(file_reader(frame).table.time, book_bars(BOOK).table.time)


def test_small_integer_prices_need_a_stated_scale(file_reader):
    frame = make_databento().filter(regex="_00|ts_|symbol").assign(bid_px_00=50, ask_px_00=52)
    with pytest.raises(DataError, match="currency units or Databento's units of 1e-9"):
        file_reader(frame)
    for suffix, expected in (("", 51), ("*1e-9", 51e-9)):
        columns = [f"{side}_px_0{{}}={side}_px_0{{}}{suffix}" for side in ("bid", "ask")]
        np.testing.assert_allclose(file_reader(frame, columns=columns).table.close, expected, 1e-5)


def test_tardis_snapshots_and_quotes(file_reader):
    assert_same_bars(file_reader(make_tardis()).table, book_bars(BOOK).table)
    quotes = (
        make_tardis().filter(regex=r"^[^1]*$").rename(columns=lambda n: n.replace("s[0].", "_"))
    )
    assert_same_bars(file_reader(quotes).table, book_bars(BOOK.filter(regex="^[^2]*$")).table)


def test_books_of_two_venues_are_not_interleaved(file_reader):
    frame = pd.concat([make_tardis(), make_tardis().assign(exchange="qy")])
    with pytest.raises(DataError, match="--column venue=exchange"):
        file_reader(frame)
    table = file_reader(frame, columns=["venue=exchange"]).table
    second = table[table.symbol.str.endswith("@qy")]
    second = second.assign(symbol=second.symbol.str.removesuffix("@qy"))
    assert_same_bars(second, book_bars(BOOK).table)


def test_rows_that_are_not_data_are_counted(tmp_path):
    lines = make_tardis().to_csv(index=False).splitlines()
    (tmp_path / "book.csv").write_text("\n".join([*lines[:9], lines[0], *lines[9:], "End of file"]))
    bars = book_bars(tmp_path / "book.csv")
    assert bars.set_aside["no time or symbol"] == 2
    assert_same_bars(bars.table, book_bars(BOOK).table)


@pytest.mark.parametrize(
    "headings", ["symbol timestamp is_snapshot side price amount", "ts_event action order_id price"]
)
def test_incremental_feed_error_names_snapshot_feed(file_reader, headings):
    with pytest.raises(DataError, match="changes to a book, not snapshots"):
        file_reader(pd.DataFrame(1, [0], headings.split()))


def test_closing_quotes_do_not_make_daily_bars_a_book():
    assert not is_book(pd.DataFrame(1, [0], ["PERMNO", "date", "PRC", "VOL", "BID", "ASK"]))
