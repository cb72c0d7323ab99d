from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pytest

from goant.evaluation.evaluator import Evaluator
from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.models import hybrid
from goant.models.combination import Combination, compute_combined_score, fit_combination
from goant.models.features import MISSING_RANK, encode_features
from goant.models.imputation import fill_missing_values, select_surrogates
from goant.models.signals import Signals, narrow_source
from goant.search.strategy import PanelSummary
from goant.workers.prior import BroadPrior
from tests.markets import get_small_context


@cache
def fit_model(method="model", threads=1):
    evaluator = get_small_context().development
    prior, rng = BroadPrior(Grammar(evaluator.panel.vocabulary), PanelSummary(200)), Random(0)
    formulas = list(dict.fromkeys(prior.sample_formula(rng) for _ in range(400)))
    return fit_combination(
        evaluator, evaluator.evaluate_many(formulas, orient=True), method, threads
    )


def score_with_fields(combination, **fields):
    context = get_small_context()
    panel = context.holdout.panel
    source = Signals(replace(panel, fields={**panel.fields, **fields}), context.settings)
    return compute_combined_score(combination, source)[context.holdout.first_row :]


def test_model_is_independent_of_threads_and_round_trips_json():
    model = fit_model()
    assert model.hybrid.trees
    assert fit_model(threads=3) == model == Combination.model_validate_json(model.model_dump_json())
    holdout = get_small_context().holdout
    scores = [compute_combined_score(model, holdout, threads=threads) for threads in (1, 3)]
    np.testing.assert_array_equal(*scores)


def test_trees_learn_nonmonotonic_effect_that_linear_model_misses():
    context = get_small_context()
    panel, rng = context.holdout.panel, np.random.default_rng(0)
    first, second = rng.normal(size=(2, *panel.shape)).astype(np.float32)
    close = np.exp(
        np.cumsum(0.01 * np.roll(first**2 - second**2, 2, axis=0), axis=0), dtype=np.float32
    )
    fields = {"open": close, "close": close, "a": first, "b": second}
    settings = context.settings.model_copy(update={"horizon": 1})
    evaluator = Evaluator(replace(panel, fields=fields), settings)
    ics = {}
    for method in ("model", "linear"):
        fitted = fit_combination(evaluator, [parse("a"), parse("b")], method)
        ics[method] = evaluator.evaluate_ic(
            compute_combined_score(fitted, evaluator)
        ).metrics.rank_ic
    assert ics["model"] > 0.4 > 0.05 > abs(ics["linear"])


def test_scores_in_blocks_match_scores_in_one_pass(monkeypatch):
    holdout = get_small_context().holdout
    expected = compute_combined_score(fit_model(), holdout)
    monkeypatch.setattr(hybrid, "_PREDICTION_BYTES", 2**21)
    actual = compute_combined_score(fit_model(), holdout)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("neutralize", [(), ("volatility", "size")])
def test_scores_of_last_rows_have_same_bits_without_earlier_history(neutralize):
    context = get_small_context()
    settings = context.settings.model_copy(update={"neutralize": neutralize})
    source, model = Signals(context.holdout.panel, settings), fit_model()
    expected = compute_combined_score(model, source)
    for start in (447, 479):
        assert narrow_source(source, model.formulas, start, 480)[0].engine.offset > 0
        actual = compute_combined_score(model, source, slice(start, None))
        np.testing.assert_array_equal(actual[start:], expected[start:])


@pytest.mark.parametrize("method", ["model", "linear"])
@pytest.mark.parametrize("missing", [("amount", "vwap"), ("amount", "vwap", "volume")])
def test_missing_fields_change_neither_dispersion_nor_top_share(method, missing):
    panel = get_small_context().holdout.panel
    complete, top_shares, dispersions = score_with_fields(fit_model(method)), [], []
    for third in range(3):
        is_masked = np.arange(panel.shape[1]) % 3 == third
        masked = {name: np.where(is_masked, np.nan, panel.fields[name]) for name in missing}
        scores = score_with_fields(fit_model(method), **masked)
        assert np.array_equal(np.isnan(scores), np.isnan(complete))
        is_top = scores > np.nanquantile(scores, 0.85, axis=1, keepdims=True)
        top_shares.append(is_top[:, is_masked].sum() / is_top.sum())
        dispersions.append(np.nanstd(scores[:, is_masked]) / np.nanstd(scores[:, ~is_masked]))
    assert np.mean(top_shares) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(dispersions) == pytest.approx(1, abs=0.15)


def test_missing_value_takes_rank_and_bin_from_surrogate_with_other_inputs():
    context = get_small_context()
    panel = context.panel
    amount = panel.fields["amount"].copy()
    amount[:, 0] = np.nan
    source = Signals(replace(panel, fields={**panel.fields, "amount": amount}), context.settings)
    formulas = [parse(text) for text in ("amount", "log(amount)", "-close * volume", "returns")]
    correlations = np.array(
        [[1, 1, -0.9, 0.1], [1, 1, -0.9, 0.1], [-0.9, -0.9, 1, 0], [0.1, 0.1, 0, 1]]
    )
    surrogates = select_surrogates(formulas, correlations)
    assert surrogates[0] == (-3,)
    features = encode_features(source, formulas, slice(None), panel.members)
    is_missing = features.ranks[0] == MISSING_RANK
    assert fill_missing_values(features, surrogates).all()
    assert is_missing.any()
    np.testing.assert_array_equal(features.ranks[0, is_missing], -features.ranks[2, is_missing])
    true_bins = np.searchsorted(features.edges[0], panel.fields["amount"][panel.members])
    assert np.abs(features.bins[0] - true_bins)[is_missing].mean() < 1.5


def test_linear_model_has_twenty_formulas_and_predicts_holdout():
    linear, holdout = fit_model("linear"), get_small_context().holdout
    assert len(linear.terms) == 20
    assert holdout.evaluate_ic(compute_combined_score(linear, holdout)).metrics.t_stat > 4
