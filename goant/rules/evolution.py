"""Genetic programming of rules, with the development window's return as fitness.

1. The first generation is ramped half-and-half: depths cycle, and half of the trees are full.
2. Each later one keeps the elite, and adds children by crossover, mutation or both.
3. The result is the last generation's fittest rule. Ties go to the shortest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from random import Random

from goant.baselines.selection import create_selector
from goant.formula.tree import Formula
from goant.rules.genome import Genome, GenomeOperators, decode_genome
from goant.rules.settings import RuleSettings
from goant.search.novelty import MAX_SAMPLING_ATTEMPTS
from goant.search.strategy import create_random_stream

_INITIAL_DEPTHS = (0, 1, 2)
_ELITE_SHARE = 0.1
type _Individual = tuple[float, Genome]  # fitness and genome


@dataclass(frozen=True)
class EvolutionResult:
    """The fittest rule, each generation's best fitness, and the number of distinct rules."""

    rule: Formula
    best_fitness: tuple[float, ...]
    rule_count: int


def evolve_population(
    operators: GenomeOperators,
    compute_return: Callable[[Formula], float],
    settings: RuleSettings,
    on_generation: Callable[[int, int], None] | None = None,
) -> EvolutionResult:
    """Maximise `compute_return`, a rule's annual net log return, minus the parsimony penalty."""
    returns: dict[Formula, float] = {}

    def is_new(genome: Genome) -> bool:
        return len(genome) <= settings.max_genes and decode_genome(genome) not in returns

    def sample_individual(sample_genome: Callable[[], Genome], rng: Random) -> _Individual:
        samples = (sample_genome() for _ in range(MAX_SAMPLING_ATTEMPTS))
        genome = next(filter(is_new, samples), None) or operators.grow_tree(0, True, rng)
        formula = decode_genome(genome)
        if formula not in returns:
            returns[formula] = compute_return(formula)
        return returns[formula] - settings.parsimony * len(genome), genome

    def breed_generation(parents: list[_Individual], rng: Random) -> list[_Individual]:
        if not parents:
            shapes = zip(cycle(_INITIAL_DEPTHS), cycle((True, False)))
            return [
                sample_individual(partial(operators.grow_tree, depth, full, rng), rng)
                for depth, full in islice(shapes, settings.population)
            ]
        fitness, genomes = zip(*parents, strict=True)
        select_parent = create_selector(settings.selection, fitness, settings.tournament_size)

        def breed_child() -> Genome:
            child = genomes[select_parent(rng)]
            if rng.random() < settings.crossover:
                child = operators.cross_genomes(child, genomes[select_parent(rng)], rng)
                if rng.random() >= settings.mutation:
                    return child
            return operators.mutate_genome(child, rng)

        elite = parents[: max(1, int(_ELITE_SHARE * len(parents)))]
        return elite + [sample_individual(breed_child, rng) for _ in parents[len(elite) :]]

    population: list[_Individual] = []
    best_fitness = []
    for generation in range(1, settings.generations + 1):
        rng = create_random_stream(settings.seed, "rules", generation)
        population = breed_generation(population, rng)
        population.sort(key=lambda member: (-member[0], len(member[1])))
        best_fitness.append(population[0][0])
        if on_generation:
            on_generation(generation, settings.generations)
    return EvolutionResult(decode_genome(population[0][1]), tuple(best_fitness), len(returns))
