"""An adapter's card: its base model, corpus, settings and validation metrics."""

import shlex
from pathlib import Path

from pydantic import ValidationError

from goant.errors import SettingsError
from goant.queen.model.question import list_question_versions
from goant.search.records import Record

CARD_NAME = "card.json"
WEIGHTS_NAME = "adapter_model.safetensors"
TEMPLATE_NAME = "chat_template.jinja"
SHIPPED_ADAPTER = Path(__file__).with_name("adapter")
SHIPPED_ISLAND_ADAPTER = Path(__file__).with_name("island_adapter")


class CorpusRecord(Record):
    """`teachers` maps each teacher to the number of examples that it labelled."""

    sha256: str
    data: tuple[str, ...]
    methods: tuple[str, ...]
    teachers: dict[str, int]
    training_runs: int
    training_examples: int
    validation_runs: int
    validation_examples: int


class EpochMetrics(Record):
    """Metrics on the validation runs. Epoch 0 is the base model, and one beyond the recipe's is
    the closed-form readout.

    loss: cross-entropy of the plan against the teachers' label.
    agreement: the fraction of examples on which the model's plan has the label's highest weight.
    gain: the hindsight objective of its plans divided by the even plan's. None without rollouts.
    """

    epoch: int
    loss: float
    agreement: float
    gain: float | None


class Card(Record):
    """`kept_epoch` is the epoch with the lowest validation loss."""

    base_model: str
    base_revision: str | None
    question_version: str
    corpus: CorpusRecord
    recipe: dict[str, str | int | float | None]
    hardware: str
    figures: tuple[EpochMetrics, ...]
    kept_epoch: int

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the metrics as headers and rows."""
        headers = ["epoch", "validation loss", "agreement with the label", "gain / even plan's"]
        names = {0: "base model", int(self.recipe["epochs"] or 0) + 1: "readout"}
        return headers, [
            [
                f"{names.get(f.epoch, f.epoch)}{' (kept)' * (f.epoch == self.kept_epoch)}",
                f"{f.loss:.3f}",
                f"{f.agreement:.0%}",
                "-" if f.gain is None else f"{f.gain:.2f}",
            ]
            for f in self.figures
        ]

    def format_command(self) -> str:
        """Return the command that reproduces this adapter from its corpus."""
        options = {"base_model": self.base_model, **self.recipe}
        flags = [f"--{k.replace('_', '-')}={v}" for k, v in options.items() if v is not None]
        return shlex.join(["goant", "queen", "train", "corpus.jsonl", "--out=adapter", *flags])

    def format_markdown(self) -> str:
        corpus = self.corpus
        teachers = ", ".join(f"{name} ({count})" for name, count in corpus.teachers.items())
        headers, rows = self.format_table()
        table = [f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows)]
        revision = f" at revision `{self.base_revision}`" if self.base_revision else ""
        lines = [
            "# A Queen for GoAnt\n",
            f"A LoRA adapter for `{self.base_model}`{revision}. It reads the summary of a search "
            "and names the plan that shares its budget.\n",
            f"- Data: {', '.join(corpus.data)}. Search: {', '.join(corpus.methods)}.",
            f"- Labelled by programs or models, never by hand: {teachers}.",
            f"- Training: {corpus.training_examples} states from {corpus.training_runs} runs. "
            f"Validation: {corpus.validation_examples} from {corpus.validation_runs} others.",
            f"- Corpus SHA-256: `{corpus.sha256}`.",
            f"- Recipe: `{self.format_command()}`.",
            f"- Trained on: {self.hardware}.\n",
        ]
        return "\n".join(lines + table) + "\n"


def read_card(directory: Path) -> Card:
    """Read an adapter's card. Raise `SettingsError` if the adapter is unfinished or outdated."""
    try:
        card = Card.model_validate_json((directory / CARD_NAME).read_bytes())
    except OSError, ValidationError:
        raise SettingsError(
            f"{directory} is not a finished adapter: it has no readable {CARD_NAME}. "
            "`goant queen train` creates or finishes one."
        ) from None
    if card.question_version not in list_question_versions():
        raise SettingsError(
            f"The adapter in {directory} was trained on another version's prompt. Train a new one "
            "from its corpus with `goant queen train`."
        )
    return card
