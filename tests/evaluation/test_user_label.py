"""`--label`: the target is scored, purged and unreachable, and returns stay real."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import DataError, FormulaError, SettingsError
from goant.market.simulator import simulate_market
from goant.search.context import EvaluationContext
from goant.search.settings import RunSettings, validate_settings

HOLDOUT_FROM = "2015-11-02"
FORMULA = "-ts_std(returns, 10)"
FUTURE_VOLATILITY = "lead(ts_std(returns, 10), 10)"


def add_forward_return(bars: pd.DataFrame, bar_count: int = 5) -> pd.DataFrame:
    """Add `y`, shifted by each symbol's rows as users do, so that it reaches across gaps."""
    closes = bars["close"] * bars["adj_factor"]
    return bars.assign(y=closes.groupby(bars["symbol"]).shift(-bar_count) / closes - 1)


@pytest.fixture(scope="module")
def bars() -> pd.DataFrame:
    table = simulate_market(symbols=30, days=280, seed=3)
    # One stock is suspended across the start of the holdout.
    is_suspended = (table["symbol"] == "SIM0001") & table["date"].between(
        "2015-10-01", "2015-11-10"
    )
    return table[~is_suspended].reset_index(drop=True)


def evaluate_formula(data: pd.DataFrame, formula: str = FORMULA, **settings: object) -> pd.Series:
    return api.evaluate(data, formula, holdout_from=HOLDOUT_FROM, **settings).table.iloc[0]


def compute_label_values(data: pd.DataFrame, **settings: object) -> np.ndarray:
    validated = validate_settings(RunSettings, {"holdout_from": HOLDOUT_FROM, **settings})
    return EvaluationContext(data, validated).development.labels.values


def test_label_changes_the_ic_but_not_the_returns(bars):
    default, labelled = (
        evaluate_formula(bars, horizon=10),
        evaluate_formula(bars, label=FUTURE_VOLATILITY),
    )
    assert labelled["rank_ic"] < -0.3 < default["rank_ic"]
    trading = ["turnover", "gross_return", "net_return"]
    assert labelled[trading].tolist() == default[trading].tolist()


@pytest.mark.parametrize(
    "label", ["lead(open, 6) / lead(open, 1) - 1", "Ref($open, -6) / Ref($open, -1) - 1"]
)
def test_lead_reproduces_the_default_label(bars, label):
    expected, actual = compute_label_values(bars), compute_label_values(bars, label=label)
    has_value = ~np.isnan(actual) & ~np.isnan(expected)
    assert has_value.mean() > 0.9
    np.testing.assert_allclose(actual[has_value], expected[has_value], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "horizon", "overlap"),
    [
        ({"label": "lead(open, 21) / lead(open, 1)"}, 20, 20),
        ({"label": "lead(close, 1) / close"}, 1, 1),
        ({"label": FUTURE_VOLATILITY, "horizon": 2}, 2, 10),
        ({"label": "lead(y, 1)"}, 5, 5),
    ],
)
def test_horizon_and_overlap_follow_the_look_ahead(settings, horizon, overlap):
    validated = validate_settings(RunSettings, settings)
    assert (validated.horizon, validated.label_overlap) == (horizon, overlap)


@pytest.mark.parametrize("label", ["y", "rank(Y) + lead(y, 3)", FUTURE_VOLATILITY])
def test_scrambled_holdout_changes_no_label_or_hash(bars, label):
    scrambled = bars.copy()
    in_holdout = scrambled["date"] >= HOLDOUT_FROM
    factors = np.random.default_rng(0).uniform(0.9, 1.1, (in_holdout.sum(), 1))
    scrambled.loc[in_holdout, ["open", "high", "low", "close"]] *= factors.astype(np.float32)
    settings = validate_settings(RunSettings, {"holdout_from": HOLDOUT_FROM, "label": label})
    first, second = (EvaluationContext(add_forward_return(t), settings) for t in (bars, scrambled))
    assert first.panel.content_hash == second.panel.content_hash
    np.testing.assert_array_equal(first.development.labels.values, second.development.labels.values)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y", {}),
        ("ts_delay(Y, 1)", {}),
        ("close", {"neutralize": ["y"]}),
        ("close", {"library_formulas": ["rank(y)"]}),
        ("close", {"fields": ["y:none"]}),
    ],
)
def test_features_cannot_read_the_label_column(bars, formula, settings):
    with pytest.raises(SettingsError, match=r"'y'"):
        evaluate_formula(add_forward_return(bars), formula, label="y", **settings)


def test_only_labels_may_look_ahead_and_they_must(bars):
    with pytest.raises(FormulaError, match="Only --label"):
        evaluate_formula(bars, "lead(close, 1)")
    with pytest.raises(SettingsError, match="does not look ahead"):
        evaluate_formula(bars, label="ts_delay(lead(close, 2), 2)")
    with pytest.raises(FormulaError, match="no field 'missing'"):
        evaluate_formula(bars, label="missing")
    with pytest.raises(SettingsError, match="never closed"):
        evaluate_formula(bars, label="lead(close, 2")


def test_mine_refuses_a_column_that_looks_further_than_the_horizon(bars, tmp_path):
    with pytest.raises(DataError, match=r"'y' reads prices up to about 2[01] bars"):
        api.mine(add_forward_return(bars, 20), tmp_path / "run", label="y")


def test_joined_label_is_not_carried_forward(bars, tmp_path):
    table = add_forward_return(bars)[["date", "symbol", "y"]]
    table[table["date"].dt.day_of_week == 0].to_parquet(path := tmp_path / "labels.parquet")
    values = compute_label_values(bars, label="y", joins=[path])
    assert 0.15 < np.isfinite(values).mean() < 0.21


def test_labelled_run_is_tested_reported_and_applied_without_the_column(bars, tmp_path: Path):
    ranges = (bars["high"] / bars["low"]).groupby(bars["symbol"]).shift(-3)
    run = api.mine(
        bars.assign(y=ranges), tmp_path / "run", label="y", budget=30, holdout_from=HOLDOUT_FROM
    )
    assert run.holdout().combined.rank_ic > 0.2
    sheet = api.report(run, sheets=1).report_data["windows"]["development"]["sheets"][0]
    assert max(map(abs, sheet["quantiles"])) < 0.02
    assert max(map(abs, sheet["decay"].values())) < 0.2
    targets = api.apply(run, bars, as_of=bars["date"].max().date())
    assert len(targets.scores) >= 25
