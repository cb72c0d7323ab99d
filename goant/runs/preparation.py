"""The one path from a user's data and settings to a run that is ready to execute."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from goant.formula.settings import DEFAULT_DIALECT
from goant.market.intraday.frames import copy_cached_frame, find_cached_frame, holds_source
from goant.market.loading import DataSource, write_source
from goant.market.reading.source import resolve_source_paths
from goant.methods.registry import parse_method_options, resolve_objective
from goant.queen.factory import validate_allocator
from goant.runs.library import LibrarySource, add_library
from goant.runs.warm_start import build_warm_start_settings, require_unseen_holdout
from goant.search.context import EvaluationContext
from goant.search.directory import PATH_SETTINGS, RunDirectory
from goant.search.journal import Fact
from goant.search.seal import Seal
from goant.search.settings import RunSettings, validate_settings
from goant.storage.names import COPIED_DATA_NAME, COPIED_INTRADAY_NAME


def resolve_settings(values: dict[str, Any]) -> RunSettings:
    """Validate settings, and make the method's defaults and all paths explicit.

    A stored run then keeps its meaning when a later version changes a default.

    Raises:
        SettingsError: If a setting is unknown or invalid.
    """
    settings = resolve_objective(validate_settings(RunSettings, values))
    update = {
        "options": parse_method_options(settings).model_dump(mode="json"),
        "round_width": settings.effective_round_width,
        **{name: _resolve_paths(getattr(settings, name)) for name in PATH_SETTINGS},
    }
    return settings.model_copy(update=update)


def prepare_search(
    data: DataSource,
    settings: dict[str, Any],
    *,
    library: LibrarySource | None = None,
    dialect: str = DEFAULT_DIALECT,
    from_run: str | PathLike[str] | None = None,
    threads: int | None = None,
    runs_directory: Path | None = None,
    context_type: type[EvaluationContext] = EvaluationContext,
    select_context: Callable[[EvaluationContext], EvaluationContext] = lambda context: context,
) -> EvaluationContext:
    """Resolve the settings, load and audit the data, and check the seal. Nothing is written.

    `runs_directory` holds a second ledger to check, and `select_context` may replace the context
    before it reads any data. The other arguments are those of `mine`.

    Raises:
        GoAntError: If the settings or the data do not allow a search.
    """
    earlier = None if from_run is None else RunDirectory(Path(from_run))
    if earlier:
        settings = build_warm_start_settings(data, settings, earlier)
    resolved = validate_allocator(resolve_settings(add_library(settings, library, data, dialect)))
    context = select_context(context_type(data, resolved, threads=threads))
    context.require_minable()
    if earlier:
        require_unseen_holdout(context.market.holdout_from, earlier)
        # Continuing a run on newer data is a request to search that run's holdout.
        context.settings = resolved.model_copy(update={"holdout_from": context.market.holdout_from})
    else:
        Seal(context.market, runs_directory, context.fingerprint).check_default_split()
    return context


def create_run(
    data: DataSource,
    path: Path,
    settings: RunSettings,
    facts: Mapping[Fact[Any], BaseModel] | None = None,
) -> RunDirectory:
    """Create a queued run. A DataFrame is copied into it, for resuming and for the holdout."""
    cached_path = find_cached_frame(settings.intraday)
    if cached_path:
        name = COPIED_DATA_NAME if holds_source(cached_path, data) else COPIED_INTRADAY_NAME
        settings = settings.model_copy(update={"intraday": (name,)})
    if isinstance(data, pd.DataFrame):
        directory = RunDirectory.create(path, partial(write_source, data), settings, facts)
    else:
        paths = _resolve_paths(resolve_source_paths(data))
        directory = RunDirectory.create(path, paths, settings, facts)
    if cached_path and settings.intraday == (COPIED_INTRADAY_NAME,):
        copy_cached_frame(cached_path, path / COPIED_INTRADAY_NAME)
    return directory


def _resolve_paths(paths: Iterable[str | PathLike[str]]) -> tuple[str, ...]:
    return tuple(str(Path(path).expanduser().resolve()) for path in paths)
