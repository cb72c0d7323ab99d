"""A rule's genome in prefix order, its decoding to a formula, and its variation operators.

Subtrees are interchangeable: all are 1 or 0 in a Boolean rule, and unitless in an arithmetic one.
The miner's variation operators do not suit rules, because they discard the signs and thresholds
that do not affect a rank.
"""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.formula.operators import OPERATORS
from goant.formula.productions import sample_item
from goant.formula.tree import Formula, make_call, make_field, make_number
from goant.rules.settings import RuleStyle

_QUANTILES = np.linspace(0.1, 0.9, 9)
_PAIRED_SHARE = 0.25
_CONSTANT_SHARE = 0.15
_WEIGHTS = (-2, -1, 1, 2)
_CONSTANTS = (0.5, 1, 2)
_EARLY_LEAF_PROBABILITY = 0.3
_COMPARABLE_FAMILIES = ("sma", "ema", "rsi", "clv")


class Function(NamedTuple):
    arity: int
    build: Callable[..., Formula]


Gene = Function | Formula
Genome = tuple[Gene, ...]


def _build_xor(a: Formula, b: Formula) -> Formula:
    return make_call("abs", make_call("sub", a, b))


def _build_majority(a: Formula, b: Formula, c: Formula) -> Formula:
    return make_call("ge", make_call("add", make_call("add", a, b), c), make_number(2))


FUNCTIONS: dict[RuleStyle, dict[str, Function]] = {
    "boolean": {
        "and": Function(2, partial(make_call, "min")),
        "or": Function(2, partial(make_call, "max")),
        "not": Function(1, partial(make_call, "sub", make_number(1))),
        "xor": Function(2, _build_xor),
        "iff": Function(2, lambda a, b: make_call("lt", _build_xor(a, b), make_number(1))),
        "if": Function(3, partial(make_call, "where")),
        "majority": Function(3, _build_majority),
    },
    "arithmetic": {
        op: Function(OPERATORS[op].arity, partial(make_call, op))
        for op in ("add", "sub", "mul", "div", "min", "max", "neg", "abs", "sign")
    },
}


def _get_arity(gene: Gene) -> int:
    return gene.arity if isinstance(gene, Function) else 0


def decode_genome(genome: Genome) -> Formula:
    stack: list[Formula] = []
    for gene in reversed(genome):
        operands = [stack.pop() for _ in range(_get_arity(gene))]
        stack.append(gene.build(*operands) if isinstance(gene, Function) else gene)
    return stack[0]


def _sample_subtree(genome: Genome, rng: Random) -> tuple[int, int]:
    """Return the start and the exclusive end of a random subtree."""
    start = end = rng.randrange(len(genome))
    missing_count = 1
    while missing_count:
        missing_count += _get_arity(genome[end]) - 1
        end += 1
    return start, end


def _round_significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


class GenomeOperators:
    """Samples and varies genomes. The deciles of each of `series` give thresholds and scales."""

    def __init__(self, style: RuleStyle, series: Mapping[str, NDArray[np.float32]]) -> None:
        self._functions = list(FUNCTIONS[style].values())
        self._sample_leaf = self._sample_condition if style == "boolean" else self._sample_term
        self._deciles: dict[str, list[float]] = {}
        for name, values in series.items():
            if (valid_values := values[~np.isnan(values)]).size:
                quantiles = np.quantile(valid_values, _QUANTILES, method="nearest").tolist()
                deciles = [_round_significant(quantile, 2) for quantile in quantiles]
                if deciles[0] < deciles[-1]:  # Nearly constant indicators are omitted.
                    self._deciles[name] = deciles

    def grow_tree(self, depth: int, full: bool, rng: Random) -> Genome:
        """Return a random tree. If `full`, every branch reaches `depth`."""
        if depth == 0:
            return (self._sample_leaf(rng),)
        function = sample_item(rng, self._functions)
        genes: Genome = (function,)
        for _ in range(function.arity):
            is_leaf = not full and rng.random() < _EARLY_LEAF_PROBABILITY
            genes += self.grow_tree(0 if is_leaf else depth - 1, full, rng)
        return genes

    def cross_genomes(self, recipient: Genome, donor: Genome, rng: Random) -> Genome:
        start, end = _sample_subtree(recipient, rng)
        return recipient[:start] + donor[slice(*_sample_subtree(donor, rng))] + recipient[end:]

    def mutate_point(self, genome: Genome, rng: Random) -> Genome:
        """Replace one gene by another of the same arity."""
        index = rng.randrange(len(genome))
        alternatives = [f for f in self._functions if f.arity == _get_arity(genome[index])]
        gene = sample_item(rng, alternatives) if alternatives else self._sample_leaf(rng)
        return (*genome[:index], gene, *genome[index + 1 :])

    def insert_function(self, genome: Genome, rng: Random) -> Genome:
        """Put a function above one subtree, with new terminals as its other operands."""
        start, end = _sample_subtree(genome, rng)
        subtree = self.grow_tree(1, True, rng)
        index = rng.randrange(1, len(subtree))
        parent = subtree[:index] + genome[start:end] + subtree[index + 1 :]
        return genome[:start] + parent + genome[end:]

    def hoist_subtree(self, genome: Genome, rng: Random) -> Genome:
        """Replace one subtree by one of its own subtrees."""
        start, end = _sample_subtree(genome, rng)
        inner = genome[start + 1 : end] or genome[start:end]
        return genome[:start] + inner[slice(*_sample_subtree(inner, rng))] + genome[end:]

    def swap_subtrees(self, genome: Genome, rng: Random) -> Genome:
        """Exchange two random subtrees, unless they overlap."""
        (a, b), (c, d) = sorted((_sample_subtree(genome, rng), _sample_subtree(genome, rng)))
        if c < b:
            return genome
        return genome[:a] + genome[c:d] + genome[b:c] + genome[a:b] + genome[d:]

    def mutate_genome(self, genome: Genome, rng: Random) -> Genome:
        mutations = self.mutate_point, self.insert_function, self.hoist_subtree, self.swap_subtrees
        return sample_item(rng, mutations)(genome, rng)

    def _sample_condition(self, rng: Random) -> Formula:
        """Compare an indicator with one of its deciles, or with itself over another window."""
        name = sample_item(rng, list(self._deciles))
        family = name[:3] if name.startswith(_COMPARABLE_FAMILIES) else name
        alternatives = [other for other in self._deciles if other != name and other[:3] == family]
        if alternatives and rng.random() < _PAIRED_SHARE:
            return make_call("gt", make_field(name), make_field(sample_item(rng, alternatives)))
        threshold = make_number(sample_item(rng, self._deciles[name]))
        return make_call(sample_item(rng, ("gt", "le")), make_field(name), threshold)

    def _sample_term(self, rng: Random) -> Formula:
        """Return an indicator's distance from one of its deciles, scaled to order 1."""
        name = sample_item(rng, list(self._deciles))
        if rng.random() < _CONSTANT_SHARE:
            return make_number(sample_item(rng, _CONSTANTS))
        deciles = self._deciles[name]
        centre = sample_item(rng, deciles)
        weight = _round_significant(4 * sample_item(rng, _WEIGHTS) / (deciles[-1] - deciles[0]), 1)
        op = "add" if centre < 0 else "sub"
        distance = make_call(op, make_field(name), make_number(abs(centre)))
        return make_call("mul", make_number(weight), distance)
