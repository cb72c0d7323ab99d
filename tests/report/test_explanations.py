"""The figures that explain a run: baselines, signed descriptors, cells and the factor table."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.api.reporting import get_mental_map
from goant.evaluation.result import DESCRIPTOR_AXES
from goant.evaluation.sketch import estimate_correlation
from goant.formula.parser import parse
from goant.report.baselines import compare_daily_ics
from tests.markets import get_small_market

STORED_RUN = Path(__file__).parents[1] / "stored_runs" / "format-1"
ODD_AXES = ("skewness", "spread_tilt")


@pytest.fixture(scope="module")
def opened_report_data(opened_run):
    return api.report(opened_run, sheets=2, threads=1).report_data


def measure_without_outer_sign(data, formulas):
    """Return the odd axes of `0 + (formula)`, in which no minus sign is an outer one."""
    rows = api.evaluate(data, [f"0 + ({text})" for text in formulas], threads=1).summary()
    assert all(parse(row["formula"]).op != "neg" for row in rows)
    return np.array([[row["descriptor"][axis] for axis in ODD_AXES] for row in rows])


def test_eval_describes_each_formula_with_its_sign():
    formulas = ["volume", "-volume", "-(-volume)", "-volume + amount", "-ts_corr(high, volume, 10)"]
    rows = api.evaluate(get_small_market(), formulas, threads=1).summary()
    actual = np.array([[row["descriptor"][axis] for axis in ODD_AXES] for row in rows])
    assert actual[0, 0] > 0.5  # Volumes have a long right tail.
    assert actual == pytest.approx(
        measure_without_outer_sign(get_small_market(), formulas), abs=1e-3
    )
    assert rows[0]["descriptor"]["turnover"] == rows[1]["descriptor"]["turnover"]


def test_map_and_factors_of_released_run_are_described_with_their_signs(tmp_path):
    run = api.open_run(shutil.copytree(STORED_RUN, tmp_path / "run"))
    points = [*get_mental_map(run)["cells"], *api.report(run, sheets=0).report_data["factors"]]
    assert {point["formula"][0] == "-" for point in points} == {True, False}
    descriptors = {point["formula"]: point["descriptor"] for point in points}
    columns = [DESCRIPTOR_AXES.index(axis) for axis in ODD_AXES]
    expected = measure_without_outer_sign(run.path / "data.parquet", descriptors)
    assert np.array(list(descriptors.values()))[:, columns] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("run_name", ["finished_run", "yield_run"])
def test_every_unlocked_cell_leads_to_a_factor(request, run_name):
    run = request.getfixturevalue(run_name)
    report_data = api.report(run, sheets=0).report_data
    trials, scores = run.trials.set_index("number"), run.factors.set_index("number")["score"]
    cells = report_data["map"]["cells"]
    for cell in cells:
        trial = trials.loc[cell["elite"]]
        assert (cell["tradable"], cell["elite_score"]) == (trial["tradable"], trial["score"])
        assert ("nearest" in cell) == (cell["elite"] not in scores)
    unlocked = [cell for cell in cells if "nearest" in cell]
    assert {cell["nearest"]["displaced"] for cell in unlocked} == {True, False}
    with run.directory.open_journal() as journal:
        for cell in unlocked:
            nearest = cell["nearest"]
            sketches = map(journal.get_sketch, (cell["elite"], nearest["number"]))
            assert nearest["correlation"] == pytest.approx(
                estimate_correlation(*sketches), abs=1e-3
            )
            assert nearest["displaced"] == (cell["elite_score"] >= report_data["quality_floor"])
            if nearest["displaced"]:
                assert abs(nearest["correlation"]) >= 0.7
                assert scores[nearest["number"]] >= cell["elite_score"]


def test_points_have_the_themes_of_the_model(opened_report_data):
    points = [*opened_report_data["factors"], *opened_report_data["map"]["cells"]]
    actual = {point["formula"]: point["theme"] for point in points if "theme" in point}
    themes = opened_report_data["themes"]
    expected = {term["formula"]: theme["name"] for theme in themes for term in theme["terms"]}
    assert actual.keys() == {point["formula"] for point in points}
    assert len(shared := actual.keys() & expected.keys()) > 10
    assert all(actual[formula] == expected[formula] for formula in shared)
    assert set(actual.values()) <= {"Other", *expected.values()}


def test_baselines_match_the_stored_holdout(opened_run, opened_report_data):
    holdout = opened_run.get_opened_holdout().record
    scores = opened_report_data["comparisons"]["holdout"]["scores"]
    assert list(scores) == ["model", "linear", "equal", "best", "alpha158", "styles"]
    expected = {"model": holdout.combined, "linear": holdout.linear, "best": holdout.factors[0]}
    for name, metrics in expected.items():
        assert scores[name]["rank_ic"] == pytest.approx(metrics.rank_ic, abs=1e-5)
        assert scores[name]["t_stat"] == pytest.approx(metrics.t_stat, abs=1e-2)
    lead = scores["model"]["rank_ic"] - scores["alpha158"]["rank_ic"]
    assert scores["alpha158"]["lead"]["rank_ic"] == pytest.approx(lead)
    # The planted signals include a reversal, which Alpha158 has.
    assert scores["alpha158"]["rank_ic"] > 0.02


def test_opening_changes_no_development_figure(finished_run, opened_report_data):
    sealed = api.report(finished_run, sheets=2, threads=2).report_data
    for key in ("comparisons", "backtests", "windows"):
        assert sealed[key] == {"development": opened_report_data[key]["development"]}


def test_lead_is_tested_on_paired_days():
    days = np.arange("2020-01-01", "2020-07-01", dtype="M8[D]")
    common, noise = np.random.default_rng(0).normal(0, [[0.2], [0.01]], (2, len(days)))
    model, baseline = common + 0.01, common + noise
    model[:5], baseline[-20:] = np.nan, np.nan
    result = compare_daily_ics(days, {"model": model, "other": baseline}, overlap=1)
    lead = result["scores"]["other"]["lead"]
    assert result["days"][0] == "2020-01-06"
    assert lead["rank_ic"] == pytest.approx(0.01 - noise[5:-20].mean())
    assert lead["t_stat"] > 8 > 3 > abs(result["scores"]["model"]["t_stat"])


def test_factor_table_gets_holdout_columns_only_when_opened(finished_run, opened_run):
    assert "holdout" not in (finished_run.path / "factors.csv").read_text("utf-8")
    path, expected = opened_run.path / "factors.csv", opened_run.get_opened_holdout()
    table = pd.read_csv(path)
    for name in ("rank_ic", "t_stat", "gross_return", "net_return", "p_value", "confirmed"):
        assert list(table[f"holdout_{name}"]) == pytest.approx(list(expected.factors[name]))
    assert set(table["holdout_window"]) == {f"simulated holdout {expected.record.window}"}
    assert path.read_text("utf-8") == opened_run.get_factors_csv()
