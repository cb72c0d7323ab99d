"""The valid choices of a request, and the cost of a comparison, for a server to check them."""

from collections.abc import Sequence

from goant.comparison.arms import PRESETS as PRESETS
from goant.comparison.arms import build_tables, parse_arm, parse_seeds
from goant.formula.library import BUILTIN_LIBRARY_NAMES as BUILTIN_LIBRARY_NAMES
from goant.methods.registry import parse_method_options
from goant.search.settings import MethodOptions, RunSettings, validate_settings


def get_method_options_class(method: str, objective: str) -> type[MethodOptions]:
    settings = validate_settings(RunSettings, {"method": method, "objective": objective})
    return type(parse_method_options(settings))


def count_comparison_evaluations(
    methods: Sequence[str], presets: Sequence[str], seeds: str, budget: int
) -> int:
    """Return the sum of the budgets of a comparison's runs, after validating its arms."""
    texts = {text for arms in build_tables(methods, presets).values() for text in arms}
    arms = [parse_arm(text, {"budget": budget}) for text in texts]
    budgets = (arm.settings["budget"] * (2 if arm.sizing_arm else 1) for arm in arms)
    return int(sum(budgets)) * len(parse_seeds(seeds))
