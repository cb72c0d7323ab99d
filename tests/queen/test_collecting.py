import shutil

import numpy as np
import pytest

from goant.api import mine
from goant.api.queen import collect
from goant.errors import DataError, GoAntError, OutputError, SettingsError
from goant.queen.distil.corpus import open_corpus, read_corpus, split_by_run
from goant.queen.distil.labels import Labeller
from goant.queen.model.plans import compute_island_shares
from goant.queen.model.question import PLANS, find_leader, format_summary
from goant.runs.corpus_collection import create_rollout
from goant.runs.preparation import resolve_settings
from goant.search.selection import select_factors
from tests.markets import get_small_context, get_small_market, search_in_memory
from tests.queen.servers import build_plan_response, serve_model
from tests.queen.states import (
    PLAN_BY_LEADER,
    ROLES,
    generate_examples,
    vote_for_leader,
    write_corpus,
)

SMALL_SETTINGS = {"budget": 40, "method": "goant-paper", "threads": 1}


def start_rollout(**settings):
    return create_rollout(get_small_context(), resolve_settings(settings))


@pytest.mark.parametrize(
    "settings", [{"allocate": "families"}, {"objective": "yield"}, {"method": "goant-paper"}]
)
def test_fork_matches_unforked_search_and_does_not_modify_it(settings):
    forked, unforked = (start_rollout(budget=100, **settings) for _ in range(2))
    for letter in "GACFBEDG":
        forked.create_fork().run_period("B")
        forked = forked.create_fork()
        forked.run_period(letter)
        unforked.run_period(letter)
    assert forked.summaries == unforked.summaries
    assert forked.compute_yield() == unforked.compute_yield() > 0


@pytest.mark.parametrize("allocate", ["islands", "families"])
def test_rollout_questions_and_yield_match_served_run(allocate):
    settings = {"budget": 80, "round_width": 4, "objective": "yield", "allocate": allocate}
    with serve_model(lambda number, body: build_plan_response("E")) as server:
        journal = search_in_memory(queen=server.url, **settings)
    rollout, questions = start_rollout(**settings), []
    for _ in rollout.periods.starts:
        questions.append(format_summary(rollout.get_question()))
        rollout.run_period("E")
    assert questions == [request["messages"][-1]["content"] for request in server.requests]
    floor = rollout.context.calibration.quality_floor
    assert rollout.compute_yield() == pytest.approx(
        select_factors(journal, floor, spent=80).total_yield
    )


def test_collect_labels_simulated_markets_and_resumes_after_truncation(tmp_path):
    complete, truncated = tmp_path / "complete.jsonl", tmp_path / "truncated.jsonl"
    statistics = collect(None, complete, runs=2, **SMALL_SETTINGS)
    assert (statistics.runs, statistics.examples) == (2, 8)
    for example in read_corpus(complete):
        best = example.votes["hindsight"]
        assert best is None or example.gains[best] == max(example.gains.values())
    assert statistics.votes["hindsight"] > 0
    truncated.write_bytes(complete.read_bytes()[: complete.stat().st_size * 7 // 10])
    collect(None, truncated, runs=2, **SMALL_SETTINGS)
    assert truncated.read_bytes() == complete.read_bytes()


def test_collect_gains_depend_on_library(market_file, tmp_path):
    library = tmp_path / "library.txt"
    library.write_text("reversal: -ts_pct(close, 5)\n")
    gains = []
    for name, options in {"without_library": {}, "with_library": {"library": [library]}}.items():
        collect(market_file, tmp_path / name, runs=1, **options, **SMALL_SETTINGS)
        gains.append([example.gains for example in read_corpus(tmp_path / name)])
    assert gains[0] != gains[1]


def test_collect_sends_each_teacher_its_own_key(market_file, tmp_path, monkeypatch):
    monkeypatch.setenv("FIRST_KEY", "not-a-real-key")
    responses = {
        "a": build_plan_response("A"),
        "b": build_plan_response("B"),
        "c": build_plan_response("B"),
    }

    def build_response(number, body):
        return responses[body["model"]]

    path = tmp_path / "corpus.jsonl"
    with serve_model(build_response) as first, serve_model(build_response) as second:
        teachers = [
            f"{first.url},a,FIRST_KEY",
            *(f"{second.url}, {m}" for m in ("b", "c")),
        ]
        statistics = collect(market_file, path, runs=1, teachers=teachers, **SMALL_SETTINGS)
    assert (set(first.keys), set(second.keys)) == ({"Bearer not-a-real-key"}, {None})
    assert (list(statistics.votes.values()), statistics.abstentions) == ([4] * 3, {})
    assert "not-a-real-key" not in path.read_text()
    corpus = read_corpus(path)
    assert Labeller(corpus).compute_labels(corpus)[:, :2] == pytest.approx(
        np.array([[1 / 3, 2 / 3]] * 4)
    )


def test_collect_does_not_repeat_stored_votes(market_file, tmp_path):
    path = tmp_path / "corpus.jsonl"
    with (
        serve_model() as reliable,
        serve_model(lambda n, _: (402, {}) if n == 3 else build_plan_response("C")) as flaky,
    ):
        options = {"runs": 1, "teachers": [f"{reliable.url},m", f"{flaky.url},m"], **SMALL_SETTINGS}
        with pytest.raises(SettingsError, match=r"HTTP 402.*same command"):
            collect(market_file, path, **options)
        for _ in range(2):
            assert set(collect(market_file, path, **options).votes.values()) == {4}
    assert (len(reliable.requests), len(flaky.requests)) == (4, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teachers": ["oracle"]}, "URL,MODEL"),
        ({"teachers": []}, "at least one"),
        ({"teachers": ["URL,m,sk-pasted"]}, "has no key"),
        ({"teachers": ["URL,m", "URL,m"]}, "twice"),
        ({"method": "gp"}, "no islands"),
        ({"runs": 0}, "--runs"),
        ({"rollouts": -1}, "--rollouts"),
    ],
)
def test_collect_rejects_invalid_options_before_writing(tmp_path, options, message):
    with serve_model() as server:
        teachers = [t.replace("URL", server.url) for t in options.get("teachers", ["hindsight"])]
        with pytest.raises(SettingsError, match=message) as error_info:
            collect(None, tmp_path / "corpus.jsonl", **options | {"teachers": teachers})
    assert "sk-pasted" not in str(error_info.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", ["my notes", '{"run":"a","loss":0.1}', '{"run":"a', "{"])
def test_collect_preserves_unrelated_file(tmp_path, content):
    path = tmp_path / "notes.txt"
    path.write_text(content)
    with pytest.raises(DataError, match="Line 1"):
        collect(None, path, runs=1, **SMALL_SETTINGS)
    assert path.read_text() == content


@pytest.mark.parametrize(
    "name",
    ["run/factors.csv", "run/journal.sqlite-wal", "run/factors.csv/a/b", "library.txt", "run"],
)
def test_collect_rejects_run_file_or_input_as_output(tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "journal.sqlite").touch()
    (tmp_path / "library.txt").write_text("\n")
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(GoAntError, match="The output"):
        collect(None, tmp_path / name, runs=1, library=tmp_path / "library.txt", **SMALL_SETTINGS)
    assert sorted(tmp_path.rglob("*")) == files


def test_collect_continues_corpus_inside_data_directory(market_file, tmp_path):
    shutil.copy(market_file, tmp_path)
    for run_count in (1, 2):
        statistics = collect(tmp_path, tmp_path / "corpus.jsonl", runs=run_count, **SMALL_SETTINGS)
        assert statistics.runs == run_count


def test_collect_refuses_or_logs_sealed_dates(market_file, tmp_path):
    dates = get_small_market()["date"].drop_duplicates().sort_values().dt.date.tolist()
    mine(market_file, tmp_path / "run", budget=10, holdout_from=dates[300], threads=1)
    options = {"runs": 1, **SMALL_SETTINGS}
    with pytest.raises(SettingsError, match="sealed"):
        collect(market_file, tmp_path / "c.jsonl", **options)
    assert not collect(
        market_file, tmp_path / "c.jsonl", holdout_from=dates[300], **options
    ).warnings
    [warning] = collect(
        market_file, tmp_path / "c.jsonl", holdout_from=dates[360], **options
    ).warnings
    assert "opening was logged" in warning


def test_collect_creates_no_file_before_first_label(tmp_path):
    with serve_model(lambda *_: (402, {})) as server, pytest.raises(SettingsError, match="402"):
        collect(None, tmp_path / "c.jsonl", runs=1, teachers=[f"{server.url},m"], **SMALL_SETTINGS)
    assert not (tmp_path / "c.jsonl").exists()


def test_collect_rejects_locked_corpus(tmp_path):
    with open_corpus(tmp_path / "c.jsonl"), pytest.raises(OutputError, match="Another process"):
        collect(None, tmp_path / "c.jsonl", runs=1, **SMALL_SETTINGS)


def test_corpus_accepts_bom_crlf_and_blank_lines(tmp_path):
    corpus = generate_examples(1, vote_for_leader)
    path = write_corpus(tmp_path / "c.jsonl", corpus[:-1])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").strip())
    with open_corpus(path) as writer:
        writer.add_example(corpus[-1])
    assert read_corpus(path) == corpus


def test_split_by_run_assigns_each_run_to_one_set():
    training, validation = split_by_run(generate_examples(20, vote_for_leader))
    assert (len(training), len(validation)) == (170, 30)
    assert not {e.run for e in training} & {e.run for e in validation}
    with pytest.raises(DataError, match="two runs"):
        split_by_run(generate_examples(1, vote_for_leader))


def create_noisy_labeller(advantage):
    """Return a labeller whose gains are mostly noise, plus `advantage` times the leader's share."""

    def label_summary(summary, rng):
        leader_index = ROLES.index(find_leader(summary))
        gains = {
            p: 2 + advantage * compute_island_shares(p, ROLES)[leader_index] + rng.gauss(0, 1)
            for p in PLANS
        }
        return {"votes": {"hindsight": max(gains, key=gains.get)}, "gains": gains}

    return label_summary


def test_pooled_labels_recover_signal_that_single_votes_miss():
    training, validation = split_by_run(generate_examples(50, create_noisy_labeller(1.0)))
    expected = np.array([PLAN_BY_LEADER[find_leader(e.summary)] for e in validation])
    labels = Labeller(training).compute_labels(validation)
    assert np.mean(expected == [e.votes["hindsight"] for e in validation]) < 0.4
    assert np.mean(expected == np.array(list(PLANS))[labels.argmax(1)]) > 0.8
    assert labels.sum(1) == pytest.approx(1)


def test_pooled_labels_have_low_confidence_on_noise():
    corpora = [generate_examples(20, create_noisy_labeller(0.0), seed) for seed in range(4)]
    assert np.mean([Labeller(corpus).compute_labels(corpus).max(1) for corpus in corpora]) < 0.65
