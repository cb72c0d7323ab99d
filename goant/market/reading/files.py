"""List and open the files of a source, and parse the metadata in their paths."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from goant.errors import DataError

TEXT_SUFFIXES = {".csv", ".tsv", ".txt"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
FEATHER_SUFFIXES = {".feather", ".arrow", ".ftr"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
TDX_DAY_SUFFIXES = {".day"}
_DATA_SUFFIXES = (
    TEXT_SUFFIXES | PARQUET_SUFFIXES | FEATHER_SUFFIXES | WORKBOOK_SUFFIXES | TDX_DAY_SUFFIXES
)
# A file may expand to the larger of these limits. Market data expands by far less than this ratio.
MAX_EXPANSION_RATIO = 500
MIN_EXPANSION_LIMIT_BYTES = 1 << 27

_HIDDEN_PREFIXES = (".", "_", "~$")
_A_SHARE_CODE = re.compile(
    r"(?<![a-z\d])(?:(?:sh|sz|bj)[.#_]?\d{6}|\d{6}\.(?:sh|ss|sz|bj|xshg|xshe)|(?!19|20)\d{6})"
    r"(?![a-z\d])",
    re.IGNORECASE,
)
_STEM_SUFFIX = re.compile(r"(?<=.)([_ -](19|20)\d\d([_-]?\d\d){0,2}|_daily|_data| \(\d+\))+$")
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")
_STOOQ_STEM = re.compile(r"(.+)_[a-z]{2}_[dwm]")
_BINANCE_STEM = re.compile(r"(\w+)-\d+(?:[smhdw]|mo)-20\d\d(?:-\d\d){1,2}")


def _open_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names)} files. Extract it and give the directory.")
        return archive.open(names[0])


_DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip_member,
    ".zst": zstd.open,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS


def get_expansion_limit(path: Path) -> int:
    """Return the maximum size in bytes of the decompressed contents of `path`."""
    return max(MIN_EXPANSION_LIMIT_BYTES, MAX_EXPANSION_RATIO * path.stat().st_size)


def require_expansion_limit(path: Path, expanded_bytes: int) -> None:
    if expanded_bytes > get_expansion_limit(path):
        raise DataError(
            f"{path} expands to over {MAX_EXPANSION_RATIO} times its size, which is the limit "
            f"above {MIN_EXPANSION_LIMIT_BYTES >> 20} MiB. If it is valid data, decompress it."
        )


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix that identifies the format: ".csv" for prices.CSV.gz."""
    if is_compressed(path):
        return Path(path.stem).suffix.lower() or ".csv"
    return path.suffix.lower()


def get_stem(path: Path) -> str:
    """Return the file name without its format and compression suffixes."""
    name = path.stem if is_compressed(path) else path.name
    stem, dot, extension = name.rpartition(".")
    return stem if dot + extension.lower() in _DATA_SUFFIXES else name


def parse_symbol_from_path(path: Path) -> str:
    """Return the symbol in a file name such as SH#600000.txt, aapl_us_d.csv or MSFT_2020.csv."""
    stem = get_stem(path)
    if match := _A_SHARE_CODE.search(stem):
        return match[0].replace("#", "")
    if match := _STOOQ_STEM.fullmatch(stem) or _BINANCE_STEM.fullmatch(stem):
        return match[1].upper()
    return _STEM_SUFFIX.sub("", stem)


def parse_partition_keys(path: Path) -> dict[str, str]:
    """Return the Hive partition values in the directories of `path`, such as symbol=AAPL."""
    return dict(part.split("=", 1) for part in path.parts[:-1] if "=" in part)


def parse_path_date(path: Path) -> int | None:
    """Return the date in a partition, or the name of the file or its directory, in nanoseconds."""
    for name in (*parse_partition_keys(path).values(), path.name, path.resolve().parent.name):
        if match := _DATE_IN_NAME.search(name):
            date = pd.to_datetime("".join(match.groups()), format="%Y%m%d", errors="coerce")
            return None if pd.isna(date) else int(date.as_unit("ns").value)
    return None


def is_qlib(path: Path) -> bool:
    return (path / "calendars").is_dir() and (path / "features").is_dir()


def list_data_files(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory but a Qlib directory with its data files, in a deterministic order.

    Raises:
        DataError: If a path does not exist, or a directory has no data file.
    """
    files = []
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        if not path.is_dir() or is_qlib(path):
            files.append(path)
        elif nested_files := list(_walk_data_files(path)):
            files += nested_files
        else:
            raise DataError(f"{path} holds no data file ({', '.join(sorted(_DATA_SUFFIXES))}).")
    return files


def _walk_data_files(directory: Path) -> Iterator[Path]:
    for parent, directories, names in os.walk(directory):
        directories[:] = sorted(n for n in directories if not n.startswith(_HIDDEN_PREFIXES))
        paths = (Path(parent, n) for n in sorted(names) if not n.startswith(_HIDDEN_PREFIXES))
        yield from (path for path in paths if get_format_suffix(path) in _DATA_SUFFIXES)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an I/O, decompression or Arrow error in the block to a `DataError` naming `path`."""
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException, *_DECOMPRESSION_ERRORS) as error:
        reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        raise DataError(f"{path} cannot be read: {reason}.") from error


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for reading, decompressed, within `translate_read_errors`."""
    opener = _DECOMPRESSORS.get(path.suffix.lower())
    with translate_read_errors(path), opener(path) if opener else path.open("rb") as stream:
        yield stream
