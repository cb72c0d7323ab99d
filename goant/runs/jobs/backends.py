"""Where work is computed: on this machine or, in `goant.cluster`, on a Ray cluster."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from goant.evaluation.evaluator import Evaluator
from goant.market.memory import get_available_bytes
from goant.runs.execution import Progress
from goant.runs.jobs.tasks import ContextSpec, Task
from goant.search.runtime import LocalRuntime, Runtime

POLL_INTERVAL_SECONDS = 0.1

# It is called at least once per poll interval, with any new progress. Raising stops the task.
type PollCallback = Callable[[Progress | None], None]


class WorkerLostError(BaseException):
    """The worker's process or node died. Like an interrupt, it leaves the run `interrupted`."""


class Node(NamedTuple):
    name: str
    cpus: int
    memory_bytes: int


class Worker(Protocol):
    """A process that executes one task at a time."""

    def run_task[Result](
        self, task: Task[Result], run_path: Path | None, on_poll: PollCallback
    ) -> Result:
        """Return the result of `task`. After an exception, nothing more is written to the run."""

    def close(self) -> None: ...


class HostedObject(Protocol):
    """An object in a process of its own."""

    def submit(self, method: str, *args: Any) -> Callable[[], Any]:
        """Start a call. The returned function waits for it, and may raise `WorkerLostError`."""

    def copy_files(self, directory: Path, names: Sequence[str]) -> Path:
        """Return the directory in which the object can read these files of `directory`."""

    def close(self) -> None: ...


class Backend:
    """The local machine. Subclasses use a cluster instead.

    Attributes:
        is_embedded: Whether the first node is this machine, whose use the thread count limits.
    """

    is_embedded: bool = True

    def create_runtime(self, evaluator: Evaluator, threads: int) -> Runtime:
        """Create the runtime of a search whose loop runs in this process."""
        return LocalRuntime(evaluator, threads)

    def list_nodes(self, threads: int | None = None) -> list[Node]:
        """Return the machines that can host workers. `threads` limits the local one."""
        return [Node("local", threads or 1, get_available_bytes())]

    def request_cpus(self, count: int) -> None:
        """Tell an autoscaler that `count` CPUs could be used. 0 withdraws the request."""

    def start_worker(
        self, node: Node, spec: ContextSpec, threads: int, memory_bytes: int
    ) -> Worker:
        """Start a worker for the context of `spec`, without waiting for it."""
        return LocalWorker(spec, threads)

    def host_object(
        self, node: Node, factory: Callable[[], Any], threads: int, memory_bytes: int
    ) -> HostedObject:
        """Create an object on `node` of a cluster. Up to `threads` of its calls run at once."""
        raise NotImplementedError("One machine has nowhere else to host an object.")


LOCAL_BACKEND = Backend()


class LocalWorker:
    """A child process, which writes to the run directory itself and exits with its parent.

    Unlike a process of `multiprocessing`, it does not import the caller's main module.
    """

    def __init__(self, spec: ContextSpec, threads: int) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "goant.runs.jobs.child", str(descriptor)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[descriptor],
                process_group=0,  # Ctrl-C reaches only the parent, which then stops the child.
            )
        self._unsent_messages: list[Any] = [(spec, threads)]

    def run_task[Result](
        self, task: Task[Result], run_path: Path | None, on_poll: PollCallback
    ) -> Result:
        self._unsent_messages.append((task, run_path))
        try:
            while (message := self._exchange_messages())[0] == "progress":
                on_poll(message[1])
        except BaseException:
            self.close()
            raise
        if message[0] == "error":
            raise message[1]
        return message[1]

    def close(self) -> None:
        with self._process, self._connection:
            self._process.kill()

    def _exchange_messages(self) -> tuple[str, Any]:
        try:
            while self._unsent_messages:
                self._connection.send(self._unsent_messages.pop(0))
            has_message = self._connection.poll(POLL_INTERVAL_SECONDS)
            return self._connection.recv() if has_message else ("progress", None)
        except EOFError, OSError:
            raise WorkerLostError(f"exit status {self._process.wait()}") from None
