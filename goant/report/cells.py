"""Explains the points of the Mental Map: each one's theme, and why an elite is not locked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.result import SKETCH_MISSING, Sketch
from goant.evaluation.sketch import estimate_correlations
from goant.formula.meaning.interpreter import interpret_formula
from goant.formula.parser import parse
from goant.models.themes import (
    MAX_OUTLIER_CORRELATION,
    OTHER_THEME,
    Theme,
    find_similar_theme,
    get_structural_theme,
    list_component_themes,
)
from goant.runs.summary import flatten_trial
from goant.search.journal import Journal
from goant.search.sketch_index import MAX_CORRELATION, SUBSAMPLE_ERROR
from goant.search.thinning import subsample_sketch

type _Row = dict[str, Any]
type _Vectors = NDArray[np.float32]

_GATE_KEYS = ("failed_gates", "rejected_by")
_METRIC_KEYS = ("score", "rank_ic", "icir", "t_stat", "turnover", "gross_return", "net_return")


class MapAnnotator:
    """Compares the sketches of a run's locked `factors`, best first, and of its `cells`' elites."""

    def __init__(self, journal: Journal, factors: Sequence[_Row], cells: Sequence[_Row]) -> None:
        self._journal, self._factors = journal, factors
        locked = {factor["number"] for factor in factors}
        self._unlocked = [cell for cell in cells if cell["elite"] not in locked]
        self._factor_vectors = self._load_vectors([factor["number"] for factor in factors])
        self._cell_vectors = self._load_vectors([cell["elite"] for cell in self._unlocked])

    def add_themes(self, themes: Sequence[Theme], *, intraday: bool) -> None:
        """Set the `theme` of each factor and unlocked cell, by the rule that formed `themes`."""
        signals = {t.name: self._sum_terms(t) for t in themes if t.name != OTHER_THEME}
        known = {term.formula: theme.name for theme in themes for term in theme.terms}
        known |= {theme.formula: theme.name for theme in themes}
        vectors = [*self._factor_vectors, *self._cell_vectors]
        for row, vector in zip([*self._factors, *self._unlocked], vectors, strict=True):
            correlations = {name: float(vector @ signal) for name, signal in signals.items()}
            row["theme"] = known.get(row["formula"]) or _select_theme(
                row["formula"], correlations, intraday
            )

    def explain_unlocked_cells(self, quality_floor: float) -> None:
        """Give each unlocked cell its elite's `trial`, and its `nearest` factor if there is one.

        For an elite that reached `quality_floor`, that is the better factor that displaced it.
        """
        scores = np.array([factor["score"] for factor in self._factors])
        for cell in self._unlocked:
            trial = flatten_trial(self._journal.get_trial(cell["elite"]))
            cell["trial"] = {name: trial[name] for name in _GATE_KEYS}
            cell["trial"] |= {name: round(trial[name], 5) for name in _METRIC_KEYS}
        if not (self._factors and self._unlocked):
            return
        estimates = np.abs(self._cell_vectors @ self._factor_vectors.T)
        for cell, row in zip(self._unlocked, estimates, strict=True):
            sketch, score = self._journal.get_sketch(cell["elite"]), cell["elite_score"]
            better_count = int((scores >= score).sum())
            displacer = None
            if score >= quality_floor and score > 0 and better_count:
                displacer = self._find_displacer(sketch, row[:better_count])
            nearest = displacer or self._find_nearest(sketch, [int(row.argmax())])
            cell["nearest"] = nearest | {"displaced": displacer is not None}

    def _find_displacer(self, sketch: Sketch, estimates: _Vectors) -> _Row | None:
        """Return the most correlated of the first factors, whose subsamples gave `estimates`.

        None means that an unfinished run has not yet compared this trial with its factors.
        """
        likely = np.flatnonzero(estimates >= estimates.max() - SUBSAMPLE_ERROR / 2).tolist()
        # A subsample can miss the events of a sparse signal, which needs every factor checked.
        for indices in (likely, range(len(estimates))):
            nearest = self._find_nearest(sketch, indices)
            if abs(nearest["correlation"]) >= MAX_CORRELATION - SUBSAMPLE_ERROR:
                return nearest
        return None

    def _find_nearest(self, sketch: Sketch, factor_indices: Sequence[int]) -> _Row:
        numbers = [self._factors[index]["number"] for index in factor_indices]
        sketches = np.array([self._journal.get_sketch(number) for number in numbers])
        correlations = estimate_correlations(sketch, sketches)
        index = int(np.abs(correlations).argmax())
        return {"number": numbers[index], "correlation": round(float(correlations[index]), 3)}

    def _sum_terms(self, theme: Theme) -> _Vectors:
        """Return the theme's unit signal. A term is a trial's formula or its negation."""
        negations = [parse(term.formula).negated.text for term in theme.terms]
        numbers = self._journal.find_trial_numbers([*(t.formula for t in theme.terms), *negations])
        trials, weights = [], []
        for term, negation in zip(theme.terms, negations, strict=True):
            is_negated = term.formula not in numbers
            trials.append(numbers[negation if is_negated else term.formula])
            weights.append(-term.weight if is_negated else term.weight)
        signal = np.array(weights, np.float32) @ self._load_vectors(trials)
        return signal / (np.linalg.norm(signal) or 1)

    def _load_vectors(self, numbers: Sequence[int]) -> _Vectors:
        """Return (trials, cells) subsamples of unit length, in which a missing cell is 0."""
        if not numbers:
            return np.empty((0, 0), np.float32)
        cells = np.array([subsample_sketch(self._journal.get_sketch(n)) for n in numbers])
        vectors = (cells * (cells != SKETCH_MISSING)).astype(np.float32)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        return vectors


def _select_theme(formula_text: str, correlations: dict[str, float], intraday: bool) -> str:
    """Return the formula's structural theme, unless it behaves like another theme instead."""
    formula = parse(formula_text)
    name = get_structural_theme(interpret_formula(formula, intraday=intraday))
    if abs(correlations.get(name, 0.0)) >= MAX_OUTLIER_CORRELATION:
        return name
    similar = find_similar_theme(correlations, list_component_themes(formula, intraday=intraday))
    return similar or (name if name in correlations else OTHER_THEME)
