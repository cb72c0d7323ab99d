"""Mutation and crossover.

Each operator returns a canonical formula that `grammar` accepts and that differs from its parents,
or None after `_MAX_ATTEMPTS` failures. A parent's outer sign is ignored.
"""

from collections.abc import Callable
from functools import wraps
from random import Random

from goant.formula.frequency import get_kind
from goant.formula.grammar import MAX_DEPTH, MAX_NODES, Grammar
from goant.formula.memo import memoize_by_text
from goant.formula.operators import OPERATORS, Kind
from goant.formula.productions import sample_item
from goant.formula.simplify import canonical
from goant.formula.tree import Formula, make_call
from goant.formula.units import Dimension, combine_dimensions

Path = tuple[int, ...]
Mutation = Callable[[Formula, Grammar, Random], Formula | None]

_MAX_ATTEMPTS = 12
_MAX_NEW_SUBTREE_DEPTH = 3


def list_paths(formula: Formula) -> list[Path]:
    """Return each node's operand indices from the root, in pre-order. The root's path is ()."""
    return [path for path, _ in _list_sites(formula)]


def get_subtree(formula: Formula, path: Path) -> Formula:
    for index in path:
        formula = formula.args[index]
    return formula


def replace_subtree(formula: Formula, path: Path, replacement: Formula) -> Formula:
    if not path:
        return replacement
    args = list(formula.args)
    args[path[0]] = replace_subtree(args[path[0]], path[1:], replacement)
    return formula.replace_args(args)


@memoize_by_text
def _list_sites(formula: Formula) -> tuple[tuple[Path, Formula], ...]:
    """List the nodes outside every reducer, since a grammar's windows and fields are daily."""
    operands = () if get_kind(formula) is Kind.REDUCER else formula.args
    operand_sites = enumerate(map(_list_sites, operands))
    descendants = (((i, *path), node) for i, sites in operand_sites for path, node in sites)
    return (((), formula), *descendants)


def _sample_valid_child(
    sample_child: Callable[[], Formula | None], grammar: Grammar, *parents: Formula
) -> Formula | None:
    for _ in range(_MAX_ATTEMPTS):
        child = sample_child()
        child = child and grammar.accept_formula(child)
        if child and all(child.text != canonical(parent).text for parent in parents):
            return child
    return None


def _retry_until_valid(sample_child: Mutation) -> Mutation:
    @wraps(sample_child)
    def mutate_formula(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
        parent = formula.unsigned
        return _sample_valid_child(lambda: sample_child(parent, grammar, rng), grammar, parent)

    return mutate_formula


def _is_unit_compatible(
    recipient: Formula, path: Path, dimension: Dimension | str | None, grammar: Grammar
) -> bool:
    """Test whether `recipient` has valid units with `dimension` at `path`, building no tree."""
    ancestors = []
    for index in path:
        ancestors.append((recipient, index))
        recipient = recipient.args[index]
    for node, index in reversed(ancestors):
        if not isinstance(dimension, Dimension):
            return False
        if dimension == grammar.infer_dimension(node.args[index]):
            return True
        operands = [grammar.infer_dimension(arg) for arg in node.args]
        operands[index] = dimension
        if None in operands:
            return False
        dimension = combine_dimensions(node.op, node.params, tuple(operands))
    return isinstance(dimension, Dimension) and dimension.scale_free


def _graft_subtree(
    recipient: Formula, path: Path, replacement: Formula | None, grammar: Grammar
) -> Formula | None:
    # Allow one extra level and node, since the canonical form may drop the root.
    if replacement is None or len(path) + replacement.depth > MAX_DEPTH + 1:
        return None
    if recipient.size - get_subtree(recipient, path).size + replacement.size > MAX_NODES + 1:
        return None
    is_valid = _is_unit_compatible(recipient, path, grammar.infer_dimension(replacement), grammar)
    return replace_subtree(recipient, path, replacement) if is_valid else None


@_retry_until_valid
def point_mutation(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Replace one field, or one operator by another of the same arity."""
    path, node = sample_item(rng, _list_sites(formula))
    if not node.args:
        return _graft_subtree(formula, path, sample_item(rng, grammar.leaves), grammar)
    operators = [o for o in grammar.operators if o.arity == len(node.args) and o.name != node.op]
    if not operators:
        return None
    operator = sample_item(rng, operators)
    params = grammar.sample_params(rng, operator.name)
    if operator.windowed and OPERATORS[node.op].windowed:
        params = (node.window, *params[1:])
    replacement = make_call(operator.name, *node.args, params=params)
    return _graft_subtree(formula, path, replacement, grammar)


@_retry_until_valid
def mutate_window(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Change one window."""
    sites = [(path, n) for path, n in _list_sites(formula) if n.args and OPERATORS[n.op].windowed]
    if not sites:
        return None
    path, node = sample_item(rng, sites)
    windows = [w for w in grammar.get_literal_choices(node.op)[0] if w != node.window]
    params = (sample_item(rng, windows), *node.params[1:])
    return replace_subtree(formula, path, make_call(node.op, *node.args, params=params))


@_retry_until_valid
def insert_operator(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Insert an operator above one node. Its other operands are small random subtrees."""
    sites = [(path, n) for path, n in _list_sites(formula) if len(path) + n.depth < MAX_DEPTH]
    if not sites:
        return None
    path, node = sample_item(rng, sites)
    operator = sample_item(rng, grammar.operators)
    args = [node]
    for _ in range(operator.arity - 1):
        unit_source = node if rng.random() < 0.5 else sample_item(rng, grammar.leaves)
        dimension = grammar.infer_dimension(unit_source)
        operand = dimension and grammar.sample_subtree(rng, dimension.unit, 1)
        if operand is None:
            return None
        args.insert(sample_item(rng, range(len(args) + 1)), operand)
    replacement = make_call(operator.name, *args, params=grammar.sample_params(rng, operator.name))
    return _graft_subtree(formula, path, replacement, grammar)


@_retry_until_valid
def delete_operator(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Replace one operator node by one of its operands."""
    if len(_list_sites(formula)) == 1:
        return None
    path, operand = sample_item(rng, _list_sites(formula)[1:])
    return _graft_subtree(formula, path[:-1], operand, grammar)


@_retry_until_valid
def swap_subtrees(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Exchange two disjoint subtrees."""
    sites = _list_sites(formula)
    if len(sites) == len(sites[-1][0]) + 1:
        return None
    path, node = sample_item(rng, sites[1:])
    disjoint_sites = [
        (other_path, other)
        for other_path, other in sites
        if other_path[: len(path)] != path[: len(other_path)] and other.text != node.text
    ]
    if not disjoint_sites:
        return None
    other_path, other = sample_item(rng, disjoint_sites)
    return replace_subtree(replace_subtree(formula, path, other), other_path, node)


@_retry_until_valid
def mutate_subtree(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Replace one non-root subtree by a random subtree of a compatible unit."""
    path, node = sample_item(rng, _list_sites(formula)[1:] or _list_sites(formula))
    dimension = grammar.infer_dimension(sample_item(rng, grammar.leaves))
    if not _is_unit_compatible(formula, path, dimension, grammar):
        dimension = grammar.infer_dimension(node)
    max_depth = min(MAX_DEPTH - len(path), _MAX_NEW_SUBTREE_DEPTH)
    replacement = dimension and grammar.sample_subtree(rng, dimension.unit, max_depth)
    return _graft_subtree(formula, path, replacement, grammar)


@_retry_until_valid
def hoist_subtree(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Return one proper subtree that is not a leaf."""
    internal_nodes = [node for _, node in _list_sites(formula)[1:] if node.args]
    return sample_item(rng, internal_nodes) if internal_nodes else None


def cross_formulas(
    first: Formula, second: Formula, grammar: Grammar, rng: Random, same_depth: bool = False
) -> Formula | None:
    """Replace one non-root subtree of `first` by a subtree of `second`.

    With `same_depth`, both subtrees are equally distant from their roots, as in AutoAlpha.
    """
    recipient, donor = first.unsigned, second.unsigned
    sites = _list_sites(recipient)[1:]

    def sample_child() -> Formula | None:
        path, replaced = sample_item(rng, sites)
        donor_subtrees = [
            node
            for other_path, node in _list_sites(donor)
            if (len(other_path) == len(path) or not same_depth)
            and len(path) + node.depth <= MAX_DEPTH
            and node.text != replaced.text
        ]
        replacement = sample_item(rng, donor_subtrees) if donor_subtrees else None
        return _graft_subtree(recipient, path, replacement, grammar)

    return _sample_valid_child(sample_child, grammar, recipient, donor) if sites else None
