"""The simpler scores that a run's model is compared with. Each is fitted on the model's dates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import GoAntError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.exposures import get_style_formula
from goant.evaluation.result import Evaluation
from goant.formula.library import load_builtin_library
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.models.combination import MAX_FORMULAS, Combination, fit_combination
from goant.report.series import round_for_json
from goant.runs.combination import get_combination
from goant.runs.walk_forward.scores import summarize_ics
from goant.search.directory import RunDirectory

MODEL = "model"
_STYLES = ("reversal", "volatility", "size")
# The limit on depth keeps mined formulas readable, and does not apply to a baseline.
_ACCEPTED_REJECTIONS = (None, "depth")


class Baselines(NamedTuple):
    """The `combinations` by name, and the `evaluations` of the formulas that no search proposed."""

    combinations: dict[str, Combination]
    evaluations: list[Evaluation]


def fit_baselines(directory: RunDirectory, evaluator: Evaluator, threads: int) -> Baselines:
    """Fit on the window of `evaluator`, which is the development window of the run.

    `linear`, `equal` and `best` use the run's formulas; `alpha158` and `styles` need no search. A
    baseline without a usable formula is left out.
    """
    library = evaluator.evaluate_many(_list_alpha158_formulas(evaluator), threads=threads)
    styles = evaluator.evaluate_many(_list_style_formulas(evaluator), orient=True)
    locked = [parse(trial.formula) for trial in directory.factors[: MAX_FORMULAS["equal"]]]
    combinations = {
        "linear": get_combination(directory, "linear"),
        "equal": fit_combination(evaluator, locked if len(locked) > 1 else [], "equal"),
        "best": fit_combination(evaluator, locked[:1], "equal"),
        "alpha158": fit_combination(evaluator, _select_usable(library), "static"),
        "styles": fit_combination(evaluator, _select_usable(styles), "equal"),
    }
    return Baselines({name: c for name, c in combinations.items() if c and c.terms}, library)


def compare_daily_ics(
    days: NDArray[np.datetime64], daily_ics: Mapping[str, NDArray[np.floating]], overlap: int
) -> dict[str, Any]:
    """Return the `days` on which the model has an IC, and each score's metrics on those days.

    Args:
        daily_ics: The (days,) rank ICs of `MODEL` and of each baseline.
        overlap: The number of consecutive days whose labels share a bar.

    Returns:
        A baseline's `lead` has the metrics of the model's daily IC less its own.
    """
    table = pd.DataFrame(daily_ics, pd.DatetimeIndex(days), dtype=float).dropna(subset=MODEL)

    def summarize_series(ics: pd.Series) -> dict[str, Any]:
        metrics = summarize_ics(ics.dropna().to_frame("raw").assign(neutral=np.nan), overlap)
        return metrics.model_dump(include={"rank_ic", "icir", "t_stat"})

    scores = {
        name: summarize_series(ics)
        | {
            "daily_ic": round_for_json(ics),
            "lead": None if name == MODEL else summarize_series(table[MODEL] - ics),
        }
        for name, ics in table.items()
    }
    return {"days": table.index.strftime("%Y-%m-%d").tolist(), "scores": scores}


def _list_alpha158_formulas(evaluator: Evaluator) -> list[Formula]:
    panel, library = evaluator.panel, load_builtin_library("alpha158")
    return list(library.bind_available(panel.fields, panel.groups)[0].values()) if library else []


def _list_style_formulas(evaluator: Evaluator) -> list[Formula]:
    formulas = []
    for name in _STYLES:
        with suppress(GoAntError):  # The panel lacks the style's fields.
            formulas.append(get_style_formula(evaluator.panel, name))
    return formulas


def _select_usable(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    return [e for e in evaluations if e.rejected_by in _ACCEPTED_REJECTIONS]
