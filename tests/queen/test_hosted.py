"""Hosted models as teachers and as the Queen, against mocks of their providers."""

import json
import time
from contextlib import closing
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goant.api.queen import build_serve_command, collect
from goant.errors import GoAntError, SettingsError
from goant.queen.distil.corpus import Example, open_corpus, read_corpus
from goant.queen.distil.teachers import TeacherEnsemble
from goant.queen.model import transport
from goant.queen.model.card import SHIPPED_ADAPTER, read_card
from goant.queen.model.client import NoAnswerError
from goant.queen.model.completions import Completion
from goant.queen.model.question import (
    PLANS,
    SAMPLE_FAMILY_SUMMARY,
    SAMPLE_SUMMARY,
    build_messages,
    format_answer,
)
from goant.queen.model.served import ServedClient
from tests.queen.providers import (
    ANSWER,
    DRAFT,
    PROVIDERS,
    build_rejection,
    build_response,
    build_stream,
)
from tests.queen.servers import build_plan_response, serve_model
from tests.queen.states import write_corpus

SMALL_SETTINGS = {"runs": 1, "budget": 40, "method": "goant-paper", "threads": 1}
OTHER_VERSION = "0123456789ab"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Replace the transport's clock with one that only `sleep` advances."""
    clock = SimpleNamespace(seconds=0.0, time=time.time)
    clock.monotonic = lambda: clock.seconds
    clock.sleep = lambda seconds: setattr(clock, "seconds", clock.seconds + seconds)
    monkeypatch.setattr(transport, "time", clock)
    return clock


def build_example(index, votes):
    return Example(
        run="run", data="data", method="goant", round=index, summary=SAMPLE_SUMMARY, votes=votes
    )


def fetch_votes(server, path, state_count=1):
    with closing(TeacherEnsemble([f"{server.url},m"])) as ensemble, open_corpus(path) as corpus:
        for index in range(state_count):
            ensemble.label_example(build_example(index, {}), None, corpus)
        ensemble.require_all_votes()
    return [vote for example in read_corpus(path) for vote in example.votes.values()]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_teacher_votes_and_reuses_accepted_options(provider, tmp_path):
    with serve_model(PROVIDERS[provider]) as server:
        assert fetch_votes(server, tmp_path / "corpus.jsonl", 10) == ["C"] * 10
    assert len(server.requests) <= 13
    assert all(request == server.requests[-1] for request in server.requests[-10:])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_hosted_queen_answers_first_question(provider):
    with (
        serve_model(PROVIDERS[provider]) as server,
        closing(ServedClient(server.url, "queen")) as client,
    ):
        assert client.submit_question(SAMPLE_SUMMARY)().plan == "C"
        server.requests.append(None)
        assert client.submit_question(SAMPLE_SUMMARY)().plan == "C"
    assert server.requests[-2] is None


def test_unrelated_rejection_does_not_change_adapter_request():
    with (
        serve_model(lambda *_: build_rejection("Invalid model")) as server,
        closing(ServedClient(server.url, "queen")) as client,
    ):
        with pytest.raises(NoAnswerError, match="Invalid model"):
            client.submit_question(SAMPLE_SUMMARY)()
        server.reply = lambda *_: build_plan_response("B")
        assert client.submit_question(SAMPLE_SUMMARY)().probabilities
    assert server.requests[-1] == server.requests[0]
    assert server.requests[0]["messages"] == build_messages(SAMPLE_SUMMARY)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"```\n{ANSWER}\n```", "C"),
        (f"<think>{DRAFT}</think>{ANSWER}", "C"),
        (f'{ANSWER[:-1]}, "shares": {{"explorer": 0.1}}}} is my choice.', "C"),
        (f"{ANSWER}, I repeat: {ANSWER}", "C"),
        (f"Either {DRAFT} or {ANSWER}", None),
        (f"<think>{DRAFT}", None),
        (f"<think>{DRAFT}</think>", None),
        (f"```json\n{format_answer('unknown')}\n```", None),
        ("A plan is hard to choose.", None),
        pytest.param('{"a":' * 2000, None, id="nested"),
    ],
)
def test_answer_extraction(text, expected):
    assert Completion(text, (), False).extract_answer().plan == expected


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(), st.text(st.characters(exclude_characters="<{")), st.sampled_from(list(PLANS)))
def test_answer_extraction_ignores_reasoning_and_prose(reasoning, prose, plan):
    text = f"<think>{reasoning}{DRAFT}</think>{prose}{format_answer(plan)}{prose}"
    assert Completion(text, (), False).extract_answer().plan == plan


@pytest.mark.parametrize("status", [429, 503, 529])
def test_teacher_outlasts_one_minute_limit_without_retry_after(status, clock, tmp_path, caplog):
    with serve_model(
        lambda *_: (status, {}) if clock.seconds < 61 else build_response(ANSWER)
    ) as server:
        assert fetch_votes(server, tmp_path / "corpus.jsonl") == ["C"]
    assert "Retrying in 30 s" in caplog.text


@pytest.mark.parametrize(
    "build_limit",
    [
        lambda: (429, {}, [("Retry-After", "45.5")]),
        lambda: (429, {}, [("Retry-After", formatdate(time.time() + 46, usegmt=True))]),
        lambda: (429, json.dumps([{"error": {"details": [{"retryDelay": "45s"}]}}]).encode()),
    ],
    ids=["seconds", "date", "body"],
)
def test_teacher_waits_for_stated_delay(build_limit, clock, tmp_path):
    with serve_model(lambda n, _: build_limit() if n == 1 else build_response(ANSWER)) as server:
        assert fetch_votes(server, tmp_path / "corpus.jsonl") == ["C"]
    assert 35 < clock.seconds <= 46


def test_teacher_fails_after_persistent_rate_limit(clock, tmp_path):
    with (
        serve_model(lambda *_: (429, {"error": "quota"}, [("Retry-After", "nan")])) as server,
        pytest.raises(SettingsError, match=r"HTTP 429.*quota"),
    ):
        fetch_votes(server, tmp_path / "corpus.jsonl")
    assert 180 < clock.seconds < 200
    assert not (tmp_path / "corpus.jsonl").exists()


@pytest.mark.parametrize(
    "response", [build_response(""), build_stream({"content": DRAFT}, is_complete=False)]
)
def test_teacher_repeats_request_after_empty_or_incomplete_answer(response, tmp_path):
    with serve_model(lambda n, _: response if n == 1 else build_response(ANSWER)) as server:
        assert fetch_votes(server, tmp_path / "corpus.jsonl") == ["C"]


def test_collect_stops_early_when_teacher_never_votes(market_file, tmp_path):
    path = tmp_path / "corpus.jsonl"
    with (
        serve_model(lambda *_: build_response("Hmm.")) as server,
        pytest.raises(SettingsError, match=r'no plan for 3 of the states.*"Hmm\."'),
    ):
        collect(market_file, path, teachers=[f"{server.url},m"], **SMALL_SETTINGS)
    assert len(server.requests) == 9
    assert not any(example.votes for example in read_corpus(path))


def test_collect_fails_for_missing_vote_and_requests_only_that_again(market_file, tmp_path):
    path = tmp_path / "corpus.jsonl"
    with serve_model(lambda n, _: build_response(None if n <= 3 else ANSWER)) as server:
        options = {"teachers": [f"{server.url},m"], **SMALL_SETTINGS}
        with pytest.raises(SettingsError, match=r"no plan for 1 of the states.*empty"):
            collect(market_file, path, **options)
        assert [list(e.votes.values()) for e in read_corpus(path)] == [[], ["C"], ["C"], ["C"]]
        assert list(collect(market_file, path, **options).votes.values()) == [4]
    assert len(server.requests) == 7


def test_collect_repairs_stored_null_votes_of_any_run(market_file, tmp_path):
    with serve_model(PROVIDERS["anthropic"]) as server:
        name = f"m@127.0.0.1:{server.server_port}"
        votes = [{name: None, "other": None}, {name: "A"}, {"other": "B"}]
        examples = [build_example(index, vote) for index, vote in enumerate(votes)]
        path = write_corpus(tmp_path / "corpus.jsonl", examples)
        collect(market_file, path, teachers=[f"{server.url},m"], **SMALL_SETTINGS)
    assert [e.votes for e in read_corpus(path)[:3]] == [{name: "C", "other": None}, *votes[1:]]
    assert len(server.requests) == 1 + 4


@pytest.mark.parametrize("listed_name", ["models/m", "m:latest"])
def test_served_client_accepts_provider_spelling_of_model(listed_name):
    with (
        serve_model(models=[listed_name]) as server,
        closing(ServedClient(server.url, "m")) as client,
    ):
        assert client.submit_question(SAMPLE_SUMMARY)().plan == "A"
    assert (server.requests[0]["model"], client.question_version) == ("m", None)


def test_served_client_requests_version_that_serve_command_lists():
    command = build_serve_command(None, program="vllm", host="127.0.0.1", port=8001, gpus=1)
    names = [item.partition("=")[0] for item in command if item.endswith(f"={SHIPPED_ADAPTER}")]
    with (
        serve_model(lambda *_: build_response("", "length"), names) as server,
        closing(ServedClient(server.url, "queen")) as client,
    ):
        for _ in range(2):
            client.submit_question(SAMPLE_FAMILY_SUMMARY)()
    assert [request["messages"] for request in server.requests] == [
        build_messages(SAMPLE_FAMILY_SUMMARY)
    ] * 2
    assert client.question_version == read_card(SHIPPED_ADAPTER).question_version
    assert server.requests[0]["model"] == f"queen@{client.question_version}"


@pytest.mark.parametrize("source", ["name", "alias", "card"])
def test_served_client_rejects_other_question_version(source, tmp_path):
    card = read_card(SHIPPED_ADAPTER).model_dump(mode="json")
    (tmp_path / "card.json").write_text(json.dumps(card | {"question_version": OTHER_VERSION}))
    models = {
        "name": ["queen", f"queen@{OTHER_VERSION}"],
        "alias": [{"id": "queen", "aliases": [f"queen@{OTHER_VERSION}"]}],
        "card": [{"id": "queen", "root": str(tmp_path)}],
    }[source]
    with serve_model(models=models) as server, closing(ServedClient(server.url, "queen")) as client:
        with pytest.raises(GoAntError, match=f"question version {OTHER_VERSION}"):
            client.require_model()
        # A resumed run submits its questions without calling `require_model`.
        with pytest.raises(NoAnswerError) as error_info:
            client.submit_question(SAMPLE_SUMMARY)()
    assert (error_info.value.cause, server.requests) == ("question version", [])
