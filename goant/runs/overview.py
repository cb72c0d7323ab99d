"""A run's default model in themes: what the summary and the report lead with."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Evaluation
from goant.formula.parser import parse
from goant.market.panel import Grid
from goant.models.combination import Combination, compute_combined_score
from goant.models.settings import CombinationMethod
from goant.models.signals import SignalSource
from goant.models.themes import Theme, build_themes, describe_formula
from goant.runs.combination import get_combination
from goant.search.directory import DATA, RunDirectory
from goant.search.journal import Fact
from goant.search.records import Record, Status
from goant.search.replay import HOLDOUT


class LinearTerm(Record):
    """A formula with a positive `weight`. `description` is the trait that it favours, if known."""

    formula: str
    weight: float
    description: str | None


class Overview(Record):
    """The default combination `name`, and the terms of the linear model if the run has one."""

    name: CombinationMethod
    formulas: int
    themes: tuple[Theme, ...]
    linear: tuple[LinearTerm, ...]


class ThemeMetrics(Record):
    rank_ic: float
    icir: float
    t_stat: float


class ThemeHoldout(Record):
    """The holdout metrics of each theme's signal, by the theme's name."""

    metrics: dict[str, ThemeMetrics]


OVERVIEW = Fact("overview", Overview)
THEME_HOLDOUT = Fact("overview.holdout", ThemeHoldout)


def store_overview(directory: RunDirectory, loaded: Sequence[Evaluation] = ()) -> None:
    """Describe the run's fitted models, and store the result. No market data is read.

    `loaded` has evaluations of the run that need not be read again.
    """
    if overview := _build_overview(directory, loaded):
        directory.set_fact(OVERVIEW, overview)


def load_overview(directory: RunDirectory) -> Overview | None:
    """Return a finished run's overview. That of an older run is computed from its journal."""
    if directory.state.status is not Status.FINISHED:
        return None
    return directory.get_fact(OVERVIEW) or _build_overview(directory)


def score_themes(directory: RunDirectory, evaluator: Evaluator) -> None:
    """Score each theme's signal on the holdout, and store it. The caller logs the opening."""
    if (overview := load_overview(directory)) is None:
        return
    directory.set_fact(OVERVIEW, overview)
    metrics, fitted_until = {}, directory.require_fact(DATA).development.last
    for theme in overview.themes:
        signal = Combination(method="static", terms=theme.terms, fitted_until=fitted_until)
        [score] = evaluator.score_signals(partial(_compute_theme_score, signal), signal.formulas)
        assert score is not None
        metrics[theme.name] = ThemeMetrics(**asdict(score.metrics))
    directory.set_fact(THEME_HOLDOUT, ThemeHoldout(metrics=metrics))


def _compute_theme_score(signal: Combination, source: SignalSource, rows: slice) -> list[Grid]:
    return [compute_combined_score(signal, source, rows)]


def summarize_overview(directory: RunDirectory) -> dict[str, Any]:
    """Return `model` and `themes` as JSON values. Each `holdout` is None until it is opened."""
    if (overview := load_overview(directory)) is None:
        return {"model": None, "themes": []}
    holdout, theme_holdout = directory.get_fact(HOLDOUT), directory.get_fact(THEME_HOLDOUT)
    metrics = theme_holdout.model_dump()["metrics"] if theme_holdout else {}
    return {
        "model": overview.model_dump(mode="json", exclude={"themes"})
        | {
            "holdout": holdout and holdout.combined.model_dump(),
            "linear_holdout": holdout and holdout.linear and holdout.linear.model_dump(),
        },
        "themes": [
            theme.model_dump(mode="json", exclude={"terms": {"__all__": {"tilts"}}})
            | {"holdout": metrics.get(theme.name)}
            for theme in overview.themes
        ],
    }


def build_theme_table(themes: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return one row for each of the `themes` of `summarize_overview`."""
    columns = [name for name in Theme.model_fields if name != "terms"]
    table = pd.DataFrame(themes, columns=columns)
    for name in ThemeMetrics.model_fields:
        values = [theme["holdout"] and theme["holdout"][name] for theme in themes]
        table[f"holdout_{name}"] = pd.Series(values, dtype=float)
    return table


def _build_overview(directory: RunDirectory, loaded: Sequence[Evaluation] = ()) -> Overview | None:
    combination = get_combination(directory)
    if combination is None or not combination.terms:
        return None
    intraday, terms = directory.require_fact(DATA).intraday, combination.terms
    by_text = {evaluation.formula.text: evaluation for evaluation in loaded}
    with directory.open_journal() as journal:
        numbers = journal.find_trial_numbers([t.formula for t in terms if t.formula not in by_text])
        by_text |= {text: journal.get_evaluation(number) for text, number in numbers.items()}
    evaluations = [by_text[term.formula] for term in terms]
    linear, linear_terms = get_combination(directory, "linear"), []
    for term in linear.terms if linear else ():
        formula = parse(term.formula) if term.weight > 0 else parse(term.formula).negated
        description = describe_formula(formula, intraday=intraday)
        linear_terms.append(
            LinearTerm(formula=formula.text, weight=abs(term.weight), description=description)
        )
    return Overview(
        name=combination.method,
        formulas=len(terms),
        themes=build_themes(evaluations, [term.weight for term in terms], intraday=intraday),
        linear=linear_terms,
    )
