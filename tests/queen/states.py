"""Synthetic search states and corpora, and a tiny random model that needs no download."""

from random import Random

from goant.queen.distil.corpus import Example
from goant.queen.model.question import SAMPLE_SUMMARY, build_messages, find_leader, format_answer
from goant.queen.summary import IslandRecord, SearchSummary

ROLES = ("explorer", "exploiter", "connector")
PLAN_BY_LEADER = dict(zip(ROLES, "ABC", strict=True))
_CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def build_summary(islands, *, slots=10, spent=None):
    spent = sum(island.pulls for island in islands) if spent is None else spent
    return SearchSummary(spent // slots + 1, slots, spent, 500, tuple(islands), 30, 9, 0.1, 4)


def sample_summary(rng):
    return build_summary(
        [
            IslandRecord(role, rng.randint(1, 150), *(rng.uniform(0, 0.4) for _ in range(3)))
            for role in ROLES
        ]
    )


def generate_examples(run_count, label, seed=0):
    """`label(summary, rng)` returns an example's votes and gains."""
    rng = Random(seed)
    states = [(run, start, sample_summary(rng)) for run in range(run_count) for start in range(10)]
    return [
        Example(
            run=str(run), data="synthetic", method="goant", round=start, summary=s, **label(s, rng)
        )
        for run, start, s in states
    ]


def vote_for_leader(summary, rng):
    return {"votes": {"teacher": PLAN_BY_LEADER[find_leader(summary)]}}


def write_corpus(path, corpus):
    path.write_text("".join(example.model_dump_json() + "\n" for example in corpus))
    return path


def train_tiny_tokenizer(chat_template=_CHAT_TEMPLATE):
    from transformers import Qwen2Tokenizer

    texts = [
        m["content"] for seed in range(20) for m in build_messages(sample_summary(Random(seed)))
    ]
    texts += [
        format_answer("A"),
        "system user assistant",
        build_messages(SAMPLE_SUMMARY)[1]["content"],
    ] * 20
    special_tokens = ["<|im_start|>", "<|im_end|>"]
    tokenizer = Qwen2Tokenizer().train_new_from_iterator(
        texts, 500, new_special_tokens=special_tokens, show_progress=False
    )
    tokenizer.eos_token, tokenizer.chat_template = "<|im_end|>", chat_template
    return tokenizer


def save_tiny_qwen(directory):
    import torch
    from transformers import Qwen2Config, Qwen2ForCausalLM

    tokenizer = train_tiny_tokenizer()
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    torch.manual_seed(0)
    config = Qwen2Config(vocab_size=len(tokenizer), initializer_range=0.1, **shape, **heads)
    Qwen2ForCausalLM(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
