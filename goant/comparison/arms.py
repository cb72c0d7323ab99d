"""An arm is a method with some settings changed, written as `METHOD[:NAME=VALUE]...`."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from goant.errors import SettingsError
from goant.methods.paper import PaperOptions, validate_coordination
from goant.queen.factory import validate_allocator
from goant.runs.preparation import resolve_settings
from goant.search.settings import RunSettings, validate_settings

MAX_SEEDS = 1000
PAPER_METHOD = "goant-paper"
_SEARCH_SETTINGS = ("objective", "budget", "round_width", "queen", "queen_model", "allocate")
# The settings of version 0.1, which are in every run's name.
_ORIGINAL_SETTINGS = {
    *("universe", "holdout_from", "bar", "fields", "market", "columns", "joins", "date_format"),
    *("trust_prices", "horizon", "entry_price", "entry_lag", "admission", "capital"),
    *("max_turnover", "neutralize", "library_formulas", "library_values", "method", "budget"),
    *("round_width", "queen", "queen_model", "options"),
}
_LIST_OPTIONS = ("roles", "mutations")
_ASSIGNMENT_SEPARATOR = re.compile(r":(?=[a-z_]+=)")
_SEED_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?")


def _list_variants(method: str, assignments: str) -> tuple[str, ...]:
    return (method, *(f"{method}:{assignment}" for assignment in assignments.split()))


# The other arms of a table are tested against its first arm.
PRESETS = {
    "methods": (
        *_list_variants("goant", "objective=yield blend_share=0"),
        *(PAPER_METHOD, "gp", "autoalpha", "alphacfg", "random", "random-genes"),
    ),
    "additions": _list_variants(
        "goant",
        "objective=yield genes=false staples=false competition=false drafts=1 practical=false "
        "blend_share=0",
    )[1:],
    "coordination": (
        *_list_variants(
            PAPER_METHOD,
            "coordination=single coordination=vote memory=private memory=pool growth=false",
        ),
        *("autoalpha", "random"),
    ),
    "geometry": _list_variants(
        PAPER_METHOD, "growth=false centres=moving centres=moving:growth=false centres=redrawn"
    ),
    "roles": _list_variants(
        PAPER_METHOD,
        "roles=explorer roles=exploiter roles=connector "
        "roles=explorer+exploiter roles=explorer+connector roles=exploiter+connector",
    ),
    "allocators": _list_variants(PAPER_METHOD, "queen=ema queen=round-robin"),
    "diagnostics": _list_variants(
        PAPER_METHOD,
        "fitness=net_return descriptor=contaminated descriptor=contaminated:centres=moving",
    ),
}


@dataclass(frozen=True)
class Arm:
    """A method and its settings.

    Attributes:
        settings: The unresolved settings, without the seed.
        sizing_arm: For a static map, the adaptive arm whose final cell count it takes, per seed.
    """

    settings: Mapping[str, Any]
    sizing_arm: Arm | None = None

    def build_settings(self, seed: int, cells: int | None = None) -> RunSettings:
        """Resolve the settings of one run. `cells` is used only with a `sizing_arm`."""
        options = self.settings["options"] | ({"cells": cells} if self.sizing_arm else {})
        return resolve_settings({**self.settings, "seed": seed, "options": options})


def parse_arm(text: str, shared_settings: Mapping[str, Any]) -> Arm:
    """Parse `METHOD[:NAME=VALUE]...`, whose assignments override `shared_settings`.

    Raises:
        SettingsError: If the arm's runs could not start.
    """
    method, *assignments = _ASSIGNMENT_SEPARATOR.split(text)
    options: dict[str, Any] = {}
    settings = {**shared_settings, "method": method, "options": options}
    if settings.get("objective") == "model":
        del settings["objective"]  # It is the default, which an option of `yield` overrides.
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        (settings if name in _SEARCH_SETTINGS else options)[name] = _parse_value(name, value)
    sizing_arm = None
    if method == PAPER_METHOD and options.get("growth") is False and "cells" not in options:
        adaptive_options = {name: options[name] for name in options.keys() - {"growth", "centres"}}
        sizing_arm = Arm(settings | {"options": adaptive_options})
    try:
        resolved = validate_allocator(Arm(settings, sizing_arm).build_settings(seed=0, cells=1))
        if method == PAPER_METHOD:
            validate_coordination(resolved, validate_settings(PaperOptions, resolved.options))
    except SettingsError as error:
        raise SettingsError(f"In the arm '{text}': {error}") from None
    return Arm(settings | resolved.model_dump(include={"queen_model", "allocate"}), sizing_arm)


def build_tables(
    methods: str | Iterable[str], presets: str | Iterable[str]
) -> dict[str, tuple[str, ...]]:
    """Return each table's arms: by default, those of the preset `methods`.

    Raises:
        SettingsError: If a preset is unknown.
    """
    arms, names = _split_commas(methods), _split_commas(presets)
    if unknown := [name for name in names if name not in PRESETS]:
        raise SettingsError(f"Unknown preset '{unknown[0]}'. Choose from: {', '.join(PRESETS)}.")
    tables = ({"chosen": arms} if arms else {}) | {name: PRESETS[name] for name in names}
    return tables or {"methods": PRESETS["methods"]}


def parse_seeds(seeds: str | Iterable[int]) -> list[int]:
    """Return the distinct seeds of an iterable, or of text such as `101-105,200`.

    Raises:
        SettingsError: If a seed is invalid, or their count is not from 1 to `MAX_SEEDS`.
    """
    ranges = (
        [*map(_parse_seed_range, _split_commas(seeds))] if isinstance(seeds, str) else [[*seeds]]
    )
    if not 1 <= (seed_count := sum(map(len, ranges))) <= MAX_SEEDS:
        raise SettingsError(f"seeds must hold 1 to {MAX_SEEDS:,} seeds; got {seed_count:,}.")
    valid_seeds = (validate_settings(RunSettings, {"seed": seed}).seed for seed in chain(*ranges))
    return list(dict.fromkeys(valid_seeds))


def list_new_settings(settings: RunSettings) -> set[str]:
    """Return the names of the settings whose values no run of version 0.1 could have had."""
    # `encoding` changes no result, and the seed is a separate part of a run's name.
    return settings.list_changed_names() - _ORIGINAL_SETTINGS - {"seed", "encoding"}


def get_run_name(settings: RunSettings) -> str:
    """Return a directory name that is the same for equal settings, however the arm is written."""
    values = settings.model_dump(
        mode="json", include=_ORIGINAL_SETTINGS | list_new_settings(settings)
    )
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    return f"{settings.method}-{digest[:8]}-{settings.seed}"


def _parse_value(name: str, text: str) -> Any:
    if name in _LIST_OPTIONS:
        return text.split("+")
    try:
        return json.loads(text)
    except ValueError:
        return text


def _split_commas(texts: str | Iterable[str]) -> tuple[str, ...]:
    items = (texts if isinstance(texts, str) else ",".join(texts)).split(",")
    return tuple(dict.fromkeys(filter(None, map(str.strip, items))))


def _parse_seed_range(text: str) -> Sequence[int]:
    match = _SEED_RANGE.fullmatch(text)
    if not (match and (seeds := range(int(match[1]), int(match[2] or match[1]) + 1))):
        raise SettingsError(
            f"seeds must be integers or ascending ranges, such as 101-105; got '{text}'."
        )
    return seeds
