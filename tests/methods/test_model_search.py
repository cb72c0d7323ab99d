import pytest

from goant.api import combine, mine
from goant.errors import SettingsError
from goant.models.combination import MAX_FORMULAS
from goant.runs.preparation import resolve_settings
from goant.search import contribution
from goant.workers import prior
from tests.markets import get_small_market, search_in_memory


def test_yield_option_selects_yield_objective_unless_model_is_explicit():
    assert resolve_settings({}).objective == "model"
    assert resolve_settings({"options": {"pressure": 2}}).objective == "model"
    assert resolve_settings({"options": {"blend_share": 0.2}}).objective == "yield"
    with pytest.raises(SettingsError, match="'blend_share' requires objective='yield'"):
        resolve_settings({"objective": "model", "options": {"blend_share": 0.2}})


def test_every_island_proposes_and_none_blends():
    trials = search_in_memory(budget=150).list_trials()
    assert {trial.origin for trial in trials} == {"explorer", "exploiter", "connector"}
    assert not any(trial.edit == "blend" for trial in trials)
    assert all(parent < trial.number for trial in trials for parent in trial.parents)


@pytest.mark.parametrize("use_industry", [True, False])
def test_prior_groups_by_industry_column_unless_disabled(use_industry, tmp_path):
    table = get_small_market().drop(columns="industry", errors="ignore")
    table = table.assign(
        industry="group " + (table["symbol"].factorize()[0] % 4).astype(str).astype(object)
    )
    run = mine(table, tmp_path / "run", budget=60, use_industry=use_industry)
    assert run.trials["formula"].str.contains("industry").any() == use_industry


def test_exhausted_prior_repeats_no_formula(monkeypatch):
    monkeypatch.setattr(prior, "FAMILIES", {"trend": ("ts_pct(close, {short})",)})
    trials = search_in_memory(budget=60).list_trials()
    assert len({trial.formula.lstrip("-") for trial in trials}) == 60
    assert "fresh" in {trial.edit for trial in trials}


@pytest.mark.parametrize("method", ["goant", "random-genes"])
def test_model_of_long_run_has_first_trials_and_strongest_signals(method, monkeypatch, tmp_path):
    monkeypatch.setitem(MAX_FORMULAS, "model", 30)
    monkeypatch.setattr(contribution, "MAX_SIGNALS", 15)
    run = mine(get_small_market(), tmp_path / "run", budget=150, method=method, threads=1)
    with run.directory.open_journal() as journal:
        numbers = journal.find_trial_numbers([term.formula for term in combine(run).terms]).values()
        assert set(journal.list_admitted_singles()[:15]) <= set(numbers)
    assert len(numbers) == 30
    assert max(numbers) > 50
