"""Child processes, which keep computation off the server's GIL and isolate crashes.

Each has its own `ProcessPoolExecutor`, because an executor fails all of its jobs when one of its
workers dies or is killed.
"""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import suppress
from functools import partial
from multiprocessing import connection, parent_process
from multiprocessing.context import SpawnContext, SpawnProcess
from queue import Empty, LifoQueue
from typing import Any

from goant.errors import GoAntError
from goant.server.errors import RequestError

NICENESS = 2  # Status requests get a core before any computation does.
POLL_INTERVAL_SECONDS = 0.1


class ProcessLostError(Exception):
    """The process died or was killed before it returned a result."""


class JobError(Exception):
    """A job raised an unexpected exception. Its traceback is in the server's log."""


class _RecordingContext(SpawnContext):
    """Records the executor's process, whose state the executor does not expose."""

    def Process(self, **kwargs: Any) -> SpawnProcess:  # type: ignore[override]
        self.process = SpawnProcess(**kwargs)
        return self.process


class WorkerProcess:
    """A process that is reused between calls, and exits when the server does, even on SIGKILL."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        context = _RecordingContext()
        self._executor = ProcessPoolExecutor(1, context, _initialize_process, (environment or {},))
        self._executor.submit(os.getpid)  # The first job starts the process.
        self._process = context.process

    @property
    def is_alive(self) -> bool:
        return not connection.wait([self._process.sentinel], timeout=0)

    def call[T](self, job: Callable[..., T], *args: Any, should_abort: Callable[[], bool]) -> T:
        """Return `job(*args)`, computed in the process.

        Raises:
            ProcessLostError: If the process dies, or is killed because `should_abort()` is true.
            GoAntError: If the job raises one.
            JobError: If the job raises any other exception.
        """
        try:
            future = self._executor.submit(_run_job, job, *args)
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                if should_abort() or not self.is_alive:
                    raise BrokenExecutor
            return future.result()
        except BrokenExecutor:
            self.close()
            code = self._process.exitcode or 0
            raise ProcessLostError(
                signal.strsignal(-code) if code < 0 else f"exit status {code}"
            ) from None

    def close(self) -> None:
        if self.is_alive and self._process.pid:
            with suppress(ProcessLookupError):  # The group has the job's own worker processes.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._executor.kill_workers()
        self._process.join()


class JobProcessPool:
    """Runs the jobs that requests wait for: evaluations, audits, holdouts and backtests.

    Args:
        process_count: The number of jobs that execute concurrently.
        max_pending: The maximum number of executing and waiting jobs.
        timeout_seconds: The maximum execution time of one job.
        stopping: When it is set, all jobs are aborted.
    """

    def __init__(
        self,
        process_count: int,
        max_pending: int,
        timeout_seconds: float,
        stopping: threading.Event,
    ) -> None:
        self.max_pending = max_pending
        self._process_count = process_count
        self._timeout_seconds = timeout_seconds
        self._stopping = stopping
        self.pending_count = 0
        self._lock = threading.Lock()
        # Last in, first out: another process starts only when the started ones are busy.
        self._idle_processes: LifoQueue[WorkerProcess | None] = LifoQueue()
        for _ in range(process_count):
            self._idle_processes.put(None)

    def call[T](self, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Return `job(*args, **kwargs)`, computed in a child process.

        Raises:
            RequestError: 429 if the pool is full, 422 on timeout, 503 if the process dies.
        """
        return self.call_cancellable(partial(job, *args, **kwargs), threading.Event(), lambda: None)

    def call_cancellable[T](
        self, job: Callable[[], T], cancelled: threading.Event, on_start: Callable[[], None]
    ) -> T:
        """Like `call`, but abort once `cancelled` is set. Call `on_start` after queueing."""
        with self._lock:
            if self.pending_count >= self.max_pending:
                raise RequestError(429, f"{self.max_pending} jobs are pending. Retry later.")
            self.pending_count += 1
        try:
            while not cancelled.is_set():
                with suppress(Empty):
                    process = self._idle_processes.get(timeout=POLL_INTERVAL_SECONDS)
                    return self._call_process(process, job, cancelled, on_start)
            raise RequestError(409, "The job was cancelled.")
        finally:
            with self._lock:
                self.pending_count -= 1

    def _call_process[T](
        self,
        process: WorkerProcess | None,
        job: Callable[[], T],
        cancelled: threading.Event,
        on_start: Callable[[], None],
    ) -> T:
        deadline = time.monotonic() + self._timeout_seconds

        def should_abort() -> bool:
            return self._stopping.is_set() or cancelled.is_set() or time.monotonic() > deadline

        try:
            if self._stopping.is_set():
                raise ProcessLostError("the server is stopping")
            on_start()
            if process is None or not process.is_alive:
                process = WorkerProcess()
            return process.call(job, should_abort=should_abort)
        except ProcessLostError as error:
            if time.monotonic() > deadline:
                message = f"The job exceeded the timeout of {self._timeout_seconds} s."
                raise RequestError(422, message) from None
            raise RequestError(503, f"The job's process exited ({error}). Retry.") from None
        finally:
            self._idle_processes.put(process)

    def close(self) -> None:
        self._stopping.set()
        for process in [self._idle_processes.get() for _ in range(self._process_count)]:
            if process is not None:
                process.close()
            self._idle_processes.put(None)


def _initialize_process(environment: Mapping[str, str]) -> None:
    os.setpgid(0, 0)  # Ctrl-C must reach only the server, which then stops its children.
    os.nice(NICENESS)
    os.environ.update(environment)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
    os.killpg(0, signal.SIGKILL)


def _run_job[T](job: Callable[..., T], *args: Any) -> T:
    """Call `job`, and convert its exception to a type that the server can unpickle."""
    try:
        return job(*args)
    except GoAntError as error:
        base = next(cls for cls in type(error).__mro__ if cls.__module__ == GoAntError.__module__)
        raise base(str(error)) from None
    except Exception as error:
        traceback.print_exc()
        raise JobError(repr(error)) from None
    except BaseException:
        os._exit(1)  # The executor would re-raise SystemExit in the server.
