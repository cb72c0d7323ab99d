import lightgbm
import numpy as np
import pytest

from goant.models import boosting
from goant.models.trees import predict_trees


def create_sample(seed, feature_count=5, cell_count=6000):
    rng = np.random.default_rng(seed)
    bins = rng.integers(0, 32, (feature_count, cell_count), dtype=np.uint8)
    signal = (bins[1] > 9) * (bins[3] - 16.0) / 8
    return bins, signal, (signal + rng.normal(size=cell_count)).astype(np.float32)


def fit_trees(bins, features, target, seed, cell_share=0.5, **options):
    booster = boosting.Booster(bins, features, target, seed, cell_share)
    boosting.fit_boosters([booster], **options)
    np.testing.assert_allclose(booster.predictions, predict_trees(booster.trees, bins), atol=1e-5)
    return booster.trees, booster.gains[list(features)]


@pytest.mark.parametrize("seed", range(3))
def test_predictions_and_gains_match_lightgbm_without_sampling(seed):
    bins, _, target = create_sample(seed)
    features = [3, 1, 4]
    trees, gains = fit_trees(bins, features, target, seed, cell_share=1, trees_per_step=1)
    parameters = {
        "learning_rate": boosting.LEARNING_RATE,
        "num_leaves": boosting.LEAF_COUNT,
        "min_data_in_leaf": boosting.MIN_LEAF_CELLS,
        "lambda_l1": boosting.L1_PENALTY,
        "lambda_l2": boosting.L2_PENALTY,
        "boost_from_average": False,
        "num_threads": 1,
        "verbosity": -1,
    }
    table = bins[features].T.astype(float)
    expected = lightgbm.train(parameters, lightgbm.Dataset(table, target), boosting.TREE_COUNT)
    np.testing.assert_allclose(predict_trees(trees, bins), expected.predict(table), atol=1e-4)
    np.testing.assert_allclose(gains, expected.feature_importance("gain"), rtol=1e-3, atol=0.01)


def test_sampled_trees_generalise_and_depend_only_on_seed():
    bins, _, target = create_sample(0, feature_count=60, cell_count=20_000)
    trees, gains = fit_trees(bins, range(60), target, seed=1)
    new_bins, signal, _ = create_sample(1, feature_count=60)
    assert np.corrcoef(predict_trees(trees, new_bins), signal)[0, 1] > 0.95
    assert set(np.argsort(gains)[-2:]) == {1, 3}
    assert fit_trees(bins, range(60), target, seed=1, threads=3)[0] == trees
    assert fit_trees(bins, range(60), target, seed=2)[0] != trees


@pytest.mark.parametrize("cell_count", [0, 1, 2 * boosting.MIN_LEAF_CELLS - 1])
def test_too_few_cells_give_no_tree(cell_count):
    bins, _, target = create_sample(0, cell_count=cell_count)
    trees, gains = fit_trees(bins, [1, 3], 100 * target, 0, cell_share=1)
    assert (trees, gains.tolist()) == ([], [0, 0])
