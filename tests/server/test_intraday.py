"""Intraday data over REST, where searches run on Ray."""

import pytest

from goant.api import mine
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")


def test_run_on_intraday_data_alone_matches_local_run(server, data_directory, tmp_path):
    bars = simulate_intraday(simulate_market(symbols=12, days=100, seed=5), bars_per_day=8)
    bars.to_parquet(path := data_directory / "bars.parquet")
    settings = {"budget": 20, "trust_prices": True}
    response = server.http.post("/v1/runs", json={"intraday": ["bars.parquet"], **settings})
    run = server.wait_for_end(response.raise_for_status().json()["id"])
    expected = mine(path, tmp_path / "run", intraday=path, **settings).summary()
    assert (run["status"], run["digest"]) == ("finished", expected["digest"])
    assert (run["yield"], run["settings"]["intraday"]) == (expected["yield"], ["bars.parquet"])


@pytest.mark.parametrize("name", ["../secret.parquet", "external.parquet"])
def test_intraday_path_outside_data_directory_is_rejected(server, finished_id, name):
    body = {"data": "market.parquet", "intraday": [name]}
    for route in ("/v1/runs", f"/v1/runs/{finished_id}/backtest"):
        assert get_error(server.http.post(route, json=body)) == (422, "intraday")
