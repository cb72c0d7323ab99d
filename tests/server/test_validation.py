"""An invalid request gets a 4xx response that names the field, and changes nothing."""

import re
import subprocess
import sys

import pytest
from pydantic import Field, ValidationError

from goant.api import choices
from goant.api.settings import ApplySettings, BacktestSettings, RunSettings
from goant.market.simulator import simulate_market
from goant.search.settings import MethodOptions
from goant.server.configuration import Configuration
from goant.server.datasets import DataDirectory
from goant.server.errors import RequestError
from goant.server.requests import PATH_SETTINGS, RunRequest
from tests.markets import get_small_market, run_goant
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")


@pytest.mark.parametrize("token", [None, "wrong"])
def test_only_health_check_is_public(server, token):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    with server.create_client(token) as client:
        public_paths = {
            path
            for method, path in [*routes, ("get", "/openapi.json")]
            if client.request(method, path).status_code != 401
        }
    assert public_paths == {"/healthz"}


@pytest.mark.parametrize(
    "name",
    [
        *("../secret.parquet", "linked/../../secret.parquet", "external.parquet", "linked"),
        *("linked/part.parquet", "", ".", "missing.csv", "nul\0", "x" * 5000, "{secret}"),
    ],
    ids=lambda name: repr(name[:30]),
)
def test_paths_outside_data_directory_are_rejected(server, name):
    name = name.format(secret=server.data.parent / "secret.parquet")
    for route, extra_fields in [
        ("runs", {}),
        ("audits", {}),
        ("evaluations", {"formulas": ["close"]}),
    ]:
        for body, field in [
            ({"data": name}, "data"),
            ({"data": ["market.parquet", name]}, "data"),
            ({"data": "market.parquet", "joins": [name]}, "joins"),
        ]:
            assert get_error(server.http.post(f"/v1/{route}", json=body | extra_fields)) == (
                422,
                field,
            )
        for field in () if route == "audits" else ("library", "library_values"):
            body = {"data": "market.parquet", field: [name]}
            assert get_error(server.http.post(f"/v1/{route}", json=body | extra_fields)) == (
                422,
                field,
            )


@pytest.mark.parametrize("field", ["data", "library"])
def test_input_replaced_by_external_link_is_rejected(server, field):
    path = server.data / f"swapped_{field}.parquet"
    columns = ["date", "symbol", "volume"] if field == "library" else slice(None)
    get_small_market()[columns].to_parquet(path)
    run_id = server.submit_run(**{field: path.name}, budget=10)
    assert server.wait_for_end(run_id)["status"] == "finished"
    path.unlink()
    path.symlink_to(server.data.parent / "secret.parquet")
    assert get_error(server.http.post(f"/v1/runs/{run_id}/holdout")) == (422, "data")
    body = {"data": "market.parquet", "from_run": run_id}
    assert get_error(server.http.post("/v1/runs", json=body)) == (422, "from_run")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("budget", 0), ("budget", 50_001), ("budget", "many"), ("seed", -1), ("horizon", 0)),
        *(("method", "magic"), ("holdout_from", "soon"), ("name", "n" * 201), ("colour", "red")),
        *(("options", {"colour": 1}), ("library_formulas", ["close +"]), ("queen", "model")),
        *(("queen", "local"), ("queen_model", "adapter"), ("ray", "local"), ("out", "here")),
        *(("library", "close +"), ("library", "factors/mine"), ("dialect", "latin")),
        *(("from_run", "nothing"), ("from_run", ".."), ("max_turnover", 0), ("neutralize", 1)),
        *(("operators", ["f(x) = f(x)"]), ("operators", "../operators.txt"), ("operators", [1])),
        *(("capital", 1e308), ("encoding", "no-such-codec")),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_setting_is_named_and_creates_no_run(server, field, value):
    run_count = server.count_runs()
    response = server.http.post("/v1/runs", json={"data": "market.parquet", field: value})
    assert get_error(response) == (422, field)
    assert response.json()["detail"].startswith(field)
    assert server.count_runs() == run_count


def test_queen_url_is_rejected(server):
    body = {"data": "market.parquet", "queen": f"{server.url}/v1"}
    assert get_error(server.http.post("/v1/runs", json=body)) == (422, "queen")


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("{", "body"),
        ("[]", "body"),
        ("{}", "data"),
        ('{"data": "market.parquet", "capital": NaN}', "capital"),
        ('{"data": "market.parquet", "universe": "\\ud800"}', "universe"),
    ],
)
def test_malformed_json_is_rejected(server, text, field):
    response = server.http.post(
        "/v1/runs", content=text, headers={"Content-Type": "application/json"}
    )
    assert get_error(response) == (422, field)


@pytest.mark.parametrize(
    "formulas",
    [["close +"], ["nothing"], ["(" * 500 + "close" + ")" * 500], ["close"] * 501, [], ["#"]],
    ids=["syntax", "field", "nesting", "count", "none", "comment"],
)
def test_invalid_formulas_are_rejected(server, formulas):
    response = server.http.post(
        "/v1/evaluations", json={"data": "market.parquet", "formulas": formulas}
    )
    assert get_error(response) == (422, "formulas")


def test_unreadable_file_error_omits_server_path(server):
    files = {"file": ("broken.parquet", b"not parquet")}
    assert server.http.post("/v1/datasets", files=files).status_code == 201
    response = server.http.post("/v1/audits", json={"data": "broken.parquet"})
    assert get_error(response) == (422, "data")
    assert str(server.data) not in response.text


def test_body_limit_applies_to_declared_and_chunked_bodies(server):
    initial_files = set(server.data.iterdir())
    files = {"file": ("large.csv", b"1" * 5_100_000)}
    assert get_error(server.http.post("/v1/datasets", files=files)) == (413, "file")
    chunks = (b" " * 100_000 for _ in range(11))
    response = server.http.post(
        "/v1/runs", content=chunks, headers={"Content-Type": "application/json"}
    )
    assert get_error(response) == (413, "body")
    assert set(server.data.iterdir()) == initial_files


@pytest.mark.parametrize("name", ["../up.csv", ".hidden.csv", "model.pkl", "n" * 300 + ".csv"])
def test_invalid_upload_name_is_rejected(server, name):
    assert get_error(server.http.post("/v1/datasets", files={"file": (name, b"1")})) == (
        422,
        "file",
    )


@pytest.mark.parametrize(
    "run_id", ["nothing", "%2E%2E", "%00", "x" * 3000], ids=lambda run_id: run_id[:9]
)
def test_unknown_run_returns_404(server, run_id):
    for method in ("GET", "DELETE"):
        assert get_error(server.http.request(method, f"/v1/runs/{run_id}")) == (404, "id")


def test_schemathesis_finds_no_server_error(server, tmp_path):
    """Half of the requests name real data and a real run, to pass the first validation."""
    pytest.importorskip("schemathesis")
    # Separate data, since a generated `holdout_from` seals its dates.
    simulate_market(symbols=20, days=200, seed=2).to_parquet(server.data / "fuzz.parquet")
    run_id = server.submit_run(data="fuzz.parquet", budget=20)
    server.wait_for_end(run_id)
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        # Otherwise it would reuse other tests' run ids, and open their holdouts.
        [phases.fuzzing]
        extra-data-sources.responses = false
        [phases.examples]
        extra-data-sources.responses = false
        [dictionaries]
        runs.values = ["{run_id}"]
        data.values = ["fuzz.parquet"]
        [parameters]
        "body.budget" = 5
        "body.repeats" = 1
        "path.id" = {{ dictionary = "runs", probability = 0.5 }}
        "body.data" = {{ dictionary = "data", probability = 0.5 }}
        """
    )
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {server.token}", "--max-examples", "6"),
        *("--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"),
        *("--phases", "examples,fuzzing", "--request-timeout", "120", "--no-color"),
        *("--exclude-method", "DELETE", "--suppress-health-check", "all"),
    ]
    # A background job is validated and stored, but its work would outlast the test.
    (marker := server.runs / ".reject").touch()
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    marker.unlink()
    for run in server.http.get("/v1/runs").json()["items"]:
        server.http.post(f"/v1/runs/{run['id']}/cancel")
        server.wait_for_end(run["id"])
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in server.log


def test_second_server_cannot_use_same_port_or_runs_directory(server):
    port = server.url.rpartition(":")[2]
    for arguments, cause in [
        (("--port", port), "Cannot listen"),
        (("--port", 0), "Another server"),
    ]:
        result = run_goant("serve", "--data", server.data, "--runs", server.runs, *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_allocator_defaults_to_operator_model_and_can_be_overridden(data_directory):
    configuration = Configuration(
        data_directory, data_directory, "token", 1, queen="local", queen_model="m"
    )

    def get_allocator(**body):
        request = RunRequest(data="market.parquet", **body)
        settings = request.resolve_run_settings(configuration, DataDirectory(data_directory))
        return settings.get("queen"), settings.get("queen_model")

    assert get_allocator() == get_allocator(queen="model") == ("local", "m")
    assert get_allocator(queen="ucb")[0] == "ucb"
    assert get_allocator(method="gp") == (None, None)
    with pytest.raises(RequestError, match="no islands"):
        get_allocator(method="gp", queen="ema")
    with pytest.raises(ValidationError):
        get_allocator(queen_model="other")


def test_unlisted_text_option_is_rejected(data_directory, monkeypatch):
    class Options(MethodOptions):
        weights_file: str | None = Field(None)

    monkeypatch.setattr(choices, "parse_method_options", lambda settings: Options())
    request = RunRequest(data="market.parquet", options={"weights_file": "weights.pt"})
    with pytest.raises(RequestError, match="cannot be set over REST"):
        request.resolve_run_settings(
            Configuration(data_directory, data_directory, "t", 1), DataDirectory(data_directory)
        )


def test_run_request_derives_every_setting_except_queen_model():
    assert RunSettings.model_fields.keys() - RunRequest.model_fields.keys() == {"queen_model"}


def test_free_text_settings_are_reviewed_for_paths_and_addresses():
    """A new setting becomes a request field. If it is a path, add it to `PATH_SETTINGS`."""
    text_settings = {
        name
        for settings_class in (RunSettings, BacktestSettings, ApplySettings)
        for name, field in settings_class.model_fields.items()
        if re.search(r"\b(str|Path)\b", str(field.annotation))
    }
    assert text_settings <= {
        *PATH_SETTINGS,
        *("queen", "queen_model", "method", "options", "universe", "bar", "fields", "columns"),
        "market",  # `DataRequest` resolves a profile's file under the data directory.
        "operators",  # So does `ScoringRequest` for a file of operators.
        *("timezone", "exclude", "label", "trust_fields", "industry_column"),
        *("date_format", "encoding", "neutralize", "library_formulas", "benchmark_symbol"),
    }
