"""A user's operators and formula collections, through the API."""

import pytest

from goant import api
from goant.errors import FormulaError
from goant.formula.definitions import parse_definitions
from goant.formula.parser import parse
from goant.formula.simplify import canonical
from tests.markets import get_small_market

GAP = "gap(x, w) = x / ts_mean(x, w) - 1"


def test_operators_are_accepted_as_text_mapping_or_file(tmp_path):
    (tmp_path / "operators.txt").write_text(GAP, "utf-16")
    expected = api.evaluate(get_small_market(), "close / ts_mean(close, 5) - 1").summary()
    for operators in GAP, [GAP], dict([GAP.split(" = ")]), tmp_path / "operators.txt":
        scores = api.evaluate(
            get_small_market(), "gap(close, 5)", operators=operators, encoding="utf-16"
        )
        assert scores.summary() == expected


def test_library_may_call_operators(tmp_path):
    (tmp_path / "library.txt").write_text("gap(close, 5)")
    scores = api.evaluate(
        get_small_market(),
        "returns",
        library=tmp_path / "library.txt",
        library_formulas=["gap(volume, 3)"],
        operators=GAP,
    )
    assert scores.context.settings.library_formulas == (
        "volume / ts_mean(volume, 3) - 1",
        "close / ts_mean(close, 5) - 1",
    )


def test_deep_expansion_is_admitted():
    text = "gap(gap(gap(close, 5) + 2, 10) + 2, 20)"
    (row,) = api.evaluate(get_small_market(), text, operators=GAP).summary()
    assert row["descriptor"]["depth"] > 5
    assert row["rejected_by"] is None


def test_invalid_operator_creates_no_run(tmp_path):
    with pytest.raises(FormulaError, match="recursive"):
        api.mine(get_small_market(), tmp_path / "run", operators="f(x) = f(x)")
    assert not (tmp_path / "run").exists()


def test_evaluate_scores_valid_lines_of_file_and_reports_others(tmp_path):
    path = tmp_path / "formulas.txt"
    path.write_text("a: rank(close\nb: returns\nc: rank(eps)\n")
    scores = api.evaluate(get_small_market(), file=path)
    assert list(scores.evaluations) == ["b"]
    warnings = "\n".join(scores.warnings)
    for text in "Line 1: This bracket", "c: The data has no field 'eps'", "2 of the file's 3":
        assert text in warnings
    path.write_text("a: rank(close\nc: rank(eps)\n")
    with pytest.raises(FormulaError, match="no field 'eps'"):
        api.evaluate(get_small_market(), file=path)


@pytest.mark.parametrize(
    "settings", [{}, {"objective": "yield"}, {"method": "random-genes", "objective": "yield"}]
)
def test_search_draws_operators_and_run_outlives_their_file(settings, tmp_path):
    path = tmp_path / "operators.txt"
    path.write_text(f"{GAP}\nodd() = close + volume\n")
    run = api.mine(get_small_market(), tmp_path / "run", operators=path, budget=30, **settings)
    path.unlink()
    summary = api.open_run(run.path).summary()
    assert summary["settings"]["operators"][0] == GAP
    assert any("odd() is not mined" in warning for warning in summary["data"]["warnings"])
    calls = run.trials[run.trials["edit"].str.contains("gap(", regex=False)]
    assert len(calls)
    for call, formula in zip(calls["edit"], calls["formula"], strict=True):
        assert canonical(parse(call, macros=parse_definitions([GAP]))) == parse(formula).unsigned


def test_gap_skipping_window_longer_than_data_passes_coverage_gates():
    scores = api.evaluate(get_small_market(), "ts_backfill(returns, 10000)")
    assert scores.summary()[0]["rejected_by"] is None
