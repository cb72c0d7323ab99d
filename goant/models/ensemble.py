"""AutoAlpha's model: a LightGBM ranker and an XGBoost ranker, with each bar as one query.

Both learn the label's deciles from the factors' standardized ranks, and their output ranks are
averaged. They are stored in their libraries' text formats, so loading one executes no code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.engine.ranking import compute_standard_ranks, rank_rows
from goant.errors import SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.formula.tree import Formula
from goant.market.memory import require_memory
from goant.market.panel import Grid
from goant.models.signals import SignalSource, add_weighted_ranks
from goant.search.records import Record

_GRADE_COUNT = 10
_TREE_COUNT = 150
_TRAINING_CELLS = 150_000
_PREDICTION_CELLS = 100_000
_MAX_QUERY_SIZE = 10_000  # LightGBM's limit
_STEPS_PER_SIGMA = 32

# One thread each, because their sums depend on the number of threads.
_LIGHTGBM_PARAMETERS = {
    "objective": "lambdarank",
    "label_gain": list(range(_GRADE_COUNT)),
    "lambdarank_truncation_level": 100,
    "learning_rate": 0.05,
    "num_leaves": 15,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "max_bin": 31,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
}
_XGBOOST_PARAMETERS = {
    "objective": "rank:pairwise",
    "lambdarank_pair_method": "mean",
    "eta": 0.05,
    "max_depth": 4,
    "colsample_bytree": 0.5,
    "max_bin": 32,
    "nthread": 1,
    "seed": 0,
}


class Rankers(Record):
    lightgbm: str
    xgboost: str


def fit_rankers(
    evaluator: Evaluator, formulas: Sequence[Formula]
) -> tuple[Rankers, NDArray[np.float64]]:
    """Return the rankers, and LightGBM's split gain for each formula."""
    lightgbm, xgboost = _import_libraries()
    labelled = evaluator.panel.members & ~np.isnan(evaluator.labels.values)
    labelled[: evaluator.first_row] = False
    labelled &= labelled.cumsum(axis=1, dtype=np.int32) <= _MAX_QUERY_SIZE
    labelled_rows = np.flatnonzero(labelled.any(axis=1))
    rows = labelled_rows[:: -(-int(labelled.sum()) // _TRAINING_CELLS)]
    cells = labelled[rows]
    ranks = np.empty(cells.shape, np.float32)
    rank_rows(evaluator.labels.values[rows], cells, ranks)
    grades = np.ceil(ranks[cells] * _GRADE_COUNT).clip(1, _GRADE_COUNT) - 1
    features = _build_features(evaluator, formulas, rows, cells)[0].T.astype(np.float32)
    lgb_data = lightgbm.Dataset(features, grades, group=cells.sum(axis=1))
    lgb_model = lightgbm.train(_LIGHTGBM_PARAMETERS, lgb_data, _TREE_COUNT)
    xgb_data = xgboost.DMatrix(features, grades, group=cells.sum(axis=1))
    xgb_json = xgboost.train(_XGBOOST_PARAMETERS, xgb_data, _TREE_COUNT).save_raw("json")
    rankers = Rankers(lightgbm=lgb_model.model_to_string(), xgboost=xgb_json.decode())
    return rankers, lgb_model.feature_importance("gain")


def predict_scores(
    rankers: Rankers, source: SignalSource, formulas: Sequence[Formula], rows: slice
) -> Grid:
    """Return the (rows, symbols) mean of the rankers' standardized ranks."""
    lightgbm, xgboost = _import_libraries()
    lgb_model = lightgbm.Booster(model_str=rankers.lightgbm)
    xgb_model = xgboost.Booster(model_file=bytearray(rankers.xgboost.encode()))
    members = source.panel.members[rows]
    features, has_value = _build_features(source, formulas, rows, members)
    predictions = np.empty((2, len(has_value)), np.float32)
    for start in range(0, len(has_value), _PREDICTION_CELLS):
        block = slice(start, start + _PREDICTION_CELLS)
        table = features[:, block].T.astype(np.float32, order="C")
        predictions[:, block] = lgb_model.predict(table), xgb_model.inplace_predict(table)
    scores = np.full(members.shape, np.nan, np.float32)
    grid = scores.copy()
    for prediction in predictions:
        grid[members] = np.where(has_value, prediction, np.nan)
        add_weighted_ranks(scores, compute_standard_ranks(grid, members), np.full(len(scores), 0.5))
    return scores


def _build_features(
    source: SignalSource, formulas: Sequence[Formula], rows: Any, cells: NDArray[np.bool_]
) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """Return int8 features (formulas, cells), and the mask of cells with any value."""
    cell_count = int(cells.sum())
    require_memory(len(formulas) * cell_count, f"An ensemble of {len(formulas)} formulas")
    features, has_value = np.empty((len(formulas), cell_count), np.int8), np.zeros(cell_count, bool)
    members = source.panel.members[rows]
    for feature, formula in zip(features, formulas, strict=True):
        ranks = compute_standard_ranks(source.compute_signal(formula)[rows], members)[cells]
        has_value |= ~np.isnan(ranks)
        feature[:] = np.nan_to_num(ranks * _STEPS_PER_SIGMA).round().clip(-127, 127)
    return features, has_value


def _import_libraries() -> tuple[Any, Any]:
    try:
        import lightgbm
        import xgboost
    except ImportError as error:
        message = "The ensemble needs XGBoost: pip install 'goant[models]'."
        raise SettingsError(message) from error
    return lightgbm, xgboost
