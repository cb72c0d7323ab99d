"""`gp`: standard genetic programming, with the score as fitness.

1. Ramped initialisation: the first trials are random trees whose depths cycle from 1 to 4.
2. Variation: select parents, then apply crossover, mutation or both.
3. Survivor selection: after each round the fittest parents and children form the population.
"""

from collections.abc import Sequence
from random import Random
from typing import Literal

from pydantic import Field

from goant.baselines.selection import SelectionScheme, Selector, create_selector
from goant.formula import variation
from goant.formula.productions import sample_item
from goant.formula.tree import Formula
from goant.search.novelty import SeenFormulaSet
from goant.search.settings import MethodOptions
from goant.search.strategy import SearchContext, Strategy
from goant.search.trial import Proposal, Trial

_RAMP_DEPTHS = (1, 2, 3, 4)
MutationName = Literal["point", "insertion", "deletion", "swap", "window", "subtree"]
_MUTATIONS: dict[MutationName, variation.Mutation] = {
    "point": variation.point_mutation,
    "insertion": variation.insert_operator,
    "deletion": variation.delete_operator,
    "swap": variation.swap_subtrees,
    "window": variation.mutate_window,
    "subtree": variation.mutate_subtree,
}


class GpOptions(MethodOptions):
    ramp_share: float = Field(0.1, gt=0, le=1, description="Budget share for initial random trees.")
    population_share: float = Field(
        0.05, gt=0, le=1, description="Population size, as a share of the budget."
    )
    selection: SelectionScheme = "tournament"
    tournament_size: int = Field(3, ge=1, le=1000)
    crossover: float = Field(0.4, ge=0, le=1, description="Crossover probability.")
    mutation: float = Field(
        0.2, ge=0, le=1, description="Mutation probability after crossover; without it, 1."
    )
    mutations: tuple[MutationName, ...] = Field(
        ("point", "insertion", "deletion", "swap"), min_length=1
    )


class GeneticProgramming(Strategy):
    """Tree-based genetic programming with elitist survivor selection."""

    Options = GpOptions

    def __init__(self, context: SearchContext, options: GpOptions) -> None:
        self._context = context
        self._options = options
        self._seen = SeenFormulaSet()
        self._ramp_trial_count = round(options.ramp_share * context.settings.budget)
        self._population_size = max(2, round(options.population_share * context.settings.budget))
        self.population: list[Trial] = []

    def ask(self, numbers: range) -> list[Proposal]:
        options, selector = self._options, None
        if fitness := [trial.score for trial in self.population]:
            selector = create_selector(options.selection, fitness, options.tournament_size)
        return [self._propose_formula(number, selector) for number in numbers]

    def tell(self, trials: Sequence[Trial]) -> None:
        # Equal scores indicate equivalent formulas, which would otherwise fill the population.
        by_score = {t.score: t for t in reversed([*self.population, *trials]) if t.score > 0}
        best_scores = sorted(by_score, reverse=True)[: self._population_size]
        self.population = [by_score[score] for score in best_scores]

    def _propose_formula(self, trial_number: int, selector: Selector | None) -> Proposal:
        rng, grammar = self._context.create_stream("gp", trial_number), self._context.grammar

        def sample_proposal() -> Proposal | None:
            if selector and trial_number > self._ramp_trial_count:
                return self._create_child(selector, rng)
            depth = _RAMP_DEPTHS[(trial_number - 1) % len(_RAMP_DEPTHS)]
            return Proposal(grammar.sample(rng, depth), "gp", "ramp")

        return self._seen.sample_unseen(
            sample_proposal, lambda: Proposal(grammar.sample(rng), "gp", "fresh")
        )

    def _create_child(self, selector: Selector, rng: Random) -> Proposal | None:
        options, grammar = self._options, self._context.grammar
        parents = [self.population[selector(rng)]]
        child: Formula | None = parents[0].formula
        edits = []
        if rng.random() < options.crossover:
            parents.append(self.population[selector(rng)])
            child = variation.cross_formulas(parents[0].formula, parents[1].formula, grammar, rng)
            edits.append("crossover")
        if child and (not edits or rng.random() < options.mutation):
            mutation_name = sample_item(rng, options.mutations)
            child = _MUTATIONS[mutation_name](child, grammar, rng)
            edits.append(mutation_name)
        parent_numbers = tuple(parent.number for parent in parents)
        return Proposal(child, "gp", "+".join(edits), parent_numbers) if child else None
