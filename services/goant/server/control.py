"""The control plane: the server's state, and the operations that the routes call."""

import json
import logging
import math
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from goant.api import serving
from goant.api.reporting import add_missing_data_warning, serialize_report
from goant.api.serving import PATH_SETTINGS, InputOverrides, RunDirectory, Status, Submission
from goant.api.settings import MODEL_FREE_ALLOCATORS
from goant.errors import DataError, RunError, SettingsError
from goant.server import jobs
from goant.server.background.runner import JobRunner
from goant.server.background.store import JobStore
from goant.server.configuration import Configuration
from goant.server.datasets import DataDirectory
from goant.server.errors import RequestError, attribute_errors_to_field
from goant.server.libraries import resolve_library
from goant.server.processes import JobProcessPool
from goant.server.ray_supervisor import RaySupervisor
from goant.server.report_cache import ReportCache
from goant.server.requests import MODEL_ALLOCATOR, InputsRequest, ScoringRequest
from goant.server.responses import RunSummary
from goant.server.run_worker import RunWorker
from goant.server.runs import RunStore
from goant.server.scheduler import Scheduler
from goant.server.upload_usage import iter_input_users
from goant.server.uploads import VERSION_PATTERN
from goant.storage.atomic import TEMPORARY_PREFIX

_JOB_PROCESS_COUNT = 2
_TEMPORARY_LIFETIME_SECONDS = 600  # Another process may still be writing to a newer directory.
_logger = logging.getLogger(__name__)


class ControlPlane:
    def __init__(self, configuration: Configuration) -> None:
        limits = configuration.limits
        self.configuration = configuration
        self.stopping = stopping = threading.Event()
        self.data = DataDirectory(configuration.data)
        self.runs = RunStore(configuration.runs)
        self.ray = RaySupervisor(configuration, stopping)
        self.job_pool = JobProcessPool(
            _JOB_PROCESS_COUNT, limits.waiting_jobs, limits.job_seconds, stopping
        )
        # A separate pool, so that a submission never waits for a long job.
        self.preparation_pool = JobProcessPool(
            1, limits.running + limits.queued, limits.job_seconds, stopping
        )
        # Another for searches, which their budgets limit instead of a timeout.
        self.search_pool = JobProcessPool(1, limits.waiting_jobs, math.inf, stopping)
        self.jobs = JobRunner(
            JobStore(self.runs.root),
            limits.waiting_jobs,
            self.redact_paths,
            self.remove_unused_uploads,
            stopping,
        )
        workers = [
            RunWorker(index, configuration, self.ray, stopping) for index in range(limits.running)
        ]
        self.scheduler = Scheduler(workers, limits.queued, self.check_run_inputs, stopping)
        self.submissions_by_key: dict[str, tuple[str, str]] = {}
        self._report_cache = ReportCache(self._build_run_report)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Lock the runs directory and requeue its unfinished runs. On exit, stop all processes."""
        self.runs.root.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.runs.root / ".server.lock", timeout=2))
            except Timeout:
                raise SettingsError(f"Another server is using {self.runs.root}.") from None
            pools = self.job_pool, self.preparation_pool, self.search_pool
            for component in (self.ray, *pools, self.scheduler):
                stack.enter_context(closing(component))
            self._remove_temporary_directories()
            self._recover_runs()
            yield

    def record_submission(self, directory: RunDirectory, submission: Submission) -> None:
        if submission.key is not None:
            self.submissions_by_key[submission.key] = directory.path.name, submission.request

    def delete_run(self, directory: RunDirectory) -> None:
        """Delete a run and its jobs. Raises `RunError` if it or one of them is active."""
        run_id = directory.path.name
        with self.jobs.lock, self.scheduler.lock_queue():
            if self.scheduler.has_run(directory):
                raise RunError(f"The run is {directory.state.status}. Cancel it first.")
            for job in self.jobs.list_active_jobs():
                if job.run == run_id:
                    raise RunError(f"The run's {job.kind} job is {job.status}. Cancel it first.")
            deleted_path = self.runs.mark_run_deleted(directory)
            self.submissions_by_key = {
                key: value for key, value in self.submissions_by_key.items() if value[0] != run_id
            }
        shutil.rmtree(deleted_path, ignore_errors=True)
        for job in self.jobs.list_jobs():
            if job.run == run_id:
                self.jobs.delete_job(job)
        self.remove_unused_uploads()

    def remove_unused_uploads(self) -> None:
        """Remove the replaced and deleted uploads that no run or library reads.

        A pending job's inputs are unknown, so the removal is then left to a later call.
        """
        versions = self.data.uploads.list_retired_versions()
        pools = self.job_pool, self.preparation_pool, self.search_pool
        if not versions or self.jobs.list_active_jobs() or any(p.pending_count for p in pools):
            return
        inputs = [user.paths for user in iter_input_users(self.runs)]
        if None not in inputs:
            used_paths = {path for paths in inputs for path in paths or ()}
            self.data.uploads.remove_retired_versions(versions, used_paths)

    def require_opening_count(self, directory: RunDirectory, expected_count: int | None) -> None:
        """Raise a 409 error if the holdout has openings that a client does not know of."""
        if expected_count is None:
            return
        active_jobs = self.jobs.list_active_jobs()
        is_opening = any(j.run == directory.path.name and j.opens_holdout for j in active_jobs)
        if is_opening or directory.opening_count != expected_count:
            message = "Another request has opened the holdout, so this one did not open it again."
            raise RequestError(409, message, "openings")

    def bind_scoring[T](
        self, job: Callable[..., T], request: ScoringRequest, **options: Any
    ) -> partial[T]:
        """Bind to `job` the data, the library and the settings of `request`, and `options`."""
        data = self.data.resolve_names(request.data)
        settings = request.resolve_settings(self.data)
        library = self.add_library_formulas(request, settings) or None
        return partial(job, data, library=library, dialect=request.dialect, **options, **settings)

    def bind_evaluation[T](self, job: Callable[..., T], request: Any) -> partial[T]:
        """Bind to `job` the arguments of `goant.api.evaluate`, from a request with `formulas`."""
        formula_count = sum(bool(line.strip()) for line in request.formulas)
        if formula_count > (max_formulas := self.configuration.limits.formulas):
            raise RequestError(422, f"This server's limit is {max_formulas:,}.", "formulas")
        options = {"formulas": request.formulas, "runs_directory": self.runs.root}
        return self.bind_scoring(job, request, **options)

    def call_evaluation_job[T](self, job: Callable[..., T], request: ScoringRequest) -> T:
        call = self.bind_evaluation(job, request)
        with attribute_errors_to_field("library", call.keywords["library"] or ()):
            return self.job_pool.call(call)

    def get_run_summary(self, directory: RunDirectory) -> RunSummary:
        return self._redact_error(self.runs.get_summary(directory))

    def list_run_summaries(self) -> list[RunSummary]:
        return list(map(self._redact_error, self.runs.list_summaries()))

    def get_run_detail(self, directory: RunDirectory) -> dict[str, Any]:
        # The status is read first, so that a `finished` run always has its final results.
        summary = self.get_run_summary(directory)
        detail = self.runs.get_detail(directory, is_running=summary.status is Status.RUNNING)
        settings = detail["settings"] | {
            name: list(map(self.redact_paths, detail["settings"][name])) for name in PATH_SETTINGS
        }
        if settings["queen"] not in MODEL_FREE_ALLOCATORS:
            settings["queen"] = MODEL_ALLOCATOR
        overrides = {"status": summary.status, "error": summary.error, "settings": settings}
        overrides["has_holdout_result"] = directory.get_fact(serving.HOLDOUT) is not None
        retired_paths = filter(self.data.uploads.is_retired, directory.input_paths)
        overrides["retired_inputs"] = [path.name for path in retired_paths]
        return summary.model_dump(by_alias=True) | detail | overrides

    def get_run_report(self, directory: RunDirectory, request: InputsRequest) -> str:
        """Return the report's data as JSON. It is cached until the run or its data changes."""
        summary = self.get_run_summary(directory)
        title, overrides = summary.name or summary.id, request.resolve_overrides(self.data)
        try:
            paths = self.check_run_inputs(directory, overrides)
        except DataError as error:
            report_data = json.loads(self._build_run_report(directory.path, title, sheets=0))
            return serialize_report(add_missing_data_warning(report_data, error))
        if overrides:
            return self._build_run_report(directory.path, title, **overrides)
        modification_times = [path.stat().st_mtime_ns for path in paths]
        *verdict_inputs, usage = serving.get_verdict_inputs(directory)
        version = repr((summary, verdict_inputs, modification_times, directory.opening_count > 0))
        usage_text = self.redact_paths(str(usage))
        return self._report_cache.get_report(directory.path, title, version, usage_text)

    def require_finished_run(self, directory: RunDirectory) -> None:
        status = self.runs.get_summary(directory).status
        if status is not Status.FINISHED:
            raise RunError(f"The run is {status}, so its factors are not locked yet.")

    def resolve_run_inputs(self, directory: RunDirectory, request: InputsRequest) -> InputOverrides:
        """Return the request's overrides, after `check_run_inputs`."""
        overrides = request.resolve_overrides(self.data)
        self.check_run_inputs(directory, overrides)
        return overrides

    def check_run_inputs(self, directory: RunDirectory, overrides: InputOverrides) -> list[Path]:
        """Return the files that the run reads, given `overrides`.

        Call it before each read, since a file can be replaced by a link after its submission.

        Raises:
            DataError: If one is missing, or outside both the data and the run directory.
        """
        paths = serving.list_input_paths(directory, **overrides)
        run_files = DataDirectory(directory.path)
        for path in paths:
            if not (self.data.contains_path(path) or run_files.contains_path(path)):
                raise DataError(
                    f"The run's input {path.name} is not in the server's data directory. If it "
                    "was renamed, set `data`, `joins` or `intraday` to its new name."
                )
        return paths

    def redact_paths(self, text: str) -> str:
        """Remove the server's directories and the model server's URL from `text`."""
        for root in sorted((self.data.root, self.runs.root), reverse=True):
            text = text.replace(f"{root}/", "")
        text = re.sub(f"{VERSION_PATTERN.pattern}/", "", text)
        if "://" in self.configuration.queen:
            text = text.replace(self.configuration.queen.rstrip("/"), "the model server")
        return text

    def add_library_formulas(self, request: ScoringRequest, settings: dict[str, Any]) -> list[Path]:
        """Add the library's inline formulas to `settings`, and return its other sources."""
        formulas, sources = resolve_library(request, self.data, self.runs)
        if formulas:
            formulas = [*settings.get("library_formulas", ()), *formulas]
            settings["library_formulas"] = list(dict.fromkeys(formulas))
        return sources

    def _build_run_report(self, path: Path, title: str, **options: Any) -> str:
        return self.redact_paths(self.job_pool.call(jobs.report_run, path, title=title, **options))

    def _redact_error(self, summary: RunSummary) -> RunSummary:
        if summary.error is None:
            return summary
        return summary.model_copy(update={"error": self.redact_paths(summary.error)})

    def _remove_temporary_directories(self) -> None:
        """Remove what a killed server left of uploads, new runs and deleted runs."""
        for root in (self.data.root, self.runs.root):
            for path in root.glob(f"{TEMPORARY_PREFIX}*"):
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > _TEMPORARY_LIFETIME_SECONDS:
                        shutil.rmtree(path)

    def _recover_runs(self) -> None:
        for summary in reversed(self.runs.list_summaries()):
            directory = self.runs.get_directory(summary.id)
            if submission := directory.get_fact(serving.SUBMISSION):
                self.record_submission(directory, submission)
            status = summary.status
            if status is Status.QUEUED or (submission and status is Status.INTERRUPTED):
                try:
                    self.scheduler.enqueue_run(directory, {})
                    _logger.info("Run %s was %s, and is queued again", summary.id, status)
                except RunError as error:
                    _logger.warning("Cannot requeue run %s: %s", summary.id, error)
