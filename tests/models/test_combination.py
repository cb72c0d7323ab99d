import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from goant.api import mine
from goant.api.trading import combine
from goant.engine.ranking import compute_standard_ranks
from goant.errors import SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.moments import compute_moments
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.market.loading import load_market
from goant.market.simulator import PLANTED_FORMULAS
from goant.models.candidates import score_combination, select_candidates
from goant.models.combination import (
    MAX_FORMULAS,
    Combination,
    compute_combined_score,
    fit_combination,
)
from goant.models.signals import Signals
from goant.models.walk_forward import compute_walk_forward_scores, truncate_panel
from goant.search.trial import BLEND
from tests.markets import get_small_context, get_small_market

SIGNALS = [parse(text) for text in PLANTED_FORMULAS.values()]
NOISE = [parse(f"ts_delay(ts_skew(open / close, 5), {lag})") for lag in (7, 13, 19, 29)]


def compute_holdout_ic(combination):
    return score_combination(combination, get_small_context().holdout).rank_ic


def test_standard_ranks_match_scipy():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (6, 3000)).astype(np.float32)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[1], values[2] = 4, np.nan
    members = rng.random(values.shape) < 0.8
    actual = compute_standard_ranks(values, members)
    assert np.array_equal(np.isnan(actual), np.isnan(values) | ~members)
    for row, has_value in enumerate(~np.isnan(actual)):
        if has_value.any():
            ranks = rankdata(values[row, has_value])
            expected = (ranks - ranks.mean()) / (ranks.std() or 1)
            np.testing.assert_allclose(actual[row, has_value], expected, atol=1e-6)


@pytest.mark.parametrize("method", ["ridge", "static", "equal", "ensemble"])
def test_combination_beats_mean_factor_and_round_trips_json(method):
    context = get_small_context()
    fitted = fit_combination(context.development, SIGNALS + NOISE[:1], method)
    factor_ics = [context.holdout.evaluate(formula).metrics.rank_ic for formula in SIGNALS]
    assert compute_holdout_ic(fitted) > np.mean(factor_ics) > 0
    assert sum(abs(term.weight) for term in fitted.terms) == pytest.approx(1, abs=1e-4)
    stored = Combination.model_validate_json(fitted.model_dump_json())
    assert compute_holdout_ic(stored) == compute_holdout_ic(fitted)


def test_ridge_skips_noise_and_duplicates_and_fits_signs(monkeypatch):
    monkeypatch.setitem(MAX_FORMULAS, "ridge", 4)
    copies = [parse(f"{scale} * ts_pct(close, 10)") for scale in (2, 3, 4)]
    flipped = [formula.negated for formula in SIGNALS]
    fitted = fit_combination(get_small_context().development, [*NOISE, *flipped, *copies])
    assert len(fitted.terms) == 4
    assert all(term.weight < 0 for term in fitted.terms)
    assert not set(fitted.formulas) & set(NOISE)
    assert sum("ts_pct" in term.formula for term in fitted.terms) <= 2


def test_moments_approximate_full_regression_with_gaps():
    evaluator = get_small_context().development
    formulas = [*SIGNALS[:3], parse("-sqrt(ts_pct(close, 10))"), parse("returns < 0")]
    correlations, daily_ic, _ = compute_moments(evaluator.evaluate_many(formulas))
    members = evaluator.panel.members
    target = compute_standard_ranks(evaluator.labels.values, members)
    has_value = ~np.isnan(target)
    ranks = [
        np.nan_to_num(compute_standard_ranks(evaluator.compute_signal(f), members))
        for f in formulas
    ]
    table = np.stack([grid[has_value] for grid in ranks])
    np.testing.assert_allclose(correlations, table @ table.T / has_value.sum(), atol=0.03)
    np.testing.assert_allclose(
        daily_ic.mean(axis=0), table @ target[has_value] / has_value.sum(), atol=0.01
    )


@pytest.fixture(scope="module")
def two_regime_panel():
    """A panel whose `style` return has the sign of the market's previous 20-day return."""
    rng, days, stocks = np.random.default_rng(0), 900, 30
    style, market = rng.normal(size=stocks), rng.normal(0, 0.01, days)
    rising = np.sign(pd.Series(market).rolling(20).sum().shift(2).fillna(0)).to_numpy()
    returns = market[:, None] + rng.normal(0, 0.01, (days, stocks))
    close = 50 * np.exp((returns + 0.002 * np.outer(rising, style)).cumsum(axis=0)).ravel()
    keys = [pd.bdate_range("2015-01-01", periods=days), [f"S{j:02}" for j in range(stocks)]]
    table = pd.MultiIndex.from_product(keys, names=["date", "symbol"]).to_frame(index=False)
    table = table.assign(open=close, high=close * 1.01, low=close * 0.99, close=close, volume=1e6)
    table["style"] = np.tile(style, days)
    return load_market(table, ScoringSettings(), extra_columns=["style"]).build_full_panel()


def test_tilts_track_factor_whose_sign_depends_on_market(two_regime_panel):
    development = Evaluator(truncate_panel(two_regime_panel, 600), ScoringSettings())
    holdout = Evaluator(two_regime_panel, ScoringSettings(), first_row=600)
    formulas = [parse("style"), parse("ts_delay(returns, 70)")]
    tilted, static = (
        fit_combination(development, formulas, method) for method in ("ridge", "static")
    )
    assert [term.weight for term in tilted.terms] == [term.weight for term in static.terms]
    assert static.trends == ()
    assert score_combination(tilted, holdout).rank_ic > 0.15
    assert score_combination(static, holdout).rank_ic < 0.1
    short = Evaluator(truncate_panel(two_regime_panel, 499), ScoringSettings())
    assert fit_combination(short, formulas).trends == ()


def test_tilted_score_has_no_lookahead(two_regime_panel):
    settings = ScoringSettings()
    fitted = fit_combination(
        Evaluator(truncate_panel(two_regime_panel, 600), settings), [parse("style")]
    )
    full_scores = compute_combined_score(fitted, Signals(two_regime_panel, settings))
    for stop in (3, 61, 700):
        truncated = Signals(truncate_panel(two_regime_panel, stop), settings)
        np.testing.assert_array_equal(compute_combined_score(fitted, truncated), full_scores[:stop])


def test_ridge_candidates_are_all_admitted_non_blend_trials(yield_run):
    locked = yield_run.directory.snapshot.factors
    with yield_run.directory.open_journal() as journal:
        admitted = [trial for trial in journal.list_trials() if trial.rejected_by is None]
        candidates = {c.formula.text for c in select_candidates(journal, locked, "ridge")}
    assert any(trial.edit == BLEND for trial in admitted)
    assert candidates == {trial.formula for trial in admitted if trial.edit != BLEND}


def test_fit_is_independent_of_thread_count():
    evaluator = get_small_context().development
    with threadpool_limits(2):
        first = fit_combination(evaluator, SIGNALS + NOISE)
    assert first == fit_combination(evaluator, evaluator.evaluate_many(SIGNALS + NOISE))


@pytest.mark.parametrize("texts", [[], ["close - close"], ["log(-close)"]])
def test_combination_without_usable_factors_has_no_score(texts):
    evaluator = get_small_context().development
    fitted = fit_combination(evaluator, [parse(text) for text in texts])
    assert fitted.terms == ()
    assert np.isnan(compute_combined_score(fitted, evaluator)).all()
    assert compute_holdout_ic(fitted) == 0


def test_missing_factor_value_counts_as_middle_rank():
    context = get_small_context()
    fitted = fit_combination(context.development, [parse("amount"), parse("returns")], "equal")
    amount = context.panel.fields["amount"].copy()
    amount[:, :10] = np.nan
    panel = replace(context.panel, fields={**context.panel.fields, "amount": amount})
    scores = compute_combined_score(fitted, Signals(panel, context.settings))
    returns_ranks = compute_standard_ranks(panel.fields["returns"], panel.members)
    np.testing.assert_array_equal(scores[:, :10], returns_ranks[:, :10] / 2)


def test_walk_forward_has_no_lookahead():
    context = get_small_context()
    panel, rng = context.panel, np.random.default_rng(0)
    noise = np.ones(panel.shape, np.float32)
    noise[200:] = rng.uniform(0.5, 2, noise[200:].shape)
    fields = {name: grid.copy() for name, grid in panel.fields.items()}
    for grid in fields.values():
        grid[198:202, :20] = np.nan  # These stocks' labels would exit after the refit.
    results = []
    for future_scale in (1, noise):
        changed = replace(
            panel, fields={name: grid * future_scale for name, grid in fields.items()}
        )
        source = Signals(changed, context.settings)
        results.append(compute_walk_forward_scores(source, SIGNALS, "ridge", slice(100, 350), 100))
    (scores, fits), (other_scores, other_fits) = results
    np.testing.assert_array_equal(scores[:200], other_scores[:200])
    assert fits[:2] == other_fits[:2]
    assert fits[2] != other_fits[2]
    assert np.isnan(scores[:100]).all()
    assert Evaluator(panel, context.settings).evaluate_ic(scores).metrics.rank_ic > 0.05


@pytest.mark.parametrize(("fixture", "max_terms"), [("finished_run", 120), ("yield_run", 50)])
def test_default_combination_is_independent_of_holdout(request, fixture, max_terms, tmp_path):
    run = request.getfixturevalue(fixture)
    table = get_small_market().copy()
    is_holdout = table["date"] >= str(run.directory.data.holdout_from)
    table.loc[is_holdout, "turnover"] = table.loc[is_holdout, "turnover"].to_numpy()[::-1]
    table = table[~is_holdout | (table["symbol"] > "SIM0009")]
    locked = combine(run)
    assert 0 < len(locked.terms) <= max_terms
    assert locked.fitted_until < run.directory.data.holdout_from
    settings = run.settings.model_dump(include={"budget", "objective"})
    assert combine(mine(table, tmp_path / "run", **settings)) == locked


def test_ensemble_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(SettingsError, match=r"goant\[models\]"):
        fit_combination(get_small_context().development, SIGNALS, "ensemble")
