import json
import pickle
import shutil
from random import Random

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.cluster.evaluator_actor import _decode_batch
from goant.cluster.runtime import RayRuntime
from goant.engine.interpreter import Engine
from goant.errors import DataChangedError, DataError, SettingsError
from goant.formula.frequency import is_intraday_formula
from goant.formula.grammar import Grammar
from goant.formula.meaning.interpreter import interpret_formula
from goant.formula.parser import parse
from goant.formula.vocabulary import NONE, Vocabulary
from goant.market.books.fields import MINED_FIELDS
from goant.market.columns import CONTRACT_FIELDS
from goant.market.intraday.simulator import PLANTED_INTRADAY_FORMULAS, simulate_intraday
from goant.market.simulator import simulate_market
from goant.portfolio import python_export
from goant.portfolio.standalone_intraday import join_intraday
from goant.runs.preparation import create_run, resolve_settings
from goant.search.context import EvaluationContext
from goant.search.strategy import PanelSummary
from goant.storage.outputs import check_output_path
from goant.workers.prior import BroadPrior
from tests.intraday.samples import build_bars, compute_values, derive_daily, load_joined
from tests.intraday.test_operators import sample_reduction
from tests.markets import run_goant

[PLANTED] = PLANTED_INTRADAY_FORMULAS.values()
DAILY = simulate_market(symbols=40, days=220, seed=3, signals=())
ALL_BARS = simulate_intraday(DAILY, bars_per_day=8, strength=0.3)
# Shorter and narrower than the daily data, as real intraday history is.
BARS = ALL_BARS[(ALL_BARS["time"] > "2015-03") & (ALL_BARS["symbol"] != "SIM0007")]
LAST_DATE = DAILY["date"].max().date()
SEARCH = {"budget": 60, "threads": 1}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("intraday")
    DAILY.to_parquet(directory / "daily.parquet")
    BARS.to_parquet(directory / "bars.parquet")
    return directory / "daily.parquet", directory / "bars.parquet"


@pytest.fixture(scope="module")
def finished_run(paths):
    return api.mine(paths[0], paths[0].parent / "run", intraday=paths[1], **SEARCH)


@pytest.fixture
def run(finished_run, tmp_path):
    return api.open_run(shutil.copytree(finished_run.path, tmp_path / "run"))


def test_simulated_bars_add_up_to_the_daily_bars():
    derived = derive_daily(ALL_BARS.astype({"symbol": str}))
    columns = ["open", "high", "low", "close", "volume"]
    np.testing.assert_allclose(derived[columns], DAILY[columns], rtol=1e-6)


def test_planted_signal_is_found_only_with_intraday_data(run, paths, tmp_path):
    control = api.mine(
        paths[0], tmp_path / "control", intraday=paths[1], intraday_share=0, **SEARCH
    )
    assert not any("day_" in formula for formula in control.trials["formula"])
    assert 10 < run.trials["formula"].str.contains("day_").sum() < 55
    assert "last_minutes(volume" in run.factors["formula"].iloc[0]
    with_bars, without = (r.holdout().summary()["combined"]["rank_ic"] for r in (run, control))
    assert with_bars > 0.15 > 0.08 > abs(without)


def test_apply_and_exports_give_the_same_score(run, paths):
    table = api.export(run, "parquet").content.set_index(["date", "symbol"])["score"]
    namespace = {"__name__": "factors"}
    exec(api.export(run, "python").content, namespace)
    tables = DAILY.rename(columns=str.title), BARS.rename(columns=str.upper)
    standalone = namespace["compute"](*tables).set_index(["date", "symbol"])["score"]
    pd.testing.assert_index_equal(standalone.index, table.index, exact=False)
    assert np.isclose(standalone, table, atol=0.02, equal_nan=True).mean() > 0.995
    scores = api.apply(run, paths[0], as_of=LAST_DATE).scores.set_index("symbol")["score"]
    np.testing.assert_allclose(scores, table[pd.Timestamp(LAST_DATE)][scores.index], atol=1e-6)


def test_exposures_are_removed_when_most_dates_precede_the_intraday_data():
    settings = {"intraday": BARS[BARS["time"] > "2015-07"], "threads": 1}
    scores = api.evaluate(DAILY, PLANTED, neutralize=["volatility"], **settings)
    assert np.median(scores.context.panel.members.sum(axis=1)) == 0
    assert scores.summary()[0]["rank_ic"] > 0.15


def test_backtest_and_report_start_with_the_intraday_data(run):
    assert api.backtest(run).daily["date"].min() >= BARS["time"].min().normalize()
    assert api.report(run, sheets=2).verdict
    assert str(run.directory.data.development.first) == str(BARS["time"].min().date())


def test_apply_refuses_older_or_longer_bars(run, paths):
    with pytest.raises(DataError, match="intraday data ends on"):
        api.apply(run, paths[0], intraday=BARS[BARS["time"].dt.date < LAST_DATE], as_of=LAST_DATE)
    hourly = BARS[BARS["time"].dt.strftime("%H%M").isin(["1030", "1130", "1400", "1500"])]
    with pytest.raises(DataError, match="bars of 30 minutes, and these have 60"):
        api.apply(run, paths[0], intraday=hourly, as_of=LAST_DATE)


def test_moved_bars_are_accepted_and_a_changed_bar_is_named(run, tmp_path):
    BARS[::-1].to_csv(path := tmp_path / "moved.csv", index=False)
    assert run.holdout(intraday=path).summary()["combined"]["rank_ic"] > 0.15
    changed = BARS.copy()
    changed.loc[changed.index[1000], "volume"] += 1
    symbol, day = changed["symbol"].iloc[1000], changed["time"].iloc[1000].date()
    with pytest.raises(DataChangedError, match=f"intraday data of {symbol} on {day}"):
        api.backtest(run, intraday=changed)


def test_run_of_frames_resumes_after_the_cache_is_lost(finished_run, tmp_path, monkeypatch):
    def interrupt_search(progress):
        if progress.stage == "searching" and progress.done >= 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.mine(DAILY, tmp_path / "run", intraday=BARS, on_progress=interrupt_search, **SEARCH)
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "empty"))
    resumed = api.resume(tmp_path / "run", threads=2)
    assert resumed.summary()["digest"] == finished_run.summary()["digest"]


def test_comparison_of_frames_needs_no_cache(tmp_path, monkeypatch):
    settings = {"methods": "random", "seeds": [1], "budget": 5, "threads": 1, "sealed": True}
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "cache"))
    [name] = api.compare(DAILY, tmp_path / "out", intraday=BARS, **settings).runs["run"]
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "empty"))
    directory = api.open_run(tmp_path / "out" / name).directory
    assert EvaluationContext.from_run(directory).panel.intraday_data.days
    assert [*api.compare(DAILY, tmp_path / "out", intraday=BARS, **settings).runs["run"]] == [name]
    with pytest.raises(SettingsError, match="would overwrite a file of a run"):
        check_output_path(tmp_path / "out" / "intraday.parquet")


@pytest.mark.parametrize("is_derived", [False, True])
def test_library_of_intraday_frame_needs_no_cache(paths, tmp_path, monkeypatch, is_derived):
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "cache"))
    data, settings = (BARS, {}) if is_derived else (paths[0], {"intraday": BARS})
    library = api.Library(tmp_path / "library")
    split = {"holdout_from": "2015-09-01", "adopted_on": "2015-08-31"}
    library.add_formulas(data, PLANTED, threads=1, trust_prices=True, **split, **settings)
    shutil.rmtree(tmp_path / "cache")
    [status] = api.monitor(library, holdout=True, until=LAST_DATE, threads=1).entries
    assert status.rank_ic > 0.15


def test_run_of_one_frame_derives_daily_bars_from_new_data(paths, tmp_path):
    earlier = BARS[BARS["time"] < "2015-10"]
    settings = resolve_settings({"intraday": earlier})
    directory = create_run(earlier, tmp_path / "run", settings)
    assert EvaluationContext.from_run(directory, data=paths[1]).market.last_date == LAST_DATE
    assert [path.name for path in directory.path.glob("*.parquet")] == ["data.parquet"]


def test_intraday_field_that_holds_the_future_stops_a_search(paths, tmp_path):
    closes = DAILY.assign(close=DAILY["close"] * DAILY["adj_factor"]).groupby("symbol")["close"]
    future = DAILY[["date", "symbol"]].assign(
        hint=closes.pct_change(3).groupby(DAILY["symbol"]).shift(-3)
    )
    bars = BARS.assign(date=BARS["time"].dt.normalize()).merge(future).drop(columns="date")
    with pytest.raises(DataError, match="--trust-field hint"):
        api.mine(paths[0], tmp_path / "run", intraday=bars, fields=["hint:none"], **SEARCH)


def test_cluster_worker_needs_no_bars(finished_run, tmp_path):
    evaluator = EvaluationContext.from_run(finished_run.directory).development
    formula = parse(f"ts_mean({PLANTED}, 3)")
    message = RayRuntime(None, evaluator, "run")._encode_batch([formula])
    remote_panel = pickle.loads(pickle.dumps(evaluator.panel))
    object.__setattr__(remote_panel.intraday_data, "directory", tmp_path / "absent")
    [received] = _decode_batch(message, remote_panel)
    values = Engine(remote_panel).values(received)
    np.testing.assert_array_equal(values, evaluator.engine.values(formula))


def test_eval_derives_daily_bars_and_protects_its_input(paths):
    arguments = "--formula", PLANTED, "--json", "--threads", 1
    [score] = json.loads(run_goant("eval", "--intraday", paths[1], *arguments).stdout)
    assert score["rank_ic"] == api.evaluate(paths[1], PLANTED).summary()[0]["rank_ic"] > 0.2
    result = run_goant("eval", paths[0], "--intraday", paths[1], "--values", paths[1], *arguments)
    assert (result.returncode, "input" in result.stderr) == (2, True)


def test_exported_reducers_match_engine(tmp_path):
    rng, bars = Random(0), build_bars(missing_share=0.2)
    daily = derive_daily(bars).assign(industry=lambda table: table["symbol"] < "600003")
    daily["industry"] = daily["industry"].map({True: "Banks", False: "Food"})
    formulas = list(dict.fromkeys(sample_reduction(rng) for _ in range(120)))
    codes = [python_export._format_code(formula, is_intraday=True) for formula in formulas]
    namespace = {"np": np, "pd": pd}
    exec("\n".join(python_export._collect_dependencies("\n".join(codes))), namespace)
    reductions = {
        formula.text: eval(f"lambda data, members: {code}", namespace)
        for formula, code in zip(formulas, codes, strict=True)
    }
    fields = {"close": 1, "volume": -1, "returns": 0}
    with np.errstate(all="ignore"):
        actual = join_intraday(daily, bars, reductions, fields, None, ["industry"], (565, 30))
    market = load_joined(daily, bars, tmp_path, fields=["industry:group"])
    expected = compute_values(market, *reductions)
    actual = actual.set_index(["date", "symbol"]).loc[expected.index, list(reductions)]
    is_close = np.isclose(actual, expected, rtol=1e-3, atol=1e-5, equal_nan=True)
    assert not [text for text, share in zip(reductions, is_close.mean(axis=0)) if share < 0.9]  # noqa: B905


@pytest.mark.parametrize("book_fields", [{}, MINED_FIELDS])
def test_prior_samples_its_share_of_named_intraday_formulas(book_fields):
    names = ("open", "high", "low", "close", "returns", "amount" if book_fields else "volume")
    fields = {name: CONTRACT_FIELDS[name] for name in names} | book_fields
    vocabulary = Vocabulary(fields, (), fields | {"minute": NONE})
    prior, rng = BroadPrior(Grammar(vocabulary), PanelSummary(intraday_share=0.5)), Random(0)
    formulas = list(filter(is_intraday_formula, (prior.sample_formula(rng) for _ in range(900))))
    assert 400 < len(formulas) < 500
    assert {"imbalance", "relative_spread"} & book_fields.keys() <= {
        n for f in formulas for n in f.fields
    }
    meanings = [interpret_formula(formula) for formula in formulas]
    assert all(meaning and meaning.sign for meaning in meanings)
    assert not [meaning.trait.noun for meaning in meanings if "(" in meaning.trait.noun]
    assert len({meaning.trait.theme for meaning in meanings}) >= 5


def test_warm_start_derives_daily_bars_from_its_own_data(paths, tmp_path):
    BARS[BARS["time"] < "2015-10"].to_parquet(old_path := tmp_path / "old.parquet")
    settings = {"budget": 10, "threads": 1, "trust_prices": True}
    earlier = api.mine(old_path, tmp_path / "earlier", intraday=old_path, **settings)
    run = api.mine(paths[1], tmp_path / "run", from_run=earlier, **settings)
    assert run.directory.settings.intraday == (str(paths[1]),)
    assert run.directory.data.development.last > earlier.directory.data.development.last


def test_walk_forward_of_frames_reopens_only_with_the_same_bars(tmp_path):
    settings = {"budget": 10, "threads": 1, "step": "200d", "test_from": "2015-08-03"}
    first, second = (
        api.walk_forward(DAILY, tmp_path / "walk", intraday=BARS, **settings) for _ in range(2)
    )
    assert first.summary()["steps"] == second.summary()["steps"]
    changed = BARS.copy()
    changed.loc[changed.index[1000], "volume"] += 1
    with pytest.raises(DataChangedError, match="intraday data of"):
        api.walk_forward(DAILY, tmp_path / "walk", intraday=changed, **settings)
