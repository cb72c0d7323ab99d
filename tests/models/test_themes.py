"""Themes partition a model, and their sentences follow its formulas and fitted directions."""

import random
import shutil
from pathlib import Path

import pytest

from goant import api
from goant.formula.grammar import Grammar
from goant.formula.operators import BROAD_OPERATORS
from goant.formula.parser import parse
from goant.models.themes import MAX_THEME_COUNT, build_themes, describe_formula
from tests.markets import get_small_context, run_goant


def build_test_themes(weights):
    evaluations = get_small_context().development.evaluate_many(map(parse, weights))
    return {t.name: t for t in build_themes(evaluations, list(weights.values()), intraday=False)}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-ts_pct(close, 5)", "low past returns over 5 days"),
        ("ts_mean(close, 20) / close", "low past returns over 20 days"),
        ("ts_argmax(high, 10)", "low past returns over 10 days"),
        ("1 / ts_std(returns, 20)", "low return volatility over 20 days"),
        ("ts_mean(open / ts_delay(close, 1), 20)", "high overnight returns over 20 days"),
        ("ts_mean(open - close, 5)", "low open-to-close returns over 5 days"),
        ("ts_corr(-high, volume, 10)", "low correlation between price and volume over 10 days"),
        ("ts_beta(returns, cs_mean(returns), 60)", "high beta to the market over 60 days"),
        ("ts_mean(abs(returns) / amount, 20)", "high price impact per unit traded over 20 days"),
        ("ts_delay(ts_pct(close, 250), 20)", "high past returns over 250 days, 20 days earlier"),
        ("-rank(pe)", "low pe on the last day"),
        ("imbalance1", "high bid-side book imbalance on the last day"),
        ("pe / ts_mean(abs(pe), 20)", "high pe against its own history on the last day"),
        ("-day_skew(returns)", "low intraday skewness of returns on the last day"),
        ("where(returns, volume, turnover)", None),
    ],
)
def test_describe_formula(formula, expected):
    assert describe_formula(parse(formula), intraday=False) == expected


@pytest.mark.parametrize(
    ("sign", "name", "level"), [(1, "Momentum", "high"), (-1, "Reversal", "low")]
)
def test_name_and_sentence_follow_the_fitted_direction(sign, name, level):
    themes = build_test_themes(
        {
            "ts_pct(close, 5)": 0.4 * sign,
            "ts_mean(close, 10) / close": -0.3 * sign,
            "ts_std(returns, 20)": 0.3 * sign,
        }
    )
    assert (
        themes[name].description == f"Favours stocks with {level} past returns over 5 to 10 days."
    )
    assert themes[name].share == pytest.approx(0.7)
    assert f"{level} return volatility" in themes["Volatility"].description


def test_formula_without_a_readable_structure_joins_the_theme_that_it_behaves_like():
    themes = build_test_themes(
        {"ts_std(returns, 20)": -0.6, "where(close, ts_mad(returns, 20), volume)": -0.4}
    )
    assert [(name, theme.formula_count) for name, theme in themes.items()] == [("Volatility", 2)]


@pytest.mark.parametrize("seed", range(3))
def test_themes_partition_any_formulas(seed):
    rng, grammar = (
        random.Random(seed),
        Grammar(get_small_context().panel.vocabulary, BROAD_OPERATORS),
    )
    weights = {grammar.sample(rng).text: rng.uniform(-1, 1) for _ in range(80)}
    total = sum(map(abs, weights.values()))
    themes = build_test_themes({text: weight / total for text, weight in weights.items()})
    assert len(themes) <= MAX_THEME_COUNT
    assert sum(theme.formula_count for theme in themes.values()) == len(weights)
    assert sum(theme.share for theme in themes.values()) == pytest.approx(1, abs=1e-3)


def test_holdout_results_appear_only_after_the_opening(finished_run, tmp_path):
    run = api.open_run(shutil.copytree(finished_run.path, tmp_path / "run"))
    assert run.summary()["model"]["holdout"] is None
    assert run.themes["holdout_rank_ic"].isna().all()
    assert 0 < len(run.linear_model) <= 20
    holdout = run.holdout()
    assert holdout.themes.equals(run.themes)
    assert holdout.summary()["model"]["holdout"]["rank_ic"] == holdout.combined.rank_ic
    # The simulated market rewards reversal.
    assert run.themes.set_index("name").loc["Reversal", "holdout_rank_ic"] > 0.02
    output = run_goant("show", run.path, "--linear").stdout
    assert output.index("The model is") < output.index("Reversal") < output.index("yield")
    assert run.linear_model["formula"][0] in output


def test_run_of_the_first_release_has_themes_without_its_data(tmp_path):
    journal = Path(__file__).parents[1] / "stored_runs/format-1/journal.sqlite"
    (tmp_path / "run").mkdir()
    shutil.copy(journal, tmp_path / "run")
    themes = api.open_run(tmp_path / "run").themes
    assert themes["share"].sum() == pytest.approx(1, abs=1e-3)
