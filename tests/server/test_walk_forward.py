"""A walk-forward is started by its own route, and then served as a run."""

import io

import pandas as pd
import pytest

pytestmark = pytest.mark.xdist_group("service")

BODY = {"data": "market.parquet", "budget": 10, "test_from": "2016-02-01", "step": "1y"}


def test_walk_forward_runs_and_continues_through_its_holdout(server):
    label = "lead(close, 5) / close"
    response = server.http.post("/v1/walk-forwards", json=BODY | {"label": label})
    run_id = response.raise_for_status().json()["id"]
    run, route = server.wait_for_end(run_id), f"/v1/runs/{run_id}"
    assert (run["status"], run["spent"], run["holdout"]) == ("finished", 10, None)
    assert (run["settings"]["label"], run["holdout_openings"]) == (label, 0)
    assert run["steps"][0]["rank_ic"] == run["combined"]["rank_ic"]
    export = server.http.get(f"{route}/export", params={"to": "parquet"}).raise_for_status()
    assert pd.read_parquet(io.BytesIO(export.content))["date"].min() == pd.Timestamp("2016-02-01")

    assert server.http.post(f"{route}/holdout").status_code == 202
    run = server.wait_for_end(run_id)
    assert [step["in_holdout"] for step in run["steps"]] == [False, True]
    assert (run["holdout_openings"], run["holdout"]["days"]) == (1, run["steps"][1]["days"])


@pytest.mark.parametrize(
    ("field", "value"),
    [("test_from", "2030-01-01"), ("step", "soon"), ("from_run", "other"), ("label", "lead(")],
)
def test_invalid_walk_forward_is_rejected(server, field, value):
    response = server.http.post("/v1/walk-forwards", json=BODY | {field: value})
    assert (response.status_code, response.json()["field"]) == (422, field)
