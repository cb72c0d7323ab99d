"""A sharded panel gives the results of a whole one. The nodes are objects in this process."""

import pickle
from contextlib import nullcontext
from random import Random

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import DataChangedError, DataError
from goant.formula.parser import parse
from goant.market.intraday import chunks
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from goant.runs.jobs.backends import Backend, Node, WorkerLostError
from goant.runs.jobs.planning import PROCESS_BYTES
from goant.runs.preparation import resolve_settings
from goant.runs.sharding import context as sharded_context
from goant.runs.sharding import partitions, planning, training
from goant.search.context import EvaluationContext
from goant.search.strategy import create_grammar

FORMULAS = [
    "ts_std(ts_delay(returns, 7), 13) / ts_mean(volume, 30)",
    "where(returns, ts_delay(ts_ema(close, 9), 11), ts_backfill(turnover, 17)) / close",
    "group_rank(ts_corr(close, volume, 10), industry)",
    "-ts_skew(ts_zscore(close, 70), 45)",  # It needs more than the initial warm-up.
    "close - close",
]


class FakeHost:
    def __init__(self, backend, factory):
        self.backend, self.object = backend, factory()

    def submit(self, method, *args):
        self.backend.call_count += 1
        if self.backend.call_count == self.backend.fatal_call:
            self.backend.nodes.pop()
            self.close()
        if self.object is None:
            raise WorkerLostError
        result = getattr(self.object, method)(*pickle.loads(pickle.dumps(args)))
        return lambda: result

    def copy_files(self, directory, names):
        copy = self.backend.directory / f"node-{id(self)}"
        copy.mkdir()
        for name in names:
            (directory / name).copy(copy / name)
        return copy

    def close(self):
        self.object = None


class FakeCluster(Backend):
    """Its last node dies on the call number `fatal_call`."""

    is_embedded = False

    def __init__(self, *node_bytes, fatal_call=0, directory=None):
        self.nodes = [Node(str(i), 1, PROCESS_BYTES + size) for i, size in enumerate(node_bytes)]
        self.hosts, self.call_count = [], 0
        self.fatal_call, self.directory = fatal_call, directory

    def list_nodes(self, threads=None):
        return list(self.nodes)

    def host_object(self, node, factory, threads, memory_bytes):
        assert memory_bytes <= node.memory_bytes
        self.hosts.append(FakeHost(self, factory))
        return self.hosts[-1]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 50_000)
    monkeypatch.setattr(partitions, "GROUP_VALUES", 50_000)
    monkeypatch.setattr(planning, "INITIAL_WARM_UP_BARS", 70)
    monkeypatch.setattr(planning, "CACHE_BYTES", 0)


@pytest.fixture(scope="module")
def bars():
    """It has a long suspension, a delisting, locked bars and a universe that starts late."""
    table = simulate_market(symbols=50, days=400, seed=2, strength=0.1)
    day, number = (pd.factorize(table[name], sort=True)[0] for name in ("date", "symbol"))
    is_locked = (day + 3 * number) % 41 == 0
    table.loc[is_locked, ["open", "high", "low"]] = table.loc[is_locked, ["close"] * 3].to_numpy()
    table["industry"] = np.array([*"dbca"])[number % 4]
    table["in_index"] = ((number + day // 90) % 7 > 0) & (day > 20)
    is_missing = ((number == 3) & (day > 90) & (day < 260)) | ((number == 9) & (day > 140))
    return table[~is_missing & ~((number == 11) & (day < 330))]


@pytest.fixture(scope="module")
def data_path(bars, tmp_path_factory):
    bars.to_parquet(path := tmp_path_factory.mktemp("data") / "bars.parquet", row_group_size=2000)
    return path


def create_contexts(path, backend, **settings):
    """Return an ordinary context, and a sharded one."""
    settings = resolve_settings({"universe": "in_index", "budget": 10} | settings)
    sharded = sharded_context.ShardedContext(EvaluationContext(path, settings), backend)
    return EvaluationContext(path, settings, threads=1), sharded


def assert_same_evaluations(evaluator, expected_evaluator, formulas):
    for formula in formulas:
        actual, expected = (
            e.evaluate(formula, orient=True) for e in (evaluator, expected_evaluator)
        )
        for name in ("formula", "metrics", "descriptor", "rejected_by", "failed_gates"):
            assert getattr(actual, name) == getattr(expected, name), formula
        np.testing.assert_array_equal(actual.daily_ic, expected.daily_ic)
        np.testing.assert_array_equal(actual.sketch, expected.sketch)


def use_cluster(monkeypatch, backend):
    for module in ("mining", "run"):
        monkeypatch.setattr(f"goant.api.{module}.open_backend", lambda *_: nullcontext(backend))


@pytest.mark.parametrize(
    ("node_count", "settings"),
    [
        (1, {}),
        (2, {"market": "cn", "neutralize": ["industry", "volatility"]}),
        (4, {"market": "us", "horizon": 12, "entry_lag": 2}),
        (3, {"label": "lead(close, 3) / close"}),
    ],
)
def test_evaluations_have_the_bits_of_the_whole_panel(data_path, node_count, settings):
    backend = FakeCluster(*range(10**9, 10**9 + node_count))
    whole, sharded = create_contexts(data_path, backend, **settings)
    assert len(sharded.market.groups) == 3
    assert sharded.panel.content_hash == whole.panel.content_hash
    assert sharded.fingerprint == whole.fingerprint
    grammar, rng = create_grammar(whole.panel.vocabulary, whole.settings), Random(node_count)
    formulas = [*map(parse, FORMULAS), *(grammar.sample(rng) for _ in range(25))]
    assert_same_evaluations(sharded.development, whole.development, formulas[:1])
    assert len(backend.hosts) >= min(node_count, 3)
    assert_same_evaluations(sharded.development, whole.development, formulas)
    assert_same_evaluations(sharded.holdout, whole.holdout, formulas[:5])
    shuffled = (context.create_shuffled_evaluator(7) for context in (sharded, whole))
    assert_same_evaluations(*shuffled, formulas[:2])


def test_panel_of_intraday_bars_is_divided_between_days(tmp_path):
    daily = simulate_market(symbols=32, days=40, seed=1)
    simulate_intraday(daily, bars_per_day=24).to_csv(path := tmp_path / "bars.csv", index=False)
    backend = FakeCluster(10**9, 2 * 10**9, 10**9)
    whole, sharded = create_contexts(path, backend, universe="all", market="cn")
    assert_same_evaluations(sharded.development, whole.development, map(parse, FORMULAS[::3]))
    assert len(backend.hosts) >= 3


@pytest.mark.parametrize("objective", ["model", "yield"])
def test_run_and_holdout_equal_ordinary_ones_after_losing_a_node(
    data_path, tmp_path, monkeypatch, objective
):
    settings = {"universe": "in_index", "budget": 40, "objective": objective, "threads": 1}
    monkeypatch.setattr("goant.models.trends._MIN_PERIODS", 20)
    expected = api.mine(data_path, tmp_path / "whole", **settings)
    expected_holdout = expected.holdout().record
    backend = FakeCluster(10**9, 10**9, 10**6, 10**9, fatal_call=90)
    use_cluster(monkeypatch, backend)
    run = api.mine(data_path, tmp_path / "sharded", ray="cluster", **settings)
    assert len(backend.nodes) == 3
    assert run.trials.equals(expected.trials)
    assert api.combine(run) == api.combine(expected)
    assert run.holdout(ray="cluster").record == expected_holdout


def test_model_of_sampled_dates_does_not_depend_on_shard_count(data_path, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MAX_TRAINING_CELLS", 5000)
    monkeypatch.setattr(training, "_MIN_TRAINING_ROWS", 1)
    runs = []
    for node_count in (1, 3):
        use_cluster(monkeypatch, FakeCluster(*[10**9] * node_count, 10**6))
        path = tmp_path / str(node_count)
        runs.append(api.mine(data_path, path, ray="cluster", universe="in_index", budget=30))
    assert api.combine(runs[0]) == api.combine(runs[1])
    assert runs[0].holdout(ray="cluster").combined.rank_ic > 0.03
    pd.read_parquet(data_path).query("symbol != 'SIM0001'").to_parquet(tmp_path / "other.parquet")
    with pytest.raises(DataChangedError):
        runs[0].holdout(ray="cluster", data=tmp_path / "other.parquet")


def test_data_that_fits_every_node_is_not_sharded(data_path):
    context = EvaluationContext(data_path, resolve_settings({}))
    assert sharded_context.select_context(context, FakeCluster(10**9, 10**9)) is context


def test_data_that_exceeds_the_cluster_is_refused_with_estimate(data_path, tmp_path, monkeypatch):
    use_cluster(monkeypatch, backend := FakeCluster(10**6, 10**6))
    with pytest.raises(DataError, match=r"on 2 Ray nodes needs about 0\.4 GB of memory on each"):
        api.mine(data_path, tmp_path / "run", ray="cluster", universe="all")
    assert not backend.hosts
    assert not (tmp_path / "run").exists()


def test_audit_of_any_group_blocks_the_search(bars, tmp_path, monkeypatch):
    conflict = bars[bars["symbol"] == "SIM0020"][:1].assign(close=1.0)
    pd.concat([bars, conflict]).to_parquet(tmp_path / "bars.parquet")
    use_cluster(monkeypatch, FakeCluster(10**9, 10**6))
    with pytest.raises(DataError, match=r"Conflicting duplicates.*SIM0020"):
        api.mine(tmp_path / "bars.parquet", tmp_path / "run", ray="cluster", universe="all")


def test_intraday_reducers_are_computed_by_the_nodes_that_hold_their_days(tmp_path, monkeypatch):
    daily = simulate_market(symbols=20, days=140, seed=3)
    simulate_intraday(daily, bars_per_day=8).to_parquet(path := tmp_path / "bars.parquet")
    backend = FakeCluster(10**9, 2 * 10**9, 10**9, fatal_call=8, directory=tmp_path)
    whole, context = (
        EvaluationContext(daily, resolve_settings({"intraday": path})) for _ in range(2)
    )
    assert sharded_context.select_context(context, backend) is context
    monkeypatch.setattr(sharded_context, "get_available_bytes", lambda: 1000)
    sharded = sharded_context.select_context(context, backend)
    texts = ["day_std(returns)", "ts_mean(day_corr(close, volume), 5)", "day_sum(rank(volume))"]
    assert_same_evaluations(sharded.development, whole.development, map(parse, texts))
    day_counts = [len(host.object._cache._data.days) for host in backend.hosts if host.object]
    assert (sum(day_counts), len(day_counts)) == (105, 2)
    assert day_counts[0] < day_counts[1]
