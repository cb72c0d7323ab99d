"""A search's history, read from its journal: the Mental Map, yield, allocation and lineage."""

from collections import Counter, deque
from collections.abc import Iterable
from math import ceil
from typing import Any

from goant.evaluation.orientation import orient_descriptor
from goant.evaluation.result import DESCRIPTOR_AXES
from goant.search.journal import Journal
from goant.search.records import DataRecord, TrialRecord
from goant.search.selection import iter_selections

type _Row = dict[str, Any]
_CHECKPOINT_COUNT = 20
_MAX_ANCESTORS = 24
_ELITE_FIELDS = {"formula", "origin", "edit"}
_ANCESTOR_FIELDS = {"formula", "origin", "edit", "parents", "score"}


def build_mental_map(journal: Journal, data_record: DataRecord | None) -> _Row:
    """Return the axes, the quality floor and each cell with its elite, if the method has cells."""
    cells = [dict(cell) | _describe_elite(journal, cell.elite) for cell in journal.list_cells()]
    quality_floor = data_record and data_record.calibration.quality_floor
    return {"axes": DESCRIPTOR_AXES, "quality_floor": quality_floor, "cells": cells}


def _describe_elite(journal: Journal, number: int) -> _Row:
    trial = journal.get_trial(number)
    return trial.model_dump(include=_ELITE_FIELDS) | {
        "descriptor": orient_descriptor(trial.descriptor, trial.formula),
        "elite_score": trial.score,
        "tradable": trial.tradable,
    }


def build_progress_curve(journal: Journal, quality_floor: float, spent: int) -> list[_Row]:
    """Return evenly spaced checkpoints up to `spent` trials.

    Each has the factor count, the yield, and each origin's trial count since the previous one.
    """
    checkpoints = {ceil(spent * step / _CHECKPOINT_COUNT) for step in range(_CHECKPOINT_COUNT + 1)}
    rows, previous_spent = [], 0
    for snapshot in iter_selections(journal, quality_floor, sorted(checkpoints - {0})):
        trials = journal.list_trials(after=previous_spent, limit=snapshot.spent - previous_spent)
        row = {"spent": snapshot.spent, "factors": len(snapshot.factors)}
        allocation = Counter(trial.origin for trial in trials)
        rows.append({**row, "yield": snapshot.total_yield, "allocation": allocation})
        previous_spent = snapshot.spent
    return rows


def collect_ancestors(journal: Journal, factors: Iterable[TrialRecord]) -> dict[int, _Row]:
    """Return the nearest ancestors of each of `factors`, keyed by trial number."""
    ancestors: dict[int, _Row] = {}
    for factor in factors:
        queue, visited = deque(factor.parents), set[int]()
        while queue and len(visited) < _MAX_ANCESTORS:
            if (number := queue.popleft()) not in visited:
                visited.add(number)
                if number not in ancestors:
                    trial = journal.get_trial(number)
                    ancestors[number] = trial.model_dump(include=_ANCESTOR_FIELDS)
                queue.extend(ancestors[number]["parents"])
    return ancestors
