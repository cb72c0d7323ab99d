"""Intraday data that is given as a DataFrame.

Its cached file may be evicted, so a run, a comparison or a library stores a copy.
"""

import filecmp
import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from goant.errors import OutputError
from goant.market.intraday.store import KEY_LENGTH, get_store_root
from goant.market.reading.frames import convert_frame_to_table
from goant.storage.atomic import write_atomically
from goant.storage.names import COPIED_INTRADAY_NAME


def cache_frame(frame: pd.DataFrame) -> Path:
    """Return the path of a Parquet file of `frame`. Equal frames share the file, and its store."""
    buffer = pa.BufferOutputStream()
    pq.write_table(convert_frame_to_table(frame), buffer)
    content = buffer.getvalue()
    path = (
        get_store_root() / hashlib.sha256(content).hexdigest()[:KEY_LENGTH] / COPIED_INTRADAY_NAME
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.touch()  # It is evicted like a store.
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Set GOANT_CACHE.") from error
    if not path.exists():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return path


def find_cached_frame(paths: Sequence[str]) -> Path | None:
    """Return the result of `cache_frame` among `paths`, if there is one."""
    root = get_store_root().resolve()
    return next((Path(path) for path in paths if Path(path).resolve().is_relative_to(root)), None)


def holds_source(cached_path: Path, source: object) -> bool:
    """Return whether the daily `source` is the cached DataFrame, whose bars it is derived from."""
    return (
        isinstance(source, pd.DataFrame)
        and len(source) == pq.read_metadata(cached_path).num_rows
        and cache_frame(source).samefile(cached_path)
    )


def copy_cached_frame(cached_path: Path, path: Path) -> None:
    """Copy the file atomically. Raise `OutputError` if `path` cannot be written."""
    # An unchanged file keeps its store.
    if not (path.is_file() and filecmp.cmp(cached_path, path, shallow=False)):
        with write_atomically(path) as temporary_path:
            cached_path.copy(temporary_path)
