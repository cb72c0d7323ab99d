import json
import shutil
import sqlite3
from contextlib import closing
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from goant.api import compare, mine, open_run
from goant.comparison.arms import PRESETS, get_run_name, parse_arm, parse_seeds
from goant.comparison.measures import classify_formula
from goant.comparison.plot import render_yield_plot
from goant.errors import RunError, SettingsError
from goant.formula.parser import parse
from goant.search.runtime import LocalRuntime
from goant.search.settings import RunSettings
from tests.markets import get_small_context, get_small_market, run_goant

STATIC_ARM = "goant-paper:growth=false"
MODEL_ARM = "goant:objective=model"
ONE_RUN = {"methods": "gp", "objective": "yield", "seeds": [1], "budget": 30, "threads": 1}
THREE_ARMS = ONE_RUN | {"methods": f"{MODEL_ARM},gp,{STATIC_ARM}", "seeds": "1-2", "budget": 60}
EARLIER_DEFAULTS = RunSettings.from_stored_json("{}").model_dump(exclude_defaults=True)


@pytest.fixture(scope="module")
def comparison(market_file, tmp_path_factory):
    return compare(market_file, tmp_path_factory.mktemp("runs") / "comparison", **THREE_ARMS)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "comparison"


def get_row(comparison, arm, seed=1):
    return comparison.runs.set_index(["arm", "seed"]).loc[arm, seed]


def drop_timings(comparison):
    return comparison.runs.drop(columns="seconds")


def rescale_first_symbol():
    """Return the small market as it would be downloaded after one symbol's dividend."""
    market = get_small_market().copy()
    is_first_symbol = market["symbol"] == market["symbol"].iloc[0]
    market.loc[is_first_symbol, ["open", "high", "low", "close", "amount"]] *= 0.97
    return market


def convert_to_format_1(run_path):
    """Remove from the journal what version 0.1 did not store."""
    with closing(sqlite3.connect(run_path / "journal.sqlite")) as database, database:
        database.execute("DELETE FROM facts WHERE name IN ('signature', 'fingerprint')")
        database.execute(
            "UPDATE facts SET value = json_remove(value, '$.encoding', '$.has_holdout', "
            "'$.parent_directory') WHERE name IN ('settings', 'data', 'origin')"
        )
        query = "UPDATE facts SET value = json_remove(value, ?) WHERE name = 'settings'"
        database.executemany(query, [(f"$.{name}",) for name in EARLIER_DEFAULTS])


def test_measures_match_mine_and_holdout(comparison, market_file, tmp_path):
    run = mine(market_file, tmp_path / "run", budget=60, seed=1)
    row = get_row(comparison, MODEL_ARM)
    summary, holdout, factors = run.summary(), run.holdout().summary(), run.factors
    assert open_run(comparison.path / row["run"]).digest == run.digest
    assert (row["yield"], row["cells"]) == (summary["yield"], summary["cells"])
    assert (row["factors"], row["tradable"]) == (len(factors), factors["tradable"].sum())
    assert (row["holdout_yield"], row["retention"]) == (holdout["yield"], holdout["retention"])
    assert row["combined_ic"] == holdout["combined"]["rank_ic"]


def test_blended_share_is_fraction_of_yield_from_blends(market_file, output_directory):
    arguments = ONE_RUN | {"methods": "goant:budget=150"}
    [row] = compare(market_file, output_directory, **arguments).runs.iloc
    run = open_run(output_directory / row["run"])
    blend_yields = run.factors.query("edit == 'blend'")["score"] - run.summary()["quality_floor"]
    assert 0 < row["blended_share"] == pytest.approx(blend_yields.sum() / row["yield"])


def test_correlation_measures_match_signal_values_and_descriptors(comparison):
    row = get_row(comparison, MODEL_ARM)
    run = open_run(comparison.path / row["run"])
    signals = map(get_small_context().development.compute_signal, map(parse, run.factors.formula))
    ranks = [pd.DataFrame(signal).rank(axis=1) for signal in signals]
    correlations = [abs(a.corrwith(b, axis=1).mean()) for a, b in combinations(ranks[:40], 2)]
    assert row["mean_correlation"] == pytest.approx(np.mean(correlations), abs=0.02)
    trials = run.trials[run.trials["rejected_by"].isna()]
    depths = pd.Series([parse(text).unsigned.depth for text in trials["formula"]], trials.index)
    assert row["axis_depth"] == pytest.approx(depths.corr(trials["score"], "spearman"))
    assert row["axis_t_stat"] > 0.9
    assert 1 <= row["autoalpha_count"] < (trials["rank_ic"] > 0.05).sum()
    assert 1 <= row["grid_coverage"] <= 20


def test_curve_matches_yield_of_shorter_run(market_file, output_directory, tmp_path):
    arguments = ONE_RUN | {"methods": "random", "budget": 100}
    result = compare(market_file, output_directory, **arguments)
    short_run = mine(market_file, tmp_path / "short", method="random", seed=1, budget=70)
    yields = result.curves.set_index("spent")["yield"]
    assert yields[0] == 0 < yields[70] == short_run.summary()["yield"]
    assert yields[100] == result.table.loc["random", "yield"]


@pytest.mark.parametrize("seed", [1, 2])
def test_static_map_takes_cell_count_from_adaptive_run_with_same_seed(comparison, seed):
    runs = map(open_run, comparison.path.glob(f"goant-paper-*-{seed}"))
    static, adaptive = sorted(runs, key=lambda run: run.settings.options["growth"])
    assert static.settings.options["cells"] == len(adaptive.cells) > len(static.cells)
    assert 0 < get_row(comparison, STATIC_ARM, seed)["out_of_bounds"] <= 60


def test_ledger_counts_every_run_and_opening(market_file, output_directory, tmp_path):
    sealed = compare(market_file, output_directory, sealed=True, **ONE_RUN)
    assert (sealed.usage.trials, sealed.usage.holdout_openings) == (30, 0)
    assert not {"holdout_yield", "combined_ic", "retention"} & set(sealed.runs)
    for rescore, opening_count in [(False, 1), (False, 1), (True, 2)]:
        usage = compare(market_file, output_directory, rescore=rescore, **ONE_RUN).usage
        assert (usage.trials, usage.holdout_openings) == (30, opening_count)
    usage = mine(market_file, tmp_path / "run", budget=10).holdout().usage
    assert (usage.runs, usage.trials, usage.holdout_openings) == (2, 40, 3)


def test_compare_does_not_score_sealed_dates_silently(market_file, output_directory, tmp_path):
    dates = get_small_market()["date"].unique()
    mine(market_file, tmp_path / "run", budget=10, holdout_from=dates[250].date(), threads=1)
    with pytest.raises(SettingsError, match="--holdout-from"):
        compare(market_file, output_directory, sealed=True, **ONE_RUN)
    assert not output_directory.exists()
    arguments = ONE_RUN | {"holdout_from": dates[300].date(), "sealed": True}
    assert "opening" in " ".join(compare(market_file, output_directory, **arguments).data.warnings)


def test_interrupted_comparison_resumes_without_repeating_evaluations(
    comparison, market_file, output_directory, monkeypatch
):
    evaluated, evaluate_round = [], LocalRuntime.evaluate

    def evaluate_or_interrupt(runtime, formulas):
        if len(evaluated) == 90 and not is_resumed:
            raise KeyboardInterrupt
        evaluated.extend(formulas)
        return evaluate_round(runtime, formulas)

    monkeypatch.setattr(LocalRuntime, "evaluate", evaluate_or_interrupt)
    is_resumed = False
    with pytest.raises(KeyboardInterrupt):
        compare(market_file, output_directory, **THREE_ARMS)
    is_resumed = True
    resumed = compare(market_file, output_directory, **THREE_ARMS)
    pd.testing.assert_frame_equal(drop_timings(resumed), drop_timings(comparison))
    assert resumed.runs["seconds"].isna().sum() == 1
    compare(market_file, output_directory, **THREE_ARMS | {"methods": "gp:selection=tournament"})
    compare(market_file, output_directory, rescore=True, **THREE_ARMS | {"methods": "gp"})
    assert len(evaluated) == 8 * 60


@pytest.mark.parametrize(
    ("arm", "expected_name"),
    [
        ("goant", "goant-b15ce97a-1"),
        ("goant-paper", "goant-paper-a9378ade-1"),
        (STATIC_ARM, "goant-paper-dc92964e-1"),
        ("gp", "gp-45d73580-1"),
        ("autoalpha", "autoalpha-298eaac2-1"),
        ("alphacfg", "alphacfg-9eac8a2e-1"),
        ("random", "random-33657ff2-1"),
        ("random-genes", "random-genes-95088920-1"),
    ],
)
def test_get_run_name_matches_version_0_1(arm, expected_name):
    def get_name(shared_settings):
        return get_run_name(parse_arm(arm, shared_settings).build_settings(1, 30))

    assert get_name(EARLIER_DEFAULTS) == expected_name
    assert get_name(EARLIER_DEFAULTS | {"encoding": "gbk"}) == expected_name
    changes = ({"objective": "model"}, {"unit_invariant": True}, {"data_from": "2020-01-01"})
    assert len({get_name(EARLIER_DEFAULTS | change) for change in ({}, *changes)}) == 4


def test_compare_continues_format_1_directory_and_then_accepts_rescaled_data(
    market_file, output_directory
):
    arguments = {"methods": "gp", "seeds": [1], "budget": 30, "threads": 1}
    original = compare(market_file, output_directory, **arguments | EARLIER_DEFAULTS)
    convert_to_format_1(output_directory / original.runs["run"][0])
    for data in (market_file, rescale_first_symbol()):
        continued = compare(data, output_directory, **arguments)
        pd.testing.assert_frame_equal(continued.runs, original.runs)
        assert continued.usage == original.usage


@pytest.mark.parametrize("threads", [1, 2])
def test_compare_accepts_data_saved_again_as_csv(market_file, output_directory, tmp_path, threads):
    original = compare(market_file, output_directory, sealed=True, **ONE_RUN)
    csv_path = tmp_path / "market.csv"
    rescale_first_symbol().to_csv(csv_path, index=False)
    extended = compare(csv_path, output_directory, **ONE_RUN | {"seeds": "1-2", "threads": threads})
    pd.testing.assert_frame_equal(extended.runs[original.runs.columns][:1], original.runs)
    assert (extended.usage.runs, extended.usage.holdout_openings) == (2, 2)


def test_compare_scores_appended_days_for_every_run(output_directory):
    market = get_small_market()
    arguments = ONE_RUN | {"holdout_from": str(get_small_context().market.holdout_from)}
    shorter_market = market[market["date"] < market["date"].unique()[-30]]
    before = compare(shorter_market, output_directory, **arguments)
    after = compare(market, output_directory, **arguments)
    assert (after.usage.runs, after.usage.holdout_openings) == (1, 2)
    assert before.runs["combined_ic"][0] != after.runs["combined_ic"][0]


def test_command_with_two_processes_writes_same_files(comparison, market_file, output_directory):
    arguments = ("--methods", THREE_ARMS["methods"], "--seeds", "1-2", "--budget", 60)
    arguments += ("--objective", "yield")
    result = run_goant(
        *("compare", market_file, *arguments, "--threads", 2, "--json"),
        cwd=output_directory.parent,
    )
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["ledger"]["holdout_openings"] == 8
    yields = [run["yield"] for run in summary["runs"]]
    assert yields == pytest.approx(list(comparison.runs["yield"]))
    runs = pd.read_csv(output_directory / "runs.csv").drop(columns="seconds")
    pd.testing.assert_frame_equal(runs, drop_timings(comparison))
    for name in ("curves.csv", "yield-chosen.svg"):
        assert (output_directory / name).read_text() == (comparison.path / name).read_text()
    expected_row = f"| gp | {comparison.table.loc['gp', 'factors']:.1f} |"
    assert expected_row in (output_directory / "tables.md").read_text()


def test_render_yield_plot_draws_line_per_arm_and_escapes_markup():
    arms = ["a", "<script>"]
    rows = [(arm, 1, spent, 0.0) for arm in arms for spent in (0, 10)]
    curves = pd.DataFrame(rows, columns=["arm", "seed", "spent", "yield"])
    plot = ElementTree.fromstring(render_yield_plot("title", "caption", arms, curves))
    assert len(plot.findall("{*}polyline")) == 2
    assert "<script> (0.0)" in [text.text for text in plot.findall("{*}text")]


def test_parse_arm_separates_settings_and_options():
    arm = parse_arm("goant-paper:roles=explorer+connector:queen=ema:budget=9", {})
    settings = arm.build_settings(3)
    assert (settings.queen, settings.budget, settings.seed) == ("ema", 9, 3)
    assert settings.options["roles"] == ["explorer", "connector"]
    for shared in ({}, {"objective": "model"}, {"objective": "yield"}):
        assert all(parse_arm(text, shared) for texts in PRESETS.values() for text in texts)


def test_parse_seeds_expands_ranges_and_drops_duplicates():
    assert parse_seeds("101-103, 7,102") == [101, 102, 103, 7]


def test_classify_formula_returns_documented_family():
    texts = ("ts_pct(close, 5)", "ts_std(returns, 5)", "ts_pct(volume, 5)", "ts_corr(low, high, 5)")
    families = [classify_formula(parse(text)) for text in texts]
    assert families == ["trend", "volatility", "activity", "co-movement"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"methods": "gp,gq"}, "Unknown method 'gq'"),
        ({"methods": "gp:horizon=1"}, "In the arm 'gp:horizon=1': Unknown setting"),
        ({"methods": "gp:queen=ema"}, "no islands"),
        ({"presets": "tables"}, "Unknown preset"),
        ({"seeds": "105-101"}, "ascending ranges"),
        ({"seeds": "1-99999999999"}, "1 to 1,000 seeds"),
        ({"seeds": [-1]}, "seed"),
        ({"seed": 1}, "--seeds"),
        ({"budget": 0}, "budget"),
    ],
)
def test_compare_rejects_invalid_argument_and_creates_no_directory(
    market_file, output_directory, arguments, expected_message
):
    with pytest.raises(SettingsError, match=expected_message):
        compare(market_file, output_directory, **ONE_RUN | arguments)
    assert not list(output_directory.parent.iterdir())


def test_compare_rejects_other_data_and_other_directory(comparison, finished_run, market_file):
    with pytest.raises(RunError, match=r"of other data.*SIM0001 is missing"):
        compare(get_small_market().query("symbol != 'SIM0001'"), comparison.path, **ONE_RUN)
    assert not (comparison.path / "data.parquet").exists()
    with pytest.raises(RunError, match="must be an empty directory or a comparison"):
        compare(market_file, finished_run.path, **ONE_RUN)


@pytest.mark.parametrize("name", ["runs.csv", "tables.md", "yield-chosen.svg"])
def test_compare_rejects_output_that_links_to_input(market_file, output_directory, tmp_path, name):
    data_path = shutil.copy(market_file, tmp_path / "market.parquet")
    compare(data_path, output_directory, **ONE_RUN)
    (output_directory / name).unlink()
    (output_directory / name).symlink_to(data_path)
    with pytest.raises(SettingsError, match="would overwrite an input"):
        compare(data_path, output_directory, **ONE_RUN)
    assert data_path.read_bytes() == market_file.read_bytes()


def test_compare_replaces_result_files_instead_of_truncating_them(market_file, output_directory):
    compare(market_file, output_directory, **ONE_RUN)
    paths = [path for path in output_directory.glob("*.*") if path.suffix != ".json"]
    original_inodes = [path.stat().st_ino for path in paths]
    compare(market_file, output_directory, **ONE_RUN)
    assert len(paths) == 5
    assert all(p.stat().st_ino != inode for p, inode in zip(paths, original_inodes, strict=True))
