from dataclasses import replace

import numpy as np
import pytest

from goant.engine.interpreter import Engine, PackedEngine
from goant.engine.packing import MAX_LOOKBACK, pack_members
from goant.evaluation import evaluator
from goant.formula.parser import parse
from tests.engine.panels import build_edge_case_panel
from tests.evaluation.panels import build_irregular_panel, create_evaluator

SHAPE = 1500, 70


def build_rotating_members(seed):
    """Each symbol is a member for two periods of up to 80 rows, with a few gaps."""
    rng, rows = np.random.default_rng(seed), np.arange(SHAPE[0])[:, None, None]
    starts = rng.integers(-40, SHAPE[0], (SHAPE[1], 2))
    is_member = (rows >= starts) & (rows < starts + rng.integers(1, 80, starts.shape))
    return is_member.any(axis=2) & (rng.random(SHAPE) < 0.95)


@pytest.mark.parametrize("seed", range(3))
def test_packed_values_equal_those_of_the_panel_for_members(seed):
    members = build_rotating_members(seed)
    engine = Engine(replace(build_edge_case_panel(*SHAPE, seed), members=members))
    packing = pack_members(members)
    packed_engine, columns = PackedEngine(engine, packing), packing.compute_columns()
    for text in (
        f"ts_delay(noise, {MAX_LOOKBACK})",
        f"ts_backfill(ts_delay(where(ties > 1, price, 1 / 0), {MAX_LOOKBACK - 2}), 3)",
        "ts_corr(rank(price), cs_mean(ties), 5) + ts_median(noise, 20)",
        "ts_mean(group_mean(ties, sector), 5) * group_rank(noise, sector)",
    ):
        for _ in range(3):  # The shared cache admits the subtrees of both engines.
            packed, expected = packed_engine.compute_values(parse(text)), engine.values(parse(text))
            assert packed.shape[1] < SHAPE[1]
            actual = np.take_along_axis(packed, columns, axis=1)
            np.testing.assert_array_equal(actual[members], expected[members])
    assert packed_engine.compute_values(parse(f"ts_delay(ties, {MAX_LOOKBACK + 1})")).shape == SHAPE


def test_universe_is_not_packed_unless_it_saves_columns():
    assert pack_members(np.ones(SHAPE, bool)) is None
    assert pack_members(np.zeros(SHAPE, bool)) is None
    assert pack_members(np.random.default_rng(0).random(SHAPE) < 0.3) is None


@pytest.mark.parametrize("first_row", [0, 301])
def test_packing_changes_no_evaluation(first_row, monkeypatch):
    panel, members = build_irregular_panel(*SHAPE), build_rotating_members(0)
    members[:, :7] = True
    panel = replace(panel, members=members & panel.members)
    packed = create_evaluator(panel, first_row)
    monkeypatch.setattr(evaluator, "pack_members", lambda members: None)
    whole = create_evaluator(panel, first_row)
    for text in "signal", "ts_mean(rank(volume), 3) - zscore(signal)", "ts_delay(signal, 300)":
        actual, expected = (e.evaluate(parse(text), orient=True) for e in (packed, whole))
        assert actual.metrics == expected.metrics
        assert actual.metrics.rank_ic > 0
        assert actual.descriptor == expected.descriptor
        np.testing.assert_array_equal(actual.sketch, expected.sketch)
    assert packed._compute_values(parse("signal")).shape[1] < SHAPE[1]
