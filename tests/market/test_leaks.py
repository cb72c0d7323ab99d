"""A field that holds the future stops a search, and a strong real signal does not."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import DataError
from goant.market.leaks import find_leaks
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import PLANTED_FORMULAS, simulate_market
from goant.runs.preparation import prepare_search

HOLDOUT_FROM = "2016-04-01"


@pytest.fixture(scope="module")
def bars() -> pd.DataFrame:
    return simulate_market(symbols=60, days=400, seed=5)


def shift_column(bars: pd.DataFrame, name: str, bar_count: int) -> pd.Series:
    return (bars[name] * bars["adj_factor"]).groupby(bars["symbol"]).shift(-bar_count)


def compute_forward_return(bars: pd.DataFrame, entry: int = 1, horizon: int = 5) -> pd.Series:
    return shift_column(bars, "open", entry + horizon) / shift_column(bars, "open", entry) - 1


def test_every_kind_of_leak_is_named_and_causal_columns_are_not(bars):
    rng, forward = np.random.default_rng(0), compute_forward_return(bars)
    close = shift_column(bars, "close", 0)
    leaks = {
        **{
            f"return{e}_{h}": compute_forward_return(bars, e, h)
            for e in (1, 10)
            for h in (1, 5, 60)
        },
        "negated": -shift_column(bars, "close", 3) / close,
        "ranked": forward.groupby(bars["date"]).rank(),
        "sign": np.sign(forward),
        "noisy": forward + 2 * forward.std() * rng.normal(size=len(bars)),
        "overnight": shift_column(bars, "open", 1) / close,
        "price": shift_column(bars, "close", 20),
        "rescaled_price": 100 * shift_column(bars, "close", 2),
        "next_vwap": (bars["amount"] / bars["volume"]).groupby(bars["symbol"]).shift(-1),
        "mean_price": sum(shift_column(bars, "close", k) for k in range(1, 11)) / close,
    }
    causal = {
        "past_return": close / shift_column(bars, "close", -5),
        "past_price": shift_column(bars, "close", -1),
        "noise": rng.normal(size=len(bars)),
        "constant": 1.0,
    }
    result = api.check(bars.assign(**leaks, **causal))
    named = {warning.split("'")[1] for warning in result.warnings if "holds the future" in warning}
    assert named == set(leaks)
    assert not result.problems


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signals", [(), ("low_turnover",), tuple(PLANTED_FORMULAS)])
def test_strong_planted_signals_raise_no_alarm(signals, seed):
    bars = simulate_market(
        symbols=20 + 30 * seed, days=300, seed=seed, signals=signals, strength=0.25
    )
    panel = load_market(bars, DataSettings()).development()
    assert find_leaks(panel, panel.fields) == []


@pytest.mark.parametrize("source", ["field", "turnover", "side_table", "library", "neutralize"])
def test_mine_stops_and_names_the_field(bars, tmp_path, source):
    name = "turnover" if source == "turnover" else "alpha"
    data, path = bars.assign(**{name: compute_forward_return(bars)}), tmp_path / "table.parquet"
    data[["date", "symbol", name]].to_parquet(path)
    data, arguments = {
        "field": (data, {"fields": ["alpha:none"]}),
        "turnover": (data, {}),
        "side_table": (bars, {"fields": ["alpha:none"], "joins": [path]}),
        "library": (bars, {"library": path}),
        "neutralize": (data, {"neutralize": ["alpha"]}),
    }[source]
    with pytest.raises(DataError, match=rf"'{name}' holds the future.* bars t\+2 to t\+6"):
        api.mine(data, tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_check_reports_eval_warns_and_trust_overrides(bars):
    data, settings = bars.assign(alpha=compute_forward_return(bars)), {"fields": ["alpha:none"]}
    assert "'alpha' holds the future" in api.check(data, **settings).problems[0]
    assert "'alpha' holds the future" in api.evaluate(data, "rank(alpha)").warnings[0]
    context = prepare_search(data, settings | {"trust_fields": ["alpha"]})
    assert "alpha" in context.panel.vocabulary.fields


def test_only_development_rows_are_read(bars):
    noise = np.random.default_rng(0).normal(size=len(bars))
    alpha = compute_forward_return(bars).where(bars["date"] >= "2015-09-01", noise)
    data = bars.assign(alpha=alpha)
    assert not api.check(data, fields=["alpha:none"], holdout_from="2015-09-01").problems
    assert api.check(data, fields=["alpha:none"], holdout_from=HOLDOUT_FROM).problems


def test_copy_of_the_label_column_stops_a_search(bars):
    ranges = (bars["high"] / bars["low"]).groupby(bars["symbol"]).shift(-3)
    with pytest.raises(DataError, match="'alpha' ranks like the label's column 'y'"):
        prepare_search(
            bars.assign(y=ranges, alpha=-ranges), {"label": "y", "fields": ["alpha:none"]}
        )


@pytest.mark.skipif("GOANT_TEST_DATA" not in os.environ, reason="needs GOANT_TEST_DATA")
def test_real_order_book_imbalance_raises_no_alarm():
    path = Path(os.environ["GOANT_TEST_DATA"], "data", "book_cn_30x1h.parquet")
    panel = load_market(path, DataSettings(bar="6s")).development()
    assert "imbalance1" in panel.fields
    assert find_leaks(panel, panel.fields) == []
