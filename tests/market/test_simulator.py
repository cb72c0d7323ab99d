import numpy as np
import pandas as pd
import pytest

from goant.errors import SettingsError
from goant.market.simulator import PLANTED_FORMULAS, simulate_market


def compute_adjusted_grids(table):
    wide = table.pivot(index="date", columns="symbol", values=list(table.columns[2:10]))
    grids = {name: wide[name] * wide["adj_factor"] for name in ("open", "high", "low", "close")}
    return grids | {"volume": wide["volume"] / wide["adj_factor"], "turnover": wide["turnover"]}


def compute_planted_values(grids):
    close, volume = grids["close"], grids["volume"]
    mean, std = volume.rolling(20).mean(), volume.rolling(20).std()
    return {
        "reversal": 1 - close / close.shift(10),
        "volume_surge": -(volume - mean) / std,
        "low_volatility": -(close / close.shift() - 1).rolling(20).std(),
        "price_volume": -close.rolling(10).corr(volume),
        "low_turnover": -grids["turnover"].rolling(20).mean(),
    }


def compute_daily_spearman(left, right):
    is_valid = left.notna() & right.notna()
    rows = is_valid.sum(axis=1) >= 5
    x, y = (side.where(is_valid)[rows].rank(axis=1) for side in (left, right))
    x, y = (side.sub(side.mean(axis=1), axis=0) for side in (x, y))
    return (x * y).sum(axis=1) / np.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=1))


def compute_labels(grids):
    return grids["open"].shift(-6) / grids["open"].shift(-1) - 1


def test_simulated_bars_are_valid_and_flagged():
    table = simulate_market(symbols=60, days=400)
    vwap = table.amount / table.volume
    assert table.simulated.all()
    assert not table.isna().any().any()
    assert not table.duplicated(["date", "symbol"]).any()
    assert (table.low < np.minimum(table.open, table.close)).all()
    assert (table.high > np.maximum(table.open, table.close)).all()
    assert vwap.between(table.low, table.high).all()
    assert (table.volume > 0).all()
    assert 0.98 * 60 * 400 < len(table) < 60 * 400, "some days are suspended"


def test_splits_affect_only_raw_prices():
    table = simulate_market(symbols=60, days=400)
    stocks = table.assign(adjusted=table.close * table.adj_factor).groupby("symbol")
    doubled = stocks.adj_factor.pct_change() == 1
    assert doubled.any()
    assert (stocks.close.pct_change()[doubled] < -0.4).all()
    assert (stocks.adjusted.pct_change()[doubled].abs() < 0.2).all()


def test_returns_correlate_within_industry_and_volatility_clusters():
    table = simulate_market(symbols=60, days=600, signals=())
    returns = np.log(compute_adjusted_grids(table)["close"]).diff()
    industry = table.groupby("symbol").industry.first().to_numpy()
    correlations, same_industry = returns.corr().to_numpy(copy=True), industry[:, None] == industry
    np.fill_diagonal(correlations, np.nan)
    assert (
        np.nanmean(correlations[same_industry]) > correlations[~same_industry].mean() + 0.03 > 0.15
    )
    assert returns.abs().corrwith(returns.abs().shift()).mean() > 0.08


def test_seed_determines_market():
    first = simulate_market(symbols=20, days=60, seed=4)
    pd.testing.assert_frame_equal(first, simulate_market(symbols=20, days=60, seed=4))
    assert not first.close.equals(simulate_market(symbols=20, days=60, seed=5).close)


def test_planted_signals_are_uncorrelated_and_have_requested_strength():
    grids = compute_adjusted_grids(simulate_market(symbols=300, days=1000, strength=0.05))
    values = compute_planted_values(grids)
    assert values.keys() == PLANTED_FORMULAS.keys()
    for name, value in values.items():
        assert compute_daily_spearman(value, compute_labels(grids)).mean() == pytest.approx(
            0.05, abs=0.015
        )
        for other in [other for other in values if other < name]:
            assert abs(compute_daily_spearman(value[::20], values[other][::20]).mean()) < 0.15


def test_common_factors_have_no_ic_without_signals():
    table = simulate_market(symbols=300, days=1500, signals=())
    grids = compute_adjusted_grids(table)
    returns = grids["close"] / grids["close"].shift() - 1
    factors = compute_planted_values(grids) | {
        "bounce": returns,
        "range": grids["high"] / grids["low"],
        "raw price": table.pivot(index="date", columns="symbol", values="close"),
        "beta": returns.rolling(60).corr(returns.mean(axis=1)),
        "size": grids["volume"],
    }
    for name, value in factors.items():
        ics = compute_daily_spearman(value[::5], compute_labels(grids)[::5])
        assert abs(ics.mean() / ics.sem()) < 3.3, name


@pytest.mark.parametrize(
    "arguments", [{"signals": ["momentum"]}, {"symbols": 0}, {"days": 0}, {"strength": 0.9}]
)
def test_simulate_market_rejects_invalid_arguments(arguments):
    with pytest.raises(SettingsError):
        simulate_market(**arguments)
