"""Groups a model's formulas into at most a dozen themes, and describes each in one sentence.

It reads only formulas, weights, stored metrics and sketches, and so needs no market data.

1. A formula's structure gives its theme (`goant.formula.meaning`).
2. Behaviour overrides structure: a formula with no theme, or unlike its own, joins the theme whose
   signal it correlates with.
3. The sentence names the theme's main traits. Each direction is the sign of the correlation
   between that trait's formulas and the theme's signal, so the fitted model cannot contradict it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.result import SKETCH_MISSING, Evaluation
from goant.formula.meaning.interpreter import interpret_formula, list_components
from goant.formula.meaning.traits import TREND, Meaning, Trait
from goant.formula.tree import Formula
from goant.market.findings import format_count
from goant.models.combination import Term
from goant.search.records import Record

MAX_THEME_COUNT = 12
OTHER_THEME = "Other"
_MIN_THEME_SHARE = 0.015
_MAX_SIGNAL_TERMS = 15
_SKETCH_CELLS = 8192
# A formula leaves a theme below the first correlation, and joins another from the second.
MAX_OUTLIER_CORRELATION = 0.15
_MIN_JOINING_CORRELATION = 0.4
# A trait is named if its correlation with the theme's signal reaches this.
_MIN_TRAIT_CORRELATION = 0.25
_MAX_NAMED_TRAITS = 2
_MIN_SECOND_TRAIT_RATIO = 0.3

type _Vector = NDArray[np.float64]


class Theme(Record):
    """A group of a model's formulas.

    Attributes:
        share: The sum of its formulas' absolute weights.
        formula: Its best formula on the development window, signed as the model uses it.
        turnover: Its formulas' turnover, averaged by weight.
        rank_ic: The development rank IC of its signal, estimated from those of its terms.
        terms: Its largest terms. Their weighted sum of ranks is the theme's signal.
    """

    name: str
    description: str
    share: float
    formula_count: int
    formula: str
    turnover: float
    rank_ic: float
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class _Member:
    """A formula, signed so that its `weight` is positive. `sketch` has unit length."""

    formula: Formula
    weight: float
    rank_ic: float
    t_stat: float
    turnover: float
    meaning: Meaning | None
    component_themes: frozenset[str]
    sketch: _Vector


class _Phrase(NamedTuple):
    """A trait with its direction, its importance in a theme, and the formulas that measure it."""

    text: str
    size: float
    members: list[_Member]


def build_themes(
    evaluations: Sequence[Evaluation], weights: Sequence[float], *, intraday: bool
) -> tuple[Theme, ...]:
    """Return the themes of a model with these formulas and weights, by descending share."""
    members = [
        _create_member(evaluation, weight, intraday)
        for evaluation, weight in zip(evaluations, weights, strict=True)
        if weight
    ]
    unit = "bar" if intraday else "day"
    groups = _group_members(members)
    themes = [_build_theme(name, group, unit) for name, group in groups.items()]
    return tuple(sorted(themes, key=lambda theme: (theme.name == OTHER_THEME, -theme.share)))


def describe_formula(formula: Formula, *, intraday: bool) -> str | None:
    """Return the traits that a high value of `formula` indicates, if its structure shows them."""
    phrases, unit = [], "bar" if intraday else "day"
    for component in list_components(formula):
        meaning = interpret_formula(component, intraday=intraday)
        if meaning is None or not meaning.sign:
            return None
        window = max(meaning.window - meaning.delay, 1)
        phrase = _format_trait(meaning.trait, meaning.sign, [window], unit)
        if meaning.delay:
            phrase = phrase.replace("on the last", "on one")
            phrase += f", {format_count(meaning.delay, unit)} earlier"
        phrases.append(phrase)
    return ", and ".join(phrases)


def _create_member(evaluation: Evaluation, weight: float, intraday: bool) -> _Member:
    sign, metrics = 1 if weight > 0 else -1, evaluation.metrics
    formula = evaluation.formula if weight > 0 else evaluation.formula.negated
    cells = evaluation.sketch[:: max(len(evaluation.sketch) // _SKETCH_CELLS, 1)]
    return _Member(
        formula,
        abs(weight),
        sign * metrics.rank_ic,
        sign * metrics.t_stat,
        metrics.turnover,
        interpret_formula(formula, intraday=intraday),
        list_component_themes(formula, intraday=intraday),
        _normalize_vector(sign * np.where(cells == SKETCH_MISSING, 0.0, cells)),
    )


def get_structural_theme(meaning: Meaning | None) -> str:
    """Return the name of the theme that a formula's structure indicates."""
    if meaning is None or (meaning.trait.theme == TREND and not meaning.sign):
        return OTHER_THEME
    if meaning.trait.theme == TREND:
        return "Momentum" if meaning.sign > 0 else "Reversal"
    return meaning.trait.theme


def _group_members(members: Sequence[_Member]) -> dict[str, list[_Member]]:
    structural: dict[str, list[_Member]] = defaultdict(list)
    for member in members:
        structural[get_structural_theme(member.meaning)].append(member)
    shares = {name: _sum_weights(group) for name, group in structural.items()}
    names = [name for name in shares if name != OTHER_THEME and shares[name] >= _MIN_THEME_SHARE]
    names = sorted(names, key=lambda name: -shares[name])[: MAX_THEME_COUNT - 1]
    signals = {name: _sum_sketches(structural[name]) for name in names}
    directions = {name: _normalize_vector(signal) for name, signal in signals.items()}

    groups: dict[str, list[_Member]] = defaultdict(list)
    for name, group in structural.items():
        for member in group:
            destination = name if name in signals else OTHER_THEME
            is_outlier = name not in signals or (
                len(group) > 1
                and abs(
                    member.sketch @ _normalize_vector(signals[name] - member.weight * member.sketch)
                )
                < MAX_OUTLIER_CORRELATION
            )
            if is_outlier and (others := [other for other in names if other != name]):
                correlations = {other: float(member.sketch @ directions[other]) for other in others}
                destination = (
                    find_similar_theme(correlations, member.component_themes) or destination
                )
            groups[destination].append(member)
    return groups


def list_component_themes(formula: Formula, *, intraday: bool) -> frozenset[str]:
    """Return the structural themes of the signals that `formula` sums."""
    meanings = (interpret_formula(part, intraday=intraday) for part in list_components(formula))
    return frozenset(map(get_structural_theme, meanings))


def find_similar_theme(
    correlations: Mapping[str, float], component_themes: frozenset[str]
) -> str | None:
    """Return the most correlated theme. One of `component_themes` needs less correlation."""
    similar = [
        name
        for name, correlation in correlations.items()
        if correlation >= _MIN_JOINING_CORRELATION
        or (correlation >= _MIN_TRAIT_CORRELATION and name in component_themes)
    ]
    return max(similar, key=correlations.__getitem__, default=None)


def _build_theme(name: str, members: Sequence[_Member], unit: str) -> Theme:
    largest = sorted(members, key=lambda member: -member.weight)[:_MAX_SIGNAL_TERMS]
    signal, share = _sum_sketches(largest), _sum_weights(members)
    direction = _normalize_vector(signal)
    phrases = _list_trait_phrases(name, members, direction, unit)
    # The best formula shows the first trait of the sentence, and resembles the whole theme.
    candidates = phrases[0].members if phrases else largest
    best = max(
        [m for m in candidates if len(list_components(m.formula)) == 1] or candidates,
        key=lambda member: member.t_stat * max(float(member.sketch @ direction), 0) ** 2,
    )
    description = f"Favours stocks with {', and '.join(phrase.text for phrase in phrases)}."
    covariance = sum(member.weight * member.rank_ic for member in largest)
    return Theme(
        name=name,
        description=description if phrases else _describe_inputs(members),
        share=round(share, 4),
        formula_count=len(members),
        formula=best.formula.text,
        turnover=round(sum(member.weight * member.turnover for member in members) / share, 4),
        rank_ic=round(covariance / (float(np.linalg.norm(signal)) or 1), 4),
        terms=tuple(Term(formula=member.formula.text, weight=member.weight) for member in largest),
    )


def _list_trait_phrases(
    name: str, members: Sequence[_Member], direction: _Vector, unit: str
) -> list[_Phrase]:
    """Return the main traits of the theme `name`, whose signal has `direction`."""
    by_trait: dict[Trait, list[tuple[_Member, Meaning]]] = defaultdict(list)
    for member in members:
        meaning = member.meaning
        if meaning and meaning.sign and get_structural_theme(meaning) == name:
            by_trait[meaning.trait].append((member, meaning))
    phrases = []
    for trait, pairs in by_trait.items():
        exposure = _normalize_vector(
            np.sum([m.weight * meaning.sign * m.sketch for m, meaning in pairs], axis=0)
        )
        correlation = float(exposure @ direction)
        sign = 1 if correlation > 0 else -1
        agreeing = [(member, meaning) for member, meaning in pairs if meaning.sign == sign]
        if abs(correlation) >= _MIN_TRAIT_CORRELATION and agreeing:
            weights = [member.weight for member, _ in agreeing]
            windows = [meaning.window for _, meaning in agreeing]
            typical = np.quantile(windows, (0.2, 0.8), weights=weights, method="inverted_cdf")
            text = _format_trait(trait, sign, typical.tolist(), unit)
            size = sum(weights) * abs(correlation)
            phrases.append(_Phrase(text, size, [member for member, _ in agreeing]))
    phrases = sorted(phrases, key=lambda phrase: -phrase.size)[:_MAX_NAMED_TRAITS]
    return [p for p in phrases if p.size >= _MIN_SECOND_TRAIT_RATIO * phrases[0].size]


def _describe_inputs(members: Sequence[_Member]) -> str:
    shares: dict[str, float] = defaultdict(float)
    for member in members:
        for field in member.formula.fields:
            shares[field] += member.weight
    *others, last = sorted(shares, key=lambda field: -shares[field])[:3] or ["no field"]
    fields = f"{', '.join(others)} and {last}" if others else last
    if len(members) == 1:
        return f"Favours stocks with a high value of one formula of {fields}."
    return f"{len(members)} formulas with no common direction, mostly of {fields}."


def _format_trait(trait: Trait, sign: int, windows: Sequence[int], unit: str) -> str:
    shortest, longest = int(min(windows)), int(max(windows))
    span = f"{shortest} to {longest}" if shortest < longest else longest
    period = f"on the last {unit}" if longest == 1 else f"over {span} {unit}s"
    # After a condition, a bare period would read as a part of that condition.
    period = f"({period})" if " when " in trait.noun else period
    return f"{'high' if sign > 0 else 'low'} {trait.noun} {period}"


def _sum_weights(members: Sequence[_Member]) -> float:
    return sum(member.weight for member in members)


def _sum_sketches(members: Sequence[_Member]) -> _Vector:
    return np.sum([member.weight * member.sketch for member in members], axis=0)


def _normalize_vector(vector: _Vector) -> _Vector:
    return vector / (np.linalg.norm(vector) or 1)
