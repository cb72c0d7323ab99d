from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError, FormulaError, SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.exposures import list_exposure_columns
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.market.loading import load_market
from goant.market.simulator import PLANTED_FORMULAS, simulate_market
from tests.evaluation.panels import (
    build_irregular_panel,
    compute_row_spearman,
    create_evaluator,
    evaluate_as_field,
    simulate_panel,
)

REVERSAL, VOLATILITY = "ts_sum(returns, 5)", "ts_std(returns, 20)"


def compute_normal_scores(grid, members):
    ranks = pd.DataFrame(np.where(members, grid, np.nan)).rank(axis=1, pct=True)
    centred = 2 * ranks.sub(ranks.mean(axis=1), axis=0).to_numpy()
    return centred / (1 - 0.97 * centred**2) ** 0.25


@pytest.mark.parametrize("groups", [(), ("fine",), ("coarse", "fine")])
def test_residual_equals_least_squares_on_cells_with_values(groups):
    rng = np.random.default_rng(0)
    codes = {"fine": rng.integers(-1, 9, (40, 70)), "coarse": rng.integers(0, 3, (40, 70))}
    panel = replace(
        build_irregular_panel(40, 70), groups={k: v.astype(np.int32) for k, v in codes.items()}
    )
    other = np.where(
        rng.random((40, 70)) < 0.2, np.nan, panel.fields["signal"] + rng.normal(size=(40, 70))
    )
    library = {"values": other, "repeat": parse("volume * 2")}
    evaluator = Evaluator(panel, ScoringSettings(neutralize=(*groups, "volume")), library=library)
    actual = evaluator.compute_signal(parse("signal"))
    signal, *exposures = (
        compute_normal_scores(grid, panel.members)
        for grid in (panel.fields["signal"], other, panel.fields["volume"])
    )
    for t in range(40):
        has_value = ~np.isnan(signal[t])
        numeric = [np.nan_to_num(x[t]) for x in exposures]
        dummies = [codes[name][t] == code for name in groups for code in range(-1, 9)]
        design = np.column_stack([np.ones(70), *numeric, *dummies])[has_value]
        expected = signal[t, has_value] - design @ np.linalg.lstsq(design, signal[t, has_value])[0]
        np.testing.assert_allclose(actual[t, has_value], expected, atol=1e-3)
        assert np.isnan(actual[t, ~has_value]).all()


@pytest.mark.parametrize(
    "blend",
    [
        REVERSAL,
        f"{REVERSAL} + {VOLATILITY}",
        f"rank({REVERSAL}) + rank({VOLATILITY})",
        f"rank({REVERSAL}) - rank({VOLATILITY})",
        f"zscore({REVERSAL}) + zscore({VOLATILITY})",
        f"rank({REVERSAL}) * rank({VOLATILITY})",
    ],
)
@pytest.mark.parametrize("neutralize", [(), ("industry", "size")])
def test_explained_gate_rejects_blend_of_library_factors(blend, neutralize):
    panel = simulate_panel()
    values = create_evaluator(panel).compute_signal(parse(VOLATILITY))
    settings = ScoringSettings(library_formulas=(REVERSAL,), neutralize=neutralize)
    evaluator = Evaluator(panel, settings, library={"b": values})
    assert evaluator.evaluate(parse(blend), orient=True).rejected_by == "explained"


def test_residual_keeps_new_signal_and_removes_library_correlation():
    panel, new_formula = simulate_panel(strength=0.1), parse(PLANTED_FORMULAS["price_volume"])
    baseline, evaluator = (
        create_evaluator(panel),
        create_evaluator(panel, library_formulas=(REVERSAL, VOLATILITY)),
    )
    actual = evaluator.evaluate(new_formula)
    assert actual.admitted
    assert actual.metrics.rank_ic > 0.6 * baseline.evaluate(new_formula).metrics.rank_ic
    assert actual.metrics == evaluate_as_field(panel, evaluator.compute_signal(new_formula)).metrics
    similar_formula, library_signal = (
        parse("ts_sum(returns, 20)"),
        baseline.compute_signal(parse(REVERSAL)),
    )
    before, after = (
        compute_row_spearman(e.compute_signal(similar_formula), library_signal, panel.members)
        for e in (baseline, evaluator)
    )
    assert abs(np.nanmean(after)) < 0.02 < 0.3 < np.nanmean(before)


def test_neutralize_removes_styles_and_lists_them_in_notes():
    evaluator = create_evaluator(
        simulate_panel(), neutralize=("industry", "size", "volatility", "reversal")
    )
    assert "industry, size (taken as ts_mean(close * volume, 20))" in evaluator.notes[-1]
    assert evaluator.evaluate(parse("ts_var(returns, 20)")).rejected_by == "explained"
    assert evaluator.evaluate(parse("ts_std(returns, 5)")).admitted


def test_size_exposure_prefers_market_value_column_to_proxy():
    table = simulate_market(symbols=20, days=80).assign(circ_mv=lambda t: t.close * 1e8)
    settings = ScoringSettings(
        neutralize=("size",), library_formulas=("group_rank(returns, industry)",)
    )
    panel = load_market(
        table, settings, extra_columns=list_exposure_columns(settings)
    ).development()
    assert "size (taken as circ_mv), 1 library factor." in Evaluator(panel, settings).notes[-1]


def test_evaluator_rejects_invalid_exposures():
    panel, settings = simulate_panel(), ScoringSettings()
    with pytest.raises(SettingsError, match=r"got 'industri'\. Did you mean 'industry'"):
        create_evaluator(panel, neutralize=("industri",))
    with pytest.raises(FormulaError, match="close"):
        create_evaluator(panel, library_formulas=("closse",))
    with pytest.raises(DataError, match="'custom' has shape"):
        Evaluator(panel, settings, library={"custom": np.ones((3, 3))})
    stale = np.where(np.arange(400)[:, None] < 300, panel.fields["close"], np.nan)
    with pytest.raises(DataError, match="'custom' has no value from 20"):
        Evaluator(panel, settings, first_row=300, library={"custom": stale})
    with pytest.raises(DataError, match="Use at most"):
        create_evaluator(
            panel, library_formulas=tuple(f"ts_sum(returns, {w})" for w in range(1, 100))
        )


def test_rows_with_fewer_values_than_exposures_have_no_residual():
    rng, panel = np.random.default_rng(0), simulate_panel()
    library = {str(i): rng.normal(size=panel.shape) for i in range(panel.shape[1] // 2)}
    signal = np.where(rng.random(panel.shape) < 0.3, rng.normal(size=panel.shape), np.nan)
    panel = replace(panel, fields={**panel.fields, "sparse": signal.astype(np.float32)})
    evaluator = Evaluator(panel, ScoringSettings(), library=library)
    is_explained = (~np.isnan(signal)).sum(axis=1) < 0.8 * len(library)
    assert np.nanmax(np.abs(evaluator.compute_signal(parse("sparse"))[is_explained])) < 0.02
