import pytest

from goant.api import evaluate, open_run, resume
from goant.api.refining import refine
from goant.errors import FormulaError, SettingsError
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from tests.markets import get_small_market

WEAK_FORMULA = "-ts_sum(returns, 20)"
FAST_SETTINGS = {"budget": 60, "threads": 1, "options": {"simulations": 3, "embedding": 16}}


@pytest.fixture(scope="module")
def refinement(tmp_path_factory):
    return refine(
        get_small_market(),
        WEAK_FORMULA,
        tmp_path_factory.mktemp("refine") / "run",
        holdout=True,
        **FAST_SETTINGS,
    )


def test_refinements_outscore_and_correlate_with_original(refinement):
    before, after = refinement.before, refinement.after
    assert before.formula == WEAK_FORMULA
    assert after.development.score > 1.5 * before.development.score
    assert all(version.correlation >= 0.5 for version in refinement.refinements)
    assert list(refinement.table["score"][1:]) == sorted(
        refinement.table["score"][1:], reverse=True
    )


def test_refinement_scores_match_evaluate(refinement):
    scores = evaluate(
        get_small_market(), [refinement.before.formula, refinement.after.formula]
    ).table
    assert list(scores["score"]) == pytest.approx(list(refinement.table["score"][:2]))


def test_refine_stores_run_and_logs_holdout_opening(refinement):
    run = open_run(refinement.run.path)
    assert (run.status, len(run.trials), run.trials["formula"][0]) == ("finished", 60, WEAK_FORMULA)
    assert run.trials["edit"][1:].str.startswith("masked").mean() > 0.9
    assert run.summary()["holdout_openings"] == 1
    assert refinement.holdout[0].first > refinement.window.last


def test_interrupted_refinement_resumes_to_same_digest(refinement, tmp_path):
    def raise_interrupt(progress):
        if progress.stage == "searching" and progress.done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        refine(
            get_small_market(),
            WEAK_FORMULA,
            tmp_path / "run",
            on_progress=raise_interrupt,
            **FAST_SETTINGS,
        )
    assert resume(tmp_path / "run").digest == refinement.run.digest


def test_refine_accepts_formula_outside_grammar():
    alpha = "-1 * rank(delta(rank(decay_linear(rank(delta(Close, 1) / (volume + 0.5)), 17)), 23))"
    result = refine(get_small_market(), alpha, dialect="worldquant", **FAST_SETTINGS)
    assert result.before.unit_problem
    assert result.after.development.score > result.before.development.score
    assert result.run is None


@pytest.mark.parametrize(
    ("formula", "arguments", "error", "message"),
    [
        ("1 + 2", {}, FormulaError, "no field"),
        ("ts_mean(retruns, 5)", {}, FormulaError, "Did you mean"),
        (
            "group_rank(returns, industry)",
            {"use_industry": False},
            FormulaError,
            "--field industry:group",
        ),
        (WEAK_FORMULA, {"holdout": True}, SettingsError, "--out"),
        (WEAK_FORMULA, {"method": "gp"}, SettingsError, "alphacfg"),
    ],
)
def test_invalid_arguments_raise_specific_error(formula, arguments, error, message):
    with pytest.raises(error, match=message):
        refine(get_small_market(), formula, **arguments)


def test_refine_scores_residual_of_library(refinement, tmp_path):
    library = tmp_path / "library.txt"
    library.write_text("ts_pct(close, 10)\n")
    residual = refine(
        get_small_market(), WEAK_FORMULA, library=library, **FAST_SETTINGS | {"budget": 5}
    )
    scores = evaluate(get_small_market(), [residual.before.formula], library=library).table
    [expected] = scores["rank_ic"]
    assert residual.before.development.rank_ic == pytest.approx(expected)
    assert abs(expected - refinement.before.development.rank_ic) > 0.005


@pytest.mark.parametrize(
    "formula",
    [
        "group_mean(ts_pct(close, 5), industry) - cs_mean(ts_backfill(returns, 5))",
        "ts_mean(day_corr(close, minute), 5)",
    ],
)
def test_refine_accepts_symbols_of_the_broad_prior(formula, tmp_path):
    daily = simulate_market(symbols=40, days=220, seed=3)
    bars = simulate_intraday(daily, bars_per_day=8)
    result = refine(daily, formula, tmp_path, intraday=bars, **FAST_SETTINGS | {"budget": 30})
    assert result.before.formula.lstrip("-(").startswith(formula.partition("(")[0])
    assert result.run.trials["edit"][1:].str.startswith("masked").mean() > 0.9
    reductions = {text for text in result.run.trials["formula"] if "day_" in text}
    assert all("day_corr(close, minute)" in text for text in reductions)
