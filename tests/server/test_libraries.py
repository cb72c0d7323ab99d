"""Libraries, warm starts and the permutation test, over REST."""

import pytest

from goant import api
from tests.markets import get_small_market

pytestmark = pytest.mark.xdist_group("service")


@pytest.fixture(scope="module")
def library(server):
    formulas, values = server.data / "library.txt", server.data / "values.parquet"
    formulas.write_text("momentum: $close / Ref($close, 20)\n")
    get_small_market()[["date", "symbol", "volume"]].to_parquet(values)
    return formulas, values


def test_run_with_library_files_and_formulas_matches_local_run(server, library, tmp_path):
    settings = {"budget": 20, "dialect": "qlib", "neutralize": ["volatility"], "max_turnover": 0.5}
    entries = ["Std($close, 5)", "library.txt", "values.parquet"]
    run = server.wait_for_end(server.submit_run(library=entries, **settings))
    expected = api.mine(
        server.data / "market.parquet",
        tmp_path / "run",
        library=library,
        library_formulas=["ts_std(close, 5)"],
        **settings,
    )
    assert (run["digest"], run["yield"]) == (expected.digest, expected.summary()["yield"])
    assert len(run["settings"]["library_formulas"]) == 2
    assert run["settings"]["library_values"] == ["values.parquet"]


def test_evaluation_accepts_run_or_builtin_library(server, finished_id, finished_run):
    body = {"data": "market.parquet", "formulas": ["-ts_pct(close, 5)"], "library": finished_id}
    scores = server.http.post("/v1/evaluations", json=body).raise_for_status().json()
    expected = api.evaluate(server.data / body["data"], body["formulas"], library=finished_run.path)
    assert scores == expected.summary()
    oversized_response = server.http.post("/v1/evaluations", json=body | {"library": "alpha101"})
    assert "library factors and exposures would explain" in oversized_response.json()["detail"]


def test_from_run_matches_local_warm_start(
    server, finished_id, finished_run, market_file, tmp_path
):
    run = server.wait_for_end(server.submit_run(from_run=finished_id, budget=30))
    expected = api.mine(market_file, tmp_path / "run", from_run=finished_run.path, budget=30)
    assert run["settings"]["options"]["inherit"]
    assert run["digest"] == expected.digest


def test_from_run_rejects_holdout_that_overlaps_source_development_window(server, finished_id):
    early_date = str(get_small_market()["date"].drop_duplicates().iloc[200])[:10]
    body = {"data": "market.parquet", "from_run": finished_id, "holdout_from": early_date}
    response = server.http.post("/v1/runs", json=body)
    assert (response.status_code, response.json()["field"]) == (422, "from_run")
    assert str(server.runs) not in response.text


def test_luck_stores_result_without_opening_holdout(server):
    run_id = server.wait_for_end(server.submit_run(budget=20))["id"]
    route = f"/v1/runs/{run_id}/luck"
    assert server.http.post(route, json={"repeats": 101}).json()["field"] == "repeats"
    luck = server.http.post(route, json={"repeats": 2}).raise_for_status().json()
    run = server.get_run(run_id)
    assert (len(luck["shuffled_scores"]), run["luck"], run["holdout_openings"]) == (2, luck, 0)


def test_persistent_library_matches_python(server, finished_id):
    url, body = "/v1/libraries/desk", {"run": finished_id, "include": "factors", "top": 2}
    assert server.http.get(url).status_code == 404
    assert server.http.post("/v1/libraries/.desk/runs", json=body).status_code == 422
    response = server.http.post(f"{url}/runs", json=body).raise_for_status()
    assert str(server.data) not in response.text
    formulas = {"data": "market.parquet", "formulas": ["own: -ts_pct(close, 7)"], "trials": 5}
    server.http.post(f"{url}/formulas", json=formulas).raise_for_status()
    server.http.post(f"{url}/retire", json={"ids": [2]}).raise_for_status()
    assert server.http.get("/v1/libraries").json() == ["desk"]
    assert [entry["id"] for entry in server.http.get(url).json()] == [1, 3]

    result = server.http.post(f"{url}/monitor", json={}).raise_for_status().json()
    assert result == api.monitor(server.runs / "libraries" / "desk").summary()
    assert "<!doctype html>" in server.http.post(f"{url}/monitor?format=html", json={}).text
    outside = server.http.post(f"{url}/monitor", json={"data": "external.parquet"})
    assert outside.status_code == 422
    evaluation = {"data": "market.parquet", "formulas": ["-ts_pct(close, 5)"], "library": "desk"}
    server.http.post("/v1/evaluations", json=evaluation).raise_for_status()


def test_operators_are_read_from_request_or_data_directory(server, tmp_path):
    (server.data / "operators.txt").write_text("gap(x, w) = x / ts_mean(x, w) - 1\n")
    operators = ["operators.txt", "twice(x) = 2 * x"]
    body = {"data": "market.parquet", "formulas": ["twice(gap(close, 5))"], "operators": operators}
    response = server.http.post("/v1/evaluations", json=body | {"library": "gap(volume, 3)"})
    assert response.raise_for_status().json()[0]["formula"] == "2 * (close / ts_mean(close, 5) - 1)"
    (tmp_path / "outside.txt").write_text("gap(x, w) = x * w\n")
    body["operators"] = str(tmp_path / "outside.txt")
    response = server.http.post("/v1/evaluations", json=body)
    assert (response.status_code, response.json()["field"]) == (422, "operators")
