from dataclasses import replace

import numpy as np
import pytest

from goant.formula.parser import parse
from goant.market.simulator import PLANTED_FORMULAS
from goant.search import contribution
from goant.search.contribution import SignalSet
from goant.search.verdict import adjust_holm, adjust_with_model
from tests.markets import get_small_context

NOISE = [f"ts_delay(ts_skew(open / close, 5), {lag})" for lag in range(10, 70, 6)]


def evaluate_texts(texts):
    evaluations = get_small_context().development.evaluate_many(map(parse, texts), orient=True)
    return dict(enumerate(evaluations, 1))


def test_signal_gains_more_than_noise_and_less_beside_its_copy():
    signal = next(iter(PLANTED_FORMULAS.values()))
    alone = SignalSet().add_signals(evaluate_texts([signal, *NOISE]))
    copied = SignalSet().add_signals(evaluate_texts([signal, f"rank({signal})", *NOISE]))
    assert alone[1].validation_gain > 2 * max(
        abs(alone[number].validation_gain) for number in range(2, 12)
    )
    assert copied[1].selection_gain < 0.6 * alone[1].selection_gain
    assert copied[1].redundancy > alone[1].redundancy + 0.2


def test_gain_of_signal_that_works_in_one_fold_only_is_negative():
    [evaluation] = evaluate_texts(NOISE[:1]).values()
    daily_ic = np.zeros_like(evaluation.daily_ic)
    daily_ic[:50] = 0.2
    [result] = SignalSet().add_signals({1: replace(evaluation, daily_ic=daily_ic)}).values()
    assert max(result.selection_gain, result.validation_gain) < 0 < result.strength


def test_contributions_are_independent_of_batch_sizes():
    evaluations, signals = evaluate_texts([*PLANTED_FORMULAS.values(), *NOISE]), SignalSet()
    for number, evaluation in evaluations.items():
        actual = signals.add_signals({number: evaluation})
    expected = SignalSet().add_signals(evaluations)
    assert np.array([*actual.values()]) == pytest.approx(np.array([*expected.values()]), abs=1e-5)


def test_full_set_drops_weakest_signals(monkeypatch):
    monkeypatch.setattr(contribution, "MAX_SIGNALS", 4)
    signals = SignalSet()
    signals.add_signals(evaluate_texts([*NOISE, *PLANTED_FORMULAS.values()]))
    assert len(signals.numbers) == 4
    assert min(signals.numbers) > len(NOISE)


def test_model_and_factors_share_family_wise_level():
    rng, false_alarms = np.random.default_rng(0), 0
    for p_values in rng.random((4000, 11)):
        model_p_value, factor_p_values = adjust_with_model(p_values[0], adjust_holm(p_values[1:]))
        false_alarms += min(model_p_value, *factor_p_values) <= 0.05
    assert 0.04 < false_alarms / 4000 < 0.06
    assert adjust_with_model(0.001, np.array([0.04]))[1] == pytest.approx([0.04])
    assert adjust_with_model(0.5, np.array([0.04]))[1] == pytest.approx([0.08])
