import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
from functools import partial
from random import Random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel
from typer.testing import CliRunner

from goant.api import mine, resume
from goant.api.queen import train
from goant.cli.main import app
from goant.errors import GoAntError, SettingsError
from goant.queen.distil import training
from goant.queen.model.card import SHIPPED_ADAPTER, read_card
from goant.queen.model.language_model import PromptTokenizer, load_base_model
from goant.queen.model.local import LocalClient
from goant.queen.model.question import PLANS, find_leader
from tests.markets import run_goant
from tests.queen.states import (
    PLAN_BY_LEADER,
    generate_examples,
    sample_summary,
    train_tiny_tokenizer,
    vote_for_leader,
    write_corpus,
)
from tests.queen.test_served import cancel_after


@pytest.fixture
def short_corpus(tmp_path):
    return write_corpus(tmp_path / "short.jsonl", generate_examples(3, vote_for_leader))


def test_adapter_learns_teacher_rule(tiny_adapter, tiny_qwen):
    card = read_card(tiny_adapter)
    assert card.figures[0].agreement < 0.6 < 0.9 < card.figures[card.kept_epoch].agreement
    assert (card.corpus.teachers, card.corpus.validation_runs) == ({"teacher": 240}, 4)
    assert str(tiny_qwen) in (tiny_adapter / "README.md").read_text()
    assert not (tiny_adapter / "checkpoint.pt").exists()
    assert len({path.stat().st_mode for path in tiny_adapter.iterdir()}) == 1
    unseen = [sample_summary(Random(seed)) for seed in range(100, 120)]
    answers = [LocalClient(str(tiny_adapter)).submit_question(summary)() for summary in unseen]
    matches = [
        a.plan == PLAN_BY_LEADER[find_leader(s)] for a, s in zip(answers, unseen, strict=True)
    ]
    assert sum(matches) >= 18
    assert sum(answers[0].probabilities.values()) == pytest.approx(1)


def test_answer_loss_and_gradient_match_unbatched_reference(tiny_qwen):
    """Compare with transformers' loss, one unpadded example at a time, with the question masked."""
    model, tokenizer = load_base_model(str(tiny_qwen))
    prompt_tokenizer, plans = PromptTokenizer(tokenizer), [0, 3, 6, 2]
    questions = [
        prompt_tokenizer.encode_question(sample_summary(Random(seed))) for seed in range(4)
    ]
    assert len(set(map(len, questions))) > 1
    expected = 0
    for question, plan in zip(questions, plans, strict=True):
        answer = [
            *prompt_tokenizer.answer_prefix,
            prompt_tokenizer.plan_tokens[plan],
            *prompt_tokenizer.answer_suffix,
        ]
        assert tokenizer.decode(answer) == f'{{"plan": "{list(PLANS)[plan]}"}}<|im_end|>'
        labels = torch.tensor([[-100] * len(question) + answer])
        expected += model(torch.tensor([question + answer]), labels=labels).loss * len(answer) / 4
    loss = training.compute_answer_loss(
        model, prompt_tokenizer, questions, np.eye(len(PLANS))[plans]
    )
    weight = model.model.layers[0].self_attn.v_proj.weight
    torch.testing.assert_close(loss, expected)
    gradients = [torch.autograd.grad(value, weight) for value in (loss, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_resumed_training_matches_uninterrupted_training(
    tiny_qwen, short_corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    options = {"base_model": str(tiny_qwen), "epochs": 2, "threads": 1}
    complete, resumed, steps = tmp_path / "complete", tmp_path / "resumed", []

    def interrupt_at_fourth_step(step, *_):
        steps.append(step)
        if steps == [1, 2, 3, 4]:
            raise KeyboardInterrupt

    card = train(short_corpus, complete, **options)
    with pytest.raises(KeyboardInterrupt):
        train(short_corpus, resumed, on_progress=interrupt_at_fourth_step, **options)
    with pytest.raises(SettingsError, match="other settings"):
        train(short_corpus, resumed, **options, rank=4)
    for _ in range(2):
        assert train(short_corpus, resumed, on_progress=interrupt_at_fourth_step, **options) == card
    assert steps == [1, 2, 3, 4, 5, 6]
    weights = [
        load_file(directory / "adapter_model.safetensors") for directory in (complete, resumed)
    ]
    torch.testing.assert_close(*weights)
    with pytest.raises(SettingsError, match="another adapter"):
        train(short_corpus, resumed, **options, rank=4)


def test_cli_trains_gpt2_without_chat_template(short_corpus, tmp_path):
    base, out, tokenizer = tmp_path / "gpt2", tmp_path / "adapter", train_tiny_tokenizer(None)
    config = GPT2Config(
        vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    GPT2LMHeadModel(config).save_pretrained(base)
    tokenizer.save_pretrained(base)
    arguments = ["queen", "train", short_corpus, "--out", out, "--base-model", base, "--layers", 1]
    result = CliRunner().invoke(app, [*map(str, arguments), "--threads=1"], catch_exceptions=False)
    assert "(kept)" in result.stdout
    assert all(".h.1." in name for name in load_file(out / "adapter_model.safetensors"))
    assert LocalClient(str(out)).submit_question(sample_summary(Random(0)))().plan in PLANS


def test_card_command_reproduces_adapter(tiny_qwen, short_corpus, tmp_path, monkeypatch):
    options = {"epochs": 1, "rank": 2, "layers": 1, "seed": 0}
    card = train(short_corpus, tmp_path / "first", base_model=str(tiny_qwen), **options)
    shutil.copy(short_corpus, tmp_path / "corpus.jsonl")
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(app, shlex.split(card.format_command())[1:], catch_exceptions=False)
    assert read_card(tmp_path / "adapter") == card


def test_train_rejects_invalid_arguments(short_corpus, tmp_path):
    (tmp_path / "empty").mkdir()
    for corpus, out, options, message in [
        (tmp_path / "none.jsonl", "new", {}, "Cannot read the corpus"),
        (short_corpus, ".", {}, "not an empty directory"),
        (short_corpus, "new", {}, "Cannot load the base model"),
        (short_corpus, "new", {"rank": 0}, "rank"),
    ]:
        with pytest.raises(GoAntError, match=message):
            train(corpus, tmp_path / out, base_model=str(tmp_path / "empty"), **options)
    assert not (tmp_path / "new").exists()


def test_train_reports_exhausted_gpu_memory(tiny_qwen, short_corpus, tmp_path, monkeypatch):
    def raise_memory_error(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(training, "compute_answer_loss", raise_memory_error)
    with pytest.raises(SettingsError, match=r"out of memory.*--batch-size"):
        train(short_corpus, tmp_path / "out", base_model=str(tiny_qwen))


def test_train_rejects_run_file_as_output(tiny_qwen, short_corpus, tmp_path):
    (tmp_path / "journal.sqlite").touch()
    for name in ("factors.csv", "journal.sqlite-wal/adapter"):
        with pytest.raises(SettingsError, match="file of a run"):
            train(short_corpus, tmp_path / name, base_model=str(tiny_qwen), epochs=1)
    assert {path.name for path in tmp_path.iterdir()} == {"journal.sqlite", short_corpus.name}


def test_train_preserves_unrelated_file(tiny_qwen, short_corpus, tmp_path):
    for index, name in enumerate(("draft.tmp", "checkpoint.pt", "card.json", "README.md")):
        path = tmp_path / str(index) / name
        path.parent.mkdir()
        path.write_text("my notes")
        with pytest.raises(SettingsError):
            train(short_corpus, path.parent, base_model=str(tiny_qwen), epochs=1)
        assert [file.read_text() for file in path.parent.iterdir()] == ["my notes"]


def test_train_rejects_concurrent_training_in_one_directory(tiny_qwen, short_corpus, tmp_path):
    start_training = partial(
        train, short_corpus, tmp_path / "out", base_model=str(tiny_qwen), epochs=1
    )

    def start_second_training(*_):
        with pytest.raises(GoAntError, match="Another process"):
            start_training()

    assert start_training(on_progress=start_second_training) == read_card(tmp_path / "out")


def test_train_resumes_after_write_error(tiny_qwen, short_corpus, tmp_path):
    """A file size limit makes the checkpoint's write fail, and then the weights' write."""
    directory, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    start_training = partial(train, short_corpus, directory, base_model=str(tiny_qwen), epochs=1)

    def limit_file_size(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))

    for is_limited_from_start in (True, False):
        try:
            if is_limited_from_start:
                limit_file_size()
            with pytest.raises(GoAntError, match="Cannot write"):
                start_training(on_progress=limit_file_size)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with pytest.raises(SettingsError, match="not a finished adapter"):
            read_card(directory)
    assert start_training() == read_card(directory)
    assert not list(directory.glob(".*"))


def test_local_adapter_allocates_run_and_resumes(tiny_adapter, market_file, tmp_path, monkeypatch):
    shutil.copytree(tiny_adapter, tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    options = {"queen": "local", "queen_model": "mine", "budget": 60, "method": "goant-paper"}
    complete = mine(market_file, tmp_path / "complete", **options)
    audit = complete.summary()["queen"]
    assert (audit["decisions"], audit["parse_rate"], audit["passed"]) == (6, 1, True)
    moved, orphaned = (
        mine(market_file, tmp_path / n, on_progress=cancel_after(30), **options) for n in "ab"
    )
    monkeypatch.chdir(market_file.parent)
    assert resume(moved.path).digest == complete.digest
    shutil.rmtree(tmp_path / "mine")
    assert resume(orphaned.path).summary()["queen"]["fallback_causes"] == {"no model": 3}


def test_local_client_rejects_damaged_or_outdated_adapter(tiny_adapter, tmp_path):
    directory = shutil.copytree(tiny_adapter, tmp_path / "adapter")
    (directory / "adapter_model.safetensors").write_bytes(b"truncated")
    with pytest.raises(SettingsError, match="damaged"):
        LocalClient(str(directory)).require_model()
    card = json.loads((directory / "card.json").read_text())
    (directory / "card.json").write_text(json.dumps(card | {"question_version": "old"}))
    with pytest.raises(SettingsError, match="another version"):
        LocalClient(str(directory)).require_model()


def test_local_client_names_missing_dependency():
    script = (
        "import sys; sys.modules['peft'] = None\n"
        "from goant.queen.model.local import LocalClient; LocalClient('queen').require_model()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert "SettingsError: A Queen in this process needs peft" in result.stderr


def test_serve_executes_vllm_or_prints_installation_hint(tiny_adapter, tiny_qwen, tmp_path):
    program = tmp_path / "vllm"
    result = run_goant("queen", "serve", tiny_adapter, "--vllm", program)
    assert (result.returncode, "pip install vllm" in result.stderr) == (2, True)
    program.write_text('#!/bin/sh\necho "$VLLM_API_KEY $DO_NOT_TRACK $*"\n')
    program.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    arguments = ("queen", "serve", tiny_adapter, "--gpus", 4, "--flag=--enforce-eager")
    line = run_goant(*arguments, PATH=path, GOANT_QUEEN_API_KEY="k").stdout
    assert line.startswith(
        f"k 1 serve {tiny_qwen} --enable-lora --lora-modules queen={tiny_adapter}"
    )
    assert line.endswith("--data-parallel-size 4 --host 127.0.0.1 --port 8001 --enforce-eager\n")


def test_serve_uses_tools_of_vllm_environment(tmp_path):
    program = tmp_path / "vllm"
    program.touch(0o755)
    program.write_text('#!/bin/sh\necho "$PATH"\n')
    assert run_goant("queen", "serve", "--vllm", program).stdout.startswith(
        f"{tmp_path}{os.pathsep}"
    )
    program.write_text(f"#!{tmp_path}/deleted-python\n")
    result = run_goant("queen", "serve", "--vllm", program)
    assert (result.returncode, "its own environment" in result.stderr) == (2, True)


def test_shipped_adapter_allocates_run(market_file, tmp_path):
    assert "simulated markets" in read_card(SHIPPED_ADAPTER).corpus.data
    try:
        LocalClient("queen").require_model()
    except SettingsError as error:
        if os.environ.get("CI") or "Cannot load the base model" not in str(error):
            raise
        pytest.skip(str(error))
    settings = {"queen": "local", "budget": 60, "options": {"opening_share": 0.1}}
    run = mine(market_file, tmp_path / "run", **settings)
    audit = run.summary()["queen"]
    assert run.directory.settings.allocate == "families"
    assert (audit["decisions"], audit["passed"]) == (5, True)
    assert audit["confidence"] > 1 / len(PLANS)
