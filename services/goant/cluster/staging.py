"""Copies input files to the cache of a node that cannot see them.

A copy has its original absolute path below a directory that is named after the files' versions.
Later workers and commands therefore reuse it.
"""

import hashlib
import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import ray

from goant.errors import DataError
from goant.market.reading.files import translate_read_errors
from goant.storage.cache import get_cache_directory

_CHUNK_BYTES = 16 << 20
_MAX_UNUSED_SECONDS = 3 * 24 * 3600
_COMPLETE_MARKER_NAME = ".complete"
_node_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

# A file's path, an offset in it, and the bytes from there.
type Chunk = tuple[Path, int, bytes]


class FileVersion(NamedTuple):
    path: Path
    size: int
    modified_ns: int

    @classmethod
    def from_path(cls, path: Path) -> FileVersion:
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)


def relocate_path(root: Path, path: Path) -> Path:
    """Return the copy below `root` of the absolute `path`."""
    return root / Path(os.path.normpath(path)).relative_to(path.anchor)


def get_staging_directory() -> Path:
    """Return the directory of this node's copies, which are removed after days without use."""
    return get_cache_directory("staging")


class FileReceiver:
    """The methods with which an actor receives files for its node."""

    def get_version(self) -> str:
        return version("goant")

    def has_originals(self, files: Sequence[FileVersion]) -> bool:
        with suppress(OSError):
            return all(
                FileVersion.from_path(f.path) == f and os.access(f.path, os.R_OK) for f in files
            )
        return False

    def open_copy(self, key: str) -> tuple[Path, bool]:
        """Return the root of the copy `key` and whether it is complete. Remove unused copies."""
        root = get_staging_directory() / key
        with suppress(OSError):
            os.utime(root)
            return root, (root / _COMPLETE_MARKER_NAME).exists()
        for other in root.parent.glob("*"):
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _MAX_UNUSED_SECONDS:
                    shutil.rmtree(other)
        return root, False

    def write_chunks(self, root: Path, chunks: Sequence[Chunk]) -> None:
        """Write without truncating, so that two drivers can send the same files at once."""
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            for path, offset, content in chunks:
                (target := relocate_path(root, path)).parent.mkdir(parents=True, exist_ok=True)
                target.touch()
                with target.open("r+b") as file:
                    file.seek(offset)
                    file.write(content)
        except OSError as error:
            raise DataError(
                f"Cannot copy the data to {root.parent} on a Ray node: {error.strerror}. Set "
                "GOANT_CACHE there to a writable directory with free space."
            ) from None


def stage_files(
    actor: Any, node_name: str, paths: Iterable[Path], wait: Callable[[ray.ObjectRef], Any]
) -> Path:
    """Make absolute `paths` readable to the `FileReceiver` `actor`, for `relocate_path`.

    Args:
        wait: Returns the result of a call to the actor.

    Returns:
        The root of the copies, or `/` if the node has the files themselves.
    """
    files = list(_iter_files(paths))
    if wait(actor.has_originals.remote(files)):
        return Path("/")
    key = hashlib.sha256(repr(files).encode()).hexdigest()[:32]
    with _node_locks[node_name]:
        root, is_complete = wait(actor.open_copy.remote(key))
        if not is_complete:
            for chunks in _iter_chunk_batches(files):
                wait(actor.write_chunks.remote(root, chunks))
            wait(actor.write_chunks.remote(root, [(Path("/", _COMPLETE_MARKER_NAME), 0, b"")]))
    return root


def _iter_files(paths: Iterable[Path]) -> Iterator[FileVersion]:
    for path in paths:
        with translate_read_errors(path):
            files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
            yield from map(FileVersion.from_path, files)


def _iter_chunk_batches(files: Sequence[FileVersion]) -> Iterator[list[Chunk]]:
    batch, batch_bytes = list[Chunk](), 0
    for path, size, _ in files:
        with translate_read_errors(path), path.open("rb") as file:
            for offset in range(0, size or 1, _CHUNK_BYTES):
                batch.append((path, offset, file.read(_CHUNK_BYTES)))
                if (batch_bytes := batch_bytes + len(batch[-1][2])) >= _CHUNK_BYTES:
                    yield batch
                    batch, batch_bytes = [], 0
    yield batch
