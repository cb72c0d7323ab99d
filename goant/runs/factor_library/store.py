"""A library's directory, which holds one SQLite file of JSON records.

Each change is one transaction, so concurrent writers are serialised, and a crash leaves the earlier
state. The file's `user_version` is its format version.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from goant.errors import RunError, SettingsError
from goant.runs.factor_library.records import Entry, hash_model
from goant.storage.names import LIBRARY_NAME

FORMAT_VERSION = 1
_LOCK_TIMEOUT_SECONDS = 60
_SCHEMA = (
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE models (hash TEXT PRIMARY KEY, record TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def is_library(path: Path) -> bool:
    return (path / LIBRARY_NAME).is_file()


class LibraryStore:
    """The library in the directory `path`. It holds no open file, so threads can share it.

    Every method raises `RunError` if the library is missing, damaged or of a newer format.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def require_library(self) -> None:
        if not is_library(self.path):
            raise RunError(
                f"{self.path} is not a library: it has no {LIBRARY_NAME}. `goant library add` "
                "creates one."
            )

    def require_writable_path(self) -> None:
        """Raise `RunError` unless the path is a library, an empty directory or absent."""
        # Listing before testing for the library allows another process to be creating it.
        is_occupied = self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir()))
        if is_occupied and not is_library(self.path):
            raise RunError(f"{self.path} must be a library, an empty directory or absent.")

    def list_entries(self) -> list[Entry]:
        """Return all entries, including retired ones, in order of addition."""
        with self._connect() as database:
            return _read_entries(database) if database else []

    def read_model(self, model_hash: str) -> str:
        """Return a model's JSON."""
        with self._connect() as database:
            query = "SELECT record FROM models WHERE hash = ?"
            row = database and database.execute(query, (model_hash,)).fetchone()
        if not row or hash_model(row[0]) != model_hash:
            raise RunError(
                f"The library {self.path} has a damaged model. Restore it from a backup."
            )
        return str(row[0])

    def add_entries(
        self, entries: Sequence[Entry], models: Mapping[str, str]
    ) -> tuple[list[Entry], list[Entry]]:
        """Store all of `entries` or none, and create the library if necessary.

        Args:
            entries: The entries, whose ids are ignored.
            models: The JSON of their models, by hash.

        Returns:
            The added entries, and the active ones that made others redundant.
        """
        self.require_writable_path()
        added, existing = [], []
        with self._connect(write=True, create=True) as database:
            assert database
            stored = _read_entries(database)
            for entry in entries:
                if duplicate := next(
                    (e for e in stored if e.is_active and e.duplicates(entry)), None
                ):
                    existing.append(duplicate)
                    continue
                entry = entry.model_copy(update={"id": len(stored) + 1})
                database.execute(
                    "INSERT INTO entries VALUES (?, ?)", (entry.id, entry.model_dump_json())
                )
                if key := entry.model_hash:
                    database.execute(
                        "INSERT OR IGNORE INTO models VALUES (?, ?)", (key, models[key])
                    )
                stored.append(entry)
                added.append(entry)
        return added, existing

    def retire_entries(self, ids: Collection[int], reason: str | None) -> list[Entry]:
        """Retire all of `ids` or none, and return them. One that is retired stays unchanged."""
        update = {"retired_at": datetime.now(UTC), "retirement_reason": reason}
        with self._connect(write=True, create=False) as database:
            assert database
            selected = select_entries(_read_entries(database), ids)
            retired = [e.model_copy(update=update) if e.is_active else e for e in selected]
            rows = [(entry.model_dump_json(), entry.id) for entry in retired]
            database.executemany("UPDATE entries SET record = ? WHERE id = ?", rows)
        return retired

    @contextmanager
    def _connect(
        self, *, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection | None]:
        """Yield a transaction. A reader gets None until the first write has been committed."""
        if not create:
            self.require_library()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            path = self.path / LIBRARY_NAME
            with (
                closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as database,
                database,
            ):
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                [version] = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise RunError(
                        f"The library {self.path} has format {version}, and this GoAnt reads up "
                        f"to {FORMAT_VERSION}. Upgrade GoAnt."
                    )
                for statement in _SCHEMA if write and not version else ():
                    database.execute(statement)
                yield database if write or version else None
        except (sqlite3.DatabaseError, OSError) as error:
            raise RunError(f"Cannot use the library {self.path}: {error}.") from error
        except ValidationError:
            raise RunError(
                f"The library {self.path} has a damaged entry. Restore it from a backup."
            ) from None


def select_entries(entries: Sequence[Entry], ids: Collection[int]) -> list[Entry]:
    """Return the `entries` with `ids`. Raises `SettingsError` for an unknown id."""
    if unknown := sorted({*ids} - {entry.id for entry in entries}):
        raise SettingsError(
            f"The library has no entry {unknown[0]}. `goant library list` shows the ids."
        )
    return [entry for entry in entries if entry.id in ids]


def _read_entries(database: sqlite3.Connection) -> list[Entry]:
    rows = database.execute("SELECT record FROM entries ORDER BY id")
    return [Entry.model_validate_json(record) for (record,) in rows]
