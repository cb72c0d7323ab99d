"""The on-disk cache of an intraday source, which is built once per version of its files."""

import hashlib
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from goant.errors import DataError
from goant.market.books.sessions import DAY, parse_bar_length
from goant.market.intraday.building import build_store
from goant.market.intraday.chunks import CHUNK_CELLS, estimate_cell_count
from goant.market.intraday.manifest import CHECKSUMS_NAME, DAILY_BARS_NAME, MANIFEST_NAME, Manifest
from goant.market.memory import require_memory, translate_memory_errors
from goant.market.reading import files
from goant.market.reading.source import resolve_source_paths
from goant.market.settings import DataSettings
from goant.storage.atomic import write_text_atomically
from goant.storage.cache import get_cache_directory

# Increment it whenever a stored value would change.
_FORMAT_VERSION = 1
# The settings that apply only after a store is read.
_DAILY_SETTINGS = {"intraday", "universe", "holdout_from", "data_from", "joins", "trust_prices"}
_DAILY_SETTINGS |= {"instruments", "exclude", "drop_suspect", "strict_units", "round_the_clock"}
KEY_LENGTH = 32
_MAX_UNUSED_SECONDS = 3 * 24 * 3600
_CHUNK_BYTES_PER_CELL = 40
# The partitions hold float32 values and an int64 time, and shrink as the days' files grow.
_DISK_BYTES_PER_CELL = 5


@dataclass(frozen=True, eq=False)
class IntradayStore:
    """The converted files of `settings.intraday`."""

    directory: Path
    manifest: Manifest

    @property
    def daily_bars_path(self) -> Path:
        return self.directory / DAILY_BARS_NAME


def get_store_root() -> Path:
    return get_cache_directory("intraday")


@translate_memory_errors("Reading the intraday data")
def open_store(settings: DataSettings) -> IntradayStore:
    """Return the store of `settings.intraday`, and build it if its files or settings changed.

    Raises:
        DataError: If the source is invalid, or memory or disk space is insufficient.
    """
    paths = files.list_data_files(resolve_source_paths(settings.intraday))
    if settings.bar and parse_bar_length(settings.bar) == DAY:
        settings = settings.model_copy(update={"bar": None})
    directory = get_store_root() / _compute_key(paths, settings)
    if store := _open_if_complete(directory):
        return store
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            return _open_if_complete(directory) or _create_store(paths, settings, directory)
    except OSError as error:
        raise DataError(
            f"Cannot cache the intraday data in {directory.parent}: {error.strerror or error}. "
            "Set GOANT_CACHE to a writable directory with free space."
        ) from error


def _compute_key(paths: Sequence[Path], settings: DataSettings) -> str:
    statuses = [(str(path.resolve()), path.stat()) for path in paths]
    identities = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses]
    values = settings.model_dump_json(include=DataSettings.model_fields.keys() - _DAILY_SETTINGS)
    key = repr((_FORMAT_VERSION, version("goant"), identities, values))
    return hashlib.sha256(key.encode()).hexdigest()[:KEY_LENGTH]


def _open_if_complete(directory: Path) -> IntradayStore | None:
    with suppress(OSError, ValueError):
        manifest = Manifest.model_validate_json((directory / MANIFEST_NAME).read_bytes())
        day_files = [day.file for day in manifest.days if day.file]
        if all((directory / name).is_file() for name in (DAILY_BARS_NAME, CHECKSUMS_NAME)) and all(
            (directory / file.name).stat().st_size == file.byte_count for file in day_files
        ):
            os.utime(directory)
            return IntradayStore(directory, manifest)
    return None


def _create_store(paths: Sequence[Path], settings: DataSettings, directory: Path) -> IntradayStore:
    shutil.rmtree(directory, ignore_errors=True)
    _remove_unused_stores(directory.parent)
    cell_count = sum(map(estimate_cell_count, paths))
    require_memory(_CHUNK_BYTES_PER_CELL * min(cell_count, CHUNK_CELLS), "Reading intraday data")
    required_bytes = _DISK_BYTES_PER_CELL * cell_count
    free_bytes = shutil.disk_usage(directory.parent).free
    if required_bytes > free_bytes:
        raise DataError(
            f"Caching the intraday data needs about {required_bytes / 1e9:,.1f} GB of disk space, "
            f"and {free_bytes / 1e9:,.1f} GB is free in {directory.parent}. Set GOANT_CACHE to a "
            "directory with more."
        )
    directory.mkdir()
    try:
        manifest = build_store(paths, settings, directory)
        # The manifest is written last, so a store that has one is complete.
        write_text_atomically(directory / MANIFEST_NAME, manifest.model_dump_json())
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    return IntradayStore(directory, manifest)


def _remove_unused_stores(root: Path) -> None:
    """Remove the stores, complete or not, that no command has read recently."""
    for directory in root.glob("[0-9a-f]" * KEY_LENGTH):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > _MAX_UNUSED_SECONDS:
                shutil.rmtree(directory)
                directory.with_suffix(".lock").unlink()
