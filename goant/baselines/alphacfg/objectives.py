"""Search objectives: discovering new factors, or refining an existing formula."""

from abc import ABC, abstractmethod
from random import Random

from goant.baselines.alphacfg.language import compute_length
from goant.baselines.alphacfg.masking import FormulaLimits
from goant.baselines.alphacfg.options import AlphaCfgOptions
from goant.baselines.alphacfg.pool import LinearPool
from goant.evaluation.result import Sketch
from goant.evaluation.sketch import estimate_correlations
from goant.formula.degenerate import is_degenerate
from goant.formula.grammar import MAX_DEPTH, MAX_NODES, Grammar
from goant.formula.invariance import is_unit_invariant
from goant.formula.productions import WeightedSampler
from goant.formula.simplify import canonical
from goant.formula.tree import Formula
from goant.formula.units import find_unit_error
from goant.search.strategy import SearchContext
from goant.search.trial import Trial

type Parent = tuple[Formula, int]  # a formula and its trial number
ORIGINAL_TRIAL = 1
_UNMASKED_BUDGET_SHARE = 0.15
_ELITE_COUNT = 5
_MAX_ADDED_LENGTH = 4


class Objective(ABC):
    limits: FormulaLimits

    @abstractmethod
    def select_parent(self, trial_number: int, rng: Random) -> Parent | None:
        """Return the formula to mask, or None to derive from the start symbol."""

    @abstractmethod
    def accept_formula(self, formula: Formula) -> Formula | None:
        """Return the canonical form to evaluate, or None if `formula` is invalid."""

    @abstractmethod
    def record_trial(self, trial: Trial) -> float:
        """Update the state with `trial` and return its reward, in [0, 1]."""


class DiscoveryObjective(Objective):
    """Rewards formulas that score well and differ from the pool's members."""

    def __init__(self, context: SearchContext, options: AlphaCfgOptions) -> None:
        self.limits = FormulaLimits(options.max_length)
        self.pool = LinearPool(options.pool)
        self._context = context
        self._options = options

    def select_parent(self, trial_number: int, rng: Random) -> Parent | None:
        is_early = trial_number <= _UNMASKED_BUDGET_SHARE * self._context.settings.budget
        if is_early or not self.pool.members or rng.random() >= self._options.masked_share:
            return None
        return _sample_parent(self.pool.members, rng)

    def accept_formula(self, formula: Formula) -> Formula | None:
        return self._context.grammar.accept_formula(formula)

    def record_trial(self, trial: Trial) -> float:
        if trial.score <= 0:
            return 0.0
        novelty = 1 - self.pool.compute_max_similarity(trial.formula)
        is_added = self.pool.try_add_trial(trial)
        if self._options.target == "pool":
            return novelty * self.pool.ic * is_added
        return novelty * trial.score / (trial.score + self._context.calibration.quality_floor)


class RefinementObjective(Objective):
    """Local search from `original`: masks that formula and its best refinements."""

    def __init__(self, original: Formula, grammar: Grammar, min_correlation: float) -> None:
        self.original = original
        self.limits = FormulaLimits(
            compute_length(original) + _MAX_ADDED_LENGTH,
            max(MAX_DEPTH, original.depth + 1),
            max(MAX_NODES, original.size + _MAX_ADDED_LENGTH),
        )
        self._fields = grammar.vocabulary.fields
        self._has_valid_units = find_unit_error(original, self._fields) is None
        self._requires_invariance = grammar.unit_invariant and is_unit_invariant(original)
        self._max_degenerate_nodes = _count_degenerate_nodes(canonical(original))
        self._min_correlation = min_correlation
        self._original_sketch: Sketch | None = None
        self._elites: list[Trial] = []

    def select_parent(self, trial_number: int, rng: Random) -> Parent:
        if not self._elites or rng.random() < 1 / (_ELITE_COUNT + 1):
            return self.original.unsigned, ORIGINAL_TRIAL
        return _sample_parent(self._elites, rng)

    def accept_formula(self, formula: Formula) -> Formula | None:
        """Validate relative to the original, which may itself violate the grammar's limits."""
        formula = canonical(formula)
        is_within_limits = formula.depth <= self.limits.depth and formula.size <= self.limits.size
        adds_violation = (
            _count_degenerate_nodes(formula) > self._max_degenerate_nodes
            or (self._has_valid_units and find_unit_error(formula, self._fields))
            or (self._requires_invariance and not is_unit_invariant(formula))
        )
        return formula if is_within_limits and formula.fields and not adds_violation else None

    def record_trial(self, trial: Trial) -> float:
        if self._original_sketch is None:
            self._original_sketch = trial.evaluation.sketch
        correlation = compute_absolute_correlation(self._original_sketch, trial.evaluation.sketch)
        if trial.score <= 0 or correlation < self._min_correlation:
            return 0.0
        if all(trial.score != elite.score for elite in self._elites):
            self._elites = sorted([*self._elites, trial], key=lambda t: -t.score)[:_ELITE_COUNT]
        return (trial.score / self._elites[0].score) ** 2


def compute_absolute_correlation(first: Sketch, second: Sketch) -> float:
    """Return the absolute correlation of two sketches, or 0 if either is empty."""
    if not first.size or not second.size:
        return 0.0
    return abs(float(estimate_correlations(first, second[None])[0]))


def _count_degenerate_nodes(formula: Formula) -> int:
    return sum(is_degenerate(node) for node in formula.walk() if node.args)


def _sample_parent(trials: list[Trial], rng: Random) -> Parent:
    trial = WeightedSampler([(trial, trial.score**2) for trial in trials]).sample_item(rng)
    return trial.formula.unsigned, trial.number
