"""Replace part of a complete formula with a nonterminal, for the search to derive again."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from goant.baselines.alphacfg.language import (
    HOLE,
    Derivation,
    InsertionPoint,
    Language,
    PartialNode,
    compute_length,
)
from goant.formula.frequency import get_kind
from goant.formula.grammar import MAX_DEPTH, MAX_NODES
from goant.formula.operators import OPERATORS, Kind
from goant.formula.productions import sample_item
from goant.formula.tree import Formula
from goant.formula.units import find_unit_error, infer_unit
from goant.formula.variation import Path, get_subtree, list_paths, replace_subtree
from goant.formula.vocabulary import Unit

_MAX_DERIVED_LENGTH = 4
_MAX_ATTEMPTS = 20


class FormulaLimits(NamedTuple):
    """Upper bounds for the full formula."""

    length: int
    depth: int = MAX_DEPTH
    size: int = MAX_NODES


def _mask_operator(node: Formula) -> PartialNode | None:
    has_daily_operands = node.args and get_kind(node) is not Kind.REDUCER
    return PartialNode(None, (), node.args) if has_daily_operands else None


def _mask_window(node: Formula) -> PartialNode | None:
    has_window = node.args and OPERATORS[node.op].windowed
    return PartialNode(node.op, (None, *node.params[1:]), node.args) if has_window else None


# Each function returns the masked node, or None if the mask does not apply to the node.
MASKS: dict[str, Callable[[Formula], PartialNode | None]] = {
    "subtree": lambda node: HOLE,
    "operator": _mask_operator,
    "above": lambda node: PartialNode(None, (), (node,)),
    "window": _mask_window,
}


def mask_formula(
    formula: Formula, language: Language, limits: FormulaLimits, rng: Random
) -> tuple[str, Derivation] | None:
    """Return a random mask's name and its expandable derivation. Never masks the entire formula."""
    paths = [path for path in list_paths(formula) if not _is_inside_reducer(formula, path)]
    for _ in range(_MAX_ATTEMPTS):
        mask_name, path = sample_item(rng, tuple(MASKS)), sample_item(rng, paths)
        node = get_subtree(formula, path)
        masked_node = MASKS[mask_name](node)
        if masked_node is None or (masked_node is HOLE and not path):
            continue
        length = compute_length(formula) - compute_length(node) + compute_length(masked_node)
        remaining_length = max(0, min(limits.length - length, _MAX_DERIVED_LENGTH))
        units = _find_allowed_units(formula, path, language)
        max_size = limits.size - formula.size + node.size
        target = InsertionPoint(formula, path, units, limits.depth - len(path), max_size)
        derivation = Derivation(target, masked_node, remaining_length)
        if language.list_legal_rules(derivation):
            return mask_name, derivation
    return None


def _is_inside_reducer(formula: Formula, path: Path) -> bool:
    """The grammar derives only daily formulas, so it treats a reducer as a leaf."""
    return any(get_kind(get_subtree(formula, path[:n])) is Kind.REDUCER for n in range(len(path)))


def _find_allowed_units(formula: Formula, path: Path, language: Language) -> frozenset[Unit]:
    """Return the unit of the node at `path`, and each field unit that is valid there."""
    if not path:
        return language.root_units
    fields = language.grammar.vocabulary.fields
    leaves_by_unit = {fields[str(leaf.params[0])]: leaf for leaf in language.grammar.leaves}
    units = {
        unit
        for unit, leaf in leaves_by_unit.items()
        if find_unit_error(replace_subtree(formula, path, leaf), fields) is None
    }
    node_unit = infer_unit(get_subtree(formula, path), fields)
    return frozenset(units if node_unit is None else {node_unit, *units}) or language.root_units
