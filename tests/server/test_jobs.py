"""Background jobs, and the forms that describe their requests."""

import pytest
import typer

from goant.api import evaluate
from goant.api.evaluating import evaluate_lines
from goant.cli.main import app
from goant.market.simulator import simulate_market
from goant.server.forms import describe_forms
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")


def test_evaluate_lines_locates_each_error_and_scores_other_lines(market_file):
    lines = [
        "反转: -ts_pct(close, 5)",
        "",
        "  均值: ts_mean(close,, 5)",
        "# A comment",
        "clos: rank( volume )  /  clos",
        "day_mean(close)",
        "ts_std(returns, 20)",
    ]
    scores, errors = evaluate_lines(market_file, lines)
    marked = [(e.line, e.text[e.column - 1 :]) for e in errors]
    assert marked == [(3, ", 5)"), (5, "clos"), (6, "day_mean(close)")]
    assert "close" in errors[1].message
    assert not [error for error in errors if "position" in error.message]
    expected = evaluate(market_file, [lines[0], f"f5: {lines[-1]}"])
    assert scores.summary() == expected.summary()
    scores, [error] = evaluate_lines(market_file, ["close +"])
    assert (scores, error.line, error.column) == (None, 1, 8)


def test_evaluate_lines_locates_error_in_continued_formula(market_file):
    lines = ["a = rank(close);", "# A comment", "  a * * a"]
    _, [error] = evaluate_lines(market_file, lines, dialect="worldquant")
    assert (error.line, error.column) == (3, 7)


def test_job_is_idempotent_and_stores_result_and_files(server):
    def post_job(**fields):
        body = {"data": "market.parquet", "write": True, **fields}
        return server.http.post("/v1/jobs/check", json=body, headers={"Idempotency-Key": "job"})

    job_id = post_job().json()["id"]
    assert post_job().json()["id"] == job_id
    assert get_error(post_job(horizon=3)) == (409, "Idempotency-Key")
    assert server.wait_for_job(job_id)["files"] == ["clean.parquet"]
    route = f"/v1/jobs/{job_id}"
    expected = server.http.post("/v1/audits", json={"data": "market.parquet"}).json()
    assert server.http.get(f"{route}/result").json() == expected
    assert server.http.get(f"{route}/files/clean.parquet").content.startswith(b"PAR1")
    assert server.http.get(f"{route}/files/..%2Fjob.json").status_code == 404
    assert server.http.post(f"{route}/resume").status_code == 409
    assert server.http.delete(route).status_code == 204
    assert get_error(server.http.get(route)) == (404, "job_id")
    assert not (server.runs / ".jobs" / job_id).exists()


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("compare", "methods", ["goant:queen=local"]),
        ("compare", "methods", ["goant:queen=ucb:queen_model=adapter"]),
        ("compare", "methods", ["goant:queen=scheme://host"]),
        ("compare", "methods", ["goant:inherit=close"]),
        ("compare", "methods", ["magic"]),
        ("compare", "presets", ["magic"]),
        ("compare", "seeds", "many"),
        ("compare", "budget", 5000),
        ("compare", "extend", "../.jobs"),
        ("compare", "extend", "20200101-000000-0badc0de"),
        ("rules", "population", 50_000),
        ("eval", "file", "../secret.parquet"),
    ],
)
def test_invalid_request_creates_no_job(server, kind, field, value):
    job_count = server.http.get("/v1/jobs").json()["total"]
    response = server.http.post(f"/v1/jobs/{kind}", json={"data": "market.parquet", field: value})
    assert get_error(response) == (422, field)
    assert server.http.get("/v1/jobs").json()["total"] == job_count


def test_extended_comparison_reuses_runs_until_its_last_job_is_deleted(server):
    def compare_seeds(seeds, **fields):
        body = {"data": "market.parquet", "methods": ["random"], "budget": 5, "objective": "yield"}
        response = server.http.post("/v1/jobs/compare", json=body | fields | {"seeds": seeds})
        job_id = server.wait_for_job(response.json()["id"])["id"]
        return job_id, server.http.get(f"/v1/jobs/{job_id}/result").json()

    first_id, first = compare_seeds("1")
    second_id, second = compare_seeds("1-2", extend=first["comparison"])
    assert (second["runs"][0], len(second["runs"])) == (first["runs"][0], 2)
    server.http.delete(f"/v1/jobs/{first_id}").raise_for_status()
    assert len(list(server.runs.glob("comparison-*/*/journal.sqlite"))) == 2
    server.http.delete(f"/v1/jobs/{second_id}").raise_for_status()
    assert not list(server.runs.glob("comparison-*"))


def test_report_is_revalidated_and_follows_ledger(server):
    simulate_market(symbols=20, days=120, seed=42).to_parquet(server.data / "tagged.parquet")
    body = {"data": "tagged.parquet", "budget": 5, "method": "random", "objective": "yield"}
    route = f"/v1/runs/{server.wait_for_end(server.submit_run(**body))['id']}/report?format=json"
    first = server.http.get(route)
    headers = {"If-None-Match": first.headers["ETag"]}
    assert server.http.get(route, headers=headers).status_code == 304
    server.wait_for_end(server.submit_run(**body, seed=2))
    second = server.http.get(route, headers=headers)
    assert second.text == first.text.replace("runs 1, trials 5", "runs 2, trials 10") != first.text


def test_holdout_opens_once_for_one_expected_opening_count(server):
    simulate_market(symbols=30, days=200, seed=41).to_parquet(server.data / "stale.parquet")
    run_id = server.submit_run(data="stale.parquet", budget=10, objective="yield")
    server.wait_for_end(run_id)
    route = f"/v1/runs/{run_id}"
    job_id = server.http.post(f"{route}/jobs/holdout?openings=0", json={}).json()["id"]
    for _ in range(2):  # While the job is active, and after it.
        for action in ("jobs/holdout", "jobs/backtest", "holdout"):
            response = server.http.post(f"{route}/{action}?openings=0", json={})
            assert get_error(response) == (409, "openings")
        assert server.wait_for_job(job_id)["status"] == "finished"
    assert server.get_run(run_id)["holdout_openings"] == 1
    server.http.delete(route).raise_for_status()
    assert server.http.get(f"/v1/jobs/{job_id}").status_code == 404


@pytest.mark.parametrize("fields", [{"neutralize": ["industy"]}, {"horizon": 900}])
def test_check_rejects_run_that_would_fail(server, fields):
    run_count = server.count_runs()
    response = server.http.post("/v1/runs?check=true", json={"data": "market.parquet", **fields})
    assert (response.status_code, server.count_runs()) == (422, run_count)


def test_forms_have_a_field_for_each_command_option():
    """A new option of these commands needs a request field, or an entry here."""
    common = {"config", "assignments", "as_json", "threads", "ray", "out", "run", "queen_model"}
    without_field = {
        "mine": {"top"},
        "resume": {"top"},
        "holdout": {"top"},
        "eval": {"report", "formula"},
        "compare": {"sealed"},
        "monitor": {"library", "report"},
    }
    commands = typer.main.get_command(app).commands
    for name, fields in describe_forms().items():
        if name in commands:
            options = {parameter.name for parameter in commands[name].params}
            names = {field.name for field in fields} | common | without_field.get(name, set())
            assert options - names == set(), name
