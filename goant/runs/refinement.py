"""Refining a user's formula by masking its subtrees, as an ordinary AlphaCFG run."""

from dataclasses import asdict, dataclass
from typing import Any

from goant.baselines.alphacfg.objectives import ORIGINAL_TRIAL, compute_absolute_correlation
from goant.baselines.alphacfg.options import AlphaCfgOptions
from goant.errors import FormulaError
from goant.evaluation.result import Metrics
from goant.formula.frequency import list_daily_fields
from goant.formula.parser import bind_names, parse
from goant.formula.tree import Formula
from goant.formula.units import find_unit_error
from goant.runs.holdout import load_holdout_evaluator, log_opening
from goant.search.context import EvaluationContext, get_window
from goant.search.directory import RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.records import Window
from goant.search.settings import RunSettings, validate_settings
from goant.search.strategy import summarize_panel

_MAX_REFINEMENTS = 5


@dataclass(frozen=True)
class FormulaVersion:
    """A formula with its better sign. `correlation` is the absolute one with the original."""

    number: int
    formula: str
    correlation: float
    development: Metrics
    tradable: bool
    unit_problem: str | None

    def to_row(self) -> dict[str, Any]:
        row = asdict(self)
        metrics = row.pop("development")
        return row | metrics


def build_refinement_settings(formula: Formula, context: EvaluationContext) -> RunSettings:
    """Return the context's settings with `formula` as the one to refine.

    Raises:
        FormulaError: If `formula` reads no field, or a column outside the vocabulary.
    """
    market, vocabulary = context.market, context.panel.vocabulary
    formula = bind_names(
        formula, market.numeric_columns, market.group_columns, market.intraday_columns
    )
    if not formula.fields:
        raise FormulaError(f"{formula} reads no field, so there is nothing to refine.")
    groups = {*vocabulary.groups, summarize_panel(context.panel, context.settings).industry}
    missing = [
        f"--field {n}:UNIT" for n in list_daily_fields(formula) if n not in vocabulary.fields
    ]
    missing += [f"--field {name}:group" for name in formula.groups if name not in groups]
    if missing:
        raise FormulaError(
            f"The formula reads columns that are not mined by default. Add {' '.join(missing)} "
            "(a UNIT is price, shares, money or none)."
        )
    options = context.settings.options | {"refine": formula.text}
    return context.settings.model_copy(update={"options": options})


def list_versions(directory: RunDirectory, context: EvaluationContext) -> list[FormulaVersion]:
    """Return the original, then the best trials that outscore it and still correlate with it."""
    min_correlation = validate_settings(AlphaCfgOptions, directory.settings.options).kinship
    with directory.open_journal() as journal:
        original_sketch = journal.get_sketch(ORIGINAL_TRIAL)

        def read_version(number: int) -> FormulaVersion:
            trial = journal.get_trial(number)
            unit_error = find_unit_error(parse(trial.formula), context.panel.vocabulary.fields)
            correlation = compute_absolute_correlation(original_sketch, journal.get_sketch(number))
            return FormulaVersion(
                number, trial.formula, correlation, trial.metrics, trial.tradable, unit_error
            )

        original = read_version(ORIGINAL_TRIAL)
        by_score: dict[float, FormulaVersion] = {}
        for number, score in journal.list_scores():
            if score <= original.development.score or len(by_score) == _MAX_REFINEMENTS:
                break
            if (version := read_version(number)).correlation >= min_correlation:
                by_score.setdefault(score, version)
    return [original, *by_score.values()]


def score_on_holdout(
    directory: RunDirectory, context: EvaluationContext, before: str, after: str
) -> tuple[Window, Metrics, Metrics]:
    """Log an opening, and return the holdout window and the metrics of the two formulas."""
    evaluator = load_holdout_evaluator(context, find_runs_directory(directory.path))
    log_opening(directory, context, "refine")
    formulas = [parse(before), parse(after)]
    first, second = evaluator.evaluate_many(formulas, orient=False, threads=context.threads)
    return get_window(evaluator.panel, evaluator.first_row), first.metrics, second.metrics
