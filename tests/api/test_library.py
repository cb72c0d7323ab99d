"""Mining against a library of existing factors, and from an earlier run."""

import pandas as pd
import pytest

from goant.api import evaluate, luck, mine, open_run
from goant.errors import RunError, SettingsError
from goant.market.simulator import PLANTED_FORMULAS, simulate_market
from tests.markets import get_small_market

LIBRARY_FORMULAS = {
    "low_volatility": PLANTED_FORMULAS["low_volatility"],
    "reversal": PLANTED_FORMULAS["reversal"],
}
LIBRARY_BLEND = "-(rank(ts_std(returns, 20)) + rank(ts_pct(close, 10)))"


@pytest.fixture(params=["formulas", "values"])
def library(request, tmp_path):
    if request.param == "formulas":
        path = tmp_path / "library.txt"
        path.write_text("\n".join(f"{name}: {text}" for name, text in LIBRARY_FORMULAS.items()))
    else:
        path = tmp_path / "library.parquet"
        evaluate(get_small_market(), LIBRARY_FORMULAS).values().to_parquet(path)
    return path


def test_blend_of_library_factors_is_not_selected(market_file, library, tmp_path):
    settings = {"options": {"inherit": [LIBRARY_BLEND]}}
    without_library = mine(market_file, tmp_path / "without_library", budget=1, **settings)
    with_library = mine(
        market_file, tmp_path / "with_library", budget=40, library=library, **settings
    )
    assert 1 in set(without_library.factors["number"])
    assert 1 not in set(with_library.factors["number"])
    assert with_library.trials["rejected_by"][0] == "explained"
    assert len(with_library.holdout().factors) == len(with_library.factors)


def test_library_preserves_score_of_independent_signal(market_file, library):
    formulas = {"other": PLANTED_FORMULAS["volume_surge"], "duplicate": "-ts_std(returns, 19)"}
    before = evaluate(market_file, formulas).evaluations
    after = evaluate(market_file, formulas, library=library).evaluations
    assert after["other"].metrics.rank_ic > 0.7 * before["other"].metrics.rank_ic
    assert before["duplicate"].admitted
    assert not after["duplicate"].admitted


def test_holdout_rejects_changed_library_values(market_file, tmp_path):
    path = tmp_path / "library.parquet"
    values = evaluate(market_file, LIBRARY_FORMULAS).values()
    values.to_parquet(path)
    run = mine(market_file, tmp_path / "run", budget=10, library=path)
    values.assign(low_volatility=values["reversal"] ** 2).to_parquet(path)
    with pytest.raises(RunError, match="library's values"):
        run.holdout()


def test_run_and_factors_csv_are_accepted_as_library(market_file, tmp_path):
    run = mine(market_file, tmp_path / "run", budget=50)
    best = run.factors["formula"][0]
    for source in (run.path, run.path / "factors.csv"):
        scores = evaluate(market_file, best, library=source).table
        assert scores["rejected_by"][0] == "explained"


def test_max_turnover_bounds_every_factor(finished_run, market_file, tmp_path):
    bound = finished_run.factors["turnover"].median()
    factors = mine(market_file, tmp_path / "run", budget=120, max_turnover=bound).factors
    assert len(factors)
    assert factors["turnover"].max() <= bound


def test_warm_start_charges_budget_for_inherited_formulas(tmp_path):
    frame = get_small_market()
    older = frame[frame["date"] < frame["date"].unique()[360]]
    first = mine(older, tmp_path / "first", budget=80, horizon=3)
    second = mine(frame, tmp_path / "second", budget=60, from_run=first.path)
    inherited = second.trials.query("edit == 'inherited'")["formula"].str.lstrip("-")
    assert len(inherited)
    assert set(inherited) <= set(first.trials["formula"].str.lstrip("-"))
    assert (len(second.trials), second.settings.horizon) == (60, 3)

    last_date = pd.Timestamp(first.directory.data.development.last)
    with pytest.raises(RunError, match="lie in this run's holdout"):
        mine(frame, tmp_path / "leaky", from_run=first.path, holdout_from=last_date.date())
    with pytest.raises(SettingsError, match="requires method='goant'"):
        mine(frame, tmp_path / "other", from_run=first.path, method="gp")


@pytest.mark.parametrize(("signals", "has_signal"), [(tuple(PLANTED_FORMULAS), True), ((), False)])
def test_permutation_test_detects_signal_without_opening_holdout(tmp_path, signals, has_signal):
    market = simulate_market(symbols=30, days=300, seed=3, signals=signals, strength=0.15)
    run = mine(market, tmp_path / "run", budget=30)
    assert run.summary()["verdict"].startswith("Nothing")
    test_result = luck(run.path, threads=1)
    summary = open_run(run.path).summary()
    assert (test_result.p_value <= 0.05) == has_signal
    assert summary["verdict"].startswith("Nothing") != has_signal
    assert (summary["spent"], summary["holdout_openings"]) == (30, 0)
