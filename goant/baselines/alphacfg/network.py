"""The Tree-LSTM, its policy and value heads, and their training. The only module with torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from goant.baselines.alphacfg.batching import MAX_OPERANDS, NodeTokenizer, build_batch
from goant.baselines.alphacfg.language import Language, Tree
from goant.baselines.alphacfg.mcts import PolicyValue, Vector

type _Layer = Callable[[torch.Tensor], torch.Tensor]
_VALUE_LOSS_WEIGHT = 10.0
_ILLEGAL_LOGIT = -1e9


class TrainingExample(NamedTuple):
    """A state, a target weight for each of its legal rules, and its episode's reward."""

    tree: Tree
    rules: Sequence[int]
    policy: Vector
    reward: float


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Fix torch's summation order. Batches of this size are no faster with more threads."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class PolicyValueNetwork:
    """An N-ary Tree-LSTM. The heads read the root and the node that is expanded next."""

    def __init__(self, language: Language, width: int, learning_rate: float, seed: int) -> None:
        self._tokenizer = NodeTokenizer(language)
        self._width = width
        self._rule_count = len(language.rules)
        generator = torch.Generator().manual_seed(seed)
        parameters = []

        def create_parameter(*shape: int, std: float) -> torch.Tensor:
            parameter = torch.randn(shape, generator=generator, dtype=torch.float32) * std
            parameters.append(parameter.requires_grad_())
            return parameter

        def create_layer(fan_in: int, fan_out: int, gain: float) -> _Layer:
            bias = create_parameter(fan_out, std=0)
            weights = create_parameter(fan_in, fan_out, std=gain / fan_in**0.5)
            return lambda inputs: torch.addmm(bias, inputs, weights)

        self._embeddings = create_parameter(self._tokenizer.token_count, width, std=1)
        self._gates = create_layer((1 + MAX_OPERANDS) * width, (3 + MAX_OPERANDS) * width, 1.5)
        self._hidden = create_layer(2 * width, 2 * width, 2)
        # Zero-initialised heads give a uniform policy and a constant value.
        self._heads = create_layer(2 * width, self._rule_count + 1, 0)
        self._optimizer = torch.optim.Adam(parameters, lr=learning_rate, fused=True)

    def predict(self, trees: list[Tree]) -> list[PolicyValue]:
        with torch.inference_mode():
            outputs = self._forward(trees).double().numpy()
        return [PolicyValue(row[1:], float(row[0])) for row in outputs]

    def train_batch(self, examples: Sequence[TrainingExample]) -> float:
        """Take one step on the value's MSE plus the policy's cross-entropy, and return the loss."""
        masks = np.full((len(examples), self._rule_count), _ILLEGAL_LOGIT, np.float32)
        targets = np.zeros_like(masks)
        for mask, target, example in zip(masks, targets, examples, strict=True):
            mask.put(example.rules, 0)
            target.put(example.rules, example.policy)
        rewards = torch.tensor([example.reward for example in examples], dtype=torch.float32)
        with torch.enable_grad():
            outputs = self._forward([example.tree for example in examples])
            log_policy = (outputs[:, 1:] + torch.from_numpy(masks)).log_softmax(1)
            cross_entropy = -(log_policy * torch.from_numpy(targets)).sum(1)
            loss = (_VALUE_LOSS_WEIGHT * (outputs[:, 0] - rewards) ** 2 + cross_entropy).mean()
            self._optimizer.zero_grad()
            loss.backward()
        self._optimizer.step()
        return float(loss.detach())

    def _forward(self, trees: list[Tree]) -> torch.Tensor:
        """Return a (trees, 1 + rules) tensor: the value, then a logit per rule."""
        batch = build_batch(trees, self._tokenizer)
        hidden = memory = torch.zeros(1, self._width, dtype=torch.float32)
        for level in batch.levels:
            rows = torch.from_numpy(level)
            operand_ids = rows[:, 2:]
            embeddings = self._embeddings[rows[:, :2]].sum(1)
            inputs = torch.cat((embeddings, hidden[operand_ids].flatten(1)), 1)
            activations = self._gates(inputs).view(len(level), -1, self._width)
            # The input gate, a forget gate per operand, and the output gate.
            gates = activations[:, 1:].sigmoid()
            cell_inputs = torch.cat((activations[:, :1].tanh(), memory[operand_ids]), 1)
            cell = (gates[:, :-1] * cell_inputs).sum(1)
            hidden = torch.cat((hidden, gates[:, -1] * cell.tanh()))
            memory = torch.cat((memory, cell))
        readout = hidden[torch.from_numpy(batch.readout_ids)].flatten(1)
        return self._heads(self._hidden(readout).relu())
