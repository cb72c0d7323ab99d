import numpy as np
import pytest
from scipy import stats

from goant.errors import DataError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.labels import compute_labels
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.market.simulator import PLANTED_FORMULAS
from tests.evaluation.panels import build_irregular_panel, build_test_panel, simulate_panel

NAN = np.nan


def compute_column_labels(opens, *, bars_per_day=None, fields=(), **settings):
    grids = {name: np.array(column)[:, None] for name, column in dict(fields).items()}
    panel = build_test_panel(np.array(opens)[:, None], bars_per_day=bars_per_day, **grids)
    return compute_labels(panel, ScoringSettings(**{"horizon": 1} | settings)).values[:, 0]


def assert_labels(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_labels_start_at_next_open_and_are_nan_on_last_bars():
    assert_labels(compute_column_labels([1, 10, 20, 15, 30], horizon=2), [0.5, 0.5, NAN, NAN, NAN])


def test_labels_use_entry_price_and_entry_lag():
    closes = {"close": [1, 1, 4, 5, 10]}
    actual = compute_column_labels([7] * 5, fields=closes, entry_price="close", entry_lag=2)
    assert_labels(actual, [0.25, 1, NAN, NAN, NAN])


def test_labels_skip_missing_entry_and_defer_missing_exit():
    assert_labels(compute_column_labels([1, 10, NAN, NAN, 13, 26]), [0.3, NAN, NAN, 1, NAN, NAN])


def test_label_exits_at_last_close_without_later_open():
    actual = compute_column_labels([1, 10, NAN, NAN], fields={"close": [1, 8, NAN, NAN]})
    assert_labels(actual, [-0.2, NAN, NAN, NAN])


def test_labels_skip_locked_entry_but_not_locked_exit():
    bars = {"high": [2, 11, 11, 23, 23], "low": [1, 9, 11, 21, 21]}
    assert_labels(compute_column_labels([1, 10, 11, 22, 22], fields=bars), [0.1, NAN, 0, NAN, NAN])


def test_intraday_labels_stay_within_day_and_ignore_single_price_bars():
    opens = [1, 10, 11, NAN, 50, 40, 60, 30]
    fields = {"close": [1, 10, 22, NAN, 50, 40, 60, 30], "high": opens, "low": opens}
    actual = compute_column_labels(opens, bars_per_day=4, fields=fields)
    assert_labels(actual, [0.1, 1, NAN, NAN, 0.5, -0.5, NAN, NAN])


def test_compute_labels_rejects_missing_entry_column():
    with pytest.raises(DataError, match="enter at the vwap"):
        compute_column_labels([1, 2, 3], entry_price="vwap")


def test_shuffled_labels_preserve_gaps_overlap_and_variance():
    panel, settings = build_irregular_panel(), ScoringSettings()
    gaps = (np.isnan(compute_labels(panel, settings, seed).values) for seed in (None, 1))
    np.testing.assert_array_equal(*gaps)
    real, shuffled = (
        np.nan_to_num(compute_labels(simulate_panel(), settings, s).values) for s in (None, 1)
    )
    assert abs(np.corrcoef(real.ravel(), shuffled.ravel())[0, 1]) < 0.2
    assert shuffled.std() == pytest.approx(real.std(), rel=0.1)
    overlaps = [np.corrcoef(x[1:].ravel(), x[:-1].ravel())[0, 1] for x in (real, shuffled)]
    assert overlaps[1] == pytest.approx(overlaps[0], abs=0.05)


def compute_p_value(panel, texts, shuffle_count):
    """Return the permutation p-value of the largest |t| among the formulas."""
    formulas = [parse(text) for text in texts]

    def compute_max_t_stat(seed):
        evaluator = Evaluator(panel, ScoringSettings(), shuffle_seed=seed)
        return max(e.metrics.t_stat for e in evaluator.evaluate_many(formulas, orient=True))

    real = compute_max_t_stat(None)
    return (1 + sum(compute_max_t_stat(seed) >= real for seed in range(shuffle_count))) / (
        1 + shuffle_count
    )


def test_shuffle_p_values_are_uniform_under_null_and_small_with_signal():
    texts = ["ts_mean(amount, 60)", "ts_std(returns, 40)", "ts_pct(close, 20)", "returns"]
    markets = (simulate_panel(40, 200, seed=seed, signals=()) for seed in range(30))
    p_values = np.array([compute_p_value(panel, texts, 9) for panel in markets])
    assert stats.kstest(p_values - 0.05, "uniform").pvalue > 0.05
    assert compute_p_value(simulate_panel(strength=0.1), [PLANTED_FORMULAS["reversal"]], 19) == 0.05
