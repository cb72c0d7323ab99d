"""Score a user's formulas, as written, on the development window."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from goant import api
from goant.api.settings import DEFAULT_DIALECT, RunSettings, validate_settings
from goant.errors import FormulaError
from goant.formula.formula_file import parse_collection
from goant.market.loading import DataSource
from goant.runs.formula_lines import LineError, find_data_errors, locate_syntax_error
from goant.runs.library import LibrarySource, add_library, list_library_paths
from goant.runs.scoring import Formulas, Scores, score_formulas
from goant.storage.outputs import check_output_path
from goant.storage.tables import write_table

__all__ = ["Scores", "evaluate"]


def evaluate(
    data: DataSource,
    formulas: Formulas = (),
    *,
    file: str | PathLike[str] | None = None,
    library: LibrarySource | None = None,
    dialect: str = DEFAULT_DIALECT,
    values: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    threads: int | None = None,
    runs_directory: Path | None = None,
    **settings: Any,
) -> Scores:
    """Score formulas on the development window.

    Args:
        data: A path, several paths or a DataFrame.
        formulas: One formula, several (each may begin with `name:`), or a mapping from names.
        file: A file with one formula per line, or `alpha158` or `alpha101`.
        library: As for `mine`.
        dialect: The language of `formulas`, `file` and `library`.
        values: A Parquet or CSV file for the formulas' values on all dates.
        report: An HTML file for their tear sheets.
        threads: The thread count, by default all cores.
        runs_directory: The directory of a second ledger to use.
        **settings: As for `mine`.

    Raises:
        SettingsError: If the data needs a `universe`, if the default split would score dates that
            a run has sealed, or if an output would replace an input.
    """
    library_paths = list_library_paths(library)
    validated = validate_settings(RunSettings, settings)
    inputs = [
        data,
        file,
        library_paths,
        validated.joins,
        validated.intraday,
        validated.library_values,
    ]
    values_path = None if values is None else check_output_path(values, inputs)
    if report is not None:
        from goant.api.reporting import check_report_path

        check_report_path(report, inputs)
    scores = score_formulas(
        data,
        validate_settings(RunSettings, add_library(settings, library_paths, data, dialect)),
        formulas,
        file,
        dialect=dialect,
        threads=threads,
        runs_directory=runs_directory,
    )
    if values_path:
        write_table(scores.values(), values_path, ".parquet")
    if report is not None:
        api.report(scores, report)
    return scores


def evaluate_lines(
    data: DataSource, formulas: Sequence[str], *, dialect: str = DEFAULT_DIALECT, **arguments: Any
) -> tuple[Scores | None, list[LineError]]:
    """Like `evaluate`, but skip each invalid line of `formulas`, and return its error.

    The scores are None if every formula is invalid.
    """
    setting_names = arguments.keys() & RunSettings.model_fields.keys()
    settings = validate_settings(RunSettings, {name: arguments[name] for name in setting_names})
    collection = parse_collection(formulas, dialect, settings.operators)
    errors = [locate_syntax_error(formulas, error) for error in collection.errors]

    def score_valid_formulas() -> Scores | None:
        if errors and not (collection.formulas or arguments.get("file")):
            return None
        scores = evaluate(data, collection.formulas, dialect=dialect, **arguments)
        return replace(scores, warnings=(*scores.warnings, *collection.notes))

    try:
        return score_valid_formulas(), errors
    except FormulaError:
        if not (data_errors := find_data_errors(formulas, collection, data, settings)):
            raise
    for name, error in data_errors.items():
        del collection.formulas[name]
        errors.append(error)
    return score_valid_formulas(), sorted(errors, key=lambda error: error.line)
