"""The operations and types that a server needs to queue runs and execute them in subprocesses."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from goant.api.runtimes import open_backend
from goant.errors import FormulaError
from goant.evaluation.calibration import REFERENCE_FORMULA_COUNT as REFERENCE_FORMULA_COUNT
from goant.formula.definitions import parse_definitions as parse_definitions
from goant.formula.formula_file import parse_named_formulas as parse_named_formulas
from goant.formula.formula_file import read_definitions as read_definitions
from goant.formula.library import load_builtin_library as load_builtin_library
from goant.formula.settings import is_operator_path as is_operator_path
from goant.formula.settings import list_operator_entries as list_operator_entries
from goant.market.columns import CONTRACT_FIELDS
from goant.models.combination import Term as Term
from goant.runs.combination import has_combination as has_combination
from goant.runs.execution import CancelledError as CancelledError
from goant.runs.execution import ProgressCallback, complete_search
from goant.runs.execution import track_execution as track_execution
from goant.runs.jobs.backends import LOCAL_BACKEND, Backend
from goant.runs.preparation import create_run as create_run
from goant.runs.preparation import prepare_search
from goant.runs.preparation import resolve_settings as resolve_settings
from goant.runs.sharding.context import exceeds_memory, select_context
from goant.runs.summary import flatten_trial as flatten_trial
from goant.runs.walk_forward.execution import complete_walk_forward
from goant.runs.walk_forward.preparation import cache_source
from goant.runs.walk_forward.summary import summarize_walk_forward
from goant.search.context import EvaluationContext, override_settings
from goant.search.context import InputOverrides as InputOverrides
from goant.search.directory import ORIGIN, SNAPSHOT
from goant.search.directory import PATH_SETTINGS as PATH_SETTINGS
from goant.search.directory import RunDirectory as RunDirectory
from goant.search.journal import Fact
from goant.search.ledger import find_runs_directory, update_ledger
from goant.search.records import CellRecord as CellRecord
from goant.search.records import SearchSnapshot
from goant.search.records import Status as Status
from goant.search.records import Submission as Submission
from goant.search.records import Window as Window
from goant.search.replay import HOLDOUT as HOLDOUT
from goant.search.replay import PERMUTATION_TEST
from goant.search.replay import CombinedMetrics as CombinedMetrics
from goant.search.replay import HoldoutFactor as HoldoutFactor
from goant.search.settings import RunSettings
from goant.search.walk_forward import is_walk_forward

SUBMISSION = Fact("submission", Submission)
_PATH_PATTERN = re.compile(r"[\w./-]+")


def parse_library_entry(entry: str, dialect: str, operators: Sequence[str]) -> list[str]:
    """Return the formula `entry` in GoAnt's dialect.

    Raises:
        FormulaError: If it is invalid or resembles a misspelt path, such as `factors/mine`.
    """
    formulas = parse_named_formulas([entry], dialect, operators).values()
    has_custom_columns = any(set(formula.fields) - CONTRACT_FIELDS.keys() for formula in formulas)
    if not formulas or (has_custom_columns and _PATH_PATTERN.fullmatch(entry)):
        raise FormulaError("A formula of only custom column names belongs in `library_formulas`.")
    return list(map(str, formulas))


def prepare_settings(
    data: Sequence[Path], settings: dict[str, Any], ray: str | None = None, **options: Any
) -> RunSettings:
    """Validate a search with `prepare_search`, and return the settings to store.

    The cluster `ray` is contacted only for data that this process cannot hold.
    """
    with ExitStack() as stack:

        def select_if_large(context: EvaluationContext) -> EvaluationContext:
            if ray is None or not exceeds_memory(context):
                return context
            return select_context(context, stack.enter_context(open_backend(ray, "validation")))

        return prepare_search(data, settings, select_context=select_if_large, **options).settings


def is_sharded_run(directory: RunDirectory) -> bool:
    """Return whether the run's panel was sharded, in which case it has an empty signature."""
    with directory.open_journal() as journal:
        return journal.get_signature() == b""


def search_run(
    path: Path,
    backend: Backend,
    on_progress: ProgressCallback,
    *,
    threads: int,
    **overrides: Unpack[InputOverrides],
) -> None:
    """Complete the run's search, while another process holds `track_execution` for it."""
    directory = RunDirectory(path)
    context = EvaluationContext.from_run(directory, threads=threads, **overrides)
    if has_steps := is_walk_forward(directory):
        context.source = cache_source(context.source)
    select = partial(select_context, backend=LOCAL_BACKEND if has_steps else backend)
    if directory.data is None:
        context = prepare_search(
            context.source,
            context.settings.model_dump(),
            threads=threads,
            runs_directory=find_runs_directory(path),
            select_context=select,
        )
    else:
        context = select(context)
    if has_steps:
        complete_walk_forward(directory, context, backend=backend, on_progress=on_progress)
    else:
        complete_search(
            directory, context, create_runtime=backend.create_runtime, on_progress=on_progress
        )


def list_input_paths(directory: RunDirectory, **overrides: Any) -> list[Path]:
    """Return the data, side tables and library values that the run reads, given `overrides`."""
    settings = override_settings(directory, **overrides)
    tables = [Path(path) for name in PATH_SETTINGS for path in getattr(settings, name)]
    return [*(overrides.get("data") or directory.data_paths), *tables]


def read_run_summary(directory: RunDirectory) -> dict[str, Any]:
    """Return the run's status and progress, without reading its trials."""
    # The state is read first, so that a `finished` run always has its final counts.
    state = directory.state
    with directory.open_journal() as journal:
        origin = journal.get_fact(ORIGIN) or directory.origin  # The property raises the error.
        settings, submission = journal.get_settings(), journal.get_fact(SUBMISSION)
        snapshot = journal.get_fact(SNAPSHOT) or SearchSnapshot()
        summary = {
            "id": directory.path.name,
            "name": submission and submission.name,
            "datasets": submission.data
            if submission
            else [Path(name).name for name in origin.data],
            "status": state.status,
            "error": state.error,
            "created_at": origin.created_at,
            "method": settings.method,
            "budget": settings.budget,
            "spent": journal.spent,
            "locked": len(snapshot.factors),
            "yield": snapshot.total_yield,
            "cells": snapshot.cells,
            "coverage": snapshot.coverage,
        }
    if is_walk_forward(directory):
        totals = summarize_walk_forward(directory)
        summary |= {name: totals[name] for name in ("budget", "spent")}
    return summary


def read_trial_page(
    directory: RunDirectory, offset: int, limit: int
) -> tuple[list[dict[str, Any]], int]:
    """Return at most `limit` trials after the first `offset`, and the total trial count."""
    with directory.open_journal() as journal:
        trials = journal.list_trials(after=offset, limit=limit)
        return list(map(flatten_trial, trials)), journal.evaluated_count


def get_verdict_inputs(directory: RunDirectory) -> tuple[object, ...]:
    """Return the records that can change a finished run's report, the ledger's usage last."""
    permutation_test, holdout = directory.get_fact(PERMUTATION_TEST), directory.get_fact(HOLDOUT)
    return permutation_test, holdout, update_ledger(directory)
