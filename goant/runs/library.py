"""A user's existing factors, against which new formulas are scored."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from goant.evaluation.settings import ScoringSettings
from goant.formula.definitions import parse_definitions
from goant.formula.formula_file import parse_named_formulas, read_formulas
from goant.formula.library import load_builtin_library
from goant.formula.parser import parse
from goant.market.loading import DataSource, load_market
from goant.runs.factor_library.store import LibraryStore, is_library
from goant.search.directory import RunDirectory
from goant.search.selection import DistinctSignalSet
from goant.search.settings import RunSettings, validate_settings
from goant.search.trial import BLEND
from goant.search.walk_forward import require_single_run
from goant.storage.names import FACTORS_NAME, JOURNAL_NAME

type LibrarySource = str | PathLike[str] | Iterable[str | PathLike[str]]

_MAX_MODEL_FORMULAS = 20
_TABLE_SUFFIXES = frozenset({".parquet", ".pq", ".feather", ".arrow", ".csv", ".tsv", ".xlsx"})


def list_library_paths(library: LibrarySource | None) -> list[Path]:
    return [Path(p) for p in ([library] if isinstance(library, str | PathLike) else library or ())]


def add_library(
    settings: dict[str, Any], library: LibrarySource | None, data: DataSource, dialect: str
) -> dict[str, Any]:
    """Return `settings` with the library added.

    Each source is a file of formulas, a library, a run, or a long table of values.
    Formulas are copied into the settings, so that a run does not depend on their file.
    """
    if not ((sources := list_library_paths(library)) or settings.get("operators")):
        return settings
    validated = validate_settings(RunSettings, settings)
    formulas, tables = expand_library_formulas(validated), list(validated.library_values)
    for source in sources:
        if builtin_library := load_builtin_library(source):
            market = load_market(data, validated)
            available, _ = builtin_library.bind_available(
                market.numeric_columns, market.group_columns
            )
            formulas += map(str, available.values())
        elif is_library(source):
            formulas += list_library_formulas(LibraryStore(source))
        elif (source / JOURNAL_NAME).is_file():
            formulas += list_best_signals(RunDirectory(source))
        elif source.name == FACTORS_NAME:
            formulas += map(str, parse_named_formulas(pd.read_csv(source)["formula"]).values())
        elif source.is_dir() or _TABLE_SUFFIXES & {suffix.lower() for suffix in source.suffixes}:
            tables.append(str(source))
        else:
            named = read_formulas(source, dialect, validated.operators, encoding=validated.encoding)
            formulas += map(str, named.values())
    return settings | {"library_formulas": list(dict.fromkeys(formulas)), "library_values": tables}


def expand_library_formulas(settings: ScoringSettings) -> list[str]:
    """Return `library_formulas` without calls of `operators`. Both settings are validated."""
    macros = parse_definitions(settings.operators)
    return [parse(text, macros=macros).text for text in settings.library_formulas]


def list_library_formulas(store: LibraryStore) -> list[str]:
    """Return the formulas of the active factors, and the largest terms of each active model."""
    entries = (entry for entry in store.list_entries() if entry.is_active)
    return [formula for entry in entries for formula in entry.formulas[:_MAX_MODEL_FORMULAS]]


def list_best_signals(directory: RunDirectory) -> list[str]:
    """Return a run's distinct factors, best first, with each blend replaced by its operands."""
    require_single_run(directory)
    numbers = {
        number
        for factor in directory.factors
        for number in (factor.parents if factor.edit == BLEND else [factor.number])
    }
    distinct = DistinctSignalSet()
    with directory.open_journal() as journal:
        return [
            journal.get_trial(number).formula
            for number, _ in journal.list_scores()
            if number in numbers and distinct.add(journal.get_sketch(number))
        ]
