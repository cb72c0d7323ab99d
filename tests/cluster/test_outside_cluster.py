"""A real `goant serve` and the Python API on an outside cluster, which all tests share."""

import shutil

import httpx
import numpy as np
import psutil
import pytest

from goant import api
from goant.cluster import job_worker, staging
from goant.cluster.backend import open_ray_backend
from goant.cluster.connection import connect
from goant.cluster.embedded import EmbeddedRay
from goant.cluster.ray_internals import apply_offline_environment
from goant.engine.intraday.reductions import ReductionCache
from goant.formula.parser import parse
from goant.market.intraday.simulator import simulate_intraday
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market
from goant.runs.execution import CancelledError
from goant.runs.jobs import planning
from goant.runs.sharding.intraday import IntradayShardSet
from tests.cluster.nodes import find_actor_processes, start_worker_node
from tests.queen.servers import build_plan_response, serve_model
from tests.server.server import Server, wait_until

pytestmark = pytest.mark.xdist_group("ray")

STEPS = {"holdout_from": "2015-12-01", "test_from": "2015-08-01", "step": "2m", "budget": 60}


@pytest.fixture(scope="module")
def cluster():
    """An operator's cluster, with its token in the environment of this process and its children."""
    with (
        EmbeddedRay(2, dashboard_port=0) as cluster,
        apply_offline_environment(cluster.driver_environment),
    ):
        yield cluster


@pytest.fixture(scope="module")
def model_server():
    with serve_model(lambda number, body: build_plan_response("C")) as server:
        yield server


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "market.parquet"
    simulate_market(symbols=32, days=280, seed=4, strength=0.12).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def server(cluster, model_server, data_path, tmp_path_factory):
    arguments = ("--ray", cluster.address, "--queen", model_server.url, "--max-running", 1)
    with Server(data_path.parent, tmp_path_factory.mktemp("runs"), *arguments) as server:
        yield server


@pytest.fixture(scope="module")
def local_run(data_path, tmp_path_factory):
    return api.mine(data_path, tmp_path_factory.mktemp("local") / "run", budget=30, threads=1)


@pytest.fixture(scope="module")
def run_id(server):
    return server.wait_for_end(server.submit_run(budget=30, queen="ucb"))["id"]


@pytest.fixture
def hidden_files(monkeypatch):
    """The nodes find that their file at an input's path is another one, so they need a copy."""
    monkeypatch.setattr(
        staging.FileVersion,
        "from_path",
        lambda path: staging.FileVersion(path, path.stat().st_size, 0),
    )


def query_dashboard(cluster, route, parameters=None):
    url, headers = (
        f"{cluster.dashboard_url}/api/v0/{route}",
        {"Authorization": f"Bearer {cluster.token}"},
    )
    return httpx.get(url, params=parameters, headers=headers, timeout=60, trust_env=False)


def list_actors(cluster, class_name):
    """Include the actors that have exited."""
    actors = query_dashboard(cluster, "actors").json()["data"]["result"]["result"]
    return [actor for actor in actors if actor["class_name"] == class_name]


def test_server_evaluates_on_the_outside_cluster(server, run_id, local_run):
    assert server.http.get("/v1/server").json()["ray"] == "cluster"
    assert server.http.get("/readyz").status_code == 200
    assert server.get_run(run_id)["digest"] == local_run.digest
    assert find_actor_processes("Evaluator", psutil.Process())
    assert not [p for p in server.list_descendants() if p.name() in ("raylet", "gcs_server")]


def test_dashboard_link_leads_to_the_log_of_the_run(server, cluster, run_id):
    url = server.http.get("/v1/server").json()["ray_dashboard"]
    assert url == cluster.dashboard_url == server.find_log_value("Ray dashboard:")
    assert "Ray Dashboard" in httpx.get(url, trust_env=False).text
    assert cluster.token not in server.log
    queries = [{"actor_id": actor["actor_id"]} for actor in list_actors(cluster, "Evaluator")]
    wait_until(
        lambda: any(run_id in query_dashboard(cluster, "logs/file", q).text for q in queries)
    )


def test_model_allocator_decides_and_its_url_stays_private(server, model_server, local_run):
    run = server.wait_for_end(server.submit_run(budget=30))
    assert (run["status"], run["settings"]["queen"]) == ("finished", "model")
    assert run["queen"]["decisions"] == len(model_server.requests) > 0
    assert run["queen"]["fallbacks"] == 0
    assert run["digest"] != local_run.digest
    for route in ("/v1/server", "/v1/runs", f"/v1/runs/{run['id']}"):
        assert model_server.url not in server.http.get(route).raise_for_status().text


def test_server_spreads_permutation_repeats(server, cluster, run_id, local_run):
    response = server.http.post(f"/v1/runs/{run_id}/luck", json={"repeats": 8}).raise_for_status()
    assert response.json()["shuffled_scores"][:2] == [
        *api.luck(local_run, repeats=2, threads=1).shuffled_scores
    ]
    assert len(list_actors(cluster, "JobWorker")) == 2


def test_steps_on_copied_files_survive_a_lost_worker_and_a_cancellation(
    cluster, data_path, tmp_path, monkeypatch, hidden_files
):
    expected = api.walk_forward(data_path, tmp_path / "local", threads=1, **STEPS)
    monkeypatch.setattr(planning, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(job_worker, "_PROGRESS_INTERVAL_SECONDS", 0.005)
    killed_processes = []

    def kill_worker(progress):
        if progress.step and not killed_processes:
            killed_processes.append(find_actor_processes("JobWorker", psutil.Process())[0])
            killed_processes[0].kill()

    def cancel_run(progress):
        if progress.step:
            raise CancelledError

    with connect(cluster.address):
        path = tmp_path / "spread"
        run = api.walk_forward(
            data_path, path, ray=cluster.address, on_progress=cancel_run, **STEPS
        )
        assert run.status == "cancelled"
        assert run.summary()["spent"] > 0
        api.resume(path, ray=cluster.address, on_progress=kill_worker)
    assert killed_processes
    assert run.result == expected.result
    assert run.scores.equals(expected.scores)
    assert run.get_step(2).digest == expected.get_step(2).digest
    [copy] = staging.get_staging_directory().glob("**/market.parquet")
    assert copy.read_bytes() == data_path.read_bytes()


def test_server_shards_data_that_exceeds_a_node(server, cluster, local_run, tmp_path):
    """The second node is too small for the whole panel, so the run is sharded."""
    expected = api.open_run(shutil.copytree(local_run.path, tmp_path / "copy")).holdout().summary()
    with start_worker_node(cluster.address, 1, planning.PROCESS_BYTES + 2_000_000):
        run = server.wait_for_end(server.submit_run(budget=30, queen="ucb"))
        assert (run["status"], run["digest"]) == ("finished", local_run.digest)
        holdout = server.http.post(f"/v1/runs/{run['id']}/holdout").raise_for_status().json()
    assert (holdout["combined"], holdout["factors"]) == (expected["combined"], expected["factors"])
    assert len(list_actors(cluster, "Shard")) >= 2


def test_intraday_shard_reads_its_own_copy_of_the_days(cluster, tmp_path, hidden_files):
    daily = simulate_market(symbols=8, days=40)
    simulate_intraday(daily, bars_per_day=8).to_parquet(path := tmp_path / "bars.parquet")
    data = load_market(daily, DataSettings(intraday=path)).development().intraday_data
    reduction = parse("day_std(returns)")
    with open_ray_backend(cluster.address, "intraday") as backend:
        [grid] = IntradayShardSet(backend, data).compute_reductions([reduction])
    np.testing.assert_array_equal(grid, ReductionCache(data).get_grid(reduction)[:-1])
    [copy] = staging.get_staging_directory().glob(f"**/{data.directory.name}")
    assert len(list(copy.iterdir())) == len(data.days)
