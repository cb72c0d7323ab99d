"""The in-memory run queue. A run's status is stored only in its directory."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from goant.api.serving import InputOverrides, RunDirectory, Status, track_execution
from goant.errors import RunError
from goant.server.errors import RequestError
from goant.server.run_worker import CANCEL_MARKER_NAME, RunWorker, ShutdownInterrupt

ACTIVE_STATUSES = (Status.QUEUED, Status.RUNNING)
_POLL_INTERVAL_SECONDS = 1.0
_logger = logging.getLogger(__name__)

type _QueueEntry = tuple[RunDirectory, InputOverrides]


class Scheduler:
    """Assigns runs in FIFO order to the idle worker of lowest index, whose caches are warmest.

    Args:
        workers: One for each concurrent run.
        max_queued: The maximum number of waiting runs.
        validate_run: Called before each execution. Its exception fails the run.
        stopping: When it is set, the workers stop.
    """

    def __init__(
        self,
        workers: Sequence[RunWorker],
        max_queued: int,
        validate_run: Callable[[RunDirectory, InputOverrides], object],
        stopping: threading.Event,
    ) -> None:
        self._workers = workers
        self._max_queued = max_queued
        self._validate_run = validate_run
        self._stopping = stopping
        self._condition = threading.Condition()
        self._queue: dict[str, _QueueEntry] = {}
        self._runs_by_worker: dict[int, RunDirectory] = {}
        self._threads: list[threading.Thread] = []

    @property
    def is_ready(self) -> bool:
        return not self._stopping.is_set() and any(worker.is_connected for worker in self._workers)

    def start(self) -> None:
        """Connect the first worker to Ray, then start executing runs."""
        self._workers[0].connect()
        for worker in self._workers:
            thread = threading.Thread(target=self._run_worker_loop, args=[worker])
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        """Stop the workers. Their runs become `interrupted`, and the next server resumes them."""
        self._stopping.set()
        with self._condition:
            self._condition.notify_all()
        for thread in self._threads:
            thread.join()
        for worker in self._workers:
            worker.close()

    @contextmanager
    def lock_queue(self) -> Iterator[None]:
        """Make a block of calls atomic.

        A run's final status is visible just before its worker releases it, so wait for that.
        """
        with self._condition:
            self._condition.wait_for(
                lambda: not any(map(_has_ended, self._runs_by_worker.values()))
            )
            yield

    def has_run(self, directory: RunDirectory) -> bool:
        """Return whether the run is in the queue or has a worker. Requires `lock_queue`."""
        return directory.path.name in self._queue or self._has_worker(directory)

    def check_queue_capacity(self) -> None:
        """Raise a 429 error if the queue is full. Requires `lock_queue`."""
        if len(self._queue) + len(self._runs_by_worker) >= self._max_queued + len(self._workers):
            raise RequestError(429, f"The queue is full: {self._max_queued} runs are waiting.")

    def enqueue_run(self, directory: RunDirectory, overrides: InputOverrides) -> None:
        with self._condition:
            if directory.state.status is not Status.QUEUED:
                directory.set_status(Status.QUEUED)
            self._queue[directory.path.name] = directory, overrides
            self._condition.notify_all()

    def resume_run(self, directory: RunDirectory, overrides: InputOverrides) -> None:
        with self.lock_queue():
            if self.has_run(directory):
                return
            status = directory.state.status
            if status in (Status.FINISHED, Status.RUNNING):
                raise RunError(f"Cannot resume a run whose status is {status}.")
            self.check_queue_capacity()
            (directory.path / CANCEL_MARKER_NAME).unlink(missing_ok=True)
            self.enqueue_run(directory, overrides)

    def cancel_run(self, directory: RunDirectory) -> None:
        with self.lock_queue():
            if self._has_worker(directory):
                with suppress(FileExistsError):  # Its modification time starts the timeout.
                    (directory.path / CANCEL_MARKER_NAME).touch(exist_ok=False)
                return
            status = directory.state.status
            if status in (Status.FINISHED, Status.FAILED):
                raise RunError(f"Cannot cancel a run whose status is {status}.")
            if status is Status.RUNNING:
                raise RunError("Another process is executing the run. Stop that process.")
            directory.set_status(Status.CANCELLED)
            self._queue.pop(directory.path.name, None)

    def _has_worker(self, directory: RunDirectory) -> bool:
        return any(run.path == directory.path for run in self._runs_by_worker.values())

    def _run_worker_loop(self, worker: RunWorker) -> None:
        while not self._stopping.is_set():
            if entry := self._dequeue_run(worker):
                self._execute_run(worker, *entry)
            elif worker.index == 0 and not worker.is_connected and not self._stopping.is_set():
                worker.try_connect()

    def _dequeue_run(self, worker: RunWorker) -> _QueueEntry | None:
        with self._condition:
            is_next = all(index in self._runs_by_worker for index in range(worker.index))
            if not (self._queue and is_next):
                self._condition.wait(_POLL_INTERVAL_SECONDS)
                return None
            entry = self._queue.pop(next(iter(self._queue)))
            self._runs_by_worker[worker.index] = entry[0]
            self._condition.notify_all()
            return entry

    def _execute_run(
        self, worker: RunWorker, directory: RunDirectory, overrides: InputOverrides
    ) -> None:
        run_id, marker = directory.path.name, directory.path / CANCEL_MARKER_NAME
        _logger.info("Run %s started", run_id)
        try:
            with suppress(ShutdownInterrupt), track_execution(directory) as is_unfinished:
                if is_unfinished:
                    self._validate_run(directory, overrides)
                    worker.execute_run(directory.path, overrides)
            _logger.info("Run %s is %s", run_id, directory.state.status)
        except Exception as error:
            _logger.warning("Run %s failed: %s", run_id, error)
        with self._condition:
            with suppress(OSError):
                marker.unlink()
            del self._runs_by_worker[worker.index]
            self._condition.notify_all()


def _has_ended(directory: RunDirectory) -> bool:
    with suppress(RunError, OSError):
        return directory.state.status not in ACTIVE_STATUSES
    return False
