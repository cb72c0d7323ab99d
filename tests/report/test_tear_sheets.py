"""Tear sheet metrics, against pandas on a simulated market and alphalens on a real one."""

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.evaluation.scorer import Scorer
from goant.formula.parser import parse
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from goant.storage.spreadsheet import format_csv
from tests.markets import get_small_market

REVERSAL = "-ts_pct(close, 5)"


def to_long_series(evaluator, grid):
    panel = evaluator.panel
    dates = pd.DatetimeIndex(panel.times, name="date")
    assets = pd.Index(panel.symbols, name="asset")
    table = pd.DataFrame(np.where(panel.members, grid, np.nan).astype(float), dates, assets)
    return table.stack().dropna()


def build_development_window(scores):
    return api.report(scores).report_data["windows"]["development"]


def test_decile_returns_and_turnover_match_pandas():
    formula = "ts_mean(returns, 7) / ts_std(returns, 9)"
    scores = api.evaluate(get_small_market(), formula, threads=1)
    window, evaluator = build_development_window(scores), scores.context.development
    [sheet], days = window["sheets"], pd.DatetimeIndex(window["days"])
    signal = to_long_series(evaluator, evaluator.compute_signal(scores.evaluations["f1"].formula))
    labels = to_long_series(evaluator, evaluator.labels.values)
    table = pd.concat({"signal": signal, "label": labels}, axis=1).dropna()
    table["decile"] = table.groupby("date")["signal"].transform(pd.qcut, 10, labels=False)
    table["label"] -= table.groupby("date")["label"].transform("mean")
    excess = table.groupby(["date", "decile"])["label"].mean().unstack()
    assert sheet["quantiles"] == pytest.approx(list(excess.mean()), abs=1e-6)
    total_returns = [curve[-1] for curve in sheet["curves"]]
    assert total_returns == pytest.approx(list(excess.sum() / 5), abs=1e-3)

    is_top = (table["decile"] == 9).unstack(fill_value=False)
    entry_counts = (is_top & ~is_top.shift(5, fill_value=False)).sum(axis=1)
    turnover = (entry_counts / is_top.sum(axis=1)).iloc[5:]
    periods = pd.DatetimeIndex(window["periods"]).searchsorted(days)
    expected = turnover.reindex(days).groupby(periods).mean()
    assert np.allclose(np.array(sheet["turnover"][1], float), expected, atol=1e-3, equal_nan=True)


def test_decay_equals_rank_ic_at_each_horizon():
    scores = api.evaluate(get_small_market(), REVERSAL, horizon=3, threads=1)
    [sheet] = build_development_window(scores)["sheets"]
    assert sorted(sheet["decay"]) == [1, 2, 3, 5, 6, 10, 12, 20]
    expected = api.evaluate(get_small_market(), REVERSAL, horizon=12, threads=1).table["rank_ic"][0]
    assert sheet["decay"][12] == pytest.approx(expected)


@pytest.mark.parametrize("intraday", [False, True])
def test_decay_equals_scorer_with_tied_labels_tied_values_and_gaps(intraday):
    market = simulate_intraday(get_small_market().iloc[:2400]) if intraday else get_small_market()
    prices = ["open", "high", "low", "close"]
    market = market.assign(**market[prices].round()).sample(frac=0.97, random_state=0)
    scores = api.evaluate(market, "sign(ts_delta(close, 3)) + sign(returns)", threads=1)
    [sheet], evaluator = build_development_window(scores)["sheets"], scores.context.development
    signal = evaluator.compute_signal(scores.evaluations["f1"].formula)
    assert len(sheet["decay"]) > 3
    for horizon, rank_ic in sheet["decay"].items():
        settings = evaluator.settings.model_copy(update={"horizon": horizon})
        expected = Scorer(evaluator.panel, settings, 0, None).score_signal(signal).metrics.rank_ic
        assert rank_ic == pytest.approx(expected, abs=1e-9)


def test_intraday_factor_has_deciles_when_its_data_covers_few_dates():
    market = simulate_market(symbols=30, days=200, seed=4)
    bars = simulate_intraday(market, bars_per_day=8)
    first_date = np.sort(market["date"].unique())[90]  # of 150 development dates
    scores = api.evaluate(market, "day_std(returns)", intraday=bars[bars["time"] > first_date])
    window = build_development_window(scores)
    [sheet], daily_ics = window["sheets"], pd.Series(window["sheets"][0]["daily_ic"], dtype=float)
    assert len(sheet["quantiles"]) == 10
    assert None not in sheet["quantiles"]
    assert pd.Timestamp(window["days"][daily_ics.first_valid_index()]) == first_date
    assert daily_ics.mean() == pytest.approx(scores.table["rank_ic"][0], abs=1e-3)


def test_break_even_cost_equals_gross_return_per_unit_traded():
    scores = api.evaluate(get_small_market(), REVERSAL, horizon=1, threads=1)
    [sheet], evaluator = build_development_window(scores)["sheets"], scores.context.development
    signal = to_long_series(evaluator, evaluator.compute_signal(parse(REVERSAL)))
    labels = to_long_series(evaluator, evaluator.labels.values).unstack()
    ranks = signal.unstack().rank(axis=1)
    centered = ranks.sub(ranks.mean(axis=1), axis=0)
    weights = 2 * centered.div(centered.abs().sum(axis=1), axis=0).fillna(0)
    gross_return, traded_value = (weights * labels).sum().sum(), weights.diff().abs().sum().sum()
    assert sheet["break_even_bp"] == pytest.approx(1e4 * gross_return / traded_value, rel=0.05)
    assert (sheet["break_even_bp"] > sheet["cost_bp"]) == (scores.table["net_return"][0] > 0)


def test_similarities_identify_style_and_nearest_library_factor():
    formula, library = "-ts_std(returns, 20)", ["ts_pct(close, 3)", "ts_std(returns, 18)"]
    scores = api.evaluate(get_small_market(), [formula, "ts_delay(close, 5) / close"])
    report_data = api.report(scores).report_data
    index = [factor["formula"] for factor in report_data["factors"]].index(formula)
    similarities = report_data["resemblances"]
    styles = {style["name"]: style["correlation"] for style in similarities[index]["styles"]}
    assert styles["volatility"] == pytest.approx(-1, abs=0.01)
    nearest = similarities[1 - index]["nearest"][0]
    assert (nearest["library"], nearest["name"], nearest["correlation"]) == ("Alpha158", "ROC5", 1)

    residual_scores = api.evaluate(get_small_market(), formula, library_formulas=library)
    nearest = api.report(residual_scores).report_data["resemblances"][0]["nearest"][0]
    assert (nearest["library"], nearest["formula"]) == ("Your library", library[1])
    assert nearest["correlation"] < -0.9


def test_format_csv_escapes_spreadsheet_formulas_in_cells_and_headers():
    table = pd.DataFrame({"symbol": ["=1+1", "@A", "浦发"], "=cmd": [-1.5, 2, 3]})
    assert format_csv(table) == "symbol,'=cmd\n'=1+1,-1.5\n'@A,2.0\n浦发,3.0\n"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("formula", [REVERSAL, "-ts_corr(high, volume, 10)"])
def test_ic_and_decile_returns_match_alphalens(real_data, formula):
    """Alphalens receives the table's adjusted opens, and computes its own forward returns."""
    alphalens = pytest.importorskip("alphalens")
    dates = [("date", ">=", pd.Timestamp("2018-01-01")), ("date", "<", pd.Timestamp("2019-06-01"))]
    market = pd.read_parquet(real_data / "data" / "us_daily.parquet", filters=dates)
    scores = api.evaluate(market, formula, universe="in_sp500", holdout_from="2019-01-01")
    window, evaluator = build_development_window(scores), scores.context.development
    [sheet], days = window["sheets"], pd.DatetimeIndex(window["days"])

    opens = market.assign(open=market["open"] * market.get("adj_factor", 1), asset=market["symbol"])
    entry_prices = opens.pivot_table("open", "date", "asset").loc[days].shift(-1).iloc[:-1]
    signal = to_long_series(evaluator, evaluator.compute_signal(parse(formula)))
    factor_data = alphalens.utils.get_clean_factor_and_forward_returns(
        signal.loc[: entry_prices.index[-1]],
        entry_prices,
        quantiles=10,
        periods=(5,),
        filter_zscore=None,
    )
    expected_ics = alphalens.performance.factor_information_coefficient(factor_data)
    expected_ics = expected_ics.iloc[:, 0].dropna()
    expected_deciles = alphalens.performance.mean_return_by_quantile(factor_data)[0].iloc[:, 0]
    actual_ics = pd.Series(sheet["daily_ic"], days, float).dropna()
    assert list(actual_ics.index) == list(expected_ics.index)
    assert np.abs(actual_ics - expected_ics).max() < 0.002
    assert sheet["decay"][5] == pytest.approx(expected_ics.mean(), abs=1e-5)
    assert sheet["quantiles"] == pytest.approx(list(expected_deciles), abs=2e-5)
