import numpy as np
import pytest

from goant.evaluation.calibration import (
    Calibration,
    calibrate_evaluator,
    compute_holdout_floor,
    sample_reference_formulas,
)
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from tests.evaluation.panels import build_irregular_panel, create_evaluator, simulate_panel


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path))
    return tmp_path / "calibration"


def get_small_panel():
    return simulate_panel(30, 200)


def calibrate_and_detect_miss(evaluator, **options):
    """Return the calibration, and whether it was a cache miss."""
    calls = []
    calibration = calibrate_evaluator(evaluator, on_progress=lambda *a: calls.append(a), **options)
    return calibration, bool(calls)


def compute_floor(evaluations):
    return np.percentile([e.metrics.score * e.admitted for e in evaluations], 95)


def test_quality_floors_are_95th_percentile_with_development_signs():
    evaluator, holdout = (
        create_evaluator(get_small_panel()),
        create_evaluator(get_small_panel(), first_row=150),
    )
    evaluations = evaluator.evaluate_many(
        sample_reference_formulas(get_small_panel().vocabulary), orient=True
    )
    calibration = calibrate_evaluator(evaluator, threads=2)
    assert len(evaluations) == 500
    assert calibration.quality_floor == compute_floor(evaluations) > 0
    replayed = holdout.evaluate_many(e.formula for e in evaluations)
    assert compute_holdout_floor(holdout, calibration) == compute_floor(replayed)
    scaled = calibration.scale_descriptor([e.descriptor for e in evaluations if e.admitted])
    low, median, high = np.percentile(scaled, [25, 50, 75], axis=0)
    np.testing.assert_allclose([median, high - low], [[0] * 6, [1] * 6], atol=1e-9)
    assert np.abs(scaled).max() == 3


def test_scale_descriptor_maps_constant_axis_to_zero():
    evaluator = create_evaluator(
        build_irregular_panel(100, trading={"half_spread": np.full((100, 23), 3e-4)})
    )
    scaled = calibrate_evaluator(evaluator).scale_descriptor(
        evaluator.evaluate(parse("signal")).descriptor
    )
    assert np.abs(scaled[[1, 5]]).max() < 1e-3


def test_cache_key_depends_only_on_scoring_inputs():
    first, _ = calibrate_and_detect_miss(create_evaluator(get_small_panel()))
    unrelated = {"capital": 5, "max_turnover": 0.01, "admission": "verified"}
    assert calibrate_and_detect_miss(create_evaluator(get_small_panel(), **unrelated)) == (
        first,
        False,
    )
    assert calibrate_and_detect_miss(create_evaluator(get_small_panel(), horizon=2))[1]
    settings, close = ScoringSettings(), get_small_panel().fields["close"]
    evaluators = [
        create_evaluator(get_small_panel()),
        create_evaluator(get_small_panel(), first_row=1),
        create_evaluator(simulate_panel(30, 200, seed=1)),
        create_evaluator(get_small_panel(), entry_price="close"),
        create_evaluator(get_small_panel(), entry_lag=2),
        create_evaluator(get_small_panel(), neutralize=("size",)),
        create_evaluator(get_small_panel(), library_formulas=("returns",)),
        Evaluator(get_small_panel(), settings, shuffle_seed=0),
        *(
            Evaluator(get_small_panel(), settings, library={"a": a})
            for a in (close, -close, parse("close"))
        ),
    ]
    assert len({evaluator.scoring_hash for evaluator in evaluators}) == len(evaluators)


def test_calibration_is_recomputed_when_cache_is_truncated_or_unwritable(
    cache_directory, monkeypatch
):
    evaluator = create_evaluator(get_small_panel())
    first, _ = calibrate_and_detect_miss(evaluator)
    [path] = cache_directory.iterdir()
    path.write_bytes(path.read_bytes()[:50])
    assert calibrate_and_detect_miss(evaluator, threads=3) == (first, True)
    assert Calibration.model_validate_json(path.read_bytes()) == first
    monkeypatch.setenv("GOANT_CACHE", str(path))
    assert calibrate_and_detect_miss(evaluator) == (first, True)
