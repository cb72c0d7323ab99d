"""The market, panels and evaluators of one data source, each built on first use."""

import hashlib
import os
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from goant.errors import DataChangedError, DataError, RunError
from goant.evaluation.calibration import calibrate_evaluator
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.exposures import list_exposure_columns
from goant.evaluation.leakage import list_leak_problems
from goant.evaluation.preconditions import list_search_problems
from goant.evaluation.purging import purge_targets
from goant.evaluation.settings import ScoringSettings
from goant.formula.tree import make_call, make_field
from goant.market.loading import DataSource, Market
from goant.market.panel import Grid, Panel
from goant.market.targets import load_labelled_market
from goant.market.updates import measure_update_intervals
from goant.market.values import to_grids
from goant.search.directory import FINGERPRINT, PATH_SETTINGS, RunDirectory
from goant.search.fingerprint import Fingerprint, compute_fingerprint, hash_closes
from goant.search.records import DataRecord, Window
from goant.search.settings import INDUSTRY_COLUMNS, RunSettings, validate_settings
from goant.search.signature import compute_signature, verify_signature

type Joins = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class InputOverrides(TypedDict, total=False):
    """Replacements for the inputs that a run recorded. None keeps the recorded value.

    Attributes:
        data: The data, if it has moved, has been saved again or has more dates.
        joins: The side tables, likewise.
        intraday: The intraday data, likewise.
        encoding: The text encoding of those files.
    """

    data: DataSource | None
    joins: Joins | None
    intraday: DataSource | None
    encoding: str | None


def get_window(panel: Panel, first_row: int = 0) -> Window:
    """Return the dates of `panel` from `first_row` on, without those before its intraday data."""
    if panel.intraday_data:
        first_row = max(first_row, int(panel.members.any(axis=1).argmax()))
    first, last = (time.astype("datetime64[D]").item() for time in panel.times[[first_row, -1]])
    return Window(first=first, last=last)


def load_library_grids(panel: Panel, settings: RunSettings) -> dict[str, Grid]:
    """Read `settings.library_values` into arrays of the panel's shape."""
    grids: dict[str, Grid] = {}
    for number, path in enumerate(settings.library_values, 1):
        for name, grid in to_grids(panel, path, encoding=settings.encoding).items():
            grids[f"{name} ({number})" if name in grids else name] = grid
    return grids


def override_settings(directory: RunDirectory, **overrides: Unpack[InputOverrides]) -> RunSettings:
    """Return the run's settings with a fixed split, current input paths and `overrides`."""
    settings, record, data = directory.settings, directory.data, overrides.get("data")
    first_item = data[0] if isinstance(data, list | tuple) and data else data
    moved_data = Path(first_item) if isinstance(first_item, str | os.PathLike) else None
    update: dict[str, Any] = {
        name: tuple(str(directory.locate_input(p, moved_data)) for p in getattr(settings, name))
        for name in PATH_SETTINGS
    }
    if data is not None and settings.intraday == directory.origin.data:
        # The daily bars are derived, so the new data is the new intraday data too.
        overrides["intraday"] = (
            overrides["intraday"] if _is_set(overrides.get("intraday")) else data
        )
    if record is not None:
        # Appended days would otherwise move a default split.
        update["holdout_from"] = record.holdout_from
    return settings.model_copy(update=update | validate_overrides(overrides))


def validate_overrides(overrides: InputOverrides) -> dict[str, Any]:
    """Return the settings that `overrides` replaces."""
    values = {name: value for name, value in overrides.items() if name != "data" and _is_set(value)}
    return validate_settings(RunSettings, values).model_dump(include=set(values))


def _is_set(value: object) -> bool:
    return len(value) > 0 if isinstance(value, Sized) else value is not None


class EvaluationContext:
    """A data source with the settings that score it.

    Args:
        source: Paths or a DataFrame.
        settings: The data and scoring settings.
        threads: The thread count, by default all cores.
        extra_columns: Columns to load in addition to the vocabulary.
        expected_data: The record that the development data must match.
        signature: The signature of `expected_data`, with which equivalent data is accepted too.
        unsigned_run: A run of version 0.1, which gains a signature when its data is verified.
    """

    is_sharded = False

    def __init__(
        self,
        source: DataSource,
        settings: RunSettings,
        *,
        threads: int | None = None,
        extra_columns: Sequence[str] = (),
        expected_data: DataRecord | None = None,
        signature: bytes | None = None,
        unsigned_run: RunDirectory | None = None,
    ) -> None:
        self.source = source
        self.settings = settings
        self.threads = threads or os.process_cpu_count() or 1
        self._extra_columns = tuple(extra_columns)
        self._record = expected_data
        self._signature = signature
        self._unsigned_run = unsigned_run
        self._is_minable = False

    @classmethod
    def from_run(
        cls,
        directory: RunDirectory,
        *,
        threads: int | None = None,
        **overrides: Unpack[InputOverrides],
    ) -> Self:
        """Create the context that reproduces a run's scores."""
        record, data = directory.data, overrides.get("data")
        with directory.open_journal() as journal:
            signature = journal.get_signature()
        return cls(
            directory.data_paths if data is None else data,
            override_settings(directory, **overrides),
            threads=threads,
            expected_data=record,
            signature=signature,
            unsigned_run=directory if record and not signature else None,
        )

    @property
    def inputs(self) -> list[object]:
        """Every input, for `check_output_path`."""
        return [self.source, *(getattr(self.settings, name) for name in PATH_SETTINGS)]

    @cached_property
    def market(self) -> Market:
        return self._load_market(self.source, self.settings)

    def _load_market(self, source: DataSource, settings: ScoringSettings) -> Market:
        columns = (*self._extra_columns, *list_exposure_columns(settings))
        columns += INDUSTRY_COLUMNS if self.settings.use_industry else ()
        return load_labelled_market(source, settings, settings.label, extra_columns=columns)

    def _create_evaluator(
        self, panel: Panel, library: dict[str, Grid], first_row: int = 0, seed: int | None = None
    ) -> Evaluator:
        return Evaluator(
            panel, self.settings, first_row=first_row, library=library, shuffle_seed=seed
        )

    @cached_property
    def _development_data(self) -> tuple[Panel, dict[str, Grid]]:
        panel = purge_targets(self.market.development(), self.settings)
        library = load_library_grids(panel, self.settings)
        if self._record is not None:
            verify_data(self._record, self._signature, panel, library)
        return panel, library

    @cached_property
    def panel(self) -> Panel:
        """The development panel. Raises `DataChangedError` unless it matches `expected_data`."""
        panel = self._development_data[0]
        if self._unsigned_run is not None:
            with suppress(RunError):  # The run may be read-only.
                self.store_identity(self._unsigned_run)
        return panel

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return compute_fingerprint(self.market, hash_closes(self._development_data[0]))

    @cached_property
    def development(self) -> Evaluator:
        return self._create_evaluator(self.panel, self._development_data[1])

    def create_shuffled_evaluator(self, seed: int) -> Evaluator:
        """Create a development evaluator whose labels are independent of the features."""
        return self._create_evaluator(*self._development_data, seed=seed)

    @cached_property
    def holdout(self) -> Evaluator:
        """The evaluator of the holdout rows. The caller logs the opening."""
        development_bar_count = len(self.panel.times)
        panel = self.market.build_full_panel()
        if len(panel.times) <= development_bar_count:
            raise DataError(f"The data has no holdout: it ends on {get_window(panel).last}.")
        self.market.require_valid_window("holdout")
        first_row, library = self.market.first_holdout_row, load_library_grids(panel, self.settings)
        return self._create_evaluator(panel, library, first_row)

    def require_minable(self) -> None:
        """Raise the `GoAntError`, if any, that prevents a search of this data."""
        if self._is_minable:
            return
        self.market.require_universe_choice()
        self.market.require_valid_window("development")
        if self._record is None and (problems := self.list_search_problems()):
            raise DataError(" ".join(problems))
        _, self._is_minable = self.development, True

    def list_search_problems(self) -> list[str]:
        """Return the reasons for which a new search refuses the development data."""
        return list_search_problems(self.market, self.settings) or self.list_leak_problems()

    def list_leak_problems(self) -> list[str]:
        """Return a message for each development input that holds the future."""
        panel, library = self._development_data
        declared_names = {spec.rpartition(":")[0] for spec in self.settings.fields}
        names = declared_names & panel.vocabulary.intraday_fields.keys() - panel.fields.keys()
        reductions = {name: make_call("day_last", make_field(name)) for name in sorted(names)}
        last_values = {n: self.development.engine.values(f) for n, f in reductions.items()}
        return list_leak_problems(panel, self.settings, last_values | library)

    def get_data_record(self, on_progress: Callable[[int, int], None] | None = None) -> DataRecord:
        """Return the record of the development data. The first call fits q* and the scales."""
        if self._record is None:
            (panel, library), evaluator = self._development_data, self.development
            self._record = DataRecord(
                content_hash=panel.content_hash,
                library_hash=_hash_library(library),
                data_set=self.fingerprint.data_set,
                development=get_window(panel),
                holdout_from=self.market.holdout_from,
                has_holdout=self.market.holdout_from <= self.market.last_date,
                bars=panel.shape[0],
                symbols=panel.shape[1],
                intraday=panel.intraday,
                days_a_year=evaluator.days_per_year,
                simulated=panel.simulated,
                warnings=tuple(self.market.warnings),
                notes=tuple(evaluator.notes),
                update_intervals=measure_update_intervals(self.market),
                calibration=calibrate_evaluator(
                    evaluator, threads=self.threads, on_progress=on_progress
                ),
            )
        return self._record

    def get_signature(self) -> bytes:
        """Return the signature of the development data."""
        self._signature = self._signature or compute_signature(*self._development_data)
        return self._signature

    def store_identity(self, directory: RunDirectory) -> None:
        """Store the data's signature and fingerprint in a run's journal."""
        with directory.open_journal() as journal:
            journal.set_fact(FINGERPRINT, self.fingerprint)
            journal.set_signature(self.get_signature())

    def release_source(self) -> None:
        """Free the source table, including its holdout rows, and keep the development panel."""
        _ = self.panel
        self.__dict__.pop("market", None)


def verify_data(
    record: DataRecord, signature: bytes | None, panel: Panel, library: dict[str, Grid]
) -> None:
    """Raise `DataChangedError` unless the data is that of `record`, or matches `signature`."""
    if (panel.content_hash, _hash_library(library)) == (record.content_hash, record.library_hash):
        return
    try:
        if not signature:
            raise DataChangedError("its content hash is different")
        verify_signature(signature, panel, library)
    except DataChangedError as difference:
        raise DataChangedError(
            f"The data has changed since this run read the window {record.development}: "
            f"{difference}. Pass the original with --data, --join or --intraday, or mine a new run."
        ) from None


def _hash_library(library: dict[str, Grid]) -> str:
    return ",".join(hashlib.sha256(grid.tobytes()).hexdigest()[:16] for grid in library.values())
