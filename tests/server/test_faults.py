"""Recovery from killed and hung processes."""

import socket
from functools import partial

import pytest

from goant.api import open_run
from goant.server.run_worker import MAX_CRASHES
from tests.cluster.nodes import filter_running_processes, find_actor_processes
from tests.server.server import FAULT_INJECTION_COMMAND, MANY_ROUND_SETTINGS, Server, wait_until

pytestmark = pytest.mark.xdist_group("faults")
# It starts no actor besides an evaluator.
SMALL_RUN_SETTINGS = {"budget": 10, "method": "random", "objective": "yield"}


def start_server(data, runs, *arguments, **options):
    arguments = ("--max-running", 1, "--threads", 1, *(arguments or ["--no-dashboard"]))
    return Server(data, runs, *arguments, command=FAULT_INJECTION_COMMAND, **options)


@pytest.fixture
def server_factory(data_directory, tmp_path):
    return partial(start_server, data_directory, tmp_path)


@pytest.fixture(scope="module")
def server(data_directory, tmp_path_factory):
    """For the tests that leave the server running. Its Ray's dashboard times out at the start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_DASHBOARD_STARTUP_TIMEOUT_S", "0")
        runs = tmp_path_factory.mktemp("faults")
        server = start_server(data_directory, runs, "--dashboard-port", 0)
    with server:
        yield server


def wait_for_pause(server, run_id, spent):
    run = server.wait_for_run(run_id, lambda run: run["spent"] >= spent)
    assert (run["status"], run["spent"]) == ("running", spent)


def assert_same_result(run, expected_run):
    expected = ("finished", MANY_ROUND_SETTINGS["budget"], expected_run.digest)
    assert (run["status"], run["spent"], run["digest"]) == expected


def test_run_survives_killed_server_and_killed_ray(server_factory, uninterrupted_run):
    def submit_with_key():
        body = {"data": "market.parquet", **MANY_ROUND_SETTINGS}
        response = server.http.post("/v1/runs", json=body, headers={"Idempotency-Key": "key"})
        return response.json()["id"]

    with server_factory(token="") as server:
        server.pause_searches(20)
        run_id, queued_id = submit_with_key(), server.submit_run(**SMALL_RUN_SETTINGS)
        wait_for_pause(server, run_id, 20)
        descendants, first_token = server.list_descendants(), server.token
        server.process.kill()
        wait_until(lambda: not filter_running_processes(descendants), timeout_seconds=30)
    assert open_run(server.runs / run_id).status == "interrupted"

    server.pause_searches(40)
    with server_factory(token="") as server:
        assert server.token != first_token
        assert submit_with_key() == run_id
        wait_for_pause(server, run_id, 40)
        [gcs_server] = [
            child for child in server.list_descendants() if child.name() == "gcs_server"
        ]
        gcs_server.kill()
        wait_until(lambda: "Starting another" in server.log)
        server.unpause_searches()
        assert_same_result(server.wait_for_end(run_id), uninterrupted_run)
        assert server.wait_for_end(queued_id)["status"] == "finished"

        server.pause_searches(20)
        paused_id = server.submit_run(**MANY_ROUND_SETTINGS)
        wait_for_pause(server, paused_id, 20)
        descendants = server.list_descendants()
        with server.create_client(server.token).stream("GET", f"/v1/runs/{paused_id}/events"):
            assert server.stop() == 0
        assert not filter_running_processes(descendants)
        assert open_run(server.runs / paused_id).status == "interrupted"
        assert "Traceback" not in server.log


def test_server_responds_and_stops_while_dashboard_hangs(server_factory, monkeypatch):
    monkeypatch.setenv("GOANT_TEST_HANG_DASHBOARD", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with server_factory("--port", port, url=f"http://127.0.0.1:{port}") as server:
        assert server.http.get("/readyz").status_code == 503
        assert server.http.get("/v1/server").json()["ray_dashboard"] is None
        assert server.http.get("/metrics").is_success
        assert server.http.post("/v1/audits", json={"data": "market.parquet"}).is_success
        assert server.get_run(server.submit_run())["status"] == "queued"
        assert server.stop() == 0


def test_ray_starts_without_dashboard_that_times_out(server):
    assert server.http.get("/v1/server").json()["ray_dashboard"] is None
    assert server.wait_for_end(server.submit_run(**SMALL_RUN_SETTINGS))["status"] == "finished"


def test_run_stays_running_while_killed_process_is_replaced(server, uninterrupted_run):
    server.pause_searches(20)
    run_id = server.submit_run(**MANY_ROUND_SETTINGS)
    wait_for_pause(server, run_id, 20)
    children = server.process.children()
    [run_process] = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
    run_process.kill()
    server.pause_searches(40)

    def has_resumed(run):
        assert run["status"] == open_run(server.runs / run_id).status == "running"
        return run["spent"] == 40

    wait_until(lambda: has_resumed(server.get_run(run_id)), max_interval_seconds=0.1)
    server.unpause_searches()
    assert_same_result(server.wait_for_end(run_id), uninterrupted_run)
    wait_until(lambda: find_actor_processes("Evaluator", server.process))
    assert server.http.get("/readyz").status_code == 200


def test_run_fails_at_crash_limit_and_can_be_resumed(server):
    crash_file = server.runs / ".crash"
    crash_file.touch()
    run = server.wait_for_end(server.submit_run(**SMALL_RUN_SETTINGS))
    assert run["status"] == "failed"
    assert f"died {MAX_CRASHES} times (Killed)" in run["error"]
    assert len(crash_file.read_text().splitlines()) == MAX_CRASHES
    crash_file.unlink()
    server.http.post(f"/v1/runs/{run['id']}/resume").raise_for_status()
    assert server.wait_for_end(run["id"])["status"] == "finished"
