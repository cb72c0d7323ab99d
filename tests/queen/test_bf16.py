"""Training and queries with the dtypes that a GPU uses, on a CPU."""

import shutil
from random import Random

import pytest
import torch
from safetensors.torch import load_file

from goant.api.queen import train
from goant.queen.model import language_model
from goant.queen.model.language_model import load_base_model
from goant.queen.model.local import LocalClient
from tests.queen.states import generate_examples, sample_summary, vote_for_leader, write_corpus


def test_bf16_base_model_gives_float32_adapter_and_same_answers(tiny_qwen, tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus.jsonl", generate_examples(3, vote_for_leader))

    def load_in_bf16(*arguments):
        model, tokenizer = load_base_model(*arguments)
        return model.bfloat16(), tokenizer

    with monkeypatch.context() as patch:
        patch.setattr(language_model, "load_base_model", load_in_bf16)
        card = train(corpus, tmp_path / "bf16", base_model=str(tiny_qwen), epochs=1)
        actual = LocalClient(str(tmp_path / "bf16")).submit_question(sample_summary(Random(0)))()
    weights = load_file(tmp_path / "bf16" / "adapter_model.safetensors")
    assert card.hardware.endswith("bfloat16")
    assert card.figures[1].loss < card.figures[0].loss
    assert {weight.dtype for weight in weights.values()} == {torch.float32}
    copy = shutil.copytree(tmp_path / "bf16", tmp_path / "float32")
    expected = LocalClient(str(copy)).submit_question(sample_summary(Random(0)))()
    assert actual.probabilities == pytest.approx(expected.probabilities, abs=0.02)
