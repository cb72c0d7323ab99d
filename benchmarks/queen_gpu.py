"""Measure the time and memory of training and querying a Qwen2.5-1.5B adapter on a GPU, in bf16.

    python -m benchmarks.queen_gpu [CORPUS] [--epochs 3]
    python -m benchmarks.queen_gpu --random-weights --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct

It runs the code of `goant queen train` and `--queen local`, with their defaults. Random weights
need no download of the model, and have the same shapes but give no measure of quality.
"""

import argparse
import gc
import resource
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
import transformers

from benchmarks.markdown import print_header, print_row
from goant.queen.distil.corpus import read_corpus
from goant.queen.distil.settings import TrainingSettings
from goant.queen.distil.training import train_adapter
from goant.queen.model.card import read_card
from goant.queen.model.language_model import (
    PromptTokenizer,
    compute_plan_logits,
    load_base_model,
    peft,
)
from goant.queen.model.local import LocalClient
from goant.queen.model.question import Answer
from goant.queen.summary import SearchSummary

BASE_MODEL = TrainingSettings().base_model
# From the config.json of Qwen/Qwen2.5-1.5B-Instruct.
ARCHITECTURE = {
    "vocab_size": 151_936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32_768,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
}
QUERY_COUNT = 100


def save_random_model(directory: Path, tokenizer_name: str) -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        config = transformers.Qwen2Config(**ARCHITECTURE)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(tokenizer_name).save_pretrained(directory)
    print(f"Random weights: {model.num_parameters():,} parameters")


def measure_training(corpus: Path, adapter: Path, settings: TrainingSettings) -> None:
    reset_peak_memory()
    times = [time.perf_counter()]
    # A step returns its loss as a float, which synchronises with the GPU.
    card = train_adapter(corpus, adapter, settings, lambda *_: times.append(time.perf_counter()))
    steps = [end - start for start, end in pairwise(times[1:])]
    print_row("hardware", card.hardware)
    print_row("training examples, steps", f"{card.corpus.training_examples}, {len(times) - 1}")
    print_row("training, with loading and validation", f"{time.perf_counter() - times[0]:.1f} s")
    print_row("median step", f"{1000 * median(steps):.0f} ms")
    print_row("peak GPU memory in training", format_peak_memory())
    print_row("validation loss by epoch", ", ".join(f"{f.loss:.3f}" for f in card.figures))


def measure_queries(adapter: Path, summaries: list[SearchSummary]) -> list[Answer]:
    reset_peak_memory()
    client, start_time = LocalClient(str(adapter)), time.perf_counter()
    client.require_model()
    print_row("loading for queries", f"{time.perf_counter() - start_time:.1f} s")
    answers, seconds = [], []
    for summary in summaries:
        start_time = time.perf_counter()
        answers.append(client.submit_question(summary)())
        seconds.append(time.perf_counter() - start_time)
    print_row("median query", f"{1000 * median(seconds):.0f} ms")
    print_row("slowest query", f"{1000 * max(seconds):.0f} ms")
    print_row("peak GPU memory in queries", format_peak_memory())
    return answers


def compare_with_float32(
    adapter: Path, summaries: list[SearchSummary], answers: list[Answer]
) -> None:
    card = read_card(adapter)
    base, tokenizer = load_base_model(card.base_model, card.base_revision)
    model = peft.PeftModel.from_pretrained(base.float(), adapter).eval()
    prompt_tokenizer = PromptTokenizer(tokenizer)
    logits = [compute_plan_logits(model, prompt_tokenizer, [summary]) for summary in summaries]
    expected = torch.cat(logits).softmax(1)
    actual = torch.tensor([list((answer.probabilities or {}).values()) for answer in answers])
    token_counts = [len(prompt_tokenizer.encode_question(summary)) for summary in summaries]
    print_row("median tokens per question", f"{median(token_counts):.0f}")
    print_row(
        "same plan as float32", f"{(actual.argmax(1) == expected.argmax(1)).float().mean():.0%}"
    )
    print_row("largest probability difference", f"{(actual - expected).abs().max():.3f}")


def reset_peak_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def format_peak_memory() -> str:
    allocated, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return f"{allocated / 2**30:.1f} GiB allocated, {reserved / 2**30:.1f} GiB reserved"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("queen/corpus.jsonl"))
    parser.add_argument("--epochs", type=int, default=TrainingSettings().epochs)
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--tokenizer", default=BASE_MODEL, help="For --random-weights.")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    print(", ".join(f"{m.__name__} {m.__version__}" for m in (torch, transformers, peft)))
    with tempfile.TemporaryDirectory() as directory:
        base_model, adapter = BASE_MODEL, Path(directory, "adapter")
        if options.random_weights:
            save_random_model(Path(directory, "base"), options.tokenizer)
            base_model = str(Path(directory, "base"))
        print_header("measure", "value")
        settings = TrainingSettings(base_model=base_model, epochs=options.epochs)
        measure_training(options.corpus, adapter, settings)
        summaries = [example.summary for example in read_corpus(options.corpus)[:QUERY_COUNT]]
        answers = measure_queries(adapter, summaries)
        peak_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print_row("peak host memory", f"{peak_kibibytes / 2**20:.1f} GiB")
        compare_with_float32(adapter, summaries, answers)


if __name__ == "__main__":
    main()
