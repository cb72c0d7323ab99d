"""Tests on real Ray. They share one embedded cluster, which is offline by construction."""

import json
import os
import time

import psutil
import pytest
import ray

from goant.api import mine, open_run
from goant.cluster.connection import connect
from goant.cluster.proxy import LazyList
from goant.cluster.runtime import RayRuntime
from goant.errors import FormulaError, SettingsError
from goant.formula.parser import parse
from goant.runs.execution import execute_run
from goant.runs.preparation import create_run, resolve_settings
from goant.search.context import EvaluationContext
from goant.search.hosting import deferred, one_way
from tests.cluster.nodes import find_actor_processes, kill_process_tree, start_worker_node
from tests.markets import get_small_context, run_goant

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    home = os.environ.get("HOME")
    initial_children = set(psutil.Process().children(recursive=True))
    with connect("local", cpus=2) as cluster:
        assert os.environ.get("HOME") == home
        cluster.pool.start_evaluators(2)
        yield cluster
    assert not ray.is_initialized()
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ
    assert set(psutil.Process().children(recursive=True)) <= initial_children


def wait_for_evaluators(cluster, count):
    deadline = time.monotonic() + 120
    while len(cluster.pool.wait_for_evaluators(count)) < count:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def mine_on_cluster(cluster, market_file, out, budget, evaluator_count, on_progress=None):
    directory = create_run(market_file, out, resolve_settings({"budget": budget}))
    execute_run(
        directory,
        EvaluationContext.from_run(directory),
        create_runtime=lambda e, _: RayRuntime(
            cluster, e, out.name, max_evaluators=evaluator_count
        ),
        on_progress=on_progress,
    )
    return open_run(out)


def assert_same_run(run, expected):
    actual_summary, expected_summary = run.summary(), expected.summary()
    assert (actual_summary["status"], actual_summary["spent"]) == (
        "finished",
        expected_summary["budget"],
    )
    for key in ("digest", "trials", "factors", "yield"):
        assert actual_summary[key] == expected_summary[key]
    assert run.cells.equals(expected.cells)


def create_midpoint_callback(inject_fault):
    """Return a progress callback that injects a fault once, and a list for its result."""
    fault_results = []

    def handle_progress(progress):
        if (
            progress.stage == "searching"
            and progress.done >= progress.total / 2
            and not fault_results
        ):
            fault_results.append(inject_fault())

    return handle_progress, fault_results


def test_one_evaluator_matches_local_run(cluster, market_file, finished_run, tmp_path):
    run = mine(market_file, tmp_path / "run", budget=120, ray="local", threads=1)
    assert_same_run(run, finished_run)


def test_several_evaluators_match_local_run(cluster, market_file, finished_run, tmp_path):
    wait_for_evaluators(cluster, 2)
    assert_same_run(mine_on_cluster(cluster, market_file, tmp_path / "run", 120, 2), finished_run)


def test_actors_are_named_and_reused_across_runs(cluster, market_file, tmp_path):
    def list_actor_names():
        return {actor["name"] for actor in ray.util.list_named_actors(all_namespaces=True)}

    mine_on_cluster(cluster, market_file, tmp_path / "first", 20, 2)
    first_names = list_actor_names()
    mine_on_cluster(cluster, market_file, tmp_path / "second", 20, 2)
    assert list_actor_names() == first_names
    roles = {name.rpartition("-")[0] for name in first_names}
    assert roles >= {"evaluator", "explorer", "exploiter", "connector", "mental-map"}


def test_reused_evaluator_applies_new_settings(cluster, market_file, finished_run, tmp_path):
    settings = {"budget": 40, "horizon": 2, "method": "random"}
    run = mine(market_file, tmp_path / "ray", ray="local", **settings)
    assert_same_run(run, mine(market_file, tmp_path / "local", **settings))


@pytest.mark.parametrize("class_name", ["Evaluator", "Explorer", "MentalMap"])
def test_killed_actor_does_not_change_result(
    cluster, class_name, market_file, finished_run, tmp_path
):
    def kill_actors():
        processes = find_actor_processes(class_name, psutil.Process())
        for process in processes:
            process.kill()
        return len(processes)

    on_progress, fault_results = create_midpoint_callback(kill_actors)
    run = mine_on_cluster(cluster, market_file, tmp_path / "run", 120, 2, on_progress)
    assert fault_results[0] >= 1
    assert_same_run(run, finished_run)


def test_evaluate_reraises_user_error_unwrapped(cluster):
    runtime = RayRuntime(cluster, get_small_context().development, "error", max_evaluators=1)
    with pytest.raises(FormulaError, match=r"^The data has no field 'nothing'"):
        runtime.evaluate([parse("rank(nothing)")])


def test_run_uses_second_node_and_survives_its_loss(cluster, market_file, finished_run, tmp_path):
    address = ray.get_runtime_context().gcs_address
    with start_worker_node(address, cpus=1) as node:
        wait_for_evaluators(cluster, 3)
        [remote_process] = find_actor_processes("Evaluator", node)
        initial_cpu_seconds = sum(remote_process.cpu_times()[:2])
        assert_same_run(
            mine_on_cluster(cluster, market_file, tmp_path / "two", 120, 3), finished_run
        )
        assert sum(remote_process.cpu_times()[:2]) > initial_cpu_seconds

        on_progress, fault_results = create_midpoint_callback(lambda: kill_process_tree(node))
        run = mine_on_cluster(cluster, market_file, tmp_path / "lost", 120, 3, on_progress)
    assert fault_results
    assert_same_run(run, finished_run)


def test_mine_command_joins_cluster_by_address(cluster, market_file, finished_run, tmp_path):
    """This process's evaluators hold every CPU, so the command must share them."""
    address = ray.get_runtime_context().gcs_address
    arguments = ("--out", tmp_path / "run", "--budget", 120, "--ray", address, "--json")
    result = run_goant("mine", market_file, *arguments)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["digest"] == finished_run.digest


def test_proxy_reraises_user_error_unwrapped(cluster):
    class FailingComponent:
        def raise_error(self) -> int:
            raise SettingsError("No.")

    runtime = RayRuntime(cluster, get_small_context().development, "error")
    with pytest.raises(SettingsError, match=r"^No\.$"):
        runtime.host("explorer", FailingComponent).raise_error()
    runtime.close()


def test_proxy_preserves_order_and_arguments_of_batched_calls(cluster):
    class Buffer:
        def __init__(self):
            self.items = []

        @one_way
        def add_items(self, items):
            self.items += items

        @deferred
        def get_items(self):
            return self.items

    runtime = RayRuntime(cluster, get_small_context().development, "order")
    buffer, items = runtime.host("explorer", Buffer), [1]
    buffer.add_items(items)
    first_result = buffer.get_items()
    items.append(2)
    buffer.add_items(items)
    assert isinstance(first_result, LazyList)
    assert (buffer.get_items(), first_result) == ([1, 1, 2], [1])
    runtime.close()
