"""A factor's correlations with other factors, styles and libraries. No label is read."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.cluster import hierarchy

from goant.engine.ranking import compute_standard_ranks
from goant.errors import GoAntError
from goant.evaluation.evaluator import Evaluator, map_in_threads
from goant.evaluation.exposures import get_style_formula
from goant.evaluation.result import Evaluation, Sketch
from goant.evaluation.sketch import Sketcher, estimate_correlations
from goant.formula.library import load_builtin_library
from goant.formula.parser import bind_names, parse
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel
from goant.report.series import round_for_json

_USER_LIBRARY = "Your library"
_BUILTIN_LIBRARIES = ("Alpha158", "Alpha101")
_MOMENTUM_FORMULA = "ts_pct(ts_delay(close, 20), 100)"


def build_correlation_matrix(evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """Return the pairwise correlation `matrix`, and the `order` of its hierarchical clustering."""
    sketches = np.array([evaluation.sketch for evaluation in evaluations])
    matrix = np.zeros((len(sketches), len(sketches)))
    for row, sketch in enumerate(sketches):
        matrix[row, row:] = matrix[row:, row] = estimate_correlations(sketch, sketches[row:])
    order = list(range(len(sketches)))
    if len(order) > 2:
        distances = (1 - np.abs(matrix[np.triu_indices(len(order), 1)])).clip(min=0)
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average")).tolist()
    return {"order": order, "matrix": round_for_json(matrix, 2)}


def compute_similarities(
    evaluator: Evaluator,
    evaluations: Sequence[Evaluation],
    library_grids: Mapping[str, Grid],
    threads: int,
    library_evaluations: Sequence[Evaluation] = (),
) -> list[dict[str, Any]]:
    """Return each evaluation's correlations with the `styles`, and its `nearest` in each library.

    Styles are compared with the signal that is scored and traded. Libraries are compared with the
    formula's raw values, because the run may have neutralised the signal against the library.
    `library_evaluations` are of library formulas that need not be computed again.
    """
    panel, settings = evaluator.panel, evaluator.settings
    sketcher, dispersion = Sketcher(panel.members), np.ones(len(panel.times), np.float32)

    is_residual = bool(settings.neutralize or settings.library_formulas or library_grids)
    known_sketches = {} if is_residual else {e.formula: e.sketch for e in library_evaluations}

    def sketch_grid(values: Grid) -> Sketch:
        ranks = compute_standard_ranks(values, panel.members)
        return sketcher.build_sketch(ranks.ravel(), dispersion, 1)

    def sketch_formula(formula: Formula) -> Sketch:
        if formula in known_sketches:
            return known_sketches[formula]
        return sketch_grid(evaluator.engine.values(formula))

    def sketch_formulas(formulas: Iterable[Formula]) -> list[Sketch]:
        return list(map_in_threads(sketch_formula, formulas, threads))

    styles = _collect_styles(panel)
    style_sketches = np.array(sketch_formulas(styles.values()))
    sketches = [evaluation.sketch for evaluation in evaluations]
    similarities: list[dict[str, Any]] = []
    for sketch in sketches:
        correlations = round_for_json(estimate_correlations(sketch, style_sketches), 3)
        exposures = [
            {"name": name, "formula": formula.text, "correlation": correlation}
            for (name, formula), correlation in zip(styles.items(), correlations, strict=True)
        ]
        similarities.append({"styles": exposures, "nearest": []})
    if is_residual:
        sketches = sketch_formulas(evaluation.formula for evaluation in evaluations)
    for library, formulas in _collect_libraries(evaluator).items():
        grids = library_grids if library == _USER_LIBRARY else {}
        entries = [{"name": name, "formula": formula.text} for name, formula in formulas.items()]
        entries += [{"name": name, "formula": ""} for name in grids]
        if not entries:
            continue
        stacked = np.array([*sketch_formulas(formulas.values()), *map(sketch_grid, grids.values())])
        for similarity, sketch in zip(similarities, sketches, strict=True):
            correlations = estimate_correlations(sketch, stacked)
            index = int(np.abs(correlations).argmax())
            nearest = {"library": library, "correlation": round_for_json(correlations[index], 3)}
            similarity["nearest"].append(nearest | entries[index])
    return similarities


def _collect_styles(panel: Panel) -> dict[str, Formula]:
    styles = {"momentum": parse(_MOMENTUM_FORMULA)}
    for name in ("reversal", "volatility", "size", "turnover"):
        with suppress(GoAntError):  # The panel lacks the style's fields.
            styles[name] = get_style_formula(panel, name)
    return styles


def _collect_libraries(evaluator: Evaluator) -> dict[str, dict[str, Formula]]:
    fields, groups = evaluator.panel.fields, evaluator.panel.groups
    user_formulas = {
        f"no. {number}": bind_names(parse(text), fields, groups)
        for number, text in enumerate(evaluator.settings.library_formulas, 1)
    }
    libraries = {_USER_LIBRARY: user_formulas}
    for name in _BUILTIN_LIBRARIES:
        if library := load_builtin_library(name):
            libraries[name] = library.bind_available(fields, groups)[0]
    return libraries
