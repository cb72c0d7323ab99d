"""Production tables for sampling trees whose units are valid by construction.

The distribution is that of sampling operators and fields uniformly and rejecting the trees with
invalid units, without the cost of the rejections:

1. The candidate units are those of the fields, and their products and ratios.
2. For each depth, `_add_level` computes the probability that a uniform tree is valid and has each
   unit, and the contribution of each operator and tuple of operand units.
3. `Grammar` samples from the root down, with those probabilities.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, product
from math import prod
from random import Random
from typing import NamedTuple

from goant.formula.operators import OPERATORS, Operator, Param
from goant.formula.tree import Literal
from goant.formula.units import Dimension, combine_dimensions
from goant.formula.vocabulary import NONE, Unit

# Their result's unit depends on a literal that is sampled later, so operands are dimensionless.
_DIMENSIONLESS_ONLY = ("signed_power", "ts_product")


def sample_item[Item](rng: Random, items: Sequence[Item]) -> Item:
    """Like `rng.choice`, but faster and identical in every Python version."""
    return items[int(rng.random() * len(items))]


class WeightedSampler[Item]:
    """Samples from (item, weight) pairs with probability proportional to the weight."""

    def __init__(self, entries: Sequence[tuple[Item, float]]) -> None:
        self._items = [item for item, _ in entries]
        self._cumulative_weights = list(accumulate(weight for _, weight in entries))

    def sample_item(self, rng: Random) -> Item:
        threshold = rng.random() * self._cumulative_weights[-1]
        return self._items[bisect(self._cumulative_weights, threshold)]


class Production(NamedTuple):
    """Operand `deepest_index` is exactly one level shallower; the others are no deeper than it."""

    op: str
    operands: tuple[Unit, ...]
    deepest_index: int


class Productions:
    """The tables for trees up to `max_depth`.

    Attributes:
        rules: Every valid (operator, operand units, result unit).
        roots: Productions by unit and exact depth. The unit None denotes any scale-free unit.
        depths: Depths by unit and maximum depth.
    """

    def __init__(
        self, field_units: tuple[Unit, ...], operators: tuple[str, ...], max_depth: int
    ) -> None:
        base_units = list(dict.fromkeys((NONE, *field_units)))
        pairs = list(product(base_units, repeat=2))
        derived = (_infer_result_unit(op, pair) for op in ("mul", "div") for pair in pairs)
        units = list(dict.fromkeys(base_units + [unit for unit in derived if unit is not None]))
        self.rules = [(op, *rule) for op in operators for rule in _list_rules(OPERATORS[op], units)]
        self._operator_count = len(operators)
        self._probabilities = [{u: field_units.count(u) / len(field_units) for u in base_units}]
        self.roots: dict[tuple[Unit | None, int], WeightedSampler[Production]] = {}
        self.depths: dict[tuple[Unit, int], WeightedSampler[int]] = {}
        for depth in range(max_depth + 1):
            if depth:
                self._add_level(depth)
            for unit in units:
                reachable = [(d, c[unit]) for d, c in enumerate(self._probabilities) if c.get(unit)]
                if reachable:
                    self.depths[unit, depth] = WeightedSampler(reachable)

    def _add_level(self, depth: int) -> None:
        exact = self._probabilities[-1]
        any_depth: dict[Unit, float] = defaultdict(float)
        for level in self._probabilities:
            for unit, probability in level.items():
                any_depth[unit] += probability / depth
        probabilities: dict[Unit, float] = defaultdict(float)
        entries: dict[Unit | None, list[tuple[Production, float]]] = defaultdict(list)
        for op, operands, result in self.rules:
            for deepest_index, unit in enumerate(operands):
                others = prod(any_depth[u] for i, u in enumerate(operands) if i != deepest_index)
                probability = exact.get(unit, 0) * others / len(operands) / self._operator_count
                if probability:
                    probabilities[result] += probability
                    for key in (result, None) if result.scale_free else (result,):
                        entries[key].append((Production(op, operands, deepest_index), probability))
        self.roots |= {(unit, depth): WeightedSampler(pairs) for unit, pairs in entries.items()}
        self._probabilities.append(probabilities)


get_productions = lru_cache(maxsize=16)(Productions)


def _infer_result_unit(op: str, operands: tuple[Unit, ...]) -> Unit | None:
    params: tuple[Literal, ...] = tuple(1 for p in OPERATORS[op].params if p is not Param.GROUP)
    result = combine_dimensions(op, params, tuple(map(Dimension, operands)))
    return None if isinstance(result, str) or result.shift else result.unit


def _list_rules(operator: Operator, units: list[Unit]) -> list[tuple[tuple[Unit, ...], Unit]]:
    if operator.name in _DIMENSIONLESS_ONLY:
        return [((NONE,), NONE)]
    if operator.name == "where":
        return [((condition, unit, unit), unit) for condition in units for unit in units]
    operand_tuples = product(units, repeat=operator.arity)
    results = ((o, _infer_result_unit(operator.name, o)) for o in operand_tuples)
    return [(operands, unit) for operands, unit in results if unit is not None and unit in units]
