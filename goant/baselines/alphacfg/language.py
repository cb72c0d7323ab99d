"""The three nested grammars. A derivation always expands the leftmost nonterminal.

syntax: any operator, with the correct number of operands.
semantics: only rules after which valid units remain reachable within the depth limit.
length: those rules, while their costs keep the length counter within `max_length`.

With any grammar, a complete formula is evaluated only if the objective accepts it.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from goant.formula import tree
from goant.formula.degenerate import is_degenerate
from goant.formula.grammar import MAX_DEPTH, MAX_NODES, Grammar
from goant.formula.operators import DAILY_OPERATORS, OPERATORS, Kind
from goant.formula.simplify import simplify_formula
from goant.formula.tree import FIELD, Formula
from goant.formula.units import infer_unit
from goant.formula.variation import Path
from goant.formula.vocabulary import Unit

GrammarLevel = Literal["syntax", "semantics", "length"]
type UnitSet = frozenset[Unit]
type OperandUnits = tuple[Unit | None, ...]  # None for an incomplete operand
_OPERATOR = "operator"
_MAX_RULE_COST = 3
_CACHE_SIZE = 1 << 14


class PartialNode(NamedTuple):
    """A node whose operator, one of whose literals or one of whose operands is undecided.

    If `op` is None, `args` are the operands that the chosen operator must retain.
    """

    op: str | None
    params: tuple[tree.Literal | None, ...]
    args: tuple[Formula | PartialNode, ...]


type Tree = Formula | PartialNode
HOLE = PartialNode(None, (), ())


class InsertionPoint(NamedTuple):
    """The position of a derived subtree (`path` in `host`, or the root) and its constraints."""

    host: Formula | None
    path: Path
    allowed_units: frozenset[Unit]
    max_depth: int
    max_size: int


class Derivation(NamedTuple):
    """A subtree under construction. `remaining_length` bounds the cost of further rules."""

    target: InsertionPoint
    subtree: Tree
    remaining_length: int

    @property
    def full_tree(self) -> Tree:
        return _insert_subtree(self.target.host, self.target.path, self.subtree)


def _insert_subtree(host: Formula | None, path: Path, subtree: Tree) -> Tree:
    if host is None or not path:
        return subtree
    args: list[Tree] = list(host.args)
    args[path[0]] = _insert_subtree(host.args[path[0]], path[1:], subtree)
    return PartialNode(host.op, host.params, tuple(args))


def get_rule_cost(op: str) -> int:
    """Return 1 for a unary operator, 2 for a binary or rolling one, 3 for paired or `where`."""
    operator = OPERATORS[op]
    return 3 if operator.kind is Kind.PAIRED else operator.arity + operator.windowed


def compute_length(node: Tree) -> int:
    """Return AlphaCFG's length counter: 1 plus the cost of each rule applied."""
    root_cost = get_rule_cost(node.op) if node.args and node.op else 0
    return 1 + root_cost + sum(compute_length(arg) - 1 for arg in node.args)


def count_nodes(node: Tree) -> int:
    """Return the node count, in which each nonterminal counts as one."""
    return node.size if isinstance(node, Formula) else 1 + sum(map(count_nodes, node.args))


class Rule(NamedTuple):
    """A production. `kind` is `field`, `operator` or a literal parameter's name."""

    kind: str
    value: tree.Literal


class Language:
    """The productions of `grammar` at one `level`. A rule is identified by its index in `rules`."""

    def __init__(self, grammar: Grammar, level: GrammarLevel, max_length: int) -> None:
        self.grammar = grammar
        self._level = level
        self._fields = grammar.vocabulary.fields
        literals = {
            (op.name, index): [Rule(op.params[index], value) for value in choices]
            for op in DAILY_OPERATORS.values()
            for index, choices in enumerate(grammar.get_literal_choices(op.name))
        }
        self.rules = (
            *(Rule(FIELD, leaf.params[0]) for leaf in grammar.leaves),
            *(Rule(_OPERATOR, operator.name) for operator in grammar.operators),
            *dict.fromkeys(rule for rules in literals.values() for rule in rules),
        )
        self._literal_rules = {key: tuple(map(self.rules.index, r)) for key, r in literals.items()}
        self._field_units = frozenset(self._fields.values())
        self._unit_rules: dict[str, list[tuple[tuple[Unit, ...], Unit]]] = defaultdict(list)
        for op, operands, result in grammar.productions.rules:
            self._unit_rules[op].append((operands, result))
        result_units = (unit for rules in self._unit_rules.values() for _, unit in rules)
        self.root_units = frozenset(u for u in (*self._field_units, *result_units) if u.scale_free)
        root = InsertionPoint(None, (), self.root_units, MAX_DEPTH, MAX_NODES)
        self.start_symbol = Derivation(root, HOLE, max_length - 1)
        self._get_symbol_rules = lru_cache(_CACHE_SIZE)(self._find_symbol_rules)
        self._get_allowed_units = lru_cache(_CACHE_SIZE)(self._find_allowed_units)

    def list_legal_rules(self, derivation: Derivation) -> Sequence[int]:
        """Return the rules that can expand the leftmost nonterminal; empty if there is none."""
        target, node, remaining_length = derivation
        units, max_depth = target.allowed_units, target.max_depth
        while isinstance(node, PartialNode):
            if node.op is None:
                max_cost = _MAX_RULE_COST
                if self._level == "length":
                    max_cost = min(remaining_length, max_cost)
                depth = max((a.depth for a in node.args if isinstance(a, Formula)), default=0)
                if depth >= max_depth and self._level != "syntax":
                    max_cost = 0
                return self._get_symbol_rules(units, self._infer_units(node.args), max_cost)
            if None in node.params:
                return self._literal_rules[node.op, node.params.index(None)]
            index = _find_partial_operand(node)
            units = self._get_allowed_units(node.op, units, self._infer_units(node.args), index)
            node, max_depth = node.args[index], max_depth - 1
        return ()

    def apply_rule(self, derivation: Derivation, rule_index: int) -> Derivation | None:
        """Return the expanded derivation, or None if it is degenerate or too large."""
        rule = self.rules[rule_index]
        subtree = self._expand_node(derivation.subtree, rule)
        if subtree is None or count_nodes(subtree) > derivation.target.max_size:
            return None
        cost = get_rule_cost(str(rule.value)) if rule.kind == _OPERATOR else 0
        return Derivation(derivation.target, subtree, derivation.remaining_length - cost)

    def _expand_node(self, node: Tree, rule: Rule) -> Tree | None:
        assert isinstance(node, PartialNode)
        op, params, args = node
        if op is None:
            op = str(rule.value)
            if rule.kind == FIELD:
                return tree.make_field(op)
            params = (None,) * len(OPERATORS[op].params)
            args += (HOLE,) * (OPERATORS[op].arity - len(args))
        elif None in params:
            index = params.index(None)
            params = (*params[:index], rule.value, *params[index + 1 :])
        else:
            index = _find_partial_operand(node)
            if (operand := self._expand_node(args[index], rule)) is None:
                return None
            args = (*args[:index], operand, *args[index + 1 :])
        operands = [arg for arg in args if isinstance(arg, Formula)]
        literals = tuple(param for param in params if param is not None)
        if len(operands) < len(args) or len(literals) < len(params):
            return PartialNode(op, params, args)
        formula = simplify_formula(tree.make_call(op, *operands, params=literals))
        return None if formula.args and is_degenerate(formula) else formula

    def _infer_units(self, args: tuple[Tree, ...]) -> OperandUnits:
        return tuple(infer_unit(a, self._fields) if isinstance(a, Formula) else None for a in args)

    def _find_symbol_rules(
        self, result_units: UnitSet, operand_units: OperandUnits, max_cost: int
    ) -> tuple[int, ...]:
        def is_legal(rule: Rule) -> bool:
            name, ignores_units = str(rule.value), self._level == "syntax"
            if rule.kind == FIELD:
                return not operand_units and (ignores_units or self._fields[name] in result_units)
            if rule.kind != _OPERATOR or get_rule_cost(name) > max_cost:
                return False
            if (missing_count := OPERATORS[name].arity - len(operand_units)) < 0:
                return False
            padded_units = operand_units + (None,) * missing_count
            return ignores_units or bool(self._match_signatures(name, result_units, padded_units))

        return tuple(index for index, rule in enumerate(self.rules) if is_legal(rule))

    def _find_allowed_units(
        self, op: str, result_units: UnitSet, operand_units: OperandUnits, index: int
    ) -> UnitSet:
        signatures = self._match_signatures(op, result_units, operand_units, index)
        return frozenset(signature[index] for signature in signatures)

    def _match_signatures(
        self, op: str, result_units: UnitSet, operand_units: OperandUnits, free_index: int = -1
    ) -> list[tuple[Unit, ...]]:
        """Return the unit signatures of `op` that match `operand_units` and `result_units`.

        Each incomplete operand except `free_index` must have a field's unit, so that a field can
        always complete it without adding length or depth.
        """
        return [
            signature
            for signature, result in self._unit_rules[op]
            if result in result_units
            and all(
                index == free_index or unit in self._field_units if known is None else unit == known
                for index, (unit, known) in enumerate(zip(signature, operand_units, strict=True))
            )
        ]


def _find_partial_operand(node: PartialNode) -> int:
    return next(index for index, arg in enumerate(node.args) if isinstance(arg, PartialNode))
