"""Immutable snapshots of the Mental Map. They contain none of a trial's arrays."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from goant.archive.graph import NeighbourGraph
from goant.evaluation.result import Metrics
from goant.formula.tree import Formula
from goant.search.trial import BLEND, Trial


class Outcome(StrEnum):
    CREATED = "created"  # The trial created a cell.
    IMPROVED = "improved"  # It replaced an elite.
    REFUSED = "refused"  # It did not outscore an elite.
    REJECTED = "rejected"  # It failed an admission gate.


@dataclass(frozen=True, slots=True)
class Elite:
    """A cell's best trial. `score` is the search's fitness."""

    number: int
    formula: Formula
    score: float
    metrics: Metrics
    failed_gates: tuple[str, ...]
    is_blend: bool

    @classmethod
    def from_trial(cls, trial: Trial, score: float) -> Self:
        metrics, gates = trial.evaluation.metrics, trial.evaluation.failed_gates
        return cls(trial.number, trial.formula, score, metrics, gates, trial.proposal.edit == BLEND)


@dataclass(frozen=True, slots=True)
class Cell:
    """A niche. The centre is stored separately from the elite, so a new elite cannot move it.

    A cell is dominated if another cell has a correlated signal with a higher score. Its elite is
    then neither a parent nor counted in the coverage.
    """

    centre: tuple[float, ...]
    elite: Elite
    visits: int = 1
    is_dominated: bool = False


@dataclass(frozen=True, slots=True)
class Placement:
    """The outcome of inserting a trial, and the three terms of its reward, each in [0, 1]."""

    outcome: Outcome
    coverage: float = 0.0
    quality: float = 0.0
    redundancy: float = 0.0


@dataclass(frozen=True, slots=True)
class MapAnalysis:
    """The statistics of a map that are too costly for every round.

    Attributes:
        breadth: How many useful signals the map has. Each map's `analyze_signals` defines it.
        leaders: The signals of a sparse model. Each one's `score` is its squared weight.
    """

    breadth: float = 0.0
    leaders: tuple[Elite, ...] = ()


@dataclass(frozen=True)
class MapView:
    """`pairs` lists the elites to blend, in descending order of predicted value."""

    cells: tuple[Cell, ...]
    quality_floor: float
    pairs: tuple[tuple[Elite, Elite], ...] = ()

    @cached_property
    def graph(self) -> NeighbourGraph:
        return NeighbourGraph(np.array([cell.centre for cell in self.cells]))

    @cached_property
    def parent_cells(self) -> tuple[int, ...]:
        """The indices of the cells that parents are sampled from."""
        return tuple(
            i for i, c in enumerate(self.cells) if not (c.is_dominated or c.elite.is_blend)
        )

    @property
    def coverage(self) -> int:
        """The number of undominated cells whose elite reaches q*."""
        return sum(c.elite.score >= self.quality_floor and not c.is_dominated for c in self.cells)
