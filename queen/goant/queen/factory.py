"""Construction and validation of the allocator that a run's settings name."""

from contextlib import closing
from pkgutil import resolve_name

from goant.errors import SettingsError
from goant.queen.allocators import Allocator
from goant.queen.model.allocator import Queen
from goant.queen.model.client import ModelClient, require_question_version
from goant.queen.model.question import compute_question_version
from goant.search.settings import (
    DEFAULT_ALLOCATOR,
    DEFAULT_METHOD,
    DEFAULT_QUEEN_MODEL,
    LOCAL_QUEEN,
    METHODS_WITH_ISLANDS,
    MODEL_FREE_ALLOCATORS,
    RunSettings,
)
from goant.search.strategy import SearchContext


def create_allocator(context: SearchContext) -> Allocator:
    """Create the allocator. A model is loaded or called only for a decision not in the journal."""
    settings = context.settings
    if settings.queen in MODEL_FREE_ALLOCATORS:
        return resolve_name(MODEL_FREE_ALLOCATORS[settings.queen])()
    client = _create_client(settings, has_families=settings.allocate == "families")
    return Queen(settings, context.decision_log, client)


def validate_allocator(settings: RunSettings) -> RunSettings:
    """Check that a run can start with its allocator.

    Returns:
        The settings to store. An adapter's path is absolute in them, for a later resume, and
        `allocate` is `families` if it was not set and the model was trained on them.

    Raises:
        GoAntError: If the allocator is unknown, the method has none, or its model is unavailable.
    """
    if settings.allocate == "families" and not permits_families(settings):
        raise SettingsError(
            f"allocate='families' requires method='{DEFAULT_METHOD}'; got '{settings.method}'."
        )
    if settings.queen in MODEL_FREE_ALLOCATORS:
        _require_islands(settings)
        if settings.queen_model != DEFAULT_QUEEN_MODEL:
            raise SettingsError(
                f"--queen-model has no effect with --queen {settings.queen}. Add --queen "
                f"{LOCAL_QUEEN} or --queen URL."
            )
        return settings
    is_permitted = permits_families(settings)
    with closing(_create_client(settings, has_families=is_permitted)) as client:
        _require_islands(settings)
        client.require_model()
    version, allocate = client.question_version, settings.allocate
    if is_permitted and version == compute_question_version(has_families=True):
        allocate = "families"
    require_question_version(version, has_families=allocate == "families")
    return settings.model_copy(update={"queen_model": client.model, "allocate": allocate})


def permits_families(settings: RunSettings) -> bool:
    return settings.method == DEFAULT_METHOD and settings.allocate != "islands"


def _create_client(settings: RunSettings, *, has_families: bool) -> ModelClient:
    if settings.queen == LOCAL_QUEEN:
        from goant.queen.model.local import LocalClient

        return LocalClient(settings.queen_model, has_families=has_families)
    if "://" in settings.queen:
        from goant.queen.model.served import ServedClient  # Imports httpx.

        return ServedClient(settings.queen, settings.queen_model)
    # The message omits the value, which may be a URL with a password.
    raise SettingsError(
        f"Unknown allocator. --queen takes {', '.join(MODEL_FREE_ALLOCATORS)}, {LOCAL_QUEEN}, or a "
        "URL such as http://127.0.0.1:8001/v1."
    )


def _require_islands(settings: RunSettings) -> None:
    if settings.queen != DEFAULT_ALLOCATOR and settings.method not in METHODS_WITH_ISLANDS:
        raise SettingsError(
            f"The method '{settings.method}' has no islands to allocate a budget to. Omit --queen, "
            f"or use {' or '.join(METHODS_WITH_ISLANDS)}."
        )
