import shutil

import numpy as np
import pytest

from goant import api
from goant.errors import DataError, SettingsError
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from tests.library.markets import (
    DATES,
    HOLDOUT_FROM,
    LAST_PAST_DATE,
    SIGNAL,
    add_formulas,
    make_market,
)


@pytest.fixture
def run(source_run, tmp_path):
    copy = api.open_run(shutil.copytree(source_run.path, tmp_path / "runs" / "run"))
    copy.get_ledger_usage()
    return copy


def test_model_and_factors_are_monitored_after_run_is_deleted(library, run):
    factors = run.factors
    result = library.add_run(run, top=2)
    model, factor, _ = result.added
    assert (model.kind, model.reference.basis) == ("model", "refit")
    assert (factor.formula, factor.adopted_on) == (factors["formula"][0], LAST_PAST_DATE)
    assert factor.provenance.digest == run.digest
    assert factor.reference.observed_rank_ic == pytest.approx(factors["rank_ic"][0], abs=1e-6)
    assert 0 < factor.reference.rank_ic < factor.reference.observed_rank_ic
    assert run.get_ledger_usage().holdout_openings == 0
    shutil.rmtree(run.path)

    assert {entry.status for entry in api.monitor(library).entries} == {"waiting"}
    assert {entry.status for entry in api.monitor(library, make_market()).entries} == {"ok"}
    decayed = api.monitor(library, make_market(decays_from=400))
    assert {1, 2} <= {*decayed.flagged}
    assert decayed.daily["date"].min() == DATES[400]


def test_opened_holdout_is_reference_and_equals_monitored_scores(library, run, tmp_path):
    holdout = run.holdout()
    model, factor = library.add_run(run, top=1).added
    assert model.reference.basis == factor.reference.basis == "holdout"
    assert model.reference.rank_ic == pytest.approx(holdout.combined.rank_ic, abs=1e-6)
    assert run.get_ledger_usage().holdout_openings == 2

    backdated = api.Library(tmp_path / "backdated")
    backdated.add_run(run, top=1, adopted_on=DATES[299].date())
    expected = [holdout.combined.rank_ic, holdout.factors["rank_ic"][0]]
    np.testing.assert_allclose(api.monitor(backdated).table["rank_ic"], expected, atol=1e-6)


def test_sealed_dates_are_scored_only_on_request(library, run):
    with pytest.raises(SettingsError, match="inside the development window"):
        library.add_run(run, adopted_on=DATES[200].date())
    library.add_run(run, factors=[int(run.factors["number"][0])], adopted_on=DATES[350].date())
    with pytest.raises(SettingsError, match=f"sealed this data from {HOLDOUT_FROM}"):
        api.monitor(library, make_market())
    assert run.get_ledger_usage().holdout_openings == 0
    assert len(api.monitor(library, make_market(), holdout=True).entries) == 1
    assert run.get_ledger_usage().holdout_openings == 1


def test_until_equals_shorter_data_and_alarm_persists(library):
    add_formulas(library)
    table = make_market(decays_from=420)
    [entry] = api.monitor(library, table).entries
    assert entry.flagged_on > DATES[415].date()
    early = api.monitor(library, table, until=DATES[600].date())
    assert early.summary() == api.monitor(library, table[table["date"] <= DATES[600]]).summary()
    assert early.entries[0].flagged_on == entry.flagged_on


def test_rate_is_shared_by_active_entries_even_if_one_is_selected(library):
    add_formulas(library, [SIGNAL, "-ts_pct(close, 3)", "-ts_pct(close, 4)"])
    library.retire(3)
    result = api.monitor(library, make_market(), entries=[1], false_alarm_rate=0.01)
    assert result.log_threshold == pytest.approx(np.log(200))
    assert result.table["id"].tolist() == [1]


def test_intraday_formula_with_own_operator_is_monitored_on_newer_files(library, tmp_path):
    daily = simulate_market(symbols=20, days=120, seed=0)
    bars, dates = simulate_intraday(daily, bars_per_day=8), daily["date"].unique()
    bars[bars["time"] < dates[90]].to_parquet(tmp_path / "past.parquet")
    bars.to_parquet(tmp_path / "all.parquet")
    settings = {"operators": ["smooth(x) = ts_mean(x, 3)"], "holdout_from": dates[90].date()}
    past, formula = daily[daily["date"] < dates[90]], "smooth(day_std(returns))"
    library.add_formulas(past, formula, intraday=tmp_path / "past.parquet", **settings)
    stale = api.monitor(library, daily)
    assert (stale.entries[0].status, stale.last_date) == ("waiting", dates[89].date())
    assert "--intraday" in stale.warnings[0]
    [entry] = api.monitor(library, daily, intraday=tmp_path / "all.parquet").entries
    assert (entry.status, entry.days) == ("ok", 24)


def test_entry_without_recent_values_is_flagged(library):
    add_formulas(library, "ts_mean(volume, 5)")
    table = make_market()
    result = api.monitor(
        library, table.assign(volume=table["volume"].where(table["date"] < DATES[500]))
    )
    assert (result.entries[0].status, result.flagged) == ("no_values", [1])


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (None, {}, "was a DataFrame"),
        (make_market()[make_market()["date"] > DATES[450]], {}, "must start before"),
        (make_market(), {"max_age": 3}, "max_age=3"),
    ],
)
def test_unusable_data_is_rejected(library, data, settings, message):
    add_formulas(library)
    with pytest.raises(DataError, match=message):
        api.monitor(library, data, **settings)
