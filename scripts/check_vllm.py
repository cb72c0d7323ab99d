"""Check what GoAnt sends to vLLM against vLLM's own code. It needs no GPU and serves nothing.

    python scripts/check_vllm.py vllm-env/bin/python [ADAPTER]

Run it with GoAnt's Python. It runs itself again with vLLM's, and there checks that:

- the Queen's and the teachers' requests pass the request class, with no field ignored;
- the schema compiles to a grammar that takes each plan's answer and nothing else;
- the flags of `goant queen serve`, which deploy/ also uses, pass the parser;
- the adapter passes the LoRA loader.

Each check is also given an invalid input, to show that it can fail.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CHILD_FLAG = "--child"
_OFFLINE_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "HF_HUB_OFFLINE": "1",
}
_LORA_MODULES = {f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")}


def collect_inputs(adapter: str | None) -> dict[str, Any]:
    from goant.queen.model.card import SHIPPED_ADAPTER
    from goant.queen.model.endpoint import TEACHER_OPTIONS, build_chat_request
    from goant.queen.model.question import PLANS, SAMPLE_SUMMARY, format_answer
    from goant.queen.serving import build_serve_command

    directory = Path(adapter).resolve() if adapter else SHIPPED_ADAPTER
    command = build_serve_command(directory, program="vllm", host="127.0.0.1", port=8001, gpus=4)
    return {
        "requests": {
            "with probabilities": build_chat_request("queen", SAMPLE_SUMMARY),
            "without probabilities": build_chat_request("queen", SAMPLE_SUMMARY, TEACHER_OPTIONS),
        },
        "answers": [format_answer(plan) for plan in PLANS],
        "flags": {"goant queen serve": command[2:]},
        "adapter": str(directory),
    }


def check_request(body: dict[str, Any], answers: list[str]) -> None:
    import xgrammar
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar
    from xgrammar.testing import _is_grammar_accept_string as accepts

    request = ChatCompletionRequest.model_validate(body)
    assert not request.model_extra, f"ignored: {request.model_extra}"
    sampling = request.to_sampling_params(32, {})
    assert sampling.logprobs == body.get("top_logprobs")
    validate_xgrammar_grammar(sampling)
    grammar = xgrammar.Grammar.from_json_schema(sampling.structured_outputs.json)
    assert all(accepts(grammar, answer) for answer in answers), "an answer is rejected"


def check_flags(arguments: list[str]) -> None:
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    def raise_error(message: str) -> None:
        raise ValueError(message)

    parser = make_arg_parser(FlexibleArgumentParser())
    parser.error = raise_error
    parsed = parser.parse_args(arguments)
    validate_parsed_serve_args(parsed)
    assert parsed.enable_lora
    assert [module.name.partition("@")[0] for module in parsed.lora_modules] == ["queen"] * 2


def check_adapter(directory: str, modules: set[str]) -> None:
    from vllm.config.lora import LoRAConfig
    from vllm.lora.lora_model import LoRAModel
    from vllm.lora.peft_helper import PEFTHelper

    helper = PEFTHelper.from_local_dir(directory, None)
    helper.validate_legal(LoRAConfig(max_lora_rank=max(8, 1 << (helper.r - 1).bit_length())))
    assert LoRAModel.from_local_checkpoint(directory, modules, helper, device="cpu").loras


def run_checks(inputs: dict[str, Any]) -> None:
    from importlib.metadata import version

    def run_check(
        name: str, test: Callable[..., None], valid: tuple, *invalid_cases: tuple
    ) -> None:
        test(*valid)
        for invalid in invalid_cases:
            try:
                test(*invalid)
            except AssertionError, ValueError:
                continue
            sys.exit(f"{name}: an invalid input passed too, so this check is ineffective.")
        print(f"ok: {name}")

    print(f"vLLM {version('vllm')}, torch {version('torch')}")
    answers, adapter = inputs["answers"], inputs["adapter"]
    for name, body in inputs["requests"].items():
        invalid_cases = (body | {"no_such_field": 1}, answers), (body, ['{"plan": "Z"}'])
        run_check(f"the request {name}", check_request, (body, answers), *invalid_cases)
    for name, arguments in inputs["flags"].items():
        run_check(
            f"the flags of {name}", check_flags, (arguments,), ([*arguments, "--no-such-flag"],)
        )
    run_check("the adapter", check_adapter, (adapter, _LORA_MODULES), (adapter, {"no_such_module"}))


if __name__ == "__main__":
    if sys.argv[1:] == [_CHILD_FLAG]:
        run_checks(json.load(sys.stdin))
    elif len(sys.argv) in (2, 3):
        inputs = json.dumps(collect_inputs(sys.argv[2] if sys.argv[2:] else None))
        command = [sys.argv[1], __file__, _CHILD_FLAG]
        child = subprocess.run(
            command, input=inputs, text=True, env=os.environ | _OFFLINE_ENVIRONMENT
        )
        sys.exit(child.returncode)
    else:
        sys.exit(__doc__)
