"""Resolves each entry of a request's `library` to formulas or to a readable source."""

from pathlib import Path

from goant.api import serving
from goant.errors import FormulaError
from goant.server.datasets import DataDirectory
from goant.server.errors import RequestError
from goant.server.requests import ScoringRequest
from goant.server.runs import RunStore

_MAX_QUOTED_LENGTH = 200


def resolve_library(
    request: ScoringRequest, data_directory: DataDirectory, runs: RunStore
) -> tuple[list[str], list[Path]]:
    """Return the inline formulas in GoAnt's dialect, and the `library` argument of `goant.api`."""
    formulas: list[str] = []
    sources: list[Path] = []
    operators = request.resolve_operators(data_directory)
    for entry in [request.library] if isinstance(request.library, str) else request.library:
        if data_directory.has_dataset(entry):
            sources += data_directory.resolve_names(entry)
        elif runs.has_run(entry):
            sources.append(runs.get_directory(entry).path)
        elif runs.has_library(entry) and (library_path := runs.find_library_path(entry)):
            sources.append(library_path)
        elif serving.load_builtin_library(entry):
            sources.append(Path(entry))
        else:
            try:
                formulas += serving.parse_library_entry(entry, request.dialect, operators)
            except FormulaError as error:
                raise RequestError(
                    422,
                    f"'{entry[:_MAX_QUOTED_LENGTH]}' is not a file in the server's data "
                    f"directory, a run or a library. As a formula: {error}",
                    "library",
                ) from None
    return formulas, sources
