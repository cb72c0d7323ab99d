"""The command that serves an adapter with vLLM, which is installed in a separate environment."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from goant.errors import SettingsError
from goant.queen.distil.settings import LORA_RANKS
from goant.queen.model.card import SHIPPED_ADAPTER, TEMPLATE_NAME, read_card
from goant.queen.model.served import KEY_VARIABLE, format_versioned_name
from goant.search.settings import DEFAULT_QUEEN_MODEL

# A question and its answer take about 200 tokens.
_CONTEXT_TOKENS = 1024
_INSTALL_HINT = (
    "vLLM needs a GPU and pins other library versions than GoAnt, so install it in its own "
    "environment: python3.14 -m venv vllm-env && vllm-env/bin/pip install vllm. Then add "
    "--vllm vllm-env/bin/vllm. Without a GPU, mine with --queen local instead."
)


def build_serve_command(
    adapter: Path | None,
    *,
    program: str,
    host: str,
    port: int,
    gpus: int,
    flags: Sequence[str] = (),
) -> list[str]:
    """Return the command line that serves `adapter` (None: the shipped one) with `program`.

    Raises:
        SettingsError: If `adapter` is not a finished adapter directory.
    """
    directory = adapter.resolve() if adapter else SHIPPED_ADAPTER
    card = read_card(directory)
    options = {
        "--revision": card.base_revision,
        "--max-lora-rank": next(r for r in LORA_RANKS if r >= int(card.recipe["rank"] or 0)),
        "--chat-template": directory / TEMPLATE_NAME,
        # Overrides a base model's sampling defaults, such as a repetition penalty.
        "--generation-config": "vllm",
        "--dtype": "bfloat16",
        "--max-model-len": _CONTEXT_TOKENS,
        "--data-parallel-size": gpus,
        "--host": host,
        "--port": port,
    }
    arguments = (str(item) for pair in options.items() if pair[1] is not None for item in pair)
    names = DEFAULT_QUEEN_MODEL, format_versioned_name(DEFAULT_QUEEN_MODEL, card.question_version)
    modules = ["--enable-lora", "--lora-modules", *(f"{name}={directory}" for name in names)]
    return [program, "serve", card.base_model, *modules, *arguments, *flags]


def find_vllm(program: str) -> str:
    """Return the path of `program`, or raise a `SettingsError` with installation instructions."""
    if (path := shutil.which(program)) is None:
        raise SettingsError(f"Cannot find {program}. {_INSTALL_HINT}")
    return path


def exec_vllm(command: Sequence[str]) -> NoReturn:
    """Replace this process with `command`, so that signals and the exit status are the server's."""
    path = find_vllm(command[0])
    environment = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        environment["VLLM_API_KEY"] = key
    environment |= os.environ
    # vLLM's environment is not activated, and its subprocesses must find its tools before GoAnt's.
    environment["PATH"] = os.pathsep.join([str(Path(path).resolve().parent), *os.get_exec_path()])
    try:
        os.execve(path, [path, *command[1:]], environment)
    except OSError as error:
        raise SettingsError(f"Cannot execute {path}: {error.strerror}. {_INSTALL_HINT}") from None
