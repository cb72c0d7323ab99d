"""Executes jobs, with the results of a sequential run.

1. `planning` gives each node a number of workers. With fewer than two in all, or with little work,
   the jobs run in order in the calling process.
2. Otherwise each running job has a thread here and a worker of the `Backend` for its tasks.
3. A job whose worker dies is queued again, and resumes from its run directory.
4. An error, or an exception from the progress callback, stops every job. They can be resumed.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from goant.errors import RunError
from goant.runs.execution import CancelledError, Progress
from goant.runs.jobs import planning
from goant.runs.jobs.backends import (
    LOCAL_BACKEND,
    POLL_INTERVAL_SECONDS,
    Backend,
    Node,
    Worker,
    WorkerLostError,
)
from goant.runs.jobs.tasks import ContextSpec, Job, Task, execute_task
from goant.search.context import EvaluationContext
from goant.search.settings import MODEL_FREE_ALLOCATORS

MAX_LOST_WORKERS = 4
_NODE_POLL_INTERVAL_SECONDS = 2.0
_logger = logging.getLogger(__name__)

# It receives the job's index.
type JobProgressCallback = Callable[[int, Progress], None]


class _JobInterrupt(BaseException):
    """Stops a job's thread, and leaves its run `interrupted`."""


def execute_jobs[Result](
    jobs: Sequence[Job[Result]],
    context: EvaluationContext,
    backend: Backend,
    on_result: Callable[[int, Result], None],
    on_progress: JobProgressCallback = lambda index, progress: None,
) -> None:
    """Complete `jobs`, which share the data of `context`. Callbacks run in the calling thread.

    Raises:
        RunError: If `MAX_LOST_WORKERS` workers die on one job.
    """
    pending = deque(range(len(jobs)))
    searches = [job.settings for job in jobs]
    if planning.is_worth_spreading(context, searches):
        # A model's adapter, endpoint and key may be available on this machine only.
        is_portable = all(settings.queen in MODEL_FREE_ALLOCATORS for settings in searches)
        worker_bytes = planning.estimate_worker_bytes(context, searches)
        pool = _WorkerPool(backend if is_portable else LOCAL_BACKEND, context, worker_bytes)
        context.release_source()
        with closing(pool):
            if pool.plan_workers(len(jobs)) > 1:
                _Dispatcher(jobs, pool).dispatch_jobs(pending, on_result, on_progress)
    elif jobs:
        context.release_source()

    def run_task(index: int, task: Task[Any], run_path: Path | None = None) -> Any:
        report_progress = partial(on_progress, index)
        return execute_task(task, context, run_path, report_progress, backend.create_runtime)

    for index in pending:
        on_result(index, jobs[index].complete(partial(run_task, index)))


class _WorkerPool:
    """Starts workers on demand, and follows the nodes that join or leave a cluster."""

    def __init__(self, backend: Backend, context: EvaluationContext, worker_bytes: int) -> None:
        self._backend, self._threads, self._worker_bytes = backend, context.threads, worker_bytes
        self._spec = ContextSpec.from_context(context)
        self._plan: Counter[Node] = Counter()
        self._nodes: dict[str, Node] = {}
        self._worker_nodes: dict[Worker, Node] = {}
        self._idle_workers: list[Worker] = []
        self._next_poll_time = 0.0

    def plan_workers(self, job_count: int) -> int:
        """Update the plan for `job_count` unfinished jobs, and return its worker count."""
        if time.monotonic() >= self._next_poll_time:
            self._next_poll_time = time.monotonic() + _NODE_POLL_INTERVAL_SECONDS
            self._backend.request_cpus(min(job_count, planning.MAX_WORKER_COUNT))
            # A known node keeps its first measurement, since the workers lower its free memory.
            nodes = self._backend.list_nodes(self._threads)
            self._nodes = {node.name: self._nodes.get(node.name, node) for node in nodes}
            self._plan = planning.plan_workers(
                [*self._nodes.values()], job_count, self._worker_bytes
            )
        return self._plan.total()

    def acquire_worker(self) -> Worker | None:
        if self._idle_workers:
            return self._idle_workers.pop()
        for node in self._plan - Counter(self._worker_nodes.values()):
            threads = node.cpus // self._plan[node]
            worker = self._backend.start_worker(node, self._spec, threads, self._worker_bytes)
            self._worker_nodes[worker] = node
            return worker
        return None

    def release_worker(self, worker: Worker) -> None:
        self._idle_workers.append(worker)

    def close_idle_workers(self) -> None:
        """Free their memory, for which another command's workers may be waiting."""
        while self._idle_workers:
            self.discard_worker(self._idle_workers.pop())

    def discard_worker(self, worker: Worker) -> None:
        del self._worker_nodes[worker]
        self._next_poll_time = 0.0
        worker.close()

    def close(self) -> None:
        for worker in self._worker_nodes:
            worker.close()
        self._backend.request_cpus(0)


class _Dispatcher[Result]:
    def __init__(self, jobs: Sequence[Job[Result]], pool: _WorkerPool) -> None:
        self._jobs, self._pool = jobs, pool
        self._running: dict[Future[Result], tuple[int, Worker]] = {}
        self._progress_events: deque[tuple[int, Progress]] = deque()
        self._loss_counts: Counter[int] = Counter()
        self._stop_error: type[BaseException] | None = None

    def dispatch_jobs(
        self,
        pending: deque[int],
        on_result: Callable[[int, Result], None],
        on_progress: JobProgressCallback,
    ) -> None:
        """Complete the jobs at the `pending` indices. Some remain if every node is lost."""
        with ThreadPoolExecutor(planning.MAX_WORKER_COUNT) as threads:
            try:
                while self._start_jobs(pending, threads):
                    done, _ = wait(self._running, POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
                    while self._progress_events:
                        on_progress(*self._progress_events.popleft())
                    for index, result in self._collect_results(done, pending):
                        on_result(index, result)
            except BaseException as error:
                is_cancelled = isinstance(error, CancelledError)
                self._stop_error = CancelledError if is_cancelled else _JobInterrupt
                raise

    def _start_jobs(self, pending: deque[int], threads: ThreadPoolExecutor) -> bool:
        """Give each available worker a job, and return whether any job is running."""
        self._pool.plan_workers(len(pending) + len(self._running))
        while pending and (worker := self._pool.acquire_worker()):
            index = pending.popleft()
            run_task = partial(self._run_task, index, worker)
            self._running[threads.submit(self._jobs[index].complete, run_task)] = index, worker
        self._pool.close_idle_workers()
        return bool(self._running)

    def _collect_results(
        self, futures: set[Future[Result]], pending: deque[int]
    ) -> Iterator[tuple[int, Result]]:
        for future in futures:
            index, worker = self._running.pop(future)
            if not isinstance(error := future.exception(), WorkerLostError):
                self._pool.release_worker(worker)
                yield index, future.result()
                continue
            _logger.info("A job lost its worker: %s", error)
            self._pool.discard_worker(worker)
            self._loss_counts[index] += 1
            if self._loss_counts[index] == MAX_LOST_WORKERS:
                raise RunError(
                    f"{MAX_LOST_WORKERS} workers died on one search ({error}). If they ran out of "
                    "memory, lower --threads or add memory, then resume."
                )
            pending.appendleft(index)

    def _run_task(
        self, index: int, worker: Worker, task: Task[Any], run_path: Path | None = None
    ) -> Any:
        def handle_poll(progress: Progress | None) -> None:
            if self._stop_error:
                raise self._stop_error
            if progress:
                self._progress_events.append((index, progress))

        handle_poll(None)
        return worker.run_task(task, run_path, handle_poll)
