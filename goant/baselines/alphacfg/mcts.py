"""Monte Carlo tree search over derivations, with a value network instead of rollouts.

An episode derives one formula. Before each rule it runs simulations: descend by adaptive PUCT,
evaluate the first new derivation with the network, and backpropagate that value. An episode is a
coroutine that yields the trees to evaluate, so a round's episodes share each forward pass.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.baselines.alphacfg.language import Derivation, Language, Tree
from goant.formula.tree import Formula

_REFERENCE_BRANCHING_FACTOR = 40
type Vector = NDArray[np.float64]


class PolicyValue(NamedTuple):
    """The network's output for one tree: a logit per rule, and the expected reward."""

    logits: Vector
    value: float


type SearchCoroutine[T] = Generator[Tree, PolicyValue, T]


class Step(NamedTuple):
    """A state, its legal rules, their visit shares, and the applied rule's index in `rules`."""

    tree: Tree
    rules: Sequence[int]
    visit_shares: Vector
    action: int


class Episode(NamedTuple):
    """`formula` is None if the derivation reached a dead end."""

    formula: Formula | None
    steps: list[Step]


def compute_puct(means: Vector, priors: Vector, visits: Vector, exploration: float) -> Vector:
    """Return Q + c * sqrt(b / 40) * P * sqrt(sum(N) + 1) / (1 + N) for the b legal rules."""
    weight = exploration * sqrt(len(priors) / _REFERENCE_BRANCHING_FACTOR * (visits.sum() + 1))
    return means + weight * priors / (1 + visits)


@dataclass(eq=False, slots=True)
class _SearchNode:
    """An action's mean is `value` until the action is visited, and -inf if it is a dead end."""

    derivation: Derivation
    formula: Formula | None
    rules: Sequence[int]
    value: float
    priors: Vector
    means: Vector
    visits: Vector
    children: dict[int, _SearchNode] = field(default_factory=dict)

    @property
    def is_dead_end(self) -> bool:
        return self.formula is None and self.means.max() == -np.inf


@dataclass(frozen=True)
class TreeSearch:
    """`extract_formula` returns a complete derivation's formula, or None if invalid or seen."""

    language: Language
    extract_formula: Callable[[Derivation], Formula | None]
    simulation_count: int
    exploration: float

    def run_episode(self, start: Derivation, rng: np.random.Generator) -> SearchCoroutine[Episode]:
        node = yield from self._create_node(start, rng)
        steps: list[Step] = []
        while node is not None and node.formula is None:
            simulation_count = 1 if len(node.rules) == 1 else self.simulation_count
            while node.visits.sum() < simulation_count and not node.is_dead_end:
                yield from self._run_simulation(node, rng)
            if node.is_dead_end:
                return Episode(None, steps)
            action = int(np.lexsort((node.means, node.visits))[-1])
            visit_shares = node.visits / node.visits.sum()
            steps.append(Step(node.derivation.full_tree, node.rules, visit_shares, action))
            node = node.children[action]
        return Episode(node.formula if node else None, steps)

    def _run_simulation(self, node: _SearchNode, rng: np.random.Generator) -> SearchCoroutine[None]:
        path: list[tuple[_SearchNode, int]] = []
        while node.formula is None:
            scores = compute_puct(node.means, node.priors, node.visits, self.exploration)
            action = int(scores.argmax())
            path.append((node, action))
            if action in node.children:
                node = node.children[action]
                continue
            derivation = self.language.apply_rule(node.derivation, node.rules[action])
            child = (yield from self._create_node(derivation, rng)) if derivation else None
            if child is None:
                _prune_dead_end(path)
                return
            node.children[action] = child
            node = child
            break
        for parent, action in path:
            parent.visits[action] += 1
            parent.means[action] += (node.value - parent.means[action]) / parent.visits[action]

    def _create_node(
        self, derivation: Derivation, rng: np.random.Generator
    ) -> SearchCoroutine[_SearchNode | None]:
        rules = self.language.list_legal_rules(derivation)
        is_complete = isinstance(derivation.subtree, Formula)
        formula = self.extract_formula(derivation) if is_complete else None
        if not rules and formula is None:
            return None
        logits, value = yield formula or derivation.full_tree
        # With Gumbel noise the largest prior is a sample from the policy, so a small number of
        # simulations does not always visit the same rules.
        noisy_logits = logits.take(rules) + rng.gumbel(size=len(rules)) if rules else np.zeros(1)
        priors = np.exp(noisy_logits - noisy_logits.max())
        means, visits = np.full(len(priors), value, float), np.zeros(len(priors))
        return _SearchNode(derivation, formula, rules, value, priors / priors.sum(), means, visits)


def _prune_dead_end(path: list[tuple[_SearchNode, int]]) -> None:
    """Disable the last action of `path`, and each earlier one whose child has no action left."""
    for node, action in reversed(path):
        node.means[action], node.visits[action] = -np.inf, 0
        if not node.is_dead_end:
            return


def run_coroutines[T](
    coroutines: Sequence[SearchCoroutine[T]], predict: Callable[[list[Tree]], list[PolicyValue]]
) -> list[T]:
    """Run `coroutines` in lockstep and in a fixed order, with one `predict` call per step."""
    results: dict[int, T] = {}
    responses: dict[int, PolicyValue | None] = dict.fromkeys(range(len(coroutines)))
    while responses:
        requests = {}
        for index, response in responses.items():
            try:
                coroutine = coroutines[index]
                requests[index] = next(coroutine) if response is None else coroutine.send(response)
            except StopIteration as stop:
                results[index] = stop.value
        predictions = predict(list(requests.values())) if requests else []
        responses = dict(zip(requests, predictions, strict=True))
    return [results[index] for index in range(len(coroutines))]
