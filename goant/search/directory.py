"""A run directory: its journal, its inputs, and the lock that admits one process at a time."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel

from goant.errors import RunError
from goant.search.fingerprint import Fingerprint
from goant.search.journal import Fact, Journal
from goant.search.records import DataRecord, Origin, SearchSnapshot, State, Status, TrialRecord
from goant.search.settings import RunSettings
from goant.storage.atomic import TEMPORARY_PREFIX, write_atomically
from goant.storage.names import COPIED_DATA_NAME, JOURNAL_NAME, LOCK_NAME

ORIGIN = Fact("origin", Origin)
STATE = Fact("state", State)
DATA = Fact("data", DataRecord)
SNAPSHOT = Fact("standing", SearchSnapshot)
FINGERPRINT = Fact("fingerprint", Fingerprint)
PATH_SETTINGS = ("joins", "intraday", "library_values")


class RunDirectory:
    """An existing run. It holds no open file, so threads can share it.

    Raises:
        RunError: If `path` has no journal.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / JOURNAL_NAME).is_file():
            raise RunError(f"{path} is not a run directory: it has no {JOURNAL_NAME}.")

    @staticmethod
    def require_empty_directory(path: Path) -> None:
        """Raise `RunError` unless a run can be created at `path`."""
        if (path / JOURNAL_NAME).exists():
            raise RunError(
                f"{path} already holds a run, which is unchanged. Choose another directory, "
                f"or continue the run with `goant resume {path}`."
            )
        # A killed creation leaves these, and version 0.1 left `.new`.
        ignored = (LOCK_NAME, TEMPORARY_PREFIX, ".new")
        if path.exists() and (
            not path.is_dir() or any(not entry.name.startswith(ignored) for entry in path.iterdir())
        ):
            raise RunError(f"The run directory {path} must be empty or absent.")

    @classmethod
    def create(
        cls,
        path: Path,
        data: tuple[str, ...] | Callable[[Path], None],
        settings: RunSettings,
        facts: Mapping[Fact[Any], BaseModel] | None = None,
    ) -> Self:
        """Create a queued run. After a failure, `path` can be used again.

        Args:
            path: An empty or absent directory.
            data: Absolute data paths, or a function that writes a copy of the data to a path.
            settings: The resolved settings.
            facts: Further records, which are stored in the same atomic write.
        """
        cls.require_empty_directory(path)
        now = datetime.now(UTC)
        # The caller may create the run inside `write_atomically`, which then moves it up a level.
        parents = (p for p in path.resolve().parents if not p.name.startswith(TEMPORARY_PREFIX))
        origin = Origin(
            data=(COPIED_DATA_NAME,) if callable(data) else data,
            created_at=now,
            version=version("goant"),
            parent_directory=str(next(parents)),
        )
        try:
            path.mkdir(parents=True, exist_ok=True)
            with _acquire_lock(path), write_atomically(path / JOURNAL_NAME) as journal_path:
                cls.require_empty_directory(path)
                with Journal(journal_path, create=True) as journal:
                    journal.set_fact(ORIGIN, origin)
                    journal.set_settings(settings)
                    journal.set_fact(STATE, State(status=Status.QUEUED, changed_at=now))
                    for fact, value in (facts or {}).items():
                        journal.set_fact(fact, value)
                    journal.checkpoint_wal()
                if callable(data):
                    data(path / COPIED_DATA_NAME)
        except OSError as error:
            raise RunError(f"Cannot create a run in {path}: {error.strerror}.") from error
        return cls(path)

    def open_journal(self) -> Journal:
        return Journal(self.path / JOURNAL_NAME)

    def get_fact[T: BaseModel](self, fact: Fact[T]) -> T | None:
        with self.open_journal() as journal:
            return journal.get_fact(fact)

    def set_fact[T: BaseModel](self, fact: Fact[T], value: T) -> None:
        with self.open_journal() as journal:
            journal.set_fact(fact, value)

    def require_fact[T: BaseModel](self, fact: Fact[T]) -> T:
        if (value := self.get_fact(fact)) is None:
            raise RunError(f"The run in {self.path} has no {fact.name} yet. Use `goant resume`.")
        return value

    @property
    def origin(self) -> Origin:
        return self.require_fact(ORIGIN)

    @property
    def settings(self) -> RunSettings:
        with self.open_journal() as journal:
            return journal.get_settings()

    @property
    def data(self) -> DataRecord | None:
        """None until the run has read its data and fitted q*."""
        return self.get_fact(DATA)

    @property
    def fingerprint(self) -> Fingerprint | None:
        return self.get_fact(FINGERPRINT)

    @property
    def snapshot(self) -> SearchSnapshot:
        return self.get_fact(SNAPSHOT) or SearchSnapshot()

    @property
    def factors(self) -> list[TrialRecord]:
        """The locked trials, best first."""
        with self.open_journal() as journal:
            return [journal.get_trial(number) for number in self.snapshot.factors]

    @property
    def opening_count(self) -> int:
        with self.open_journal() as journal:
            return len(journal.list_openings())

    @property
    def data_paths(self) -> list[Path]:
        """The current paths of the data."""
        return [self.locate_input(name) for name in self.origin.data]

    @property
    def input_paths(self) -> list[Path]:
        """The current paths of the data, side tables, intraday data and library values."""
        settings = self.settings
        names = [name for setting in PATH_SETTINGS for name in getattr(settings, setting)]
        return [*self.data_paths, *map(self.locate_input, names)]

    def locate_input(self, recorded_path: str, moved_data: Path | None = None) -> Path:
        """Return `recorded_path` or, if it is missing, the path that it has moved to.

        An input is searched at its original position relative to the run directory, and then
        relative to `moved_data`, the new path of the first data file.
        """
        path = self.path / recorded_path
        if path.exists():
            return path
        origin = self.origin
        moves = [(origin.parent_directory, self.path.resolve().parent)]
        if moved_data is not None:
            moves.append((str((self.path / origin.data[0]).parent), moved_data.resolve().parent))
        candidates = (Path(new, os.path.relpath(path, old)).resolve() for old, new in moves if old)
        return next(filter(Path.exists, candidates), path)

    @property
    def state(self) -> State:
        """The only source of a run's status."""
        state = self.require_fact(STATE)
        if state.status is not Status.RUNNING:
            return state
        try:
            with FileLock(self.path / LOCK_NAME, timeout=0):
                state = self.require_fact(STATE)
        except Timeout, PermissionError:
            return state
        # No process holds the lock, so the process of a run that is marked as running has died.
        has_died = state.status is Status.RUNNING
        return state.model_copy(update={"status": Status.INTERRUPTED}) if has_died else state

    def set_status(self, status: Status, error: str | None = None) -> None:
        self.set_fact(STATE, State(status=status, changed_at=datetime.now(UTC), error=error))

    def require_finished(self) -> None:
        status = self.state.status
        if status is not Status.FINISHED:
            raise RunError(
                f"The run in {self.path} is {status}, so its factors are not locked yet. "
                f"`goant resume {self.path}` finishes it."
            )

    def lock_exclusively(self) -> AbstractContextManager[None]:
        """Hold the run's lock, or raise `RunError` if another process holds it."""
        return _acquire_lock(self.path)


@contextmanager
def _acquire_lock(run_path: Path) -> Iterator[None]:
    # The timeout exceeds the time for which `RunDirectory.state` holds the lock.
    lock = FileLock(run_path / LOCK_NAME, timeout=1)
    try:
        lock.acquire()
    except Timeout:
        raise RunError(f"Another process is working on the run in {run_path}.") from None
    try:
        yield
    finally:
        lock.release()
