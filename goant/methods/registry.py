"""Construction of search methods by name. Each is imported on first use."""

from pkgutil import resolve_name

from goant.errors import SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Calibration
from goant.search.journal import Journal
from goant.search.loop import run_search
from goant.search.runtime import LocalRuntime
from goant.search.settings import (
    METHODS,
    MODEL_METHODS,
    MethodOptions,
    RunSettings,
    restore_settings,
    validate_settings,
)
from goant.search.strategy import SearchContext, Strategy, create_grammar, summarize_panel


def _load_strategy_class(settings: RunSettings) -> type[Strategy]:
    if (method := settings.method) not in METHODS:
        raise SettingsError(f"Unknown method '{method}'. Choose from: {', '.join(METHODS)}.")
    classes = METHODS | MODEL_METHODS if settings.objective == "model" else METHODS
    return resolve_name(classes[method])


def resolve_objective(settings: RunSettings) -> RunSettings:
    """Select the objective `yield` if none is set and an option exists only under it.

    Raises:
        SettingsError: If such an option is combined with an explicit objective `model`.
    """
    alternative = settings.model_copy(update={"objective": "yield"})
    current_names, yield_names = (
        _load_strategy_class(s).Options.model_fields.keys() for s in (settings, alternative)
    )
    if not (names := sorted(settings.options.keys() & (yield_names - current_names))):
        return settings
    if "objective" in settings.model_fields_set:
        raise SettingsError(f"The option '{names[0]}' requires objective='yield'; got 'model'.")
    return alternative


def parse_method_options(settings: RunSettings) -> MethodOptions:
    """Validate `settings.options`. Raise `SettingsError` for an unknown method or a bad option."""
    return validate_settings(_load_strategy_class(settings).Options, settings.options)


def create_strategy(context: SearchContext) -> Strategy:
    """Create the strategy of `context.settings`, which are resolved or stored settings."""
    strategy_class = _load_strategy_class(context.settings)
    options = restore_settings(strategy_class.Options, context.settings.options)
    return strategy_class(context, options)  # type: ignore[call-arg]


def search_in_memory(
    evaluator: Evaluator, calibration: Calibration, settings: RunSettings, threads: int = 1
) -> Journal:
    """Run a complete search, and return its in-memory journal."""
    journal = Journal(None)
    grammar = create_grammar(evaluator.panel.vocabulary, settings)
    panel = summarize_panel(evaluator.panel, settings)
    strategy = create_strategy(
        SearchContext(settings, grammar, calibration, decision_log=journal, panel=panel)
    )
    for _ in run_search(strategy, settings, LocalRuntime(evaluator, threads).evaluate, journal):
        pass
    journal.record_cells(strategy.list_cells())
    return journal
