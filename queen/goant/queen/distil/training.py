"""LoRA training on a corpus.

1. Split the corpus by run (`split_by_run`), and label it (`Labeller`).
2. Train on the answer's tokens only: the label's probabilities at the plan's token, and the JSON
   around it (`compute_answer_loss`).
3. Validate after each epoch, and retain the best epoch's weights (`_Trainer.run_step`). A
   closed-form fit from those weights counts as one more epoch (`fit_readout`).
4. Write the adapter's files atomically, the card last. A directory with no card is unfinished.

A checkpoint is written about once a minute, and the same command resumes from it.
"""

import hashlib
import io
import math
import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from goant.errors import OutputError, SettingsError
from goant.queen.distil.corpus import Example, read_corpus, split_by_run
from goant.queen.distil.labels import (
    Array,
    Labeller,
    compute_relative_gains,
    select_training_examples,
)
from goant.queen.distil.outputs import check_creatable_path, lock_output
from goant.queen.distil.readout import fit_readout
from goant.queen.distil.settings import TrainingSettings
from goant.queen.model import language_model
from goant.queen.model.card import (
    CARD_NAME,
    TEMPLATE_NAME,
    Card,
    CorpusRecord,
    EpochMetrics,
    read_card,
)
from goant.queen.model.language_model import PromptTokenizer, compute_plan_logits, peft, torch
from goant.queen.model.question import EVEN_PLAN, PLANS, compute_question_version
from goant.search.strategy import create_random_stream
from goant.storage.atomic import TEMPORARY_PREFIX, write_atomically, write_text_atomically

CHECKPOINT_NAME = "checkpoint.pt"
CHECKPOINT_INTERVAL_SECONDS = 60.0
_LOCK_NAME = f"{TEMPORARY_PREFIX}lock"
_WARM_UP_SHARE = 0.05
_VALIDATION_BATCH_SIZE = 16


@language_model.report_gpu_memory_errors("Lower --batch-size or --layers, with a new --out.")
def train_adapter(
    corpus: Path,
    directory: Path,
    settings: TrainingSettings,
    on_step: Callable[[int, int, float], None] | None,
) -> Card:
    """Train an adapter in `directory`, or resume training. See `goant.api.queen.train`."""
    if (base_path := Path(settings.base_model)).is_dir():
        settings = settings.model_copy(update={"base_model": str(base_path.resolve())})
    examples = select_training_examples(read_corpus(corpus))
    training, validation = split_by_run(examples)
    corpus_record = _describe_corpus(training, validation)
    recipe = settings.model_dump(exclude={"base_model"})
    question_version = compute_question_version(bool(training[0].summary.families))
    job = [settings.base_model, question_version, corpus_record.sha256, recipe]
    if isinstance(progress := _read_progress(directory, job), Card):
        return progress
    trainer = _Trainer(settings, training, validation)
    with lock_output(directory, directory / _LOCK_NAME):
        # Another process may have written to the directory while the base model loaded.
        if isinstance(progress := _read_progress(directory, job), Card):
            return progress
        if progress:
            trainer.restore_state(progress)
        next_checkpoint_time = 0.0
        while trainer.step < trainer.step_count:
            loss = trainer.run_step()
            if time.monotonic() >= next_checkpoint_time:
                _write_checkpoint(directory / CHECKPOINT_NAME, trainer.get_state() | {"job": job})
                next_checkpoint_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
            if on_step:
                on_step(trainer.step, trainer.step_count, loss)
        card = Card(
            base_model=settings.base_model,
            base_revision=language_model.get_cached_revision(settings.base_model),
            question_version=question_version,
            corpus=corpus_record,
            recipe=recipe,
            hardware=trainer.hardware,
            figures=tuple(trainer.metrics),
            kept_epoch=trainer.best_epoch,
        )
        trainer.save_best_weights(directory)
        write_text_atomically(directory / "README.md", card.format_markdown())
        write_text_atomically(directory / CARD_NAME, card.model_dump_json(indent=2) + "\n")
        (directory / CHECKPOINT_NAME).unlink(missing_ok=True)
        (directory / _LOCK_NAME).unlink(missing_ok=True)
    return card


def compute_answer_loss(
    model: Any, tokenizer: PromptTokenizer, questions: list[list[int]], labels: Array
) -> torch.Tensor:
    """Return the mean cross-entropy of a whole answer. `labels` has shape (questions, plans)."""
    prefix, suffix = tokenizer.answer_prefix, tokenizer.answer_suffix
    answers = [[*prefix, tokenizer.plan_tokens[plan], *suffix] for plan in labels.argmax(1)]
    rows = [question + answer[:-1] for question, answer in zip(questions, answers, strict=True)]
    log_probs = language_model.compute_logits(model, rows, len(answers[0])).log_softmax(2)
    targets = log_probs.gather(2, torch.tensor(answers, device=log_probs.device)[..., None])[..., 0]
    index = len(prefix)
    plan_terms = log_probs[:, index, tokenizer.plan_tokens] * log_probs.new_tensor(labels)
    total = targets[:, :index].sum() + plan_terms.sum() + targets[:, index + 1 :].sum()
    return -total / len(rows)


class _Trainer:
    def __init__(
        self, settings: TrainingSettings, training: list[Example], validation: list[Example]
    ) -> None:
        base, tokenizer = language_model.load_base_model(settings.base_model)
        device = torch.cuda.get_device_name() if base.device.type == "cuda" else "a CPU"
        self.hardware = f"{device}, in {str(base.dtype).removeprefix('torch.')}"
        self._settings, self._validation = settings, validation
        self._tokenizer = PromptTokenizer(tokenizer)
        self._chat_template = tokenizer.get_chat_template()
        self._questions = [self._tokenizer.encode_question(e.summary) for e in training]
        labeller = Labeller(training)
        self._labels = labeller.compute_labels(training)
        self._validation_labels = labeller.compute_labels(validation)
        torch.manual_seed(settings.seed)
        # Dropout stays off, so a checkpoint needs no generator state.
        self._model = peft.get_peft_model(base, _build_lora_config(settings, base)).eval()
        self._weights = {n: w for n, w in self._model.named_parameters() if w.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), betas=(0.9, 0.98))
        self._batch_count = math.ceil(len(training) / settings.batch_size)
        self.step, self.step_count = 0, self._batch_count * settings.epochs
        self.metrics: list[EpochMetrics] = []
        self._best_weights: dict[str, Any] = {}

    @property
    def best_epoch(self) -> int:
        return min(self.metrics[1:], key=lambda metrics: metrics.loss).epoch

    def run_step(self) -> float:
        """Train on one batch and return its loss."""
        if not self.metrics:
            self._validate_model()
        epoch, batch = divmod(self.step, self._batch_count)
        count, size = len(self._questions), self._settings.batch_size
        rng = create_random_stream(self._settings.seed, "epoch", epoch)
        rows = rng.sample(range(count), count)[batch * size : (batch + 1) * size]
        questions = [self._questions[row] for row in rows]
        loss = compute_answer_loss(self._model, self._tokenizer, questions, self._labels[rows])
        peak_rate = self._settings.learning_rate
        if not loss.isfinite():
            raise SettingsError(f"Training diverged with --learning-rate {peak_rate}. Lower it.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        warm_up = (self.step + 1) / (_WARM_UP_SHARE * self.step_count)
        decay = 1 - self.step / self.step_count
        self._optimizer.param_groups[0]["lr"] = peak_rate * min(warm_up, decay)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        if self.step % self._batch_count == 0:
            self._validate_model()
            if self.best_epoch == epoch + 1:
                self._best_weights = self._copy_weights()
        if self.step == self.step_count and self._settings.rank >= len(PLANS):
            self._fit_readout()
        return loss.item()

    def get_state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "weights": self._copy_weights(),
            "best": self._best_weights,
            "optimizer": self._optimizer.state_dict(),
            "figures": [metrics.model_dump() for metrics in self.metrics],
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self.step, self._best_weights = state["step"], state["best"]
        self._model.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self.metrics = [EpochMetrics(**metrics) for metrics in state["figures"]]

    def save_best_weights(self, directory: Path) -> None:
        self._model.load_state_dict(self._best_weights, strict=False)
        with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as staging_directory:
            try:
                self._model.save_pretrained(staging_directory, save_embedding_layers=False)
            except Exception as error:  # safetensors does not raise OSError.
                raise OutputError(f"Cannot write {directory}: {error}") from error
            # A copy has the default mode. safetensors sets 0600, which a server may not read.
            for source in Path(staging_directory).iterdir():
                with write_atomically(directory / source.name) as temporary_path:
                    shutil.copyfile(source, temporary_path)
        write_text_atomically(directory / TEMPLATE_NAME, self._chat_template)

    def _fit_readout(self) -> None:
        self._model.load_state_dict(self._best_weights, strict=False)
        fit_readout(self._model, self._tokenizer, self._questions, self._labels)
        self._validate_model()
        if self.best_epoch == self.metrics[-1].epoch:
            self._best_weights = self._copy_weights()

    def _copy_weights(self) -> dict[str, Any]:
        return {name: weight.detach().cpu().clone() for name, weight in self._weights.items()}

    def _validate_model(self) -> None:
        summaries = [example.summary for example in self._validation]
        batches = batched(summaries, _VALIDATION_BATCH_SIZE, strict=False)
        logits = [compute_plan_logits(self._model, self._tokenizer, batch) for batch in batches]
        log_probs, labels = torch.cat(logits).log_softmax(1).numpy(), self._validation_labels
        plans = log_probs.argmax(1)
        loss = -(labels * log_probs).sum(1).mean()
        agreement = (labels[np.arange(len(plans)), plans] == labels.max(1)).mean()
        gain, epoch = _compute_gain_ratio(self._validation, plans.tolist()), len(self.metrics)
        self.metrics.append(EpochMetrics(epoch=epoch, loss=loss, agreement=agreement, gain=gain))


def _build_lora_config(settings: TrainingSettings, base: Any) -> Any:
    """Target every linear module of the top layers, in any architecture that numbers its layers."""
    from transformers.pytorch_utils import Conv1D

    depth = base.config.get_text_config().num_hidden_layers
    modules = {
        name.rpartition(".")[2]: module
        for name, module in base.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and str(depth - 1) in name.split(".")
    }
    return peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=16,
        target_modules=sorted(modules),
        layers_to_transform=list(range(depth))[-(settings.layers or depth) :],
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in modules.values()),
    )


def _compute_gain_ratio(examples: Sequence[Example], plans: Sequence[int]) -> float | None:
    """Return the unpooled hindsight gain of `plans`, divided by that of the even plan."""
    rows = [row for row, example in enumerate(examples) if example.gains]
    if not rows:
        return None
    gains = compute_relative_gains([examples[row] for row in rows])
    even_gain = gains[:, list(PLANS).index(EVEN_PLAN)].sum()
    model_gain = sum(gains[index, plans[row]] for index, row in enumerate(rows))
    return model_gain / even_gain if even_gain > 0 else None


def _describe_corpus(training: Sequence[Example], validation: Sequence[Example]) -> CorpusRecord:
    examples = [*training, *validation]
    content = "\n".join(example.model_dump_json() for example in examples)
    return CorpusRecord(
        sha256=hashlib.sha256(content.encode()).hexdigest(),
        data=tuple(sorted({example.data for example in examples})),
        methods=tuple(sorted({example.method for example in examples})),
        teachers=Counter(name for e in examples for name, plan in e.votes.items() if plan),
        training_runs=len({example.run for example in training}),
        training_examples=len(training),
        validation_runs=len({example.run for example in validation}),
        validation_examples=len(validation),
    )


def _write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Serialised in memory, because torch.save reports a full disk as RuntimeError.
    torch.save(state, buffer := io.BytesIO())
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


def _read_progress(directory: Path, job: list[Any]) -> Card | dict[str, Any] | None:
    """Return the card or checkpoint of `job`, or None if `directory` is empty or absent."""
    if (directory / CARD_NAME).exists():
        card = read_card(directory)
        if [card.base_model, card.question_version, card.corpus.sha256, card.recipe] != job:
            raise SettingsError(f"{directory} holds another adapter. Choose a new directory.")
        return card
    if not directory.exists():
        check_creatable_path(directory)
        return None
    if not (path := directory / CHECKPOINT_NAME).exists():
        if directory.is_dir() and all(
            p.name.startswith(TEMPORARY_PREFIX) for p in directory.iterdir()
        ):
            return None
        raise SettingsError(
            f"out must be empty or absent, but {directory} is not an empty directory."
        )
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        is_same_job = checkpoint["job"] == job
    except Exception as error:  # The unpickler's errors have no common base class.
        raise SettingsError(
            f"{path} is damaged, or is not a GoAnt checkpoint. Choose a new directory."
        ) from error
    if not is_same_job:
        raise SettingsError(
            f"{path} is from another corpus or other settings. Resume with those, or choose a new "
            "directory."
        )
    return checkpoint
