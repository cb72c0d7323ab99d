"""The client for a model in this process. torch is imported only when the model is loaded."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from goant.errors import GoAntError, SettingsError
from goant.queen.model.card import (
    SHIPPED_ADAPTER,
    SHIPPED_ISLAND_ADAPTER,
    WEIGHTS_NAME,
    Card,
    read_card,
)
from goant.queen.model.client import NoAnswerError, require_question_version
from goant.queen.model.question import PLANS, Answer, format_answer
from goant.queen.summary import SearchSummary
from goant.search.settings import DEFAULT_QUEEN_MODEL


class LocalClient:
    """`model` is an adapter directory, or `DEFAULT_QUEEN_MODEL` for a shipped adapter.

    `has_families` selects which of the two shipped adapters.
    """

    def __init__(self, model: str, *, has_families: bool = True) -> None:
        is_shipped = model == DEFAULT_QUEEN_MODEL
        shipped = SHIPPED_ADAPTER if has_families else SHIPPED_ISLAND_ADAPTER
        self._directory = shipped if is_shipped else Path(model).expanduser().resolve()
        self.model = model if is_shipped else str(self._directory)

    @property
    def question_version(self) -> str:
        return read_card(self._directory).question_version

    def require_model(self) -> None:
        self._get_predictor()

    def submit_question(self, summary: SearchSummary) -> Callable[[], Answer]:
        # Background inference would compete with the search for cores, so it is deferred.
        return partial(self._compute_answer, summary)

    def close(self) -> None:
        pass

    def _get_predictor(self) -> Callable[[list[SearchSummary]], Any]:
        return _load_predictor(self._directory, read_card(self._directory).model_dump_json())

    def _compute_answer(self, summary: SearchSummary) -> Answer:
        try:
            predict_logits = self._get_predictor()
        except GoAntError:
            raise NoAnswerError("no model") from None
        require_question_version(self.question_version, has_families=bool(summary.families))
        softmax = predict_logits([summary])[0].softmax(0)
        if not softmax.isfinite().all():
            raise NoAnswerError("broken weights")
        probabilities = dict(zip(PLANS, softmax.tolist(), strict=True))
        return Answer(format_answer(max(PLANS, key=probabilities.__getitem__)), probabilities)


@lru_cache(maxsize=1)
def _load_predictor(directory: Path, card_json: str) -> Callable[[list[SearchSummary]], Any]:
    """`card_json` is part of the cache key, so that a retrained adapter is reloaded."""
    from goant.queen.model import language_model

    card = Card.model_validate_json(card_json)
    base, tokenizer = language_model.load_base_model(card.base_model, card.base_revision)
    try:
        # Without these files, peft would treat the path as the name of a hub repository.
        for name in ("adapter_config.json", WEIGHTS_NAME):
            (directory / name).stat()
        model = language_model.peft.PeftModel.from_pretrained(base, directory).merge_and_unload()
    except Exception as error:  # The loaders' errors have no common base class.
        raise SettingsError(
            f"The adapter in {directory} is damaged, or does not match {card.base_model}: "
            f"{' '.join(str(error).split())[:200]}"
        ) from error
    prompt_tokenizer = language_model.PromptTokenizer(tokenizer)
    return partial(language_model.compute_plan_logits, model.eval(), prompt_tokenizer)
