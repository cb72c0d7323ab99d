"""Executes one run at a time, in a child process that stays connected to Ray.

The server process holds the run's lock and writes its status. The child only searches, so the run
remains `running` while a crashed child is replaced.
"""

import logging
import os
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from goant.api.serving import CancelledError, InputOverrides, search_run
from goant.api.types import Progress
from goant.errors import GoAntError, RunError
from goant.server.configuration import Configuration
from goant.server.processes import JobError, ProcessLostError, WorkerProcess
from goant.server.ray_supervisor import RaySupervisor
from goant.server.yield_history import YieldRecorder

CANCEL_MARKER_NAME = ".cancel"
MAX_CRASHES = 4
_CONNECT_TIMEOUT_SECONDS = 120
_RECONNECT_INTERVAL_SECONDS = 3
_CANCEL_TIMEOUT_SECONDS = 5
_logger = logging.getLogger(__name__)
_process_lifetime = ExitStack()


class ShutdownInterrupt(BaseException):
    """The server is stopping. Like `KeyboardInterrupt`, it leaves a run `interrupted`."""


class RunWorker:
    def __init__(
        self,
        index: int,
        configuration: Configuration,
        ray: RaySupervisor,
        stopping: threading.Event,
    ) -> None:
        self.index = index
        self._thread_count = configuration.cpus
        self._max_evaluators = configuration.cpus if configuration.ray is None else None
        self._ray = ray
        self._stopping = stopping
        self._process: WorkerProcess | None = None
        self._address = ""

    @property
    def is_connected(self) -> bool:
        process = self._process
        return process is not None and process.is_alive and not self._ray.is_lost(self._address)

    def connect(self) -> None:
        """Start a new child process and connect it to Ray. Raises `GoAntError` on failure."""
        self.close()
        self._address, environment = self._ray.wait_for_address()
        process = WorkerProcess(environment)
        deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
        try:
            self._ray.dashboard_url = process.call(
                _connect_to_ray,
                self._address,
                self._max_evaluators or 0,
                should_abort=lambda: self._stopping.is_set() or time.monotonic() > deadline,
            )
        except BaseException as error:
            process.close()
            if isinstance(error, ProcessLostError | JobError):
                raise RunError(f"Cannot connect to Ray at {self._address}: {error}.") from None
            raise
        self._process = process

    def try_connect(self) -> None:
        """Like `connect`, but log a failure and wait for the retry interval."""
        try:
            self.connect()
        except GoAntError as error:
            if not self._stopping.is_set():
                _logger.warning("%s", error)
            self._stopping.wait(_RECONNECT_INTERVAL_SECONDS)

    def execute_run(self, path: Path, overrides: InputOverrides) -> None:
        """Complete the search of the run at `path`, replacing the child process if it crashes.

        Raises:
            CancelledError: If the run's cancel marker exists.
            ShutdownInterrupt: If the server is stopping.
            RunError: After `MAX_CRASHES` crashes.
        """
        marker = path / CANCEL_MARKER_NAME
        runtime_options = {
            "is_embedded": self._max_evaluators is not None,
            "worker_index": self.index,
        }
        crash_count, cause = 0, ""
        while not marker.exists():
            if self._stopping.is_set():
                raise ShutdownInterrupt
            if crash_count == MAX_CRASHES:
                raise RunError(
                    f"The run's process died {crash_count} times ({cause}). If it ran out of "
                    "memory, add memory or use less data, then resume the run."
                )
            if self._process is None or not self.is_connected:
                self.try_connect()
                continue
            arguments = path, overrides, self._address, self._thread_count, runtime_options
            try:
                if self._process.call(
                    _search_on_ray, *arguments, should_abort=lambda: self._should_abort(marker)
                ):
                    return
            except ProcessLostError as error:
                crash_count, cause = crash_count + 1, str(error)
                _logger.info("The process of run %s exited (%s)", path.name, error)
        raise CancelledError

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.close()

    def _should_abort(self, marker: Path) -> bool:
        """A cancelled run stops between rounds. If it does not in time, its process is killed."""
        is_overdue = (
            marker.exists() and time.time() - marker.stat().st_mtime > _CANCEL_TIMEOUT_SECONDS
        )
        return is_overdue or self._stopping.is_set() or self._ray.is_lost(self._address)


# These run in the child process, the only one that imports Ray.


def _connect_to_ray(address: str, evaluator_count: int) -> str | None:
    """Connect, prestart `evaluator_count` evaluators, and return the dashboard's URL."""
    from goant.cluster.connection import connect

    cluster = _process_lifetime.enter_context(connect(address))
    cluster.pool.start_evaluators(evaluator_count)
    return cluster.dashboard_url


def _search_on_ray(
    path: Path,
    overrides: InputOverrides,
    address: str,
    thread_count: int,
    runtime_options: dict[str, Any],
) -> bool:
    """Return true if the search completes, and false if it is cancelled."""
    from ray.exceptions import RayError, RayTaskError

    from goant.cluster.backend import RayBackend
    from goant.cluster.connection import connect

    recorder = YieldRecorder(path)

    def handle_progress(progress: Progress) -> None:
        recorder.record_progress(progress)
        if (path / CANCEL_MARKER_NAME).exists():
            raise CancelledError

    try:
        with connect(address) as cluster:
            search_run(
                path,
                RayBackend(cluster, path.name, **runtime_options),
                handle_progress,
                threads=thread_count,
                **overrides,
            )
    except CancelledError:
        return False
    except RayTaskError:
        raise
    except RayError:
        # The connection is broken. Exiting makes the `RunWorker` reconnect in a new process.
        traceback.print_exc()
        os._exit(1)
    return True
