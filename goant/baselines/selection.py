"""Parent selection: rank, roulette and tournament."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Literal

from goant.formula.productions import WeightedSampler

SelectionScheme = Literal["rank", "roulette", "tournament"]
type Selector = Callable[[Random], int]


def create_selector(
    scheme: SelectionScheme, fitness: Sequence[float], tournament_size: int
) -> Selector:
    """Return a function that samples an index of the non-empty sequence `fitness`.

    `rank` weights an index by its rank (lowest fitness: 1), and `roulette` by its fitness minus
    `min(0, *fitness)`. `tournament` takes the fittest of `tournament_size` uniform samples.
    """
    indices = range(len(fitness))
    if scheme == "tournament":
        return lambda rng: max(rng.choices(indices, k=tournament_size), key=fitness.__getitem__)
    if scheme == "rank":
        ascending = sorted(indices, key=fitness.__getitem__)
        return WeightedSampler(
            [(index, rank) for rank, index in enumerate(ascending, 1)]
        ).sample_item
    offset = min(0.0, *fitness)
    weights = [(index, fitness[index] - offset) for index in indices if fitness[index] > offset]
    return WeightedSampler(weights or [(index, 1.0) for index in indices]).sample_item
