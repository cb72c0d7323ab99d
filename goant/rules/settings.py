"""The settings of trading rule evolution."""

from typing import Literal

from pydantic import Field

from goant.baselines.selection import SelectionScheme
from goant.market.settings import DataSettings
from goant.search.settings import DEFAULT_SEED, Seed

RuleStyle = Literal["boolean", "arithmetic"]


class RuleSettings(DataSettings):
    """The genetic algorithm's parameters."""

    style: RuleStyle = Field("boolean", description="The operator set of a rule.")
    seed: Seed = DEFAULT_SEED
    population: int = Field(200, ge=2, le=100_000, description="Rules per generation.")
    generations: int = Field(20, ge=1, le=10_000, description="Generations to evolve.")
    selection: SelectionScheme = Field("tournament", description="The parent selection scheme.")
    tournament_size: int = Field(4, ge=1, le=1000, description="Rules per tournament.")
    crossover: float = Field(0.7, ge=0, le=1, description="The share of children with two parents.")
    mutation: float = Field(
        0.2, ge=0, le=1, description="The mutation rate after crossover. Other children all mutate."
    )
    max_genes: int = Field(11, ge=1, le=60, description="The maximum node count of a rule.")
    parsimony: float = Field(
        0.01, ge=0, le=1000, description="The fitness penalty per gene, in annual log return."
    )
