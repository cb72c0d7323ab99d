"""Executes background jobs, each in a thread that waits for a process of a `JobProcessPool`."""

import json
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException

from goant.api.serving import Status
from goant.errors import GoAntError, RunError
from goant.server.background.store import Job, JobOutput, JobStore
from goant.server.errors import RequestError, convert_to_http_error
from goant.server.processes import JobProcessPool
from goant.storage.atomic import write_text_atomically

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobCall:
    """A validated job. `function` takes the keyword `output`, and returns JSON values or text."""

    function: Callable[..., Any]
    pool: JobProcessPool


class JobRunner:
    """Holds every job's record in memory, and writes each change to `store`.

    Args:
        max_active: The maximum number of queued and running jobs.
        redact_paths: Applied to each result and error before it is stored.
        on_job_end: Called after each execution.
        stopping: When it is set, active jobs keep their stored status for the next server.
    """

    def __init__(
        self,
        store: JobStore,
        max_active: int,
        redact_paths: Callable[[str], str],
        on_job_end: Callable[[], None],
        stopping: threading.Event,
    ) -> None:
        self.store = store
        self.lock = threading.RLock()
        self._max_active = max_active
        self._redact_paths = redact_paths
        self._on_job_end = on_job_end
        self._stopping = stopping
        self._jobs: dict[str, Job] = {}
        self._cancel_events: dict[str, threading.Event] = {}

    def recover_jobs(self, prepare_job: Callable[[Job], JobCall]) -> None:
        """Load the stored jobs, and restart the active ones that open no holdout."""
        self._jobs = {job.id: job for job in self.store.read_jobs()}
        for job in list(self._jobs.values()):
            if job.status not in (Status.QUEUED, Status.RUNNING):
                continue
            if job.opens_holdout:
                self._update_job(job.id, status=Status.INTERRUPTED)
                continue
            try:
                self.start_job(job, prepare_job(job))
            except Exception as error:
                self._update_job(job.id, **self._describe_failure(error))

    def list_jobs(self) -> list[Job]:
        """Return the jobs, newest first, without their progress."""
        with self.lock:
            return list(reversed(self._jobs.values()))

    def list_active_jobs(self) -> list[Job]:
        with self.lock:
            return [self._jobs[job_id] for job_id in self._cancel_events]

    def get_job(self, job_id: str) -> Job:
        """Return the job with its progress, or raise a 404 error."""
        if (job := self._jobs.get(job_id)) is None:
            raise RequestError(404, f"There is no job '{job_id}'.", "job_id")
        if job.status is not Status.RUNNING:
            return job
        return job.model_copy(update={"progress": self.store.get_output(job_id).read_progress()})

    def start_job(self, job: Job, call: JobCall) -> Job:
        """Queue a new job, or one that has ended without a result."""
        with self.lock:
            if (
                job.id in self._cancel_events
                or self._jobs.get(job.id, job).status is Status.FINISHED
            ):
                raise RunError(f"Cannot resume a job that is {self._jobs[job.id].status}.")
            if len(self._cancel_events) >= self._max_active:
                raise RequestError(429, f"{self._max_active} jobs are pending. Retry later.")
            job = job.model_copy(update={"status": Status.QUEUED, "error": None, "field": None})
            self.store.write_job(job)
            self._jobs[job.id] = job
            self._cancel_events[job.id] = cancelled = threading.Event()
        threading.Thread(target=self._execute_job, args=[job.id, call, cancelled]).start()
        return job

    def cancel_job(self, job_id: str) -> None:
        """Kill the job's process. Cancelling a job that has ended does nothing."""
        if cancelled := self._cancel_events.get(job_id):
            cancelled.set()

    def delete_job(self, job: Job) -> None:
        with self.lock:
            if job.id in self._cancel_events:
                raise RunError(f"The job is {job.status}. Cancel it first.")
            self._jobs.pop(job.id, None)
        self.store.remove_job(job, self.list_jobs())

    def _execute_job(self, job_id: str, call: JobCall, cancelled: threading.Event) -> None:
        output = self.store.get_output(job_id)
        try:
            changes = self._compute_result(job_id, call, output, cancelled)
        except Exception as error:
            if self._stopping.is_set() and not cancelled.is_set():
                return
            is_cancelled = cancelled.is_set()
            changes = (
                {"status": Status.CANCELLED} if is_cancelled else self._describe_failure(error)
            )
        with self.lock:
            del self._cancel_events[job_id]
            self._update_job(job_id, **changes)
        self._on_job_end()

    def _compute_result(
        self, job_id: str, call: JobCall, output: JobOutput, cancelled: threading.Event
    ) -> dict[str, Any]:
        output.clear_files()
        result = call.pool.call_cancellable(
            partial(call.function, output=output),
            cancelled,
            on_start=lambda: self._update_job(job_id, status=Status.RUNNING),
        )
        if not isinstance(result, str):
            # A number that is not finite becomes null, as in every other response.
            values = json.loads(json.dumps(result), parse_constant=lambda _: None)
            result = json.dumps(values, ensure_ascii=False)
        write_text_atomically(output.result_path, self._redact_paths(result))
        names = sorted(path.name for path in output.files_directory.iterdir())
        return {"status": Status.FINISHED, "files": tuple(names)}

    def _describe_failure(self, error: Exception) -> dict[str, Any]:
        if not isinstance(error, GoAntError | HTTPException):
            _logger.error("A job failed", exc_info=error)
            return {"status": Status.FAILED, "error": "Internal error. See the server's log."}
        http_error = convert_to_http_error(error)
        field = getattr(http_error, "field", None)
        message = self._redact_paths(http_error.detail.removeprefix(f"{field}: "))
        return {"status": Status.FAILED, "error": message, "field": field}

    def _update_job(self, job_id: str, **changes: Any) -> None:
        with self.lock:
            self._jobs[job_id] = job = self._jobs[job_id].model_copy(update=changes)
            self.store.write_job(job)
