"""The interface between the Queen's allocator and a model, local or served."""

from collections.abc import Callable
from typing import Protocol

from goant.errors import GoAntError
from goant.queen.model.question import Answer, compute_question_version
from goant.queen.summary import SearchSummary

VERSION_CAUSE = "question version"


class NoAnswerError(GoAntError):
    """A model did not answer. `cause` is short and contains no URL, so it can be journalled."""

    def __init__(self, cause: str, message: str = "") -> None:
        super().__init__(message or cause)
        self.cause = cause


def require_question_version(version: str | None, *, has_families: bool) -> None:
    """Raise `NoAnswerError` if `version` is known, and is not that of the run's question."""
    if version not in (None, compute_question_version(has_families)):
        trained, asked = ("islands", "families") if has_families else ("families", "islands")
        raise NoAnswerError(
            VERSION_CAUSE,
            f"The adapter was trained to allocate {trained}, but this run allocates {asked}. Use "
            f"--queen local, or an adapter from `goant queen collect --allocate {asked}`.",
        )


class ModelClient(Protocol):
    model: str

    @property
    def question_version(self) -> str | None:
        """The question that the model was trained on, if `require_model` has found one."""

    def require_model(self) -> None:
        """Raise a `GoAntError` if the model is unavailable."""

    def submit_question(self, summary: SearchSummary) -> Callable[[], Answer]:
        """Return immediately. Calling the result blocks, and may raise `NoAnswerError`."""

    def close(self) -> None: ...
