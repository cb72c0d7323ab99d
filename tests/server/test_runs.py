"""The run lifecycle, over real HTTP and on real Ray."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from goant.api import evaluate
from goant.storage.atomic import TEMPORARY_PREFIX
from tests.page.browser import create_monitored_page, launch_browser, sign_in
from tests.server.server import MANY_ROUND_SETTINGS, wait_until

pytestmark = pytest.mark.xdist_group("service")
LONG_RUN_SETTINGS = {"budget": 50_000, "round_width": 2, "method": "random"}


def test_rest_run_matches_local_run(server, finished_id, finished_run):
    run, expected = server.get_run(finished_id), finished_run.summary()
    for key in ("status", "spent", "digest", "yield", "quality_floor", "factors", "queen"):
        assert run[key] == expected[key]
    assert "trials" not in run
    assert (run["name"], run["datasets"]) == ("<b>第一</b> =1+1", ["market.parquet"])
    assert server.http.get(f"/v1/runs/{finished_id}/factors").json() == expected["factors"]


def test_list_trials_paginates(server, finished_id, finished_run):
    pages = [
        server.http.get(
            f"/v1/runs/{finished_id}/trials", params={"offset": offset, "limit": 50}
        ).json()
        for offset in (0, 50, 100, 150)
    ]
    assert [trial for page in pages for trial in page["items"]] == finished_run.summary()["trials"]
    assert {page["total"] for page in pages} == {120}


def test_get_map_returns_elite_formula_of_each_cell(server, finished_id, finished_run):
    cells = server.http.get(f"/v1/runs/{finished_id}/map").json()["cells"]
    formulas = finished_run.trials.set_index("number")["formula"]
    assert [cell["formula"] for cell in cells] == list(formulas[finished_run.cells["elite"]])


def test_events_stream_progress_then_end(server):
    run_id = server.submit_run(budget=200, seed=5)
    with server.http.stream("GET", f"/v1/runs/{run_id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        lines = list(stream.iter_lines())
    names = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    states = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    assert (set(names[:-1]), names[-1]) == ({"progress"}, "end")
    assert [state["spent"] for state in states] == sorted(state["spent"] for state in states)
    assert (states[-1]["status"], states[-1]["spent"]) == ("finished", 200)


def test_scheduler_runs_concurrently_and_rejects_full_queue(server):
    run_ids = [server.submit_run(**LONG_RUN_SETTINGS, seed=seed) for seed in range(5)]
    try:
        rejected_response = server.http.post("/v1/runs", json={"data": "market.parquet"})
        assert (rejected_response.status_code, "Retry-After" in rejected_response.headers) == (
            429,
            True,
        )
        for run_id in run_ids[:2]:
            server.wait_for_run(run_id, lambda run: run["spent"])
        assert [server.get_run(run_id)["status"] for run_id in run_ids] == ["running"] * 2 + [
            "queued"
        ] * 3
        queued = server.http.get("/v1/runs", params={"status": "queued", "limit": 2}).json()
        assert ([run["id"] for run in queued["items"]], queued["total"]) == (run_ids[:2:-1], 3)
    finally:
        for run_id in reversed(run_ids):
            server.http.post(f"/v1/runs/{run_id}/cancel")
    assert {server.wait_for_end(run_id)["status"] for run_id in run_ids} == {"cancelled"}
    assert server.get_run(run_ids[-1])["spent"] == 0


def test_idempotency_key_creates_one_run(server):
    def post_run(budget):
        body = {"data": "market.parquet", "budget": budget}
        return server.http.post("/v1/runs", json=body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        [run_id] = {response.json()["id"] for response in pool.map(post_run, [10] * 8)}
    assert (post_run(11).status_code, post_run(11).json()["field"]) == (409, "Idempotency-Key")
    server.wait_for_end(run_id)
    assert server.http.delete(f"/v1/runs/{run_id}").status_code == 204
    assert server.http.get(f"/v1/runs/{run_id}").status_code == 404
    assert not [path for path in server.runs.iterdir() if path.name.startswith(TEMPORARY_PREFIX)]
    assert server.wait_for_end(post_run(11).json()["id"])["spent"] == 11


def test_data_error_fails_run_with_cause(server):
    run = server.wait_for_end(server.submit_run(universe="no_such_column"))
    assert run["status"] == "failed"
    assert "no_such_column" in run["error"]


def test_get_holdout_returns_404_until_opened(server):
    run_id = server.submit_run(budget=60)
    server.wait_for_end(run_id)
    route = f"/v1/runs/{run_id}/holdout"
    assert server.http.get(route).status_code == 404
    holdout = server.http.post(route).raise_for_status().json()
    assert [factor["formula"] for factor in holdout["factors"]] == [
        factor["formula"] for factor in server.get_run(run_id)["factors"]
    ]
    assert server.http.get(route).json() == holdout
    assert server.get_run(run_id)["holdout_openings"] == 1


def test_evaluation_matches_local_scores(server, market_file):
    formulas = ["reversal: -ts_pct(close, 5)", "rank(volume)"]
    body = {"data": "alias.parquet", "formulas": formulas, "horizon": 3}
    scores = server.http.post("/v1/evaluations", json=body).raise_for_status().json()
    assert scores == evaluate(market_file, formulas, horizon=3).summary()


def test_uploaded_dataset_is_listed_audited_and_mined(server, market_file):
    files = {"file": ("行情.parquet", market_file.read_bytes())}
    assert server.http.post("/v1/datasets", files=files).status_code == 201
    assert server.http.post("/v1/datasets", files=files).status_code == 409
    names = {dataset["name"] for dataset in server.http.get("/v1/datasets").json()}
    assert {"行情.parquet", "market.parquet", "alias.parquet"} <= names
    assert not {"external.parquet", "linked", "linked/part.parquet"} & names
    assert (
        server.wait_for_end(server.submit_run(data="行情.parquet", budget=10))["status"]
        == "finished"
    )
    audit = server.http.post("/v1/audits", json={"data": "行情.parquet"}).raise_for_status().json()
    assert (audit["symbols"], audit["dates"]) == (60, 480)


def test_metrics_match_run_detail(server):
    run = server.wait_for_end(server.submit_run(budget=40))
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    run_samples = {
        (sample.name, sample.labels.get("island")): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("run") == run["id"]
    }
    assert run_samples["goant_evaluations_total", None] == 40
    assert run_samples["goant_yield", None] == run["yield"]
    assert run_samples["goant_coverage", None] == run["coverage"]
    assert run_samples["goant_queen_fallbacks_total", None] == 0
    assert {island: count for (_, island), count in run_samples.items() if island} == run[
        "allocation"
    ]


def test_all_processes_listen_only_on_loopback(server, finished_id):
    addresses = {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in (server.process, *server.list_descendants())
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1"}


def test_cancelled_run_resumes_to_same_digest(server, uninterrupted_run):
    server.pause_searches(20)
    try:
        run_id = server.submit_run(**MANY_ROUND_SETTINGS)
        server.wait_for_run(run_id, lambda run: run["spent"] >= 20)
        assert server.http.delete(f"/v1/runs/{run_id}").status_code == 409
        assert server.http.post(f"/v1/runs/{run_id}/cancel").status_code == 202
        run = server.wait_for_end(run_id)
    finally:
        server.unpause_searches()
    assert (run["status"], run["spent"]) == ("cancelled", 20)
    assert server.http.post(f"/v1/runs/{run_id}/holdout").status_code == 409
    assert server.http.post(f"/v1/runs/{run_id}/resume").status_code == 202
    assert server.wait_for_end(run_id)["digest"] == uninterrupted_run.digest
    for action in ("cancel", "resume"):
        assert server.http.post(f"/v1/runs/{run_id}/{action}").status_code == 409


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_page_links_to_ray_dashboard(server):
    pytest.importorskip("playwright")
    with launch_browser("chromium") as browser:
        sign_in(page := create_monitored_page(browser), server)
        with page.context.expect_page() as new_tab:
            page.get_by_role("link", name="Ray dashboard").click()
        new_tab.value.wait_for_load_state("domcontentloaded")
        assert new_tab.value.title().endswith("Ray Dashboard")
        assert page.errors == []


def test_run_can_be_fetched_without_factors(server, finished_id):
    run = server.get_run(finished_id)
    assert run["factors"]
    assert server.http.get(f"/v1/runs/{finished_id}?factors=false").json() == run | {"factors": []}


def test_ray_dashboard_shows_named_actors_and_their_logs(server, finished_id):
    url = server.http.get("/v1/server").json()["ray_dashboard"]
    assert url == server.find_log_value("Ray dashboard:")
    assert httpx.get(f"{url}/api/v0/actors", trust_env=False).status_code == 401
    run_id = server.wait_for_end(server.submit_run(budget=20))["id"]
    headers = {"Authorization": f"Bearer {server.find_log_value('sign in with')}"}
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as dashboard:

        def list_live_actors(class_name):
            actors = dashboard.get("/api/v0/actors").json()["data"]["result"]["result"]
            return [
                actor
                for actor in actors
                if (actor["class_name"], actor["state"]) == (class_name, "ALIVE")
            ]

        def read_log(actor):
            return dashboard.get("/api/v0/logs/file", params={"actor_id": actor["actor_id"]}).text

        assert "evaluator-1" in {actor["name"] for actor in list_live_actors("Evaluator")}
        wait_until(
            lambda: any(run_id in read_log(actor) for actor in list_live_actors("MentalMap"))
        )
