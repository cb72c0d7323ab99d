"""Write an adapter and its base model as GGUF files, and serve them with llama.cpp.

    python -m benchmarks.queen_gguf OUT_DIR [ADAPTER]

It supports Llama and Qwen2 models with a byte-level tokenizer. For others, use the converters that
come with llama.cpp's source.
"""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gguf
import httpx
import numpy as np
from safetensors.numpy import load_file

from goant.queen.model.card import SHIPPED_ADAPTER, read_card
from goant.queen.model.language_model import load_base_model
from goant.queen.model.served import format_versioned_name

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2}
_PRE_TOKENIZERS = {"llama": "smollm", "qwen2": "qwen2"}
_QUANTIZATION = gguf.GGMLQuantizationType
_STARTUP_TIMEOUT_SECONDS = 120
_ALIAS_NAME = "alias.txt"


def write_gguf(adapter: Path, directory: Path) -> None:
    """Write adapter.gguf, base.gguf (8 bits, for speed on a CPU) and the value of `--alias`."""
    card = read_card(adapter)
    model, tokenizer = load_base_model(card.base_model, card.base_revision)
    config = model.config
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config.model_type], config.num_hidden_layers)
    directory.mkdir(parents=True, exist_ok=True)
    versioned_name = format_versioned_name("queen", card.question_version)
    (directory / _ALIAS_NAME).write_text(f"queen,{versioned_name}")

    base = gguf.GGUFWriter(directory / "base.gguf", config.model_type)
    _add_model_metadata(base, config)
    _add_tokenizer_metadata(base, tokenizer, config)
    for name, parameter in model.named_parameters():
        values = _interleave_rows(name, parameter.detach().float().cpu().numpy(), config)
        quantization = _QUANTIZATION.Q8_0 if values.ndim == 2 else _QUANTIZATION.F32
        quantized = gguf.quantize(values, quantization)
        base.add_tensor(
            names.get_name(name, (".weight", ".bias")), quantized, raw_dtype=quantization
        )
    _write_file(base)

    lora = gguf.GGUFWriter(directory / "adapter.gguf", config.model_type)
    lora.add_type(gguf.GGUFType.ADAPTER)
    lora.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = json.loads((adapter / "adapter_config.json").read_text())["lora_alpha"]
    lora.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    for name, values in load_file(adapter / "adapter_model.safetensors").items():
        module, matrix, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        values = _interleave_rows(module, values, config) if matrix == "lora_B" else values
        lora.add_tensor(f"{names.get_name(module)}.weight.{matrix.lower()}", values)
    _write_file(lora)


@contextmanager
def run_llama_server(program: str, directory: Path, threads: int = 1) -> Iterator[str]:
    """Serve what `write_gguf` wrote on loopback, as the model `queen`. Yields the URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", directory / "base.gguf", "--lora", directory / "adapter.gguf"]
    aliases = (directory / _ALIAS_NAME).read_text()
    command += ["--alias", aliases, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--threads", threads, "--ctx-size", 1024, "--parallel", 1]
    log = directory / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
            while not _is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", verify=False).is_success
    return False


def _add_model_metadata(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def _add_tokenizer_metadata(writer: gguf.GGUFWriter, tokenizer: Any, config: Any) -> None:
    token_by_id = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
    token_ids, special_ids = range(config.vocab_size), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config.model_type])
    writer.add_token_list([token_by_id.get(token_id, f"[PAD{token_id}]") for token_id in token_ids])
    token_types = gguf.TokenType
    writer.add_token_types(
        [token_types.CONTROL if n in special_ids else token_types.NORMAL for n in token_ids]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.get_chat_template())


def _interleave_rows(name: str, values: np.ndarray, config: Any) -> np.ndarray:
    """For a Llama, llama.cpp rotates neighbouring rows of a head; transformers, its two halves."""
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    count = next((count for part, count in heads.items() if part in name), 0)
    if config.model_type != "llama" or not count:
        return values
    return values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _write_file(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write_gguf(Path(sys.argv[2]) if sys.argv[2:] else SHIPPED_ADAPTER, Path(sys.argv[1]))
