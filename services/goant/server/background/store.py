"""The stored form of background jobs: one directory each, under the runs directory."""

import json
import logging
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from goant.api.serving import Status
from goant.storage.atomic import write_text_atomically

COMPARISON_PREFIX = "comparison"
_JOBS_NAME = ".jobs"
_RECORD_NAME = "job.json"
_PROGRESS_NAME = "progress.json"
_PROGRESS_INTERVAL_SECONDS = 0.2
_logger = logging.getLogger(__name__)


class JobProgress(BaseModel):
    done: int
    total: int


class JobSummary(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    kind: str = Field(examples=["backtest"])
    run: str | None = None
    library: str | None = None
    status: Status = Status.QUEUED
    error: str | None = None
    field: str | None = Field(None, description="The request field that caused `error`.")
    created_at: datetime
    opens_holdout: bool = False
    progress: JobProgress | None = None
    files: tuple[str, ...] = Field((), description="The names of the files that it wrote.")


class Job(JobSummary):
    request: dict[str, Any]
    key_hash: str | None = Field(None, description="The SHA-256 of its Idempotency-Key.")

    @property
    def comparison_id(self) -> str:
        """The id of the job that created this job's comparison directory, if it has one."""
        return self.request.get("extend") or self.id


@dataclass
class JobOutput:
    """Where a job's function writes its files and progress, from a child process."""

    directory: Path
    _next_progress_time: float = 0.0

    @property
    def files_directory(self) -> Path:
        return self.directory / "files"

    @property
    def result_path(self) -> Path:
        return self.directory / "result.json"

    def get_work_path(self, prefix: str, job_id: str | None = None) -> Path:
        """Return a path in the runs directory, so that a run there shares the server's ledger."""
        return self.directory.parents[1] / f"{prefix}-{job_id or self.directory.name}"

    def write_progress(self, done: int, total: int) -> None:
        if time.monotonic() >= self._next_progress_time or done == total:
            self._next_progress_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
            progress = json.dumps({"done": done, "total": total})
            write_text_atomically(self.directory / _PROGRESS_NAME, progress)

    def read_progress(self) -> JobProgress | None:
        with suppress(FileNotFoundError):
            return JobProgress.model_validate_json((self.directory / _PROGRESS_NAME).read_bytes())
        return None

    def clear_files(self) -> None:
        """Remove the files and the progress of an earlier attempt."""
        (self.directory / _PROGRESS_NAME).unlink(missing_ok=True)
        shutil.rmtree(self.files_directory, ignore_errors=True)
        self.files_directory.mkdir()


class JobStore:
    def __init__(self, runs_root: Path) -> None:
        self._root = runs_root / _JOBS_NAME

    def get_output(self, job_id: str) -> JobOutput:
        return JobOutput(self._root / job_id)

    def get_comparison_path(self, comparison_id: str) -> Path:
        return self.get_output(comparison_id).get_work_path(COMPARISON_PREFIX)

    def read_jobs(self) -> list[Job]:
        """Return every readable job, oldest first."""
        jobs = []
        for path in self._root.glob(f"*/{_RECORD_NAME}"):
            try:
                jobs.append(Job.model_validate_json(path.read_bytes()))
            except (OSError, ValueError) as error:
                _logger.warning("Cannot read the job %s: %s", path.parent.name, error)
        return sorted(jobs, key=lambda job: job.created_at)

    def write_job(self, job: Job) -> None:
        directory = self._root / job.id
        directory.mkdir(parents=True, exist_ok=True)
        write_text_atomically(directory / _RECORD_NAME, job.model_dump_json())

    def remove_job(self, job: Job, other_jobs: Iterable[Job]) -> None:
        """Remove the job's directory, and its comparison unless one of `other_jobs` shares it.

        A run that the job created is kept.
        """
        directory = self.get_output(job.id).directory
        (directory / _RECORD_NAME).unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)
        if all(other.comparison_id != job.comparison_id for other in other_jobs):
            shutil.rmtree(self.get_comparison_path(job.comparison_id), ignore_errors=True)
