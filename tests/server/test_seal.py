"""No route scores or prints sealed dates, or selects a universe implicitly."""

import pytest

from goant.market.simulator import simulate_market
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")
FORMULAS = ["-ts_pct(close, 5)"]


def list_dates(market):
    return sorted(market["date"].astype(str).str[:10].unique())


@pytest.mark.parametrize("route", ["evaluations", "evaluations/report"])
def test_evaluation_requires_universe_if_data_has_membership(server, route):
    market = simulate_market(symbols=30, days=200, seed=21).assign(in_index=True)
    market.to_parquet(server.data / "membership.parquet")
    body = {"data": "membership.parquet", "formulas": FORMULAS}
    response = server.http.post(f"/v1/{route}", json=body)
    assert get_error(response) == (422, "universe")
    assert "in_index" in response.json()["detail"]
    assert server.http.post(f"/v1/{route}", json=body | {"universe": "all"}).is_success


def test_default_split_cannot_score_dates_that_a_run_sealed(server):
    market = simulate_market(symbols=60, days=480, seed=22, strength=0.08)
    market.to_parquet(server.data / "sealed.parquet")
    dates = list_dates(market)
    run_id = server.submit_run(data="sealed.parquet", holdout_from=dates[250], budget=20)
    assert server.wait_for_end(run_id)["status"] == "finished"

    body = {"data": "sealed.parquet", "formulas": FORMULAS}
    for route in ("evaluations", "evaluations/report"):
        response = server.http.post(f"/v1/{route}", json=body)
        assert get_error(response) == (422, "holdout_from")
        assert dates[250] in response.json()["detail"]
    run = server.wait_for_end(server.submit_run(data="sealed.parquet", budget=20))
    assert (run["status"], run["spent"]) == ("failed", 0)

    for holdout_from in (dates[250], dates[300]):
        response = server.http.post("/v1/evaluations", json=body | {"holdout_from": holdout_from})
        assert response.is_success
    holdout = server.http.post(f"/v1/runs/{run_id}/holdout").raise_for_status().json()
    assert holdout["ledger"]["holdout_openings"] == 2


def test_responses_omit_findings_on_holdout_dates(server):
    market = simulate_market(symbols=60, days=480, seed=23, strength=0.08)
    jump_date = list_dates(market)[450]
    is_after_jump = (market["symbol"] == "SIM0001") & (market["date"].astype(str) >= jump_date)
    market.loc[is_after_jump, ["open", "high", "low", "close", "amount"]] *= 1.78
    market.to_parquet(server.data / "jump.parquet")
    body = {"data": "jump.parquet"}
    run_id = server.wait_for_end(server.submit_run(**body, budget=20))["id"]
    for response in (
        server.http.post("/v1/audits", json=body),
        server.http.post("/v1/evaluations/report?format=json", json=body | {"formulas": FORMULAS}),
        server.http.get(f"/v1/runs/{run_id}"),
        server.http.get(f"/v1/runs/{run_id}/report?format=json"),
    ):
        assert jump_date not in response.raise_for_status().text, response.url


def test_run_with_holdout_after_last_date_is_not_created(server):
    run_count = server.count_runs()
    body = {"data": "market.parquet", "holdout_from": "2099-01-01"}
    assert get_error(server.http.post("/v1/runs", json=body)) == (422, "holdout_from")
    assert server.count_runs() == run_count


def test_report_without_holdout_dates_has_no_holdout(server):
    simulate_market(symbols=30, days=200, seed=24).to_parquet(server.data / "unsplit.parquet")
    body = {"data": "unsplit.parquet", "holdout_from": "2099-01-01", "formulas": FORMULAS}
    response = server.http.post("/v1/evaluations/report?format=json", json=body)
    assert response.raise_for_status().json()["data"]["holdout_from"] is None
