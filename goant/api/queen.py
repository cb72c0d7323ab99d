"""Collect a labelled corpus, train an adapter on it, serve the adapter, and audit a run."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from goant.queen.audit import (
    MAX_FALLBACK_RATE,
    MAX_UNPARSED_RATE,
    MIN_DEVIATION,
    QueenAudit,
    QueenDecision,
    audit_decisions,
)
from goant.queen.distil.settings import TrainingSettings
from goant.queen.model.card import Card
from goant.queen.serving import build_serve_command, exec_vllm, find_vllm
from goant.runs.corpus_collection import collect_corpus as collect
from goant.search.directory import RunDirectory
from goant.search.settings import validate_settings

__all__ = [
    "MAX_FALLBACK_RATE", "MAX_UNPARSED_RATE", "MIN_DEVIATION", "audit_run", "build_serve_command",
    "collect", "exec_vllm", "find_vllm", "train",
]  # fmt: skip


def train(
    corpus: str | PathLike[str],
    out: str | PathLike[str],
    *,
    threads: int | None = None,
    on_progress: Callable[[int, int, float], None] | None = None,
    **settings: Any,
) -> Card:
    """Train a LoRA adapter on `corpus`, and return its card.

    Args:
        out: An empty or absent directory, or one with a checkpoint of the same job to resume.
        on_progress: Receives the number of completed steps, the total and the last loss.
        **settings: `TrainingSettings` fields.

    Raises:
        GoAntError: If a setting, `corpus` or `out` is invalid, or the base model cannot be loaded.
    """
    training_settings = validate_settings(TrainingSettings, settings)
    from goant.queen.distil.training import train_adapter
    from goant.queen.model.language_model import limit_threads

    with limit_threads(threads):
        return train_adapter(Path(corpus), Path(out), training_settings, on_progress)


def audit_run(path: str | PathLike[str]) -> tuple[QueenAudit, list[QueenDecision]]:
    """Return a run's audit and decisions. Raise `RunError` if `path` is not a run directory."""
    with RunDirectory(Path(path)).open_journal() as journal:
        decisions = journal.list_decisions()
    return audit_decisions(decisions), list(map(QueenDecision.model_validate, decisions))
