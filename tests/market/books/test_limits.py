"""The book reader decodes text and limits file sizes in the same way as the bar reader."""

import gzip
from compression import zstd

import pyarrow.csv
import pytest

from goant.errors import DataError
from goant.market.books import book_bars
from goant.market.books.simulator import simulate_book
from goant.market.loading import load_market
from goant.market.reading import decoding, files
from goant.market.settings import DataSettings
from tests.market.books.snapshots import assert_same_bars

BOOK = simulate_book(symbols=2, days=2, minutes=3, levels=1)
HEADER = "time,symbol,bid_px1,bid_sz1,ask_px1,ask_sz1"
ROW = "2024-01-02 10:00:00,AAA,10,100,10.02,100"
LOBSTER_NAME = "AAPL_2012-06-21_34200000_57600000_{}_1.csv"
LOBSTER_ROWS = {"message": "34200.5,1,1,100,5000000,1\n", "orderbook": "5000200,50,5000000,100\n"}


@pytest.fixture
def small_expansion_limit(monkeypatch):
    monkeypatch.setattr(files, "MIN_EXPANSION_LIMIT_BYTES", 1 << 20)
    monkeypatch.setattr(files, "MAX_EXPANSION_RATIO", 20)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
@pytest.mark.parametrize("read", [book_bars, load_market])
def test_wrong_encoding_error_names_file_and_option(tmp_path, encoding, read):
    BOOK.assign(name="平安银行").to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    with pytest.raises(DataError, match=r"a\.csv.*--encoding"):
        read(tmp_path / "a.csv", settings=DataSettings())
    read(tmp_path / "a.csv", settings=DataSettings(encoding=encoding))


def test_invalid_byte_after_first_block_is_rejected(tmp_path):
    rows = f"{HEADER},name\n" + f"{ROW},a\n" * 20_000 + f"{ROW},平安银行\n"
    (tmp_path / "a.csv").write_text(rows, encoding="gbk")
    with pytest.raises(DataError, match="--encoding"):
        book_bars(tmp_path / "a.csv")


def test_lobster_uses_encoding_setting(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / encoding).mkdir()
        for kind, row in LOBSTER_ROWS.items():
            (tmp_path / encoding / LOBSTER_NAME.format(kind)).write_text(row, encoding=encoding)
    with pytest.raises(DataError, match="--encoding"):
        book_bars(tmp_path / "utf-16")
    bars = book_bars(tmp_path / "utf-16", settings=DataSettings(encoding="utf-16"))
    assert_same_bars(bars.table, book_bars(tmp_path / "utf-8-sig").table)


def test_threaded_csv_parser_receives_no_python_object(tmp_path, monkeypatch):
    read_csv, calls = pyarrow.csv.read_csv, []

    def record_call(source, read_options, parse_options, convert_options):
        calls.append((source, read_options.use_threads, parse_options.invalid_row_handler))
        return read_csv(source, read_options, parse_options, convert_options)

    monkeypatch.setattr(pyarrow.csv, "read_csv", record_call)
    (tmp_path / "a.csv").write_text(f"{HEADER}\n" + f"{ROW}\n" * 50_000)
    book_bars(tmp_path / "a.csv")
    assert calls
    for source, uses_threads, row_handler in calls:
        # `source` is a slice. Its parent would be immutable if it wrapped Python bytes.
        assert not uses_threads or (source.parent.is_mutable and row_handler is None)


def test_file_with_too_many_columns_is_rejected(tmp_path):
    extra_count = 60_000
    contents = f"{HEADER}{',x' * extra_count}\n{ROW}{',1' * extra_count}\n"
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(contents.encode()))
    with pytest.raises(DataError, match="over 50,000 columns"):
        book_bars(tmp_path / "a.csv.gz")


def test_overlong_line_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER}\n{ROW}" + "0" * 3 * decoding.MAX_LINE_LENGTH)
    with pytest.raises(DataError, match="has a line of over"):
        book_bars(tmp_path / "a.csv")


@pytest.mark.usefixtures("small_expansion_limit")
@pytest.mark.parametrize("name", ["a.csv.zst", "a.parquet", "a.feather"])
def test_highly_compressed_file_is_rejected(tmp_path, name):
    path, book = tmp_path / name, BOOK.iloc[[0] * 100_000].reset_index(drop=True)
    if name == "a.parquet":
        book.to_parquet(path)
    elif name == "a.feather":
        book.astype({"symbol": "category"}).to_feather(path, compression="zstd")
    else:
        path.write_bytes(zstd.compress((f"{HEADER}\n" + f"{ROW}\n" * 100_000).encode()))
    with pytest.raises(DataError, match="expands to over"):
        book_bars(path)


@pytest.mark.usefixtures("small_expansion_limit")
def test_highly_compressed_lobster_file_is_rejected(tmp_path):
    for kind, row in LOBSTER_ROWS.items():
        path = tmp_path / f"{LOBSTER_NAME.format(kind)}.gz"
        path.write_bytes(gzip.compress(row.encode() * 200_000))
    with pytest.raises(DataError, match="expands to over"):
        book_bars(tmp_path)


def test_sorting_rejects_partition_larger_than_free_memory(monkeypatch):
    monkeypatch.setattr("goant.market.memory.get_available_bytes", lambda: 10_000)
    with pytest.raises(DataError, match="Sorting one day"):
        book_bars(BOOK[::-1], "1d")
