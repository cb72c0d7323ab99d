"""Warnings about the user's operators that a search will not draw."""

from goant.formula.macro_sampling import MacroSampler
from goant.market.panel import Panel
from goant.search.settings import METHODS_WITH_ISLANDS, RunSettings
from goant.search.strategy import create_grammar, summarize_panel
from goant.workers.prior import BroadPrior

_DRAWING_METHODS = (*METHODS_WITH_ISLANDS, "random-genes")


def list_operator_warnings(panel: Panel, settings: RunSettings) -> list[str]:
    if not settings.operators or settings.options.get("refine"):
        return []
    if settings.method not in _DRAWING_METHODS:
        methods = ", ".join(_DRAWING_METHODS)
        return [f"method={settings.method!r} does not mine your operators. These do: {methods}."]
    grammar = create_grammar(panel.vocabulary, settings)
    if settings.objective == "model" and settings.method != "goant-paper":
        grammar = BroadPrior(grammar, summarize_panel(panel, settings)).grammar
    problems = MacroSampler(grammar).problems.items()
    return [f"The operator {signature} is not mined. {problem}" for signature, problem in problems]
