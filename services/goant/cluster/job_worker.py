"""A job's worker on a Ray node, which needs no file system in common with the driver.

The actor receives the input files once (`staging`), and a replica of the run directory for each
task (`replicas`). The driver copies the replica back periodically, so a lost node loses seconds.
"""

import gc
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray

from goant.cluster.objects import get_placement_options
from goant.cluster.replicas import pack_directory, unpack_directory
from goant.cluster.results import ActorLostError, get_actor_result, require_same_version
from goant.cluster.staging import FileReceiver, get_staging_directory, relocate_path, stage_files
from goant.errors import GoAntError
from goant.runs.execution import Progress
from goant.runs.jobs.backends import POLL_INTERVAL_SECONDS, Node, PollCallback, WorkerLostError
from goant.runs.jobs.tasks import ContextSpec, Task, execute_task

type Files = dict[str, bytes]

_PROGRESS_INTERVAL_SECONDS = 0.5
_MIN_CHECKPOINT_INTERVAL_SECONDS = 2.0
# The interval between checkpoints, as a multiple of the duration of one.
_CHECKPOINT_INTERVAL_RATIO = 25
_CLOSE_TIMEOUT_SECONDS = 2.0


@ray.remote(max_concurrency=2, enable_task_events=False)
class JobWorker(FileReceiver):
    """Its standard output is its log in the Ray dashboard."""

    def __init__(self) -> None:
        gc.freeze()
        self._replica_path: Path | None = None
        self._progress: Progress | None = None
        self._lock = threading.RLock()

    def load_context(self, spec: ContextSpec, root: Path, threads: int) -> None:
        self._context = spec.map_paths(partial(relocate_path, root)).build_context(threads)
        self._root = root

    def run_task(self, task: Task[Any], name: str, files: Files | None) -> tuple[Any, Files | None]:
        print(f"Working on {name}", flush=True)
        with self._lock:
            if files is not None:
                (parent := get_staging_directory()).mkdir(parents=True, exist_ok=True)
                self._replica_path = Path(tempfile.mkdtemp(prefix="run-", dir=parent))
                unpack_directory(files, self._replica_path)
        try:
            result = execute_task(task, self._context, self._replica_path, self._store_progress)
        except GoAntError as error:
            # The message names the user's file, and not its copy.
            raise type(error)(str(error).replace(f"{self._root}/", "/")) from None
        return result, self.remove_replica()

    def pop_progress(self) -> Progress | None:
        progress, self._progress = self._progress, None
        return progress

    def pack_replica(self) -> Files | None:
        with self._lock:
            return pack_directory(self._replica_path) if self._replica_path else None

    def remove_replica(self) -> Files | None:
        """Return the replica's last state."""
        with self._lock:
            files, path = self.pack_replica(), self._replica_path
            self._replica_path = None
            if path:
                shutil.rmtree(path, ignore_errors=True)
            return files

    def _store_progress(self, progress: Progress) -> None:
        self._progress = progress


class RayWorker:
    """The driver's handle of one `JobWorker`. See `goant.runs.jobs.backends.Worker`."""

    def __init__(self, node: Node, spec: ContextSpec, threads: int, memory_bytes: int) -> None:
        options = get_placement_options(node, memory_bytes)
        self._actor = JobWorker.options(**options).remote()  # type: ignore[attr-defined]
        self._node, self._spec, self._threads = node, spec, threads
        self._has_context = False

    def run_task[Result](
        self, task: Task[Result], run_path: Path | None, on_poll: PollCallback
    ) -> Result:
        try:
            if not self._has_context:
                self._load_context(on_poll)
            name = f"run {run_path}" if run_path else "a search"
            call = self._actor.run_task.remote(task, name, run_path and pack_directory(run_path))
            self._follow_task(call, run_path, on_poll)
            result, files = get_actor_result(call)
        except ActorLostError as error:
            raise WorkerLostError(str(error)) from None
        except BaseException:
            with suppress(ActorLostError, TimeoutError, GoAntError):
                call = self._actor.remove_replica.remote()
                _store_replica(get_actor_result(call, _CLOSE_TIMEOUT_SECONDS), run_path)
            self.close()
            raise
        _store_replica(files, run_path)
        return result

    def close(self) -> None:
        ray.kill(self._actor)

    def _load_context(self, on_poll: PollCallback) -> None:
        wait = partial(_wait_for_result, on_poll=on_poll)
        require_same_version(partial(wait, self._actor.get_version.remote()))
        root = stage_files(self._actor, self._node.name, self._spec.list_paths(), wait)
        wait(self._actor.load_context.remote(self._spec, root, self._threads))
        self._has_context = True

    def _follow_task(self, call: ray.ObjectRef, path: Path | None, on_poll: PollCallback) -> None:
        """Report progress and store checkpoints until `call` ends."""
        checkpoint_time = time.monotonic() + _MIN_CHECKPOINT_INTERVAL_SECONDS
        while not ray.wait([call], timeout=_PROGRESS_INTERVAL_SECONDS)[0]:
            on_poll(progress := _wait_for_result(self._actor.pop_progress.remote(), on_poll))
            if path and progress and (start_time := time.monotonic()) >= checkpoint_time:
                _store_replica(_wait_for_result(self._actor.pack_replica.remote(), on_poll), path)
                interval = _CHECKPOINT_INTERVAL_RATIO * (time.monotonic() - start_time)
                checkpoint_time = start_time + max(interval, _MIN_CHECKPOINT_INTERVAL_SECONDS)


def _wait_for_result(call: ray.ObjectRef, on_poll: PollCallback) -> Any:
    while not ray.wait([call], timeout=POLL_INTERVAL_SECONDS)[0]:
        on_poll(None)
    return get_actor_result(call)


def _store_replica(files: Files | None, run_path: Path | None) -> None:
    if files and run_path:
        unpack_directory(files, run_path)
