import json
import re
import socket
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from goant.api import mine, open_run, resume
from goant.cli.main import app
from goant.errors import GoAntError
from goant.queen.audit import audit_decisions
from goant.queen.model.client import NoAnswerError
from goant.queen.model.endpoint import ADAPTER_OPTIONS, Endpoint
from goant.queen.model.question import SAMPLE_SUMMARY, SCHEMA, format_answer
from goant.queen.model.transport import RetryPolicy, Transport
from goant.runs.execution import CancelledError
from tests.queen.servers import (
    WAIT_TIMEOUT_SECONDS,
    build_completion,
    build_plan_response,
    build_token,
    reserve_closed_port,
    serve_model,
)

KEY = "not-a-real-key"


@pytest.fixture
def mine_with_queen(market_file, tmp_path):
    def mine_run(queen, name="run", **settings):
        defaults = {"budget": 100, "method": "goant-paper", "objective": "yield", "threads": 1}
        return mine(market_file, tmp_path / name, queen=queen, **defaults | settings)

    return mine_run


def read_decisions(run):
    with run.directory.open_journal() as journal:
        return journal.list_decisions()


def cancel_after(trial_count, before_cancel=lambda: None):
    def handle_progress(progress):
        if progress.stage == "searching" and progress.done >= trial_count:
            before_cancel()
            raise CancelledError

    return handle_progress


@pytest.mark.parametrize("objective", ["model", "yield"])
def test_served_plan_determines_allocation(mine_with_queen, objective):
    with serve_model(lambda number, body: build_plan_response("C")) as server:
        run = mine_with_queen(
            server.url, method="goant", objective=objective, options={"opening_share": 0.2}
        )
    summary = run.summary()
    assert summary["allocation"] == {"explorer": 20 + 8, "exploiter": 8, "connector": 64}
    audit = summary["queen"]
    assert (audit["decisions"], audit["fallbacks"], audit["parse_rate"]) == (8, 0, 1)
    assert audit["confidence"] == pytest.approx(0.75)
    assert audit["passed"]
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == SCHEMA
    questions = sorted(request["messages"][-1]["content"] for request in server.requests)
    assert questions == sorted(decision["question"] for decision in read_decisions(run))


def test_question_is_submitted_during_previous_period(mine_with_queen):
    """The server withholds the second answer until the search has evaluated three more rounds."""
    progress_counts = []

    def build_response(number, body):
        with server.condition:
            has_progressed = number != 2 or server.condition.wait_for(
                lambda: 8 in progress_counts, WAIT_TIMEOUT_SECONDS
            )
        return (
            build_plan_response("A")
            if has_progressed
            else build_completion("the search did not advance")
        )

    def handle_progress(progress):
        with server.condition:
            progress_counts.append(progress.stage == "searching" and progress.done)
            server.condition.notify_all()

    with serve_model(build_response) as server:
        run = mine_with_queen(server.url, round_width=2, on_progress=handle_progress)
    second = read_decisions(run)[1]
    assert (second["round"], second["plan"]) == (6, "A")
    assert "budget left 98%" in second["question"]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (build_completion("I would explore."), "unparsed"),
        (build_completion(None), "unparsed"),
        ((200, b"<html>"), "bad reply"),
        ((200, {"choices": []}), "bad reply"),
        ((404, {}), "HTTP 404"),
    ],
)
def test_invalid_answer_falls_back_and_fails_audit(mine_with_queen, response, cause):
    with serve_model(
        lambda number, body: response if number == 3 else build_plan_response("A")
    ) as server:
        run = mine_with_queen(server.url, budget=50)
    audit = run.summary()["queen"]
    assert run.status == "finished"
    assert (audit["decisions"], audit["fallback_causes"]) == (5, {cause: 1})
    assert audit["parse_rate"] == (0.8 if cause == "unparsed" else 1)
    assert audit["passed"] is False
    assert "FAILS" in audit["verdict"]


def test_run_without_valid_answers_matches_ucb_run(mine_with_queen):
    with serve_model(lambda number, body: build_completion("?")) as server:
        assert mine_with_queen(server.url).digest == mine_with_queen("ucb", "plain").digest


def test_timed_out_answer_falls_back(mine_with_queen, monkeypatch):
    monkeypatch.setenv("GOANT_QUEEN_TIMEOUT", "3")

    def build_response(number, body):
        server.closing.wait(WAIT_TIMEOUT_SECONDS)
        return build_plan_response("A")

    with serve_model(build_response) as server:
        audit = mine_with_queen(server.url, budget=10).summary()["queen"]
    assert (audit["fallback_causes"], audit["parse_rate"]) == ({"late": 1}, None)


def test_audit_fails_when_shares_equal_ucb():
    shares = {"explorer": 0.5, "connector": 0.5}
    decision = {"round": 1, "question": "", "answer": "", "plan": "G", "confidence": None}
    decision |= {"fallback": None, "shares": shares, "ucb_shares": shares, "seconds_waited": 0}
    assert "is below 0.05" in audit_decisions([decision]).verdict
    audit = audit_decisions([decision | {"shares": {"explorer": 0.9, "connector": 0.1}}])
    assert (audit.passed, audit.deviation, audit.confidence) == (True, pytest.approx(0.4), None)
    assert audit_decisions([]).passed is None


def test_resume_requests_only_missing_decisions(mine_with_queen):
    def respond_by_state(number, body):
        return build_plan_response("ABCDEFG"[sum(body["messages"][-1]["content"].encode()) % 7])

    def wait_for_sixth_question():
        with server.condition:
            assert server.condition.wait_for(
                lambda: len(server.requests) == 16, WAIT_TIMEOUT_SECONDS
            )
            server.requests.clear()

    with serve_model(respond_by_state) as server:
        complete = mine_with_queen(server.url, "complete")
        cancelled = mine_with_queen(
            server.url, on_progress=cancel_after(50, wait_for_sixth_question)
        )
        assert len(read_decisions(cancelled)) == 5
        assert resume(cancelled.path).digest == complete.digest
    assert len(server.requests) == 5


def test_replay_sends_no_requests(mine_with_queen):
    with serve_model(lambda number, body: build_plan_response("ABC"[number % 3])) as server:
        run = mine_with_queen(server.url)
        digest, decisions = run.digest, read_decisions(run)
        with closing(sqlite3.connect(run.path / "journal.sqlite")) as journal, journal:
            for table in ("proposals", "trials", "arrays"):
                journal.execute(f"DELETE FROM {table}")
        run.directory.set_status(type(run.status).INTERRUPTED)
        server.models, server.requests = (), []
        assert resume(run.path).digest == digest
    assert (read_decisions(run), server.requests) == (decisions, [])


def test_resume_without_model_counts_fallbacks(mine_with_queen):
    with serve_model() as server:
        cancelled = mine_with_queen(server.url, on_progress=cancel_after(70))
        server.reply = lambda number, body: (404, {})
        audit = resume(cancelled.path).summary()["queen"]
    assert (audit["decisions"], audit["fallbacks"], audit["passed"]) == (10, 3, False)


def test_mine_rejects_unusable_server_before_creating_run(mine_with_queen, tmp_path):
    with reserve_closed_port() as url, pytest.raises(GoAntError, match="cannot be reached"):
        mine_with_queen(url)
    with serve_model(models=("other",)) as server:
        with pytest.raises(GoAntError, match=r"no model 'queen'.*other"):
            mine_with_queen(server.url)
        with pytest.raises(GoAntError, match="ends in /v1"):
            mine_with_queen(server.url.removesuffix("/v1"))
        assert not (tmp_path / "run").exists()
        assert (
            mine_with_queen(server.url + "/", queen_model="other", budget=10).status == "finished"
        )


def test_mine_rejects_unresponsive_server(mine_with_queen, monkeypatch):
    monkeypatch.setenv("GOANT_QUEEN_TIMEOUT", "0.2")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(GoAntError, match=r"did not answer within 0\.2 s"),
    ):
        mine_with_queen(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")


def test_api_key_appears_in_no_run_file_or_message(mine_with_queen, monkeypatch):
    monkeypatch.setenv("GOANT_QUEEN_API_KEY", KEY)
    with serve_model(
        lambda number, body: build_completion(KEY) if number % 2 else (418, {"e": KEY})
    ) as server:
        for url in (server.url.replace("//", f"//me:{KEY}@"), f"{server.url}?key={KEY}"):
            with pytest.raises(GoAntError, match="GOANT_QUEEN_API_KEY") as error_info:
                mine_with_queen(url)
            assert KEY not in str(error_info.value)
        run = mine_with_queen(server.url, budget=20)
    assert set(server.keys) == {f"Bearer {KEY}"}
    assert not any(KEY.encode() in path.read_bytes() for path in run.path.iterdir())


def fetch_answer(server, timeout=30):
    transport = Transport(server.url, None, RetryPolicy(timeout, 3, 3))
    with closing(Endpoint(transport, "queen", ADAPTER_OPTIONS)) as endpoint:
        return endpoint.fetch_answer(SAMPLE_SUMMARY)


def test_endpoint_limits_retries():
    with serve_model(
        lambda number, body: (503, {}) if number < 3 else build_plan_response("B")
    ) as server:
        assert fetch_answer(server).plan == "B"
    with (
        serve_model(lambda *_: (500, {})) as server,
        pytest.raises(NoAnswerError, match="HTTP 500"),
    ):
        fetch_answer(server)
    assert len(server.requests) == 3
    rate_limited = (429, {}, [("Retry-After", "60")])
    with (
        serve_model(lambda *_: rate_limited) as server,
        pytest.raises(NoAnswerError, match="HTTP 429"),
    ):
        fetch_answer(server)
    assert len(server.requests) == 1


def test_endpoint_aborts_slow_or_oversized_response():
    def stream_slowly():
        while not server.closing.wait(0.02):
            yield b" "

    with (
        serve_model(lambda *_: (200, stream_slowly())) as server,
        pytest.raises(NoAnswerError, match="within"),
    ):
        fetch_answer(server, 0.2)
    oversized = (200, b" " * 6_000_000)
    with serve_model(lambda *_: oversized) as server, pytest.raises(NoAnswerError, match="5 MB"):
        fetch_answer(server)


def test_endpoint_retries_without_logprobs_when_server_rejects_them():
    response = build_completion('{"plan": "D", "confidence": 0.99}')
    with serve_model(lambda number, body: (400, {}) if "logprobs" in body else response) as server:
        answer = fetch_answer(server)
    assert (answer.plan, answer.probabilities) == ("D", None)


def test_endpoint_sums_probabilities_over_token_variants():
    tokens = [build_token('{"plan":'), build_token(' "B', **{' "B': 0.2, '"B': 0.1, ' "E': 0.1})]
    with serve_model(lambda *_: build_completion(format_answer("B"), tokens)) as server:
        assert fetch_answer(server).probabilities["B"] == pytest.approx(0.75)


def test_cli_reports_failed_audit_and_exits_zero(market_file, tmp_path):
    def invoke_cli(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    directory = tmp_path / "run"
    with serve_model(
        lambda number, body: (
            build_completion("\x1b[2J") if number == 3 else build_plan_response("A")
        )
    ) as server:
        assert "FAILS" in invoke_cli(
            "mine",
            market_file,
            "--out",
            directory,
            "--budget=30",
            "--method=goant-paper",
            "--queen",
            server.url,
        )
    table = invoke_cli("queen", "audit", directory)
    assert re.search(r"1 +A +80/10/10 +40/30/30 +0.40 +0.75", table)
    assert "unparsed \\x1b[2J" in table
    audit = json.loads(invoke_cli("queen", "audit", directory, "--json"))
    assert len(audit.pop("log")) == 3
    assert audit == open_run(directory).summary()["queen"]
