"""Executes a run from its current state to its end, and keeps its status current."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from goant.errors import GoAntError, RunError
from goant.evaluation.evaluator import Evaluator
from goant.methods.registry import create_strategy
from goant.models.candidates import STRONGEST_SIGNALS, StrongestSignals
from goant.runs.combination import fit_run_combination, get_combination
from goant.runs.overview import store_overview
from goant.runs.own_operators import list_operator_warnings
from goant.runs.summary import format_factors_csv
from goant.search.context import EvaluationContext
from goant.search.directory import DATA, SNAPSHOT, RunDirectory
from goant.search.journal import Journal
from goant.search.ledger import find_runs_directory, update_ledger
from goant.search.loop import run_search
from goant.search.records import SearchSnapshot, Status
from goant.search.runtime import ComponentLostError, LocalRuntime, Runtime
from goant.search.seal import Seal
from goant.search.selection import FactorSelector
from goant.search.strategy import SearchContext, create_grammar, summarize_panel
from goant.storage.atomic import write_text_atomically
from goant.storage.names import FACTORS_NAME

_MAX_ATTEMPTS = 20
_MAX_UNTHINNED_BUDGET, _MAX_UNTHINNED_FACTORS = 5000, 1000
_MIN_SNAPSHOT_INTERVAL_SECONDS = 0.5
# The interval between snapshots, as a multiple of the duration of one.
_SNAPSHOT_INTERVAL_RATIO = 25


@dataclass(frozen=True)
class Progress:
    stage: Literal["calibrating", "searching"]
    done: int
    total: int
    snapshot: SearchSnapshot | None = None
    # In a walk-forward, the current step's number and the step count.
    step: tuple[int, int] | None = None


type ProgressCallback = Callable[[Progress], None]
type RuntimeFactory = Callable[[Evaluator, int], Runtime]


class CancelledError(Exception):
    """Raised by a progress callback to stop the run, which can be resumed."""


def execute_run(
    directory: RunDirectory,
    context: EvaluationContext,
    *,
    create_runtime: RuntimeFactory = LocalRuntime,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Finish a run. `create_runtime` receives the development evaluator and the thread count."""
    with track_execution(directory) as is_unfinished:
        if is_unfinished:
            complete_search(
                directory, context, create_runtime=create_runtime, on_progress=on_progress
            )


@contextmanager
def track_execution(directory: RunDirectory) -> Iterator[bool]:
    """Hold the run's lock, and set its status from the outcome of the block.

    Yields:
        False if the run has already finished, in which case its status is left unchanged.
    """
    with directory.lock_exclusively():
        if directory.state.status is Status.FINISHED:
            yield False
            return
        directory.set_status(Status.RUNNING)
        try:
            yield True
        except CancelledError:
            directory.set_status(Status.CANCELLED)
        except Exception as error:
            cause = str(error) if isinstance(error, GoAntError) else repr(error)
            with suppress(RunError):  # The error may have come from the journal.
                directory.set_status(Status.FAILED, cause)
            raise
        except BaseException:
            directory.set_status(Status.INTERRUPTED)
            raise
        else:
            directory.set_status(Status.FINISHED)
            with directory.open_journal() as journal:
                journal.disable_wal()
        finally:
            update_ledger(directory)


def complete_search(
    directory: RunDirectory,
    context: EvaluationContext,
    *,
    create_runtime: RuntimeFactory = LocalRuntime,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Spend the remaining budget and finalize the run. Call it inside `track_execution`."""
    report_progress = on_progress or (lambda progress: None)
    record_data(directory, context, report_progress)
    context.release_source()
    with directory.open_journal() as journal:
        if journal.is_thinned:  # The run was interrupted after its last step.
            return
        with closing(create_runtime(context.development, context.threads)) as runtime:
            for attempt in range(1, _MAX_ATTEMPTS + 1):
                try:
                    _spend_budget(journal, context, runtime, report_progress)
                    break
                except ComponentLostError as error:
                    if attempt == _MAX_ATTEMPTS:
                        raise RunError(f"The cluster keeps losing actors: {error}") from error
    finalize_run(directory, context)
    if directory.settings.budget > _MAX_UNTHINNED_BUDGET:
        _thin_journal(directory)


def finalize_run(directory: RunDirectory, context: EvaluationContext) -> None:
    """Fit the default combination, describe it, and write the factor table."""
    store_overview(directory, fit_run_combination(directory, context))
    write_text_atomically(directory.path / FACTORS_NAME, format_factors_csv(directory))


def _thin_journal(directory: RunDirectory) -> None:
    """Keep whole arrays only for the best factors and the terms of the default combination."""
    combination = get_combination(directory)
    formulas = [term.formula for term in combination.terms] if combination else []
    best_factors = directory.snapshot.factors[:_MAX_UNTHINNED_FACTORS]
    with directory.open_journal() as journal:
        journal.thin_trials({*best_factors, *journal.find_trial_numbers(formulas).values()})


def record_data(
    directory: RunDirectory,
    context: EvaluationContext,
    on_progress: ProgressCallback = lambda progress: None,
) -> None:
    """Audit the development data. Once per run, record it and log any overlap with a holdout."""
    context.require_minable()
    if directory.data is not None:
        return
    record = context.get_data_record(lambda *counts: on_progress(Progress("calibrating", *counts)))
    seal = Seal(context.market, find_runs_directory(directory.path), context.fingerprint)
    warnings = (*record.warnings, *seal.log_development_overlap("mine"))
    warnings += tuple(list_operator_warnings(context.panel, context.settings))
    context.store_identity(directory)
    directory.set_fact(DATA, record.model_copy(update={"warnings": warnings}))
    update_ledger(directory)


def _spend_budget(
    journal: Journal, context: EvaluationContext, runtime: Runtime, on_progress: ProgressCallback
) -> None:
    settings, calibration = journal.get_settings(), context.get_data_record().calibration
    grammar = create_grammar(context.panel.vocabulary, settings)
    panel = summarize_panel(context.panel, settings)
    strategy = create_strategy(
        SearchContext(settings, grammar, calibration, runtime.host, journal, panel)
    )
    snapshot, next_snapshot_time = journal.get_fact(SNAPSHOT) or SearchSnapshot(), 0.0
    selector = FactorSelector(journal, calibration.quality_floor)

    def store_snapshot(spent: int) -> None:
        nonlocal snapshot, next_snapshot_time
        if spent == settings.budget:
            strongest = StrongestSignals(numbers=strategy.list_strongest_signals())
            journal.set_fact(STRONGEST_SIGNALS, strongest)
        start = time.monotonic()
        if spent == settings.budget or (spent > snapshot.spent and start >= next_snapshot_time):
            cells = strategy.list_cells()
            snapshot = selector.select_factors(spent, cells)
            journal.record_cells(cells)
            journal.set_fact(SNAPSHOT, snapshot)
            interval = _SNAPSHOT_INTERVAL_RATIO * (time.monotonic() - start)
            next_snapshot_time = start + max(_MIN_SNAPSHOT_INTERVAL_SECONDS, interval)

    rounds = run_search(
        strategy,
        settings,
        runtime.evaluate,
        journal,
        on_told=store_snapshot,
        threads=context.threads,
    )
    with closing(rounds):
        for spent in rounds:
            on_progress(Progress("searching", spent, settings.budget, snapshot))
