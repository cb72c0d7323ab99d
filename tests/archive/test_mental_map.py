from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from goant.archive.graph import NeighbourGraph
from goant.archive.mental_map import MentalMap
from goant.archive.view import Outcome
from tests.search.trials import create_trial


class IdentityCalibration:
    quality_floor = 1.0

    def scale_descriptor(self, descriptor):
        return np.array(descriptor, float)


def get_point(x):
    return (x, 0.0, 0.0, 0.0, 0.0, 0.0)


def test_admit_trials_competes_within_radius_and_creates_cell_beyond_it():
    mental_map = MentalMap(IdentityCalibration())
    placements = mental_map.admit_trials(
        [
            create_trial(1, 0.5, get_point(0.0)),
            create_trial(2, 0.5, get_point(0.6)),
            create_trial(3, 1.5, get_point(0.6)),
            create_trial(4, 0.2, get_point(0.7)),
            create_trial(5, 9.0, get_point(2.0), rejected_by="coverage"),
        ]
    )
    assert [placement.outcome for placement in placements] == [
        Outcome.CREATED,
        Outcome.REFUSED,
        Outcome.IMPROVED,
        Outcome.CREATED,
        Outcome.REJECTED,
    ]
    assert [placement.coverage for placement in placements] == [0, 0, 1, 0, 0]
    view = mental_map.get_view()
    assert [(cell.centre, cell.elite.number) for cell in view.cells] == [
        (get_point(0), 3),
        (get_point(0.7), 4),
    ]
    assert view.coverage == 1


@given(st.integers(0, 10_000))
def test_admit_trials_never_moves_centres_or_lowers_scores(seed):
    rng = Random(seed)
    mental_map = MentalMap(IdentityCalibration())
    before = mental_map.get_view()
    for number in range(1, 60):
        descriptor = tuple(rng.gauss(0, 0.4) for _ in range(6))
        mental_map.admit_trials([create_trial(number, rng.random() * 3, descriptor)])
        after = mental_map.get_view()
        for old, new in zip(before.cells, after.cells[: len(before.cells)], strict=True):
            assert new.centre == old.centre
            assert new.elite.score >= old.elite.score
        before = after
    assert sum(cell.visits for cell in before.cells) == 59


def test_neighbour_graph_has_mutual_edges_and_isolates_outlier():
    graph = NeighbourGraph(np.array([get_point(x) for x in (0, 1, 2, 3, 4, 5, 100)], float))
    assert graph.edges[6] == ()
    assert all(cell in graph.edges[other] for cell in range(7) for other in graph.edges[cell])
    assert graph.isolation == 1 / 7
    assert set(graph.compute_distances(0, 9)) == set(range(6))
