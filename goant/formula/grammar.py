"""The set of formulas that the miner may propose, and uniform sampling from it."""

from collections.abc import Iterable, Sequence
from random import Random

from goant.errors import SettingsError
from goant.formula.degenerate import is_degenerate, is_market_wide
from goant.formula.frequency import find_frequency_error, get_kind
from goant.formula.invariance import is_unit_invariant
from goant.formula.macro import Macros
from goant.formula.memo import memoize_by_text
from goant.formula.operators import DAILY_OPERATORS, OPERATORS, Kind, Operator, Param
from goant.formula.productions import get_productions, sample_item
from goant.formula.simplify import canonical, simplify_formula
from goant.formula.tokens import suggest_name
from goant.formula.tree import FIELD, Formula, Literal, make_call, make_field
from goant.formula.units import Dimension, combine_dimensions, get_leaf_dimension, infer_unit
from goant.formula.vocabulary import NONE, Unit, Vocabulary

MAX_DEPTH = 5
MAX_NODES = 20
MAX_EXPANDED_NODES = 100  # for a call of a user's operator, at any depth
WINDOWS = (3, 5, 10, 20, 40, 60)
QUANTILES = (0.2, 0.8)
POWERS = (0.5, 2.0)
DECAYS = (0.8, 0.9)
SAMPLE_DEPTHS = (2, 3, 4)

_MAX_SAMPLE_ATTEMPTS = 1_000
_MAX_NODE_ATTEMPTS = 4
# The operators that canonical forms substitute for each key.
_CANONICAL_SUBSTITUTES = {"gt": ("lt",), "ge": ("le", "lt"), "le": ("lt",)}
_CANONICAL_SUBSTITUTES |= {"ts_sum": ("ts_mean",), "ts_var": ("ts_std",)}


class Grammar:
    """The valid formulas over a vocabulary. All randomness comes from the `rng` arguments.

    Args:
        vocabulary: The fields, with their units, and the groups.
        operators: The allowed operators; by default, every mined operator. Group operators are
            dropped if `vocabulary` has no group.
        unit_invariant: Whether to reject a formula whose ranks depend on a field's unit.
        macros: The user's operators, which only `MacroSampler` draws.

    Raises:
        SettingsError: If `vocabulary` has no field, or an operator is unknown.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        operators: Iterable[str | Operator] | None = None,
        unit_invariant: bool = True,
        macros: Macros | None = None,
    ) -> None:
        if not vocabulary.fields:
            raise SettingsError("vocabulary.fields must not be empty.")
        self.vocabulary = vocabulary
        self.unit_invariant = unit_invariant
        self.macros = macros or {}
        selected, has_groups = _select_operators(operators), bool(vocabulary.groups)
        self.operators = tuple(op for op in selected if has_groups or Param.GROUP not in op.params)
        # Sorting makes samples independent of the data's column order.
        names = sorted(vocabulary.fields)
        self.leaves = tuple(map(make_field, names))
        units = tuple(vocabulary.fields[name] for name in names)
        self._leaves_by_unit: dict[Unit | None, list[Formula]] = {}
        for leaf, unit in zip(self.leaves, units, strict=True):
            for key in (unit, None) if unit.scale_free else (unit,):
                self._leaves_by_unit.setdefault(key, []).append(leaf)
        self._literals = {
            name: self._list_literal_choices(o) for name, o in DAILY_OPERATORS.items()
        }
        operator_names = tuple(operator.name for operator in self.operators)
        self.productions = get_productions(units, operator_names, MAX_DEPTH)
        substitutes = tuple(s for op in operator_names for s in _CANONICAL_SUBSTITUTES.get(op, ()))
        # Intraday sources often miss a day, so their summaries need a mean that skips gaps.
        smoothers = ("decay_exp",) if vocabulary.intraday_fields else ()
        self._allowed = frozenset(operator_names + substitutes + smoothers)
        self.infer_dimension = memoize_by_text(self._compute_dimension)

    def __reduce__(self) -> tuple[type[Grammar], tuple[object, ...]]:
        """Omit the production tables (0.5 MB), which each process caches."""
        return type(self), (self.vocabulary, self.operators, self.unit_invariant, self.macros)

    def sample(self, rng: Random, depth: int | None = None) -> Formula:
        """Return a valid canonical formula of `depth`, which defaults to a random one of 2 to 4.

        Raises:
            SettingsError: If no such formula is found.
        """
        if depth is None:
            depth = sample_item(rng, SAMPLE_DEPTHS)
        for _ in range(_MAX_SAMPLE_ATTEMPTS):
            candidate = self._grow_tree(rng, None, depth)
            formula = candidate and self.accept_formula(candidate)
            if formula and formula.depth == depth:
                return formula
        raise SettingsError(
            f"No valid formula of depth={depth} was found for the selected operators and "
            f"fields={list(self.vocabulary.fields)}. Allow more operators or fields."
        )

    def sample_subtree(self, rng: Random, unit: Unit, max_depth: int) -> Formula | None:
        """Return a valid subtree of `unit` and at most `max_depth`, or None if none is found."""
        depths = self.productions.depths.get((unit, min(max_depth, MAX_DEPTH)))
        return self._grow_tree(rng, unit, depths.sample_item(rng)) if depths else None

    def accept_formula(self, formula: Formula) -> Formula | None:
        """Return the canonical form of `formula` if the miner may propose it, else None."""
        formula = canonical(formula)
        if formula.depth > MAX_DEPTH or formula.size > MAX_NODES:
            return None
        dimension = self.infer_dimension(formula)
        if not (dimension and dimension.scale_free) or is_market_wide(formula):
            return None
        return None if self.unit_invariant and not is_unit_invariant(formula) else formula

    def get_literal_choices(self, op: str) -> tuple[Sequence[Literal], ...]:
        """Return the allowed values of each literal parameter of `op`."""
        return self._literals[op]

    def sample_params(self, rng: Random, op: str) -> tuple[Literal, ...]:
        return tuple([sample_item(rng, choices) for choices in self._literals[op]])

    def _list_literal_choices(self, operator: Operator) -> tuple[Sequence[Literal], ...]:
        choices: dict[Param, Sequence[Literal]] = {
            Param.WINDOW: [window for window in WINDOWS if window >= operator.min_window],
            Param.QUANTILE: QUANTILES,
            Param.POWER: POWERS,
            Param.DECAY: DECAYS,
            Param.GROUP: sorted(self.vocabulary.groups),
        }
        return tuple(choices[param] for param in operator.params)

    def _compute_dimension(self, node: Formula) -> Dimension | None:
        """Return None if any node has incompatible units, is degenerate or is not allowed."""
        op, fields = node.op, self.vocabulary.fields
        if not node.args:
            is_unknown = op == FIELD and node.params[0] not in fields
            return None if is_unknown else get_leaf_dimension(node, fields)
        if get_kind(node) is Kind.REDUCER:
            return self._compute_reduction_dimension(node)
        operands = []
        for arg in node.args:
            if (operand := self.infer_dimension(arg)) is None:
                return None
            operands.append(operand)
        if (
            op not in self._allowed
            or (op.startswith("group_") and node.params[0] not in self.vocabulary.groups)
            # A product of prices or of money overflows float32.
            or (op == "ts_product" and operands[0].unit != NONE)
        ):
            return None
        result = combine_dimensions(op, node.params, tuple(operands))
        return None if isinstance(result, str) or is_degenerate(node) else result

    def _compute_reduction_dimension(self, node: Formula) -> Dimension | None:
        """Validate a reducer as a whole, since its operands read the intraday fields."""
        fields = self.vocabulary.intraday_fields
        if (
            not node.fields
            or not set(node.fields) <= fields.keys()
            or not set(node.groups) <= set(self.vocabulary.groups)
            or find_frequency_error(node)
            or any(n.args and is_degenerate(n) for n in node.walk())
        ):
            return None
        unit = infer_unit(node, fields)
        return None if unit is None else Dimension(unit)

    def _grow_tree(self, rng: Random, unit: Unit | None, depth: int) -> Formula | None:
        """Sample a simplified tree, resampling any node that is degenerate or too shallow."""
        if depth == 0:
            leaves = self._leaves_by_unit.get(unit)
            return sample_item(rng, leaves) if leaves else None
        roots = self.productions.roots.get((unit, depth))
        if roots is None:
            return None
        for _ in range(_MAX_NODE_ATTEMPTS):
            op, units, deepest_index = roots.sample_item(rng)
            args = []
            for index, operand_unit in enumerate(units):
                if index == deepest_index:
                    arg = self._grow_tree(rng, operand_unit, depth - 1)
                else:
                    arg = self.sample_subtree(rng, operand_unit, depth - 1)
                if arg is None:
                    return None
                args.append(arg)
            node = simplify_formula(make_call(op, *args, params=self.sample_params(rng, op)))
            if node.depth == depth and node.size <= MAX_NODES and self.infer_dimension(node):
                return node
        return None


def _select_operators(operators: Iterable[str | Operator] | None) -> list[Operator]:
    if operators is None:
        return [operator for operator in OPERATORS.values() if operator.mined]
    names = [op if isinstance(op, str) else op.name for op in operators]
    for name in names:
        if name not in DAILY_OPERATORS:
            hint = suggest_name(name, DAILY_OPERATORS)
            raise SettingsError(f"Unknown operator '{name}'. {hint}".strip())
    return [operator for name, operator in OPERATORS.items() if name in names]
