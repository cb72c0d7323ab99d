"""`autoalpha`: a hierarchy of small populations, each built from the genes of shallower ones.

1. Genes: formulas of depth 1, in random order, up to `gene_share` of the budget.
2. Each depth from 2 on gets an equal share of the remaining budget, for consecutive populations.
3. Warm start: sample K times the population size, each an operator over genes; keep the fittest.
4. Reproduce by same-depth crossover. Children compete with their own parents only.
5. PCA-QD: a formula similar to an archived one has fitness 0. When a population ends, its fittest
   formulas enter the archive, which is also the gene pool.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import isqrt
from random import Random
from typing import Literal

import numpy as np
from pydantic import Field

from goant.evaluation.result import Sketch
from goant.evaluation.sketch import estimate_correlations
from goant.formula.grammar import MAX_DEPTH
from goant.formula.productions import WeightedSampler, sample_item
from goant.formula.tree import Formula, make_call
from goant.formula.variation import cross_formulas
from goant.search.novelty import SeenFormulaSet
from goant.search.settings import MethodOptions
from goant.search.strategy import SearchContext, Strategy
from goant.search.trial import Proposal, Trial

_ORIGIN = "autoalpha"
_MAX_COMPOSE_ATTEMPTS = 10
_POWER_ITERATIONS = 2
_INT8 = np.iinfo(np.int8)


class AutoAlphaOptions(MethodOptions):
    gene_share: float = Field(0.2, gt=0, le=1, description="Maximum budget share for depth 1.")
    max_depth: int = Field(4, ge=2, le=MAX_DEPTH)
    population: int = Field(10, ge=2, le=100_000)
    warm_start: int = Field(6, ge=1, le=1000, description="K: samples per population member.")
    generations: int = Field(3, ge=0, le=1000, description="Children per population member.")
    gene_pool: int = Field(14, ge=1, le=100_000, description="Number of effective genes.")
    fitness: Literal["score", "ic"] = "score"
    similarity: Literal["pca", "sketch"] = Field(
        "pca", description="Compare first principal components, or full sketches."
    )
    max_similarity: float = Field(0.9, gt=0, le=1, description="1 disables PCA-QD.")


@dataclass(frozen=True, eq=False)
class Individual:
    """An evaluated formula. `signature` is the vector by which similarity is measured."""

    trial_number: int
    formula: Formula
    fitness: float
    signature: Sketch


@dataclass(eq=False)
class Population:
    """A range of consecutive trials: a warm start followed by pairs of children."""

    depth: int
    last_warm_start_trial: int
    last_trial: int
    members: list[Individual] = field(default_factory=list)

    def is_second_child(self, trial_number: int) -> bool:
        return (trial_number - self.last_warm_start_trial) % 2 == 0


def schedule_populations(
    budget: int, round_width: int, options: AutoAlphaOptions
) -> list[Population]:
    """Return the populations in order. Depth 1 ends on a round boundary if it fills a round."""
    gene_count = max(1, round(options.gene_share * budget))
    gene_count = gene_count // round_width * round_width or gene_count
    remaining_budget, depths = budget - gene_count, range(2, options.max_depth + 1)
    trials_per_member = options.warm_start + options.generations
    trials_per_population = options.population * trials_per_member
    populations_per_depth = max(1, round(remaining_budget / len(depths) / trials_per_population))
    populations = [Population(1, gene_count, gene_count)]
    for count, depth in enumerate(sorted([*depths] * populations_per_depth), 1):
        start = populations[-1].last_trial
        end = gene_count + remaining_budget * count // len(depths) // populations_per_depth
        warm_start_count = -(-(end - start) * options.warm_start // trials_per_member)
        populations.append(Population(depth, start + warm_start_count, end))
    return populations


class AutoAlpha(Strategy):
    """Hierarchical evolutionary search with PCA-based quality diversity."""

    Options = AutoAlphaOptions

    def __init__(self, context: SearchContext, options: AutoAlphaOptions) -> None:
        self._context = context
        self._options = options
        self._seen = SeenFormulaSet()
        budget, round_width = context.settings.budget, context.settings.effective_round_width
        self._pending_populations = schedule_populations(budget, round_width, options)
        self._parent_indices: dict[int, tuple[int, int]] = {}
        self._first_child: Individual | None = None
        self._archive_candidates: list[Individual] = []
        self._archive: list[Individual] = []
        self._signatures = np.empty((0, 0), np.int8)
        self._gene_samplers: dict[int, WeightedSampler[Individual]] = {}

    @property
    def population(self) -> Population:
        """The population of the next trial that `tell` will receive."""
        return self._pending_populations[0]

    def ask(self, numbers: range) -> list[Proposal]:
        return [self._propose_formula(number) for number in numbers]

    def tell(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._update_population(self._create_individual(trial))
            while self._pending_populations and trial.number >= self.population.last_trial:
                self._pending_populations.pop(0)
                self._update_archive()
                self._update_gene_samplers()

    def _propose_formula(self, trial_number: int) -> Proposal:
        rng, grammar = self._context.create_stream(_ORIGIN, trial_number), self._context.grammar
        population = next(p for p in self._pending_populations if trial_number <= p.last_trial)

        def sample_proposal() -> Proposal | None:
            if population.depth == 1:
                return Proposal(grammar.sample(rng, 1), _ORIGIN, "gene")
            if trial_number > population.last_warm_start_trial and len(population.members) > 1:
                return self._cross_parents(population, trial_number, rng)
            return self._compose_genes(population.depth, rng)

        def sample_fallback() -> Proposal:
            self._parent_indices.pop(trial_number, None)
            depth = max(population.depth, 2)
            proposal = self._compose_genes(depth, rng)
            return proposal or Proposal(grammar.sample(rng, depth), _ORIGIN, "fresh")

        return self._seen.sample_unseen(sample_proposal, sample_fallback)

    def _compose_genes(self, depth: int, rng: Random) -> Proposal | None:
        """Apply a random operator to one gene; each other operand is a gene or a field."""
        grammar, sampler = self._context.grammar, self._gene_samplers.get(depth)
        if sampler is None:
            return None
        for _ in range(_MAX_COMPOSE_ATTEMPTS):
            operator = sample_item(rng, grammar.operators)
            arity = operator.arity
            genes = [sampler.sample_item(rng) for i in range(arity) if i == 0 or rng.random() < 0.5]
            operands = [gene.formula for gene in genes]
            operands += [sample_item(rng, grammar.leaves) for _ in range(arity - len(genes))]
            rng.shuffle(operands)
            params = grammar.sample_params(rng, operator.name)
            formula = grammar.accept_formula(make_call(operator.name, *operands, params=params))
            if formula and formula.depth > 1:
                parents = tuple(gene.trial_number for gene in genes)
                return Proposal(formula, _ORIGIN, "warm start", parents)
        return None

    def _cross_parents(
        self, population: Population, trial_number: int, rng: Random
    ) -> Proposal | None:
        """Create a child. Consecutive trials are siblings, with recipient and donor swapped."""
        sibling_parents = self._parent_indices.get(trial_number - 1)
        is_retry = trial_number in self._parent_indices
        if sibling_parents and population.is_second_child(trial_number) and not is_retry:
            donor_index, recipient_index = sibling_parents
        else:
            recipient_index, donor_index = rng.sample(range(len(population.members)), 2)
        self._parent_indices[trial_number] = recipient_index, donor_index
        recipient, donor = population.members[recipient_index], population.members[donor_index]
        child = cross_formulas(recipient.formula, donor.formula, self._context.grammar, rng, True)
        parents = (recipient.trial_number, donor.trial_number)
        return Proposal(child, _ORIGIN, "crossover", parents) if child else None

    def _create_individual(self, trial: Trial) -> Individual:
        options, signature, fitness = self._options, trial.evaluation.sketch, 0.0
        if trial.score > 0:
            if options.similarity == "pca":
                signature = compute_first_component(signature)
            if not self._is_similar_to_archive(signature):
                rank_ic = trial.evaluation.metrics.rank_ic
                fitness = trial.score if options.fitness == "score" else rank_ic
        return Individual(trial.number, trial.formula.unsigned, fitness, signature)

    def _is_similar_to_archive(self, signature: Sketch) -> bool:
        if self._options.max_similarity == 1 or not self._archive:
            return False
        correlations = estimate_correlations(signature, self._signatures[: len(self._archive)])
        return bool(np.abs(correlations).max() > self._options.max_similarity)

    def _update_population(self, individual: Individual) -> None:
        population = self.population
        if individual.fitness > 0:
            self._archive_candidates.append(individual)
        if individual.trial_number <= population.last_warm_start_trial:
            members = _sort_by_fitness([*population.members, individual])
            population.members = members[: self._options.population]
        elif not population.is_second_child(individual.trial_number):
            self._first_child = individual
        elif self._first_child is not None:
            children = [
                (child, self._parent_indices.pop(child.trial_number))
                for child in (self._first_child, individual)
                if child.trial_number in self._parent_indices
            ]
            replace_parents(population.members, children)

    def _update_archive(self) -> None:
        max_count = max(self._options.gene_pool, self._options.population)
        for individual in _sort_by_fitness(self._archive_candidates)[:max_count]:
            signature, size = individual.signature, len(self._archive)
            if not self._is_similar_to_archive(signature):
                if size == len(self._signatures):
                    self._signatures = np.resize(self._signatures, (2 * size + 1, len(signature)))
                self._signatures[size] = signature
                self._archive.append(individual)
        self._archive_candidates.clear()

    def _update_gene_samplers(self) -> None:
        sorted_archive = _sort_by_fitness(self._archive)
        for depth in range(2, self._options.max_depth + 1):
            genes = [(gene, gene.fitness) for gene in sorted_archive if gene.formula.depth < depth]
            if genes:
                self._gene_samplers[depth] = WeightedSampler(genes[: self._options.gene_pool])


def _sort_by_fitness(individuals: Iterable[Individual]) -> list[Individual]:
    return sorted(individuals, key=lambda individual: -individual.fitness)


def replace_parents(
    members: list[Individual], children: Sequence[tuple[Individual, tuple[int, int]]]
) -> None:
    """Replace each child's first parent if the fittest sibling is fitter than both parents.

    Each entry of `children` pairs a child with its parents' indices in `members`.
    """
    replacements = [
        (child, parents[0])
        for child, parents in children
        if max(sibling.fitness for sibling, indices in children if set(indices) == set(parents))
        > max(members[index].fitness for index in parents)
    ]
    for child, index in replacements:
        members[index] = child


def compute_first_component(sketch: Sketch) -> Sketch:
    """Return first principal component scores, as an int8 sketch of length `isqrt(len(sketch))`.

    A strategy receives only a signal's sketch, so that is reshaped to a square matrix: each row is
    a range of dates, and each column a sampled cell within that range.
    """
    size = isqrt(len(sketch))
    cells = sketch[: size * size].reshape(size, size)
    matrix = np.where(cells == _INT8.min, 0, cells).astype(np.float32)
    matrix -= matrix.mean(axis=0)
    scores = _normalize_scores(matrix.sum(axis=1))
    for _ in range(_POWER_ITERATIONS):
        # einsum avoids BLAS, whose sums can depend on the thread count.
        loadings = np.einsum("ij,i->j", matrix, scores)
        scores = _normalize_scores(np.einsum("ij,j->i", matrix, loadings))
    return np.rint(_INT8.max * scores).astype(np.int8)


def _normalize_scores(scores: np.ndarray) -> np.ndarray:
    return scores / (np.abs(scores).max() or 1)
