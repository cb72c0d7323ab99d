"""The broad prior: a distribution over readable formulas, in families.

A model gains more from many different kinds of information than from many strong formulas. So the
prior covers trends, levels, dispersion, surprises, co-movement, market and industry effects and
conditional means, at windows from 2 to 250 bars. It reads no data.
"""

from collections.abc import Callable, Iterable
from copy import replace
from functools import lru_cache, partial
from random import Random
from typing import Self

from goant.formula.definitions import STANDARD_FIELDS
from goant.formula.grammar import Grammar
from goant.formula.operators import BROAD_OPERATORS
from goant.formula.parser import parse
from goant.formula.tree import Formula, format_literal
from goant.formula.vocabulary import NONE, PRICE, Vocabulary
from goant.search.strategy import PanelSummary
from goant.workers.intraday_rules import INTRADAY, create_intraday_sampler, list_standard_summaries
from goant.workers.prior_rules import (
    FAMILIES,
    FAMILY_WEIGHTS,
    SERIES,
    STAPLE_WINDOWS,
    STAPLES,
    WINDOWS,
)
from goant.workers.templates import Rules, TemplateSampler, escape_template

type FamilySampler = Callable[[Random], str]

_MAX_ATTEMPTS = 50
_MAX_CACHED_TEXTS = 2**15
_MAX_STAPLE_SHARE = 0.25
# A window may cover this fraction of the development bars.
_MAX_WINDOW_SHARE = 0.35
_MIN_MAX_WINDOW = 20


class BroadPrior:
    """Samples formulas over the fields of `grammar`, with more operators than it has."""

    def __init__(self, grammar: Grammar, panel: PanelSummary) -> None:
        groups = grammar.vocabulary.groups or tuple(filter(None, [panel.industry]))
        vocabulary = replace(grammar.vocabulary, groups=groups)
        self.grammar = Grammar(vocabulary, BROAD_OPERATORS, grammar.unit_invariant, grammar.macros)
        self.max_window = max(_MIN_MAX_WINDOW, int(_MAX_WINDOW_SHARE * panel.bar_count))
        rules = _build_rules(vocabulary, self.max_window)
        templates = TemplateSampler(rules, STANDARD_FIELDS - vocabulary.fields.keys())
        self._families: dict[str, tuple[float, FamilySampler]] = {
            name: (weight, partial(templates.expand_text, name))
            for name, weight in FAMILY_WEIGHTS.items()
            if name in templates
        }
        if vocabulary.intraday_fields and (share := panel.intraday_share):
            sampler = create_intraday_sampler(vocabulary.intraday_fields)
            scale = (1 - share) / sum(weight for weight, _ in self._families.values())
            self._families = {name: (w * scale, f) for name, (w, f) in self._families.items()}
            self._families[INTRADAY] = share, partial(sampler.expand_text, INTRADAY)
        # In a long search, most samples repeat an earlier one.
        self._accept_text = lru_cache(_MAX_CACHED_TEXTS)(lambda t: self.accept_formula(parse(t)))

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """A prior is immutable, so the forks of a search share it."""
        return self

    def get_family_weights(self) -> dict[str, float]:
        """Return the relative probability of each family that `sample_formula` can draw."""
        return {name: weight for name, (weight, _) in self._families.items() if weight}

    def sample_formula(self, rng: Random, family: str | None = None) -> Formula:
        """Return a valid formula of `family`, by default a random one.

        If `_MAX_ATTEMPTS` samples are all invalid, return a plain tree.
        """
        weights, samplers = zip(*self._families.values(), strict=True)
        sample_text = self._families[family][1] if family else rng.choices(samplers, weights)[0]
        for _ in range(_MAX_ATTEMPTS):
            if formula := self._accept_text(sample_text(rng)):
                return formula
        return self.grammar.sample(rng)

    def sample_staples(self, rng: Random, budget: int) -> list[Formula]:
        """Return the standard factors that open a search, as far as `budget` allows.

        The standard intraday summaries take up to half of their family's share. The others take
        up to `_MAX_STAPLE_SHARE`, with one formula for each further field first.
        """
        vocabulary, max_count = self.grammar.vocabulary, int(_MAX_STAPLE_SHARE * budget)
        extra = self._parse_valid_formulas(
            text.format(long=20) for text in _list_extra_series(vocabulary)
        )
        standard = self._parse_valid_formulas(
            text.format(w=w) for text in STAPLES for w in STAPLE_WINDOWS
        )
        staples = [*extra, *rng.sample(standard, len(standard))][:max_count]
        if INTRADAY in self._families:
            summaries = self._parse_valid_formulas(
                list_standard_summaries(vocabulary.intraday_fields)
            )
            staples += summaries[: int(self._families[INTRADAY][0] * budget / 2)]
        return staples

    def _parse_valid_formulas(self, texts: Iterable[str]) -> list[Formula]:
        return list(dict.fromkeys(filter(None, map(self._accept_text, texts))))

    def accept_formula(self, formula: Formula) -> Formula | None:
        """Return the unsigned canonical form of a valid formula with enough history, else None."""
        accepted = self.grammar.accept_formula(formula)
        is_valid = accepted and accepted.lookback <= self.max_window + _MIN_MAX_WINDOW
        return accepted.unsigned if accepted and is_valid else None


def _list_extra_series(vocabulary: Vocabulary) -> list[str]:
    """Return a template of a dimensionless series for each field that is not standard."""
    extra_series = []
    for name in sorted(vocabulary.fields.keys() - STANDARD_FIELDS):
        field, unit = escape_template(format_literal(name)), vocabulary.fields[name]
        if unit == PRICE:
            extra_series.append(f"{field} / close")
        elif unit == NONE:
            extra_series.append(field)
        else:
            extra_series.append(f"{field} / ts_mean(abs({field}), {{long}})")
    return extra_series


def _build_rules(vocabulary: Vocabulary, max_window: int) -> Rules:
    windows = {name: [str(w) for w in sizes if w <= max_window] for name, sizes in WINDOWS.items()}
    groups = [escape_template(format_literal(name)) for name in sorted(vocabulary.groups)]
    extra_series = _list_extra_series(vocabulary)
    # The further fields are half of all series if there are many, as in an order book.
    series = [
        *SERIES["series"],
        *["{extra_series}"] * min(len(extra_series), len(SERIES["series"])),
    ]
    rules = {"group": groups, "extra_series": extra_series, "series": series}
    return {**SERIES, **FAMILIES, **windows, **rules}
