"""Copies a run directory between nodes, even while a search writes to it or a server reads it."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from goant.errors import RunError
from goant.storage.atomic import TEMPORARY_PREFIX, write_atomically
from goant.storage.names import COPIED_INTRADAY_NAME, JOURNAL_NAME

# Locks, temporary files, the journal's log, and input data.
_SKIPPED_PREFIXES = (".", JOURNAL_NAME, COPIED_INTRADAY_NAME)


def pack_directory(path: Path) -> dict[str, bytes]:
    """Return the run's files by name. The journal is read first, in one transaction."""
    with closing(sqlite3.connect(path / JOURNAL_NAME, timeout=30)) as database:
        database.execute("BEGIN")
        files = {JOURNAL_NAME: database.serialize()}
    others = (p for p in path.iterdir() if p.is_file() and not p.name.startswith(_SKIPPED_PREFIXES))
    return files | {other.name: other.read_bytes() for other in others}


def unpack_directory(files: Mapping[str, bytes], path: Path) -> None:
    """Write the result of `pack_directory`. The journal is replaced last, in one transaction."""
    for name in files.keys() - {JOURNAL_NAME}:
        with write_atomically(path / name) as temporary_path:
            temporary_path.write_bytes(files[name])
    try:
        with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path) as directory:
            (copy_path := Path(directory, JOURNAL_NAME)).write_bytes(files[JOURNAL_NAME])
            with (
                closing(sqlite3.connect(copy_path)) as source,
                closing(sqlite3.connect(path / JOURNAL_NAME, timeout=30)) as target,
            ):
                source.backup(target)
    except (OSError, sqlite3.OperationalError) as error:
        raise RunError(
            f"Cannot write to {path}: {error}. Check the disk's space and permissions, then resume."
        ) from error
