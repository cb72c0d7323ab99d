import numpy as np
import pandas as pd
import pytest

from goant.evaluation.scorer import Ranker


# Rows of more than 24, 1,800 and 16,383 members each use another kernel.
@pytest.mark.parametrize("symbol_count", [12, 24, 25, 1800, 1801, 16_383, 16_384, 40_000])
def test_ic_and_weights_match_pandas(symbol_count):
    rng = np.random.default_rng(symbol_count)
    shape = 5, symbol_count
    values = rng.standard_normal(shape).astype(np.float32)
    labels = np.round(values + rng.standard_normal(shape), 1).astype(np.float32)
    members = np.ones(shape, bool)
    values[1] = np.round(values[1])
    values[2:][rng.random((3, symbol_count)) < 0.1] = np.nan
    labels[3:][rng.random((2, symbol_count)) < 0.1] = np.nan
    members[4, ::7] = False

    signal = pd.DataFrame(np.where(members, values, np.nan))
    paired = signal.notna() & ~np.isnan(labels)
    x, y = (pd.DataFrame(grid).where(paired).rank(axis=1) for grid in (values, labels))
    centred = signal.rank(axis=1).sub((signal.count(axis=1) + 1) / 2, axis=0)
    expected_weights = centred.div(centred.abs().sum(axis=1) / 2, axis=0)
    with Ranker(labels, members).rank_signal(values, with_weights=True) as ranks:
        np.testing.assert_allclose(ranks.ic[:5], x.corrwith(y, axis=1), rtol=1e-12)
        np.testing.assert_array_equal(ranks.value_counts[:5], signal.count(axis=1))
        weights = ranks.weights[: values.size].reshape(shape)
        np.testing.assert_allclose(weights, expected_weights, rtol=1e-6)
