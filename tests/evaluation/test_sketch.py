from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from goant.evaluation.sketch import (
    SKETCH_BYTES,
    SKETCH_MISSING,
    estimate_correlation,
    estimate_correlations,
)
from goant.formula.parser import parse
from tests.evaluation.panels import compute_row_spearman, create_evaluator, simulate_panel

TEXTS = (
    "returns",
    "sign(returns)",
    "returns > 0.03",
    "ts_argmax(close, 3)",
    "ts_sum(returns, 3)",
    "ts_std(returns, 20)",
    "ts_mean(ts_std(returns, 60), 60)",
    "ts_mean(amount, 60)",
)


@pytest.mark.parametrize(("symbols", "days"), [(250, 400), (10, 5000), (30, 300)])
def test_estimated_correlation_is_within_0_02_of_exact(symbols, days):
    panel = simulate_panel(symbols, days)
    evaluator = create_evaluator(panel)
    evaluations = evaluator.evaluate_many(map(parse, TEXTS))
    assert len(evaluations[0].sketch) <= SKETCH_BYTES
    for a, b in combinations(evaluations, 2):
        values = (evaluator.compute_signal(e.formula) for e in (a, b))
        exact = np.nanmean(compute_row_spearman(*values, panel.members))
        assert estimate_correlation(a.sketch, b.sketch) == pytest.approx(exact, abs=0.02), (a, b)


def test_correlation_negates_with_sign_and_is_zero_for_constant():
    texts = ("ts_sum(returns, 3)", "-ts_sum(returns, 3)", "close / close", "returns", "-returns")
    evaluations = create_evaluator(simulate_panel()).evaluate_many(map(parse, texts))
    sketches = np.stack([e.sketch for e in evaluations])
    same, flipped, constant, other, other_flipped = estimate_correlations(sketches[0], sketches)
    assert (same, flipped, constant, other) == (1, -1, 0, -other_flipped)
    assert estimate_correlations(sketches[0], sketches[:0]).shape == (0,)
    with pytest.raises(ValueError, match="one panel"):
        estimate_correlation(sketches[0], sketches[1, :-1])


@pytest.mark.parametrize("length", [2, 31, 32, 33, 1000, SKETCH_BYTES])
def test_correlation_equals_pearson_on_shared_cells(length):
    rng = np.random.default_rng(length)
    sketches = rng.integers(-127, 128, (4, length)).astype(np.int8)
    sketches[0] = np.resize([127, -127], length)  # maximises the sums
    sketches[2:, 2:][rng.random((2, length - 2)) < 0.2] = SKETCH_MISSING
    expected = pd.DataFrame(sketches.T).replace(SKETCH_MISSING, np.nan).corr().to_numpy()
    actual = [estimate_correlations(sketch, sketches) for sketch in sketches]
    np.testing.assert_allclose(actual, expected, atol=1e-12)
