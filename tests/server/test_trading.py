"""The trading routes return what the Python API returns for the same run."""

import io
import json

import pandas as pd
import pytest

from goant.api import trading
from tests.markets import get_small_market

pytestmark = pytest.mark.xdist_group("service")


@pytest.fixture
def route(finished_id):
    return f"/v1/runs/{finished_id}"


def round_trip_json(value):
    return json.loads(json.dumps(value))


def test_combine_equal_returns_equal_weights(server, route):
    combination = server.http.post(f"{route}/combine", json={"combination": "equal"}).json()
    weights = [abs(term["weight"]) for term in combination["terms"]]
    assert weights == pytest.approx([1 / len(weights)] * len(weights), abs=1e-6)


def test_backtest_matches_api_and_keeps_holdout_sealed(server, route, finished_id, finished_run):
    body = {"top": 8, "tables": ["daily"]}
    result = server.http.post(f"{route}/backtest", json=body).raise_for_status().json()
    expected = trading.backtest(finished_run, top=8)
    assert len(result.pop("tables")["daily"]) == len(expected.daily)
    assert result == round_trip_json(expected.summary())
    assert server.get_run(finished_id)["holdout_openings"] == 0


@pytest.mark.parametrize("field", ["benchmark", "benchmark_weights"])
def test_backtest_rejects_benchmark_outside_data_directory(server, route, field):
    response = server.http.post(f"{route}/backtest", json={field: "../secret.parquet"})
    assert (response.status_code, response.json()["field"]) == (422, field)


def test_backtest_tracks_benchmark_weights(server, route):
    weights = get_small_market()[["date", "symbol", "amount"]].head(60)
    weights.rename(columns={"amount": "weight"}).to_csv(server.data / "weights.csv", index=False)
    body = {"benchmark_weights": "weights.csv", "tracking_error": 0.02, "phases": 1}
    result = server.http.post(f"{route}/backtest", json=body).raise_for_status().json()
    assert result["benchmark_name"] == "weights.csv"
    assert result["predicted_tracking_error"] == pytest.approx(0.02, rel=0.2)


def test_export_downloads_match_api(server, route, finished_run):
    def download_export(to):
        return server.http.get(f"{route}/export", params={"to": to}).raise_for_status()

    python_response = download_export("python")
    assert python_response.text == trading.export(finished_run, "python").content
    assert python_response.headers["content-disposition"].endswith('.py"')
    warnings = trading.export(finished_run, "qlib").warnings
    assert json.loads(download_export("qlib").headers["goant-warnings"]) == list(warnings[:10])
    values = pd.read_parquet(io.BytesIO(download_export("parquet").content))
    assert values.shape == trading.export(finished_run, "parquet").content.shape
    assert download_export("csv").content == (finished_run.path / "factors.csv").read_bytes()


def test_apply_matches_api_and_rejects_stale_data(server, route, finished_run, market_file):
    last_date = pd.Timestamp(get_small_market()["date"].max()).date()
    body = {"data": "market.parquet", "as_of": str(last_date), "holdings": {"SIM0001": 100}}
    targets = server.http.post(f"{route}/apply", json=body).raise_for_status().json()
    expected = trading.apply(finished_run, market_file, as_of=last_date, holdings={"SIM0001": 100})
    assert targets == round_trip_json(expected.summary())
    stale_response = server.http.post(f"{route}/apply", json=body | {"as_of": "2099-01-01"})
    assert (stale_response.status_code, stale_response.json()["field"]) == (422, "data")
