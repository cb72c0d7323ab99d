"""Inputs that would exhaust memory or block the exit, and text in an undeclared encoding."""

import subprocess
import sys
import zipfile
from compression import zstd
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from goant.errors import DataError, OutputError
from goant.market import memory
from goant.market.reading import decoding, feather, files, source, text, text_layout
from goant.market.values import to_grids
from goant.market.writing import write_clean_table
from tests.market.bars import assert_same_bars, load_test_market, make_bars

BARS = make_bars()
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux resource limits")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("batch_bytes", [1000, text.BATCH_BYTES])
def test_wrong_encoding_error_names_file_and_option(
    tmp_path, monkeypatch, encoding, name, batch_bytes
):
    for module in (text, decoding):
        monkeypatch.setattr(module, "BATCH_BYTES", batch_bytes)
    bars = BARS.assign(industry=["bank"] * (len(BARS) - 1) + ["中国"])
    bars.to_csv(tmp_path / name, index=False, encoding=encoding)
    with pytest.raises(DataError, match=rf"{name} .* --encoding gbk"):
        load_test_market(tmp_path)
    assert_same_bars(load_test_market(tmp_path, encoding=encoding), BARS)


def test_to_grids_decodes_with_encoding_argument(tmp_path):
    BARS[["date", "symbol"]].assign(动量=1.5).to_csv(tmp_path / "a.csv", encoding="gbk")
    panel = load_test_market(BARS).development()
    assert list(to_grids(panel, tmp_path / "a.csv", encoding="gbk")) == ["动量"]


@pytest.mark.parametrize("footer", ["", "Source: a vendor\n"])
@pytest.mark.parametrize("symbol_count", [2, 60])
@pytest.mark.parametrize("file_count", [1, 2])
def test_arrow_threads_receive_no_python_object(
    tmp_path, monkeypatch, footer, symbol_count, file_count
):
    bars, read_csv, calls = make_bars(symbol_count, 400), pyarrow.csv.read_csv, []

    def spy_on_read_csv(body, read_options, parse_options, convert_options):
        owner = body
        while owner.parent is not None:
            owner = owner.parent
        has_callback = read_options.use_threads and parse_options.invalid_row_handler is not None
        # A view of `bytes` is immutable, and a buffer that Arrow allocated is mutable.
        calls.append(owner.is_mutable and not has_callback)
        return read_csv(body, read_options, parse_options, convert_options)

    monkeypatch.setattr(pyarrow.csv, "read_csv", spy_on_read_csv)
    for index in range(file_count):
        (tmp_path / f"{index}.csv").write_text(bars[index::file_count].to_csv(index=False) + footer)
    assert_same_bars(load_test_market(tmp_path), bars)
    assert calls
    assert all(calls)


@requires_linux
def test_wide_csv_loads_in_memory_linear_in_its_columns(tmp_path):
    extra = pd.DataFrame(np.ones((len(BARS), 4000), int)).add_prefix("c")
    pd.concat([BARS, extra], axis=1).to_csv(tmp_path / "a.csv.gz", index=False)
    script = (
        "import sys; from goant.market.loading import DataSettings, load_market;"
        "load_market(sys.argv[1], DataSettings());"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.csv.gz"]
    assert int(subprocess.check_output(command, timeout=120)) < 600_000, "peak RSS in kB"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            "date,symbol,close" + ",a" * text_layout.MAX_COLUMNS + "\n1" + ",1" * 50_002,
            "50,000 columns",
        ),
        ("date,symbol,close" + ",abcdefghi" * 30_000 + "\n1", "262,144 bytes"),
        ("date,symbol,close" + ",a" * 200 + "\n1" + ",1" * 202, "over 100 columns named 'a'"),
        ("a" * 40_000_000, "line of over"),
    ],
    ids=["columns", "header", "repeated heading", "line"],
)
def test_text_exceeding_a_limit_is_rejected(tmp_path, contents, message):
    (tmp_path / "a.csv.zst").write_bytes(zstd.compress(contents.encode()))
    with pytest.raises(DataError, match=message):
        load_test_market(tmp_path / "a.csv.zst")


@pytest.mark.parametrize("name", ["a.csv.zst", "a.day.zst", "a.xlsx"])
def test_file_exceeding_expansion_limit_is_rejected(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MIN_EXPANSION_LIMIT_BYTES", 1 << 20)
    contents = b"date,symbol,open,high,low,close,volume\n" + b"2020-01-02,A,1,1,1,1,1\n" * 200_000
    if name == "a.xlsx":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_LZMA) as archive:
            archive.writestr("xl/sharedStrings.xml", contents)
    else:
        (tmp_path / name).write_bytes(zstd.compress(contents))
    with pytest.raises(DataError, match=f"{name} expands to over 500 times"):
        load_test_market(tmp_path / name)


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize("dtype", [str, "category"])
def test_columnar_file_exceeding_expansion_limit_is_not_decoded(tmp_path, monkeypatch, name, dtype):
    monkeypatch.setattr(files, "MIN_EXPANSION_LIMIT_BYTES", 1 << 20)
    bars = BARS[:2].assign(note=["a" * 20_000_000, "b"]).astype({"note": dtype})
    write = bars.to_parquet if name == "a.parquet" else bars.to_feather
    write(tmp_path / name, compression="zstd")
    monkeypatch.delattr(pq.ParquetFile, "read")
    monkeypatch.delattr(pyarrow.feather, "read_table")
    with pytest.raises(DataError, match=f"{name} expands to over 500 times"):
        load_test_market(tmp_path / name)


@pytest.mark.parametrize("compression", ["zstd", "lz4", "uncompressed"])
def test_count_decompressed_bytes_matches_decoded_table(tmp_path, compression):
    path = tmp_path / "a.feather"
    BARS.astype({"symbol": "category"}).to_feather(path, compression=compression, chunksize=100)
    decoded_bytes = pyarrow.feather.read_table(path).get_total_buffer_size()
    expected = 0 if compression == "uncompressed" else decoded_bytes
    assert feather.count_decompressed_bytes(path) == expected


def test_count_decompressed_bytes_of_corrupt_file_returns_or_raises_data_error(tmp_path):
    path = tmp_path / "a.feather"
    BARS[:3].astype({"symbol": "category"})[["symbol", "close"]].to_feather(path)
    contents = path.read_bytes()
    for index in range(len(contents)):
        path.write_bytes(contents[:index] + b"\xff" + contents[index + 1 :])
        with suppress(DataError), files.translate_read_errors(path):
            assert feather.count_decompressed_bytes(path) >= 0


def test_feather_memory_estimate_uses_decompressed_size(tmp_path, monkeypatch):
    BARS.assign(note="a" * 50_000).to_feather(tmp_path / "a.feather", compression="zstd")
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 10**7)
    with pytest.raises(DataError, match=r"Reading .*a\.feather needs about"):
        load_test_market(tmp_path / "a.feather")


@requires_linux
def test_available_memory_respects_address_space_limit(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**8
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    assert memory.get_available_bytes() <= 2 * 10**8


@pytest.mark.parametrize(
    "step", ["loading.read_tables", "loading.add_vwap", "market.build_panel", "market.run_audit"]
)
def test_memory_error_becomes_data_error(monkeypatch, step):
    def raise_memory_error(*_):
        raise MemoryError

    def load_and_audit():
        market = load_test_market(BARS)
        return market.development(), market.audit

    monkeypatch.setattr(f"goant.market.{step}", raise_memory_error)
    with pytest.raises(DataError, match="ran out of memory"):
        load_and_audit()


@pytest.mark.parametrize("write", [write_clean_table, source.write_source])
def test_failed_write_keeps_the_previous_file(tmp_path, monkeypatch, write):
    def write_partially(table, path, **_):
        path.write_text("partial")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.parquet").write_text("previous")
    monkeypatch.setattr(pq, "write_table", write_partially)
    with pytest.raises(OutputError, match="No space left"):
        write(load_test_market(BARS) if write is write_clean_table else BARS, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]
