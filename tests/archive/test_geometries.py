from dataclasses import replace

import numpy as np
import pytest

from goant.archive.geometries import (
    REDRAW_INTERVAL_ROUNDS,
    MovingMap,
    MovingSitedMap,
    RedrawnMap,
    RedrawnSitedMap,
    StaticMap,
)
from goant.archive.mental_map import MentalMap
from goant.archive.projection import TrialProjection
from goant.archive.tessellation import generate_sites
from goant.errors import RunError
from goant.evaluation.result import Calibration, Metrics
from tests.search.trials import create_trial

UNSCALED = Calibration(quality_floor=1, medians=(0,) * 6, ranges=(1,) * 6)
MAP_ARGUMENTS = (UNSCALED, 0.65, TrialProjection(UNSCALED))


def create_trials_on_axis(*coordinates):
    """Return trials on the first axis, with increasing scores."""
    return [create_trial(n, n, (x, 0, 0, 0, 0, 0)) for n, x in enumerate(coordinates, 1)]


def sample_trials(count):
    rng = np.random.default_rng(0)
    return [
        create_trial(n, rng.random(), tuple(rng.normal(0, 0.5, 6))) for n in range(1, count + 1)
    ]


def get_first_coordinates(archive):
    return [cell.centre[0] for cell in archive.get_view().cells]


def test_static_map_uses_predefined_sites_and_records_out_of_bounds_trials():
    static_map = StaticMap(*MAP_ARGUMENTS, 8)
    static_map.admit_trials(
        [create_trial(1, 1, tuple(generate_sites(8)[3])), create_trial(2, 2, (3.0,) * 6)]
    )
    assert static_map.get_out_of_bounds_trials() == (2,)
    static_map.admit_trials(sample_trials(200))
    assert {cell.centre for cell in static_map.get_view().cells} == set(
        map(tuple, generate_sites(8).tolist())
    )


@pytest.mark.parametrize(
    "modify_map",
    [
        lambda static_map: static_map._centres.__iadd__(0.01),
        lambda static_map: setattr(static_map, "_radius", 1.0),
        lambda static_map: setattr(static_map, "_empty_sites", static_map._empty_sites[1:]),
    ],
)
def test_static_map_raises_when_geometry_changes(modify_map):
    static_map = StaticMap(*MAP_ARGUMENTS, 8)
    static_map.admit_trials(create_trials_on_axis(0))
    modify_map(static_map)
    with pytest.raises(RunError, match="static map has changed"):
        static_map.admit_trials(create_trials_on_axis(1))


def test_moving_map_centre_is_mean_of_its_trials():
    moving_map = MovingMap(*MAP_ARGUMENTS)
    moving_map.admit_trials(create_trials_on_axis(0, 0.6, 0.9))
    assert get_first_coordinates(moving_map) == pytest.approx([0.5])


def test_moving_map_merges_centres_within_half_radius_and_retains_better_elite():
    moving_map = MovingMap(*MAP_ARGUMENTS)
    trials = create_trials_on_axis(0, 0.7, 0.3, 0.44, 0.3, 0.36)
    moving_map.admit_trials(trials[:5])
    assert get_first_coordinates(moving_map) == pytest.approx([0.2, 0.57])
    moving_map.admit_trials([trials[5], create_trial(7, 0.1, (0.42, 0, 0, 0, 0, 0))])
    [cell] = moving_map.get_view().cells
    assert (cell.elite.number, cell.visits) == (6, 7)
    assert cell.centre[0] == pytest.approx(0.36)


def test_redrawn_map_moves_centres_only_at_redraw_interval():
    redrawn_map = RedrawnMap(*MAP_ARGUMENTS)
    redrawn_map.admit_trials(create_trials_on_axis(0, 0.6, 2))
    for _ in range(REDRAW_INTERVAL_ROUNDS - 2):
        redrawn_map.admit_trials([])
    assert get_first_coordinates(redrawn_map) == [0, 2]
    redrawn_map.admit_trials([])
    assert get_first_coordinates(redrawn_map) == pytest.approx([0.3, 2])


@pytest.mark.parametrize(
    ("geometry", "extra_arguments"),
    [(g, ()) for g in (MentalMap, MovingMap, RedrawnMap)]
    + [(g, (12,)) for g in (StaticMap, MovingSitedMap, RedrawnSitedMap)],
)
def test_map_preserves_visits_best_trial_and_edges(geometry, extra_arguments):
    archive, trials = geometry(*MAP_ARGUMENTS, *extra_arguments), sample_trials(125)
    for first in range(0, 125, 5):
        archive.admit_trials(trials[first : first + 5])
    view = archive.get_view()
    assert sum(cell.visits for cell in view.cells) == 125
    assert max(cell.elite.score for cell in view.cells) == max(trial.score for trial in trials)
    assert (len(view.cells) <= 12) == bool(extra_arguments)
    assert view.graph.isolation < 0.5


def replace_metrics(trial, **metrics):
    return replace(trial, evaluation=replace(trial.evaluation, metrics=Metrics(**metrics)))


@pytest.mark.parametrize(("descriptor", "cell_count"), [("label-free", 1), ("contaminated", 2)])
def test_position_depends_on_ic_only_with_contaminated_descriptor(descriptor, cell_count):
    archive = MentalMap(UNSCALED, projection=TrialProjection(UNSCALED, descriptor))
    weak, strong = create_trials_on_axis(0, 0)
    archive.admit_trials(
        [replace_metrics(weak, rank_ic=0.01), replace_metrics(strong, rank_ic=0.05)]
    )
    assert len(archive.get_view().cells) == cell_count


@pytest.mark.parametrize(("fitness", "elite"), [("score", 1), ("net_return", 2)])
def test_fitness_option_determines_elite(fitness, elite):
    archive = MentalMap(UNSCALED, projection=TrialProjection(UNSCALED, fitness=fitness))
    high_score, low_cost = create_trials_on_axis(0, 0)
    archive.admit_trials(
        [replace_metrics(high_score, score=3, net_return=-0.2), replace_metrics(low_cost, score=1)]
    )
    assert [cell.elite.number for cell in archive.get_view().cells] == [elite]
