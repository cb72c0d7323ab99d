"""A persistent library of factors and models, and its monitoring."""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from goant import api
from goant.api.settings import (
    DEFAULT_DIALECT,
    AdoptionSettings,
    MonitorSettings,
    validate_settings,
)
from goant.errors import SettingsError
from goant.market.loading import DataSource
from goant.report.builder import check_report_path
from goant.report.document import render_report
from goant.report.monitoring import build_monitoring_report
from goant.runs.factor_library.adoption import Adoption, adopt_formulas, adopt_run
from goant.runs.factor_library.monitoring import (
    list_input_paths,
    monitor_library,
    select_monitored_entries,
)
from goant.runs.factor_library.records import Entry
from goant.runs.factor_library.result import EntryStatus as EntryStatus
from goant.runs.factor_library.result import Monitoring
from goant.runs.factor_library.settings import MAX_TEXT_LENGTH
from goant.runs.factor_library.store import LibraryStore
from goant.runs.library import LibrarySource
from goant.runs.scoring import Formulas
from goant.search.context import EvaluationContext, InputOverrides, Joins
from goant.search.directory import RunDirectory
from goant.storage.atomic import write_text_atomically

_RUN_ONLY_SETTINGS = {"include", "factors", "top", "combination"}


class Library:
    """The library in the directory `path`, which the first addition creates.

    It is path-like, so `mine` and `evaluate` accept it as `library`.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._store = LibraryStore(self.path)

    def __fspath__(self) -> str:
        return fspath(self.path)

    def __repr__(self) -> str:
        return f"<Library {self.path}>"

    def list_entries(self, *, retired: bool = False) -> list[Entry]:
        """Return the active entries or, with `retired`, all of them."""
        return [entry for entry in self._store.list_entries() if retired or entry.is_active]

    @property
    def table(self) -> pd.DataFrame:
        """One row per entry, including retired ones."""
        return pd.json_normalize([e.summary() for e in self.list_entries(retired=True)], sep="_")

    def add_run(
        self,
        run: str | PathLike[str],
        *,
        data: DataSource | None = None,
        joins: Joins | None = None,
        intraday: DataSource | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> Adoption:
        """Add a finished run's model and locked factors. A sealed holdout stays sealed.

        Args:
            run: A `Run` or its path.
            data: The run's data, if it has moved or grown. Likewise `joins`, `intraday`
                and `encoding`.
            threads: The thread count, by default all cores.
            **settings: `include`, `factors`, `top`, `combination`, `name` and `adopted_on`.

        Raises:
            GoAntError: If the run is unfinished, its data has changed, or a setting is invalid.
        """
        if unused := sorted(settings.keys() - (AdoptionSettings.model_fields.keys() - {"trials"})):
            raise SettingsError(
                f"'{unused[0]}' does not apply to a run, whose entries keep its own settings."
            )
        validated, directory = (
            validate_settings(AdoptionSettings, settings),
            RunDirectory(Path(run)),
        )
        context = EvaluationContext.from_run(
            directory, threads=threads, data=data, joins=joins, intraday=intraday, encoding=encoding
        )
        return adopt_run(self._store, directory, context, validated)

    def add_formulas(
        self,
        data: DataSource,
        formulas: Formulas = (),
        *,
        file: str | PathLike[str] | None = None,
        library: LibrarySource | None = None,
        dialect: str = DEFAULT_DIALECT,
        threads: int | None = None,
        runs_directory: Path | None = None,
        **settings: Any,
    ) -> Adoption:
        """Add formulas as written, with their development ICs as references.

        `settings` are `name`, `adopted_on`, `trials` and the scoring settings. The other arguments
        are those of `evaluate`.
        """
        if unused := sorted(settings.keys() & _RUN_ONLY_SETTINGS):
            raise SettingsError(f"'{unused[0]}' applies to a run, not to formulas.")
        own = {k: v for k, v in settings.items() if k in AdoptionSettings.model_fields}
        validated = validate_settings(AdoptionSettings, own)
        self._store.require_writable_path()
        scoring = {k: v for k, v in settings.items() if k not in own}
        scores = api.evaluate(
            data,
            formulas,
            file=file,
            library=library,
            dialect=dialect,
            threads=threads,
            runs_directory=runs_directory,
            **scoring,
        )
        return adopt_formulas(self._store, scores, validated)

    def retire(self, ids: int | Iterable[int], reason: str | None = None) -> list[Entry]:
        """Retire entries. Their records stay, but `monitor` and `library=` omit them."""
        if reason and (len(reason) > MAX_TEXT_LENGTH or not reason.isprintable()):
            raise SettingsError(f"reason must be at most {MAX_TEXT_LENGTH} printable characters.")
        return self._store.retire_entries(set(ids) if isinstance(ids, Iterable) else {ids}, reason)


def list_monitor_inputs(
    library: str | PathLike[str], settings: MonitorSettings, **overrides: Unpack[InputOverrides]
) -> list[Any]:
    """Return the paths, or the DataFrame, that `monitor` reads."""
    entries = select_monitored_entries(Library(library).list_entries(retired=True), settings)
    return [path for entry in entries for path in list_input_paths(entry, **overrides)]


def monitor(
    library: str | PathLike[str],
    data: DataSource | None = None,
    *,
    holdout: bool = False,
    report: str | PathLike[str] | None = None,
    joins: Joins | None = None,
    intraday: DataSource | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    runs_directory: Path | None = None,
    **settings: Any,
) -> Monitoring:
    """Score a library's entries on the dates after their adoption, and test each for decay.

    Args:
        library: A `Library` or its path.
        data: The data, from before the first adoption. Default: each entry's recorded paths.
        holdout: Whether to score dates that a run has sealed, which is logged as an opening.
        report: An HTML file to write.
        joins: Side tables that replace the entries' own. Likewise `intraday`.
        encoding: The text encoding of the inputs.
        threads: The thread count, by default all cores.
        runs_directory: The directory of a second ledger. Default: that of an entry's run.
        **settings: `entries`, `false_alarm_rate`, `until` and `max_age`.

    Raises:
        SettingsError: If the monitored dates are sealed, and `holdout` is false.
        DataError: If the data is missing, starts too late, is too old or fails the audit.
    """
    validated, path = validate_settings(MonitorSettings, settings), Path(library)
    overrides: InputOverrides = {
        "data": data,
        "joins": joins,
        "intraday": intraday,
        "encoding": encoding,
    }
    report_path = report and check_report_path(
        report, list_monitor_inputs(path, validated, **overrides)
    )
    result = monitor_library(
        LibraryStore(path),
        validated,
        open_holdout=holdout,
        threads=threads,
        runs_directory=runs_directory,
        **overrides,
    )
    if report_path:
        report_data = build_monitoring_report(result, path.resolve().name)
        write_text_atomically(report_path, render_report(report_data).html)
    return result
