"""Scoring a user's formulas, as written, on the development window."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from goant.engine.interpreter import Engine
from goant.errors import FormulaError
from goant.evaluation.orientation import orient_descriptor
from goant.evaluation.result import DESCRIPTOR_AXES, Evaluation
from goant.formula.definitions import parse_definitions
from goant.formula.formula_file import FormulaCollection, parse_collection, read_collection
from goant.formula.frequency import list_daily_fields, list_reductions
from goant.formula.invariance import describe_unit_dependence
from goant.formula.library import load_builtin_library
from goant.formula.parser import bind_names, parse
from goant.formula.tree import Formula
from goant.formula.units import find_unit_error
from goant.market.loading import DataSource
from goant.market.values import to_long_table
from goant.search.context import EvaluationContext, get_window
from goant.search.records import Window
from goant.search.seal import Seal
from goant.search.settings import RunSettings, validate_settings

type Formulas = str | Iterable[str] | Mapping[str, str | Formula]

_MAX_REPORTED_ERRORS = 50


@dataclass(frozen=True)
class Scores:
    """The evaluation of each named formula."""

    evaluations: Mapping[str, Evaluation]
    warnings: tuple[str, ...]
    context: EvaluationContext = field(repr=False)

    @property
    def window(self) -> Window:
        return get_window(self.context.panel)

    @property
    def table(self) -> pd.DataFrame:
        """One row per formula."""
        return pd.DataFrame(self.summary())

    def summary(self) -> list[dict[str, Any]]:
        """Return the JSON values that `goant eval --json` prints."""
        vocabulary = self.context.panel.vocabulary
        units = {**vocabulary.intraday_fields, **vocabulary.fields}
        return [
            {
                "name": name,
                "formula": evaluation.formula.text,
                **asdict(evaluation.metrics),
                "tradable": evaluation.tradable,
                "failed_gates": list(evaluation.failed_gates),
                "rejected_by": evaluation.rejected_by,
                "descriptor": _describe_axes(evaluation),
                "unit_problem": find_unit_error(evaluation.formula, units)
                or describe_unit_dependence(evaluation.formula),
            }
            for name, evaluation in self.evaluations.items()
        ]

    def values(self) -> pd.DataFrame:
        """Return `date`, `symbol` and one column per formula, for members, on all dates."""
        panel = self.context.market.build_full_panel()
        engine = Engine(panel)
        engine.prefetch_reductions(
            (e.formula for e in self.evaluations.values()), self.context.threads
        )
        grids = {name: engine.values(e.formula) for name, e in self.evaluations.items()}
        return to_long_table(panel, grids)


def score_formulas(
    data: DataSource,
    settings: RunSettings,
    formulas: Formulas,
    file: str | PathLike[str] | None,
    *,
    dialect: str,
    threads: int | None,
    runs_directory: Path | None,
) -> Scores:
    """Score `formulas` and those in `file`. See `goant.api.evaluate`."""
    typed = _parse_formulas(formulas, dialect, settings.operators)
    inline, collection = typed.require_valid(), FormulaCollection()
    builtin_library = None if file is None else load_builtin_library(file)
    if file is not None and not builtin_library:
        collection = read_collection(file, dialect, settings.operators, encoding=settings.encoding)
    named, notes = collection.formulas, list[str]()
    if not (inline or named or builtin_library):
        raise FormulaError("There is no formula to score.")
    columns = list_columns([*inline.values(), *named.values()])
    context = EvaluationContext(data, settings, threads=threads, extra_columns=columns)
    market = context.market
    needs_bars = not settings.intraday and list_reductions([*inline.values(), *named.values()])
    if needs_bars and (market.schema.intraday or settings.bar):
        # A reducer gives a daily value, so the daily bars are derived from this intraday data.
        settings = validate_settings(RunSettings, {**dict(settings), "intraday": data})
        context = EvaluationContext(data, settings, threads=threads, extra_columns=columns)
        market = context.market
    market.require_universe_choice()
    available_columns = market.numeric_columns, market.group_columns, market.intraday_columns
    if builtin_library:
        named, notes = builtin_library.bind_available(*available_columns[:2])
    elif named:
        named, notes = _bind_collection(collection, available_columns)
    notes += typed.notes
    for name, formula in inline.items():
        unused_names = (f"f{number}" for number in count(1) if f"f{number}" not in named)
        named[next(unused_names) if name in named else name] = formula
    bound = [bind_names(formula, *available_columns) for formula in named.values()]
    if not set(columns := list_columns(bound)) <= {*context.panel.fields, *context.panel.groups}:
        context = EvaluationContext(data, settings, threads=threads, extra_columns=columns)

    seal = Seal(market, runs_directory, context.fingerprint)
    seal.check_default_split()
    evaluator = context.development
    notes += seal.log_development_overlap("eval")
    if market.holdout_from > market.last_date:
        notes.append(f"There is no holdout: the data ends on {market.last_date}.")
    evaluations = evaluator.evaluate_many(bound, threads=context.threads)
    problems = (*context.list_leak_problems(), *context.market.get_problems("development"))
    warnings = (*problems, *context.market.warnings, *notes)
    return Scores(dict(zip(named, evaluations, strict=True)), warnings, context)


def list_columns(formulas: Iterable[Formula]) -> list[str]:
    """Return the daily fields and the groups that `formulas` read."""
    return [name for formula in formulas for name in (*list_daily_fields(formula), *formula.groups)]


def _describe_axes(evaluation: Evaluation) -> dict[str, float]:
    descriptor = orient_descriptor(evaluation.descriptor, evaluation.formula.text)
    return dict(zip(DESCRIPTOR_AXES, descriptor, strict=True))


def _parse_formulas(
    formulas: Formulas, dialect: str, operators: Sequence[str]
) -> FormulaCollection:
    if not isinstance(formulas, Mapping):
        lines = [formulas] if isinstance(formulas, str) else formulas
        return parse_collection(lines, dialect, operators)
    collection, macros = FormulaCollection(), parse_definitions(operators)
    for name, formula in formulas.items():
        if isinstance(formula, str):
            collection.formulas[name] = parse(formula, dialect, macros, collection.notes)
        else:
            collection.formulas[name] = formula
    return collection


def _bind_collection(
    collection: FormulaCollection, columns: Sequence[Iterable[str]]
) -> tuple[dict[str, Formula], list[str]]:
    """Return the formulas whose names are among `columns`, and notes about all the others.

    Raises:
        FormulaError: If no formula remains.
    """
    bound, errors = {}, list(collection.errors)
    for name, formula in collection.formulas.items():
        try:
            bound[name] = bind_names(formula, *columns)
        except FormulaError as error:
            errors.append(f"{name}: {error}")
    if not bound:
        raise FormulaError(errors[len(collection.errors)])
    notes = [f"Skipped {error}" for error in errors[:_MAX_REPORTED_ERRORS]]
    if errors:
        total = len(bound) + len(errors)
        notes.append(f"{len(errors):,} of the file's {total:,} formulas were not scored.")
    return bound, [*collection.notes, *notes]
