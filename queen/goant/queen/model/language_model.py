"""Loading a causal language model, and computing its logits for the plans."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goant.errors import SettingsError
from goant.queen.model.question import PLANS, build_messages, format_answer
from goant.queen.summary import SearchSummary

try:
    import peft as peft
    import torch as torch
    import transformers
    from huggingface_hub import try_to_load_from_cache
except ImportError as error:
    raise SettingsError(
        f"A Queen in this process needs {error.name}. Install GoAnt with its `queen` extra: "
        "pip install '.[queen]'."
    ) from None

# For a model that has no chat template. Training saves it with the adapter, for the server.
_DEFAULT_CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message['content'] }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Answer:\n{% endif %}"
)


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Set torch's thread count within the block. None leaves it unchanged."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(threads or previous_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def report_gpu_memory_errors(remedy: str) -> Iterator[None]:
    """Convert torch's out-of-memory error to a `SettingsError` that ends with `remedy`."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise SettingsError(f"The GPU is out of memory. {remedy}") from None


@report_gpu_memory_errors("Free it, or set CUDA_VISIBLE_DEVICES='' to load the model on the CPU.")
def load_base_model(name: str, revision: str | None = None) -> tuple[Any, Any]:
    """Return the model and its tokenizer: in bf16 on a GPU that supports it, else in float32."""
    transformers.logging.disable_progress_bar()
    has_gpu = torch.cuda.is_available()
    has_bf16 = has_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    dtype = torch.bfloat16 if has_bf16 else torch.float32
    options = {"revision": revision, "trust_remote_code": False}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, **options)
    except Exception as error:  # Hub, file and architecture errors have no common base class.
        raise SettingsError(
            f"Cannot load the base model '{name}', which must be a causal model on the Hugging "
            f"Face hub or in a directory: {' '.join(str(error).split())[:200]}"
        ) from error
    tokenizer.chat_template = tokenizer.chat_template or _DEFAULT_CHAT_TEMPLATE
    return model.to("cuda" if has_gpu else "cpu"), tokenizer


def get_cached_revision(name: str) -> str | None:
    """Return the hub commit that `load_base_model(name)` read, or None for a directory."""
    config = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json")
    return Path(config).parent.name if isinstance(config, str) else None


class PromptTokenizer:
    """Every answer is `answer_prefix`, then one of `plan_tokens`, then `answer_suffix`."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        answers = [self._encode_text(format_answer(plan)) for plan in PLANS]
        prefix_length = _measure_common_prefix(answers)
        self.answer_prefix: list[int] = answers[0][:prefix_length]
        self.plan_tokens = [answer[prefix_length] for answer in answers]
        suffixes = {tuple(answer[prefix_length + 1 :]) for answer in answers}
        if len(set(self.plan_tokens)) < len(PLANS) or len(suffixes) > 1:
            raise SettingsError("The base model's tokenizer lacks a single token per plan letter.")
        end_tokens = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        self.answer_suffix: list[int] = [*suffixes.pop(), *end_tokens]

    def encode_question(self, summary: SearchSummary) -> list[int]:
        """Return the tokens that a chat server would put before the answer."""
        text = self._tokenizer.apply_chat_template(
            build_messages(summary), add_generation_prompt=True, tokenize=False
        )
        return self._encode_text(text)

    def _encode_text(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]


def compute_logits(model: Any, rows: Sequence[Sequence[int]], count: int) -> torch.Tensor:
    """Return the logits at each row's last `count` positions, as (rows, count, vocabulary).

    The rows' common prefix, the instruction, is over half of their tokens. It is computed once,
    and the gradient propagates through its cached keys and values.
    """
    device, prefix_length, cache = model.device, 0, {}
    min_length, max_length = min(map(len, rows)), max(map(len, rows))
    if len(rows) > 1 and _has_full_attention(model.config):
        prefix_length = min(_measure_common_prefix(rows), min_length - count)
        prefix = torch.tensor([rows[0][:prefix_length]], device=device)
        output = model(input_ids=prefix, use_cache=True, logits_to_keep=1)
        name = "cache" if "cache" in output else "past_key_values"  # transformers renamed it.
        output[name].batch_repeat_interleave(len(rows))
        cache = {name: output[name]}
    # Right padding needs no mask, because a causal model never attends to later positions.
    padded = [[*row[prefix_length:], *[0] * (max_length - len(row))] for row in rows]
    width = max_length - min_length + count
    output = model(input_ids=torch.tensor(padded, device=device), logits_to_keep=width, **cache)
    logits, starts = output.logits[:, -width:], [len(row) - min_length for row in rows]
    return torch.stack([logits[i, start : start + count] for i, start in enumerate(starts)]).float()


def compute_plan_logits(
    model: Any, tokenizer: PromptTokenizer, summaries: Sequence[SearchSummary]
) -> torch.Tensor:
    """Return the (summaries, plans) logits that constrained decoding would sample from."""
    rows = [tokenizer.encode_question(summary) + tokenizer.answer_prefix for summary in summaries]
    with torch.no_grad():
        return compute_logits(model, rows, 1)[:, 0, tokenizer.plan_tokens].cpu()


def _has_full_attention(config: Any) -> bool:
    layer_types = getattr(config, "layer_types", None) or ()
    return hasattr(config, "num_attention_heads") and set(layer_types) <= {"full_attention"}


def _measure_common_prefix(rows: Sequence[Sequence[int]]) -> int:
    mismatches = (i for i, tokens in enumerate(zip(*rows, strict=False)) if len(set(tokens)) > 1)
    return next(mismatches, min(map(len, rows)))
