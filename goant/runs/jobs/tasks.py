"""The contract between a job, which runs in the calling process, and the worker of its tasks.

A job owns everything that must happen once: its run's lock and status, and the ledger. It passes
each computation to a worker as a task, which is a picklable function of a `Workspace`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import pandas as pd
from threadpoolctl import threadpool_limits

from goant.market.cached_source import CachedSource
from goant.market.reading.source import resolve_source_paths
from goant.runs.execution import CancelledError, ProgressCallback, RuntimeFactory, track_execution
from goant.search.context import EvaluationContext
from goant.search.directory import PATH_SETTINGS, RunDirectory
from goant.search.records import DataRecord, Status
from goant.search.runtime import LocalRuntime
from goant.search.settings import RunSettings


@dataclass(frozen=True)
class Workspace:
    """The inputs of a task. On another node, the data and the run directory are copies.

    Attributes:
        context: The data that all jobs share.
        run_path: The job's run directory, if it has one.
    """

    context: EvaluationContext
    run_path: Path | None
    create_runtime: RuntimeFactory
    on_progress: ProgressCallback

    @property
    def directory(self) -> RunDirectory:
        assert self.run_path is not None
        return RunDirectory(self.run_path)

    def load_run_context(self) -> EvaluationContext:
        """Return the context that reproduces the scores of `directory` from the shared files."""
        context = self.context
        inputs = context.settings.model_dump(include={"joins", "intraday", "encoding"})
        own = type(context).from_run(
            self.directory, threads=context.threads, data=context.source, **inputs
        )
        update = {"library_values": context.settings.library_values}
        own.settings = own.settings.model_copy(update=update)
        return own


type Task[Result] = Callable[[Workspace], Result]


class TaskRunner(Protocol):
    def __call__[Result](self, task: Task[Result], run_path: Path | None = None) -> Result:
        """Return the result of `task`, once its writes are in the directory `run_path`."""


class Job[Result](Protocol):
    """A unit of work that can be repeated, and that then skips whatever it has stored."""

    @property
    def settings(self) -> RunSettings:
        """The settings of its search."""

    def complete(self, run_task: TaskRunner) -> Result: ...


@contextmanager
def track_job(directory: RunDirectory) -> Iterator[bool]:
    """Like `track_execution`, but a cancellation also stops the caller."""
    with track_execution(directory) as is_unfinished:
        yield is_unfinished
    if directory.state.status is Status.CANCELLED:
        raise CancelledError


@dataclass(frozen=True)
class ContextSpec:
    """The arguments from which a worker rebuilds an `EvaluationContext`."""

    context_type: type[EvaluationContext]
    source: pd.DataFrame | tuple[Path, ...]
    is_source_cached: bool
    settings: RunSettings
    record: DataRecord
    signature: bytes

    @classmethod
    def from_context(cls, context: EvaluationContext) -> Self:
        source = context.source
        return cls(
            type(context),
            source if isinstance(source, pd.DataFrame) else tuple(resolve_source_paths(source)),
            isinstance(source, CachedSource),
            context.settings,
            context.get_data_record(),
            context.get_signature(),
        ).map_paths(Path.absolute)

    def list_paths(self) -> list[Path]:
        """Return every file or directory that the context reads."""
        paths = [] if isinstance(self.source, pd.DataFrame) else list(self.source)
        return paths + [Path(p) for name in PATH_SETTINGS for p in getattr(self.settings, name)]

    def map_paths(self, convert: Callable[[Path], Path]) -> Self:
        source, settings = self.source, self.settings
        update = {
            name: tuple(str(convert(Path(path))) for path in getattr(settings, name))
            for name in PATH_SETTINGS
        }
        return replace(
            self,
            source=source if isinstance(source, pd.DataFrame) else tuple(map(convert, source)),
            settings=settings.model_copy(update=update),
        )

    def build_context(self, threads: int) -> EvaluationContext:
        return self.context_type(
            CachedSource(self.source) if self.is_source_cached else self.source,
            self.settings,
            threads=threads,
            expected_data=self.record,
            signature=self.signature,
        )


def execute_task[Result](
    task: Task[Result],
    context: EvaluationContext,
    run_path: Path | None,
    on_progress: ProgressCallback,
    create_runtime: RuntimeFactory = LocalRuntime,
) -> Result:
    """Execute `task` in this process."""
    with threadpool_limits(1):
        return task(Workspace(context, run_path, create_runtime, on_progress))
