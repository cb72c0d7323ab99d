"""A closed-form fit of the last adapted projection, which a small corpus needs after few steps.

The plans' logits are nearly linear in that projection's output. So:

1. Zero its LoRA, and record its inputs at each answer's tokens (`_record_inputs`).
2. Regress the missing part of the labels' logits on the inputs at the plan's token, and zero on the
   inputs at other tokens, so that the JSON around the plan is preserved (`_fit_ridge`).
3. Store the coefficients as its LoRA, through the pseudo-inverse of the logits' Jacobian.
"""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from goant.queen.distil.labels import Array
from goant.queen.model.language_model import PromptTokenizer, compute_logits, torch

_BATCH_SIZE = 16
_MAX_EXAMPLES, _MAX_FORMAT_ROWS = 2048, 256
_LABEL_SMOOTHING = 0.03
_RELATIVE_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def fit_readout(
    model: Any, tokenizer: PromptTokenizer, questions: Sequence[list[int]], labels: Array
) -> None:
    """Replace the last LoRA of the peft `model`, whose rank must be at least the plan count."""
    module = [module for module in model.modules() if hasattr(module, "lora_A")][-1]
    down, up = module.lora_A["default"].weight, module.lora_B["default"].weight
    prefix, plan_count = tokenizer.answer_prefix, len(tokenizer.plan_tokens)
    rows = [
        [*question, *prefix, tokenizer.plan_tokens[plan], *tokenizer.answer_suffix[:-1]]
        for question, plan in zip(questions[:_MAX_EXAMPLES], labels.argmax(1), strict=False)
    ]
    with torch.no_grad():
        up.zero_()
        batches = batched(rows, _BATCH_SIZE, strict=False)
        results = [_record_inputs(model, module, tokenizer, batch) for batch in batches]
        inputs, logits = (torch.cat(parts) for parts in zip(*results, strict=True))
    missing = (torch.tensor(labels[: len(rows)]) + _LABEL_SMOOTHING).log() - logits
    format_inputs = inputs[:, torch.arange(inputs.shape[1]) != len(prefix)].flatten(0, 1)
    coefficients = _fit_ridge(
        inputs[:, len(prefix)],
        missing - missing.mean(1, keepdim=True),
        format_inputs[:_MAX_FORMAT_ROWS],
    )
    jacobian = _compute_jacobian(model, module, tokenizer, [*questions[0], *prefix])
    with torch.no_grad():
        down[:plan_count] = coefficients.T
        up[:, :plan_count] = torch.linalg.pinv(jacobian) / module.scaling["default"]


def _record_inputs(
    model: Any, module: Any, tokenizer: PromptTokenizer, rows: Sequence[list[int]]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the module's (rows, answer tokens, features) inputs, and the (rows, plans) logits."""
    plan_index, calls = len(tokenizer.answer_prefix), []
    count = plan_index + 1 + len(tokenizer.answer_suffix)
    with module.register_forward_pre_hook(lambda _, arguments: calls.append(arguments[0])):
        logits = compute_logits(model, rows, count)[:, plan_index, tokenizer.plan_tokens]
    # The last call has the right-padded rows, without their common prefix.
    ends = [calls[-1].shape[1] - max(map(len, rows)) + len(row) for row in rows]
    inputs = torch.stack([row[end - count : end] for row, end in zip(calls[-1], ends, strict=True)])
    return inputs.double().cpu(), logits.double().cpu()


def _compute_jacobian(
    model: Any, module: Any, tokenizer: PromptTokenizer, row: list[int]
) -> torch.Tensor:
    """Return the (plans, outputs) derivatives of the plans' logits by the module's output."""
    shift = torch.zeros(module.out_features, device=model.device, requires_grad=True)
    with module.register_forward_hook(lambda _, __, output: output + shift.to(output.dtype)):
        logits = compute_logits(model, [row], 1)[0, 0, tokenizer.plan_tokens]
    gradients = [torch.autograd.grad(logit, shift, retain_graph=True)[0] for logit in logits]
    return torch.stack(gradients).double().cpu()


def _fit_ridge(
    inputs: torch.Tensor, targets: torch.Tensor, zero_inputs: torch.Tensor
) -> torch.Tensor:
    """Return the coefficients with the least leave-one-out error on the rows of `inputs`."""
    design = torch.cat([inputs, zero_inputs])
    padded = torch.cat([targets, targets.new_zeros(len(zero_inputs), targets.shape[1])])
    gram, scale = design @ design.T, (inputs - inputs.mean(0)).square().sum(1).mean() + 1e-9
    fits = []
    for penalty in _RELATIVE_PENALTIES:
        inverse = torch.linalg.inv(gram + penalty * scale * torch.eye(len(gram)))
        duals = inverse @ padded
        errors = (duals / inverse.diagonal()[:, None])[: len(inputs)]
        fits.append((float(errors.square().sum()), duals))
    return design.T @ min(fits, key=lambda fit: fit[0])[1]
