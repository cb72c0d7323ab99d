"""A comparison's directory, which is bound to one set of development data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from goant.comparison.arms import list_new_settings
from goant.errors import DataChangedError, RunError
from goant.market.intraday.frames import copy_cached_frame, find_cached_frame, holds_source
from goant.market.loading import write_source
from goant.market.reading.source import resolve_source_paths
from goant.search.context import EvaluationContext, load_library_grids
from goant.search.directory import RunDirectory
from goant.search.records import DataRecord
from goant.search.settings import RunSettings
from goant.search.signature import verify_signature
from goant.storage.atomic import TEMPORARY_PREFIX, write_text_atomically
from goant.storage.names import (
    COMPARISON_NAME,
    COPIED_DATA_NAME,
    COPIED_INTRADAY_NAME,
    JOURNAL_NAME,
)


def require_comparison_directory(path: Path) -> None:
    """Raise `RunError` unless `path` is absent, an empty directory or a comparison."""
    if (path / COMPARISON_NAME).exists() or not path.exists():
        return
    if not path.is_dir() or any(not e.name.startswith(TEMPORARY_PREFIX) for e in path.iterdir()):
        raise RunError(f"out must be an empty directory or a comparison, but {path} is neither.")


def read_inherited_settings(path: Path) -> dict[str, Any]:
    """Return the defaults of version 0.1 if a run in `path` has them, so that it is reused."""
    runs = (RunDirectory(journal_path.parent) for journal_path in path.glob(f"*/{JOURNAL_NAME}"))
    if all(list_new_settings(run.settings) for run in runs):
        return {}
    return RunSettings.from_stored_json("{}").model_dump(exclude_defaults=True)


def format_data_hashes(record: DataRecord) -> str:
    """Return the JSON that identifies the development data and library of `record`."""
    return record.model_dump_json(include={"content_hash", "library_hash"})


def bind_directory(path: Path, context: EvaluationContext) -> tuple[str, ...]:
    """Bind a new directory to the development data of `context`, or verify an existing one.

    Returns:
        The absolute data paths. A DataFrame is first copied into the directory.

    Raises:
        RunError: If the directory is bound to data that is not equivalent.
    """
    marker, hashes = path / COMPARISON_NAME, format_data_hashes(context.get_data_record())
    bound_hashes = marker.read_text() if marker.exists() else ""
    if not bound_hashes:
        path.mkdir(parents=True, exist_ok=True)
        write_text_atomically(marker, hashes)
    elif bound_hashes != hashes:
        _verify_equivalent_data(path, bound_hashes, context)
    for run, signature in _iter_matching_runs(path, hashes):
        if signature is None:  # A format-1 run.
            context.store_identity(run)
    source = context.source
    if isinstance(source, pd.DataFrame):
        write_source(source, path / COPIED_DATA_NAME)
        source = path / COPIED_DATA_NAME
    return tuple(str(data_path.resolve()) for data_path in resolve_source_paths(source))


def bind_intraday_data(path: Path, context: EvaluationContext) -> tuple[str, ...]:
    """Return the `intraday` setting of the runs. A DataFrame is first copied into the directory."""
    if (cached_path := find_cached_frame(context.settings.intraday)) is None:
        return context.settings.intraday
    if holds_source(cached_path, context.source):
        return (str((path / COPIED_DATA_NAME).resolve()),)
    copy_cached_frame(cached_path, path / COPIED_INTRADAY_NAME)
    return (f"../{COPIED_INTRADAY_NAME}",)


def _verify_equivalent_data(path: Path, bound_hashes: str, context: EvaluationContext) -> None:
    signatures = (signature for _, signature in _iter_matching_runs(path, bound_hashes))
    try:
        if (signature := next(filter(None, signatures), None)) is None:
            raise DataChangedError("its content hash is different")
        library_grids = load_library_grids(context.panel, context.settings)
        verify_signature(signature, context.panel, library_grids)
    except DataChangedError as difference:
        raise RunError(
            f"The comparison in {path} is of other data, or of another universe or split: "
            f"{difference}. Start a new comparison."
        ) from None


def _iter_matching_runs(path: Path, hashes: str) -> Iterator[tuple[RunDirectory, bytes | None]]:
    """Yield each run whose data has `hashes`, with its signature if it has one."""
    for journal_path in sorted(path.glob(f"*/{JOURNAL_NAME}")):
        run = RunDirectory(journal_path.parent)
        if (record := run.data) and format_data_hashes(record) == hashes:
            with run.open_journal() as journal:
                signature = journal.get_signature()
            yield run, signature
