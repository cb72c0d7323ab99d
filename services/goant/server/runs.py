"""The runs directory: creates, finds, reads and deletes the runs in it."""

import json
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from goant.api import serving
from goant.api.run import open_run
from goant.api.serving import RunDirectory, Status, Submission
from goant.api.settings import RunSettings, WalkForwardSettings
from goant.api.walking_forward import WALK_FORWARD
from goant.errors import RunError
from goant.server.errors import RequestError
from goant.server.responses import RunSummary
from goant.storage.atomic import TEMPORARY_PREFIX, write_atomically
from goant.storage.names import JOURNAL_NAME, LIBRARY_NAME

_LIBRARIES_NAME = "libraries"
_REQUEST_NAME = ".request.json"
_LIBRARY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MTIME_RESOLUTION_SECONDS = 2
_MIN_CACHED_READ_SECONDS = 0.02
_CACHE_LIFETIME_PER_READ_SECOND = 20

type _JournalVersion = tuple[int, int, int]


def create_id() -> str:
    """Return a unique id for a run or a job, which sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


class RunStore:
    """A run's id is its directory's name, so runs that `goant mine` created are served too."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._live_details: dict[str, tuple[float, dict[str, Any]]] = {}

    def has_run(self, run_id: str) -> bool:
        path = self.root / run_id
        is_valid = run_id.isprintable() and not run_id.startswith(".") and "/" not in run_id
        return is_valid and (path / JOURNAL_NAME).is_file() and not path.is_symlink()

    def get_directory(self, run_id: str, field: str = "id") -> RunDirectory:
        """Raise a 404 error for an unknown `id`, or a 422 error for any other `field`."""
        if not self.has_run(run_id):
            raise RequestError(404 if field == "id" else 422, f"There is no run '{run_id}'.", field)
        return RunDirectory(self.root / run_id)

    def find_library_path(self, name: str) -> Path | None:
        """Return the path of the library `name`, which may not exist, or None if it is invalid."""
        path = self.root / _LIBRARIES_NAME / name
        return path if _LIBRARY_NAME.fullmatch(name) and not path.is_symlink() else None

    def get_library_path(self, name: str) -> Path:
        """Like `find_library_path`, but raise a 422 error for an invalid name."""
        if (path := self.find_library_path(name)) is None:
            raise RequestError(
                422,
                "Use up to 100 letters, digits, '_', '-' and '.', starting with a letter or digit.",
                "name",
            )
        return path

    def require_library(self, name: str) -> None:
        if not self.has_library(name):
            raise RequestError(404, f"There is no library '{name}'.", "name")

    def has_library(self, name: str) -> bool:
        path = self.find_library_path(name)
        return path is not None and (path / LIBRARY_NAME).is_file()

    def list_library_names(self) -> list[str]:
        names = (path.name for path in self.root.glob(f"{_LIBRARIES_NAME}/*"))
        return sorted(filter(self.has_library, names))

    def list_summaries(self) -> list[RunSummary]:
        """Return every readable run, newest first."""
        summaries = []
        for path in self.root.iterdir():
            if self.has_run(path.name):
                with suppress(RunError, OSError):
                    summaries.append(self.get_summary(RunDirectory(path)))
        return sorted(summaries, key=lambda summary: summary.created_at, reverse=True)

    def get_summary(self, directory: RunDirectory) -> RunSummary:
        if version := _get_journal_version(directory.path):
            summary = _read_cached_summary(directory.path, version)
            if summary.status is not Status.RUNNING:  # `running` also depends on the lock file.
                return summary
        return RunSummary.model_validate(serving.read_run_summary(directory))

    def get_detail(self, directory: RunDirectory, *, is_running: bool) -> dict[str, Any]:
        """Return the output of `goant show --json`, without the trials.

        Reading a long run is slow. A running run's result is cached for a time proportional to
        that cost, and any other's until its journal changes.
        """
        run_id = directory.path.name
        if not is_running:
            self._live_details.pop(run_id, None)
            if version := _get_journal_version(directory.path):
                return _read_cached_detail(directory.path, version)
        expiry_time, detail = self._live_details.get(run_id, (0.0, {}))
        if time.monotonic() < expiry_time:
            return detail
        start_time = time.thread_time()
        detail = open_run(directory.path).summary(trials=False)
        read_seconds = time.thread_time() - start_time
        if is_running and read_seconds > _MIN_CACHED_READ_SECONDS:
            expiry_time = time.monotonic() + _CACHE_LIFETIME_PER_READ_SECOND * read_seconds
            self._live_details[run_id] = expiry_time, detail
        return detail

    def create_run(
        self,
        data: Sequence[Path],
        settings: RunSettings,
        submission: Submission,
        schedule: WalkForwardSettings | None = None,
        request_json: str | None = None,
    ) -> RunDirectory:
        """Create a queued run atomically. With a `schedule`, it is a walk-forward."""
        path = self.root / create_id()
        with write_atomically(path) as temporary_path:
            directory = serving.create_run(data, temporary_path, settings)
            directory.set_fact(serving.SUBMISSION, submission)
            if schedule:
                directory.set_fact(WALK_FORWARD, schedule)
            if request_json:
                (temporary_path / _REQUEST_NAME).write_text(request_json, "utf-8")
        return RunDirectory(path)

    def read_request(self, directory: RunDirectory) -> dict[str, Any] | None:
        """Return the body that created the run, or None if there is no record of one."""
        with suppress(OSError, ValueError):
            return json.loads((directory.path / _REQUEST_NAME).read_bytes())
        return None

    def mark_run_deleted(self, directory: RunDirectory) -> Path:
        """Rename the run to a hidden temporary path, which the caller removes."""
        self._live_details.pop(directory.path.name, None)
        with directory.lock_exclusively():
            return directory.path.rename(self.root / f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}")


def _get_journal_version(path: Path) -> _JournalVersion | None:
    """Return a value that changes with the journal, or None while it is being written."""
    with suppress(FileNotFoundError):
        if (path / f"{JOURNAL_NAME}-wal").stat().st_size:
            return None
    with suppress(FileNotFoundError):
        stat = (path / JOURNAL_NAME).stat()
        if time.time() - stat.st_mtime > _MTIME_RESOLUTION_SECONDS:
            return stat.st_ino, stat.st_mtime_ns, stat.st_size
    return None


@lru_cache(maxsize=20_000)
def _read_cached_summary(path: Path, version: _JournalVersion) -> RunSummary:
    return RunSummary.model_validate(serving.read_run_summary(RunDirectory(path)))


@lru_cache(maxsize=64)
def _read_cached_detail(path: Path, version: _JournalVersion) -> dict[str, Any]:
    return open_run(path).summary(trials=False)
