"""Renamed inputs, missing outputs, text encodings and write failures."""

import errno
import io
import resource
from contextlib import contextmanager

import pytest

from goant.api import serving
from goant.errors import GoAntError, OutputError
from goant.server.datasets import DataDirectory
from goant.server.runs import RunStore
from tests.markets import get_small_market
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")
APPLY_BODY = {"data": "renamed.parquet", "as_of": str(get_small_market()["date"].max())[:10]}


@pytest.fixture(scope="module")
def route(server):
    """The route of a run whose data and side table were renamed after it finished."""
    market = get_small_market()
    market.to_parquet(server.data / "original.parquet")
    sectors = market[["symbol"]].drop_duplicates().reset_index(drop=True)
    sectors["sector"] = [f"sector{index % 3}" for index in sectors.index]
    sectors.to_parquet(server.data / "sectors.parquet")
    inputs = {"data": "original.parquet", "joins": ["sectors.parquet"]}
    run = server.wait_for_end(server.submit_run(**inputs, neutralize=["sector"], budget=120))
    assert run["factors"], run
    (server.data / "original.parquet").rename(server.data / "renamed.parquet")
    (server.data / "sectors.parquet").rename(server.data / "new_sectors.parquet")
    return f"/v1/runs/{run['id']}"


@pytest.mark.parametrize("to", ["python", "qlib", "worldquant", "json", "csv"])
def test_text_export_needs_no_input_file(server, route, to):
    assert server.http.get(f"{route}/export", params={"to": to}).raise_for_status().text


def test_apply_needs_only_new_data_and_side_table(server, route):
    response = server.http.post(f"{route}/apply", json=APPLY_BODY)
    assert get_error(response) == (422, "data")
    assert "sectors.parquet" in response.json()["detail"]
    body = APPLY_BODY | {"joins": ["new_sectors.parquet"]}
    assert server.http.post(f"{route}/apply", json=body).raise_for_status().json()["holdings"]


@pytest.mark.parametrize(
    ("method", "action", "fields"),
    [
        ("GET", "export", {"to": "parquet"}),
        ("POST", "combine", {"combination": "equal"}),
        ("POST", "backtest", {"window": "development"}),
        ("POST", "luck", {"repeats": 1}),
        ("POST", "holdout", {}),
    ],
)
def test_route_that_reads_data_accepts_new_names(server, route, method, action, fields):
    def send_request(**inputs):
        location = "params" if method == "GET" else "json"
        return server.http.request(method, f"{route}/{action}", **{location: fields | inputs})

    response = send_request()
    assert get_error(response) == (422, "data")
    assert "original.parquet" in response.json()["detail"]
    assert get_error(send_request(data="../secret.parquet")) == (422, "data")
    assert get_error(send_request(data="renamed.parquet", joins="external.parquet")) == (
        422,
        "joins",
    )
    response = send_request(data="renamed.parquet", joins="new_sectors.parquet")
    assert response.is_success, response.text


def test_report_accepts_new_names(server, route):
    assert "windows" not in server.http.get(f"{route}/report?format=json").json()
    query = {"format": "json", "data": "renamed.parquet", "joins": "new_sectors.parquet"}
    assert "windows" in server.http.get(f"{route}/report", params=query).json()


def test_resume_accepts_new_data_name(server):
    get_small_market().to_parquet(server.data / "before.parquet")
    server.pause_searches(10)
    try:
        run_id = server.submit_run(data="before.parquet", budget=30)
        server.wait_for_run(run_id, lambda run: run["spent"])
        server.http.post(f"/v1/runs/{run_id}/cancel")
        server.wait_for_end(run_id)
    finally:
        server.unpause_searches()
    (server.data / "before.parquet").rename(server.data / "after.parquet")
    server.http.post(f"/v1/runs/{run_id}/resume").raise_for_status()
    assert "before.parquet" in server.wait_for_end(run_id)["error"]
    server.http.post(f"/v1/runs/{run_id}/resume", json={"data": "after.parquet"}).raise_for_status()
    assert server.wait_for_end(run_id)["status"] == "finished"


def test_csv_export_needs_no_factors_file(server, route):
    path = server.runs / route.rpartition("/")[2] / "factors.csv"
    expected = path.read_bytes()
    path.unlink()
    assert server.http.get(f"{route}/export?to=csv").raise_for_status().content == expected


def test_encoding_field_decodes_data(server):
    market = get_small_market().assign(行业="银行")
    market.to_csv(server.data / "gb18030.csv", index=False, encoding="gb18030")
    response = server.http.post("/v1/audits", json={"data": "gb18030.csv"})
    assert response.status_code == 422
    assert "encoding" in response.json()["detail"]
    run = server.wait_for_end(server.submit_run(data="gb18030.csv", encoding="gb18030", budget=10))
    assert (run["status"], run["settings"]["encoding"]) == ("finished", "gb18030")


@contextmanager
def limit_file_size(max_bytes):
    """Make writes beyond `max_bytes` fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_failed_upload_leaves_no_file(tmp_path):
    with pytest.raises(OutputError) as error, limit_file_size(1000):
        DataDirectory(tmp_path).store_upload("prices.csv", io.BytesIO(b"1" * 100_000))
    assert error.value.__cause__.errno == errno.EFBIG
    assert not list(tmp_path.iterdir())


def test_failed_run_creation_leaves_no_directory(market_file, tmp_path):
    settings = serving.resolve_settings({})
    with pytest.raises(GoAntError), limit_file_size(1000):
        RunStore(tmp_path).create_run([market_file], settings, serving.Submission())
    assert not list(tmp_path.iterdir())


def test_upload_keeps_file_created_during_transfer(tmp_path):
    class RacingUpload(io.BytesIO):
        def read(self, size):
            (tmp_path / "prices.csv").write_text("existing")
            return super().read(size)

    with pytest.raises(OutputError):
        DataDirectory(tmp_path).store_upload("prices.csv", RacingUpload(b"uploaded"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing"]
