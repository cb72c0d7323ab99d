"""The built-in formula libraries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path

from goant.formula.dialects.alpha158 import build_alpha158
from goant.formula.parser import bind_names, parse
from goant.formula.tokens import normalize_name
from goant.formula.tree import Formula, make_call

BUILTIN_LIBRARY_NAMES = ("alpha158", "alpha101")
# The substitutes for each level of an industry classification, closest first.
_INDUSTRY_LEVELS = {
    "sector": ("industry", "subindustry"),
    "industry": ("subindustry", "sector"),
    "subindustry": ("industry", "sector"),
}


@dataclass(frozen=True)
class Library:
    """A named collection of formulas."""

    name: str
    formulas: Mapping[str, Formula]

    def bind_available(
        self, fields: Collection[str], groups: Collection[str] = ()
    ) -> tuple[dict[str, Formula], list[str]]:
        """Return the formulas that `fields` and `groups` support, bound to them, and notes.

        A formula that references a missing column is skipped. A missing industry level is replaced
        by the closest available level. The notes report both cases.
        """
        field_names = set(map(normalize_name, fields))
        group_names = set(map(normalize_name, groups))
        substitutes = {
            level: alternative
            for level, alternatives in _INDUSTRY_LEVELS.items()
            for alternative in reversed(alternatives)  # the closest level is assigned last
            if level not in group_names and alternative in group_names
        }
        bound = {}
        names_by_note: dict[str, list[str]] = {}
        for name, formula in self.formulas.items():
            missing = [f for f in formula.fields if f not in field_names]
            missing += [g for g in formula.groups if g not in group_names and g not in substitutes]
            if missing:
                notes = [f"skipped, since the data has no {missing[0]}"]
            else:
                bound[name] = bind_names(_substitute_groups(formula, substitutes), fields, groups)
                replaced = (group for group in formula.groups if group in substitutes)
                notes = [f"{substitutes[group]} is substituted for {group}" for group in replaced]
            for note in notes:
                names_by_note.setdefault(note, []).append(name)
        notes = [f"{self.name}: {note}: {', '.join(n)}." for note, n in names_by_note.items()]
        return bound, notes


def load_builtin_library(name: str | PathLike[str]) -> Library | None:
    """Return `alpha158` or `alpha101`; None for any other `name`, or if `name` is a file."""
    key = str(name).lower()
    return (
        _parse_library(key) if key in BUILTIN_LIBRARY_NAMES and not Path(name).is_file() else None
    )


@cache
def _parse_library(name: str) -> Library:
    if name == "alpha158":
        return Library(name, {key: parse(text, "qlib") for key, text in build_alpha158().items()})
    lines = files("goant.formula.dialects").joinpath("alpha101.txt").read_text("utf-8").splitlines()
    entries = (line.partition(": ") for line in lines if not line.startswith("#"))
    return Library(name, {key: parse(text, "worldquant") for key, _, text in entries})


def _substitute_groups(formula: Formula, substitutes: Mapping[str, str]) -> Formula:
    if not formula.args:
        return formula
    params = tuple(substitutes.get(p, p) if isinstance(p, str) else p for p in formula.params)
    args = (_substitute_groups(arg, substitutes) for arg in formula.args)
    return make_call(formula.op, *args, params=params)
