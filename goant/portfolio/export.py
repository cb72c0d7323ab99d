"""Exports a run's factors and their combination in formats that other tools read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from goant.errors import FormulaError, SettingsError
from goant.formula.dialects.printers import list_required_names, to_dialect
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.market.memory import require_memory
from goant.market.values import to_long_table
from goant.models.combination import Combination, compute_combined_score
from goant.models.profile import Profile
from goant.models.signals import SignalSource
from goant.portfolio.python_export import generate_python_source
from goant.search.records import TrialRecord
from goant.search.settings import RunSettings

_BAR_FIELDS = frozenset({"open", "high", "low", "close", "volume", "returns"})


@dataclass(frozen=True)
class ExportModel:
    """The exported content: the locked factors, then the combination's other formulas."""

    locked: tuple[TrialRecord, ...]
    combination: Combination
    profile: Profile
    settings: RunSettings

    @property
    def factors(self) -> dict[str, Formula]:
        formulas = [parse(trial.formula) for trial in self.locked] + self.combination.formulas
        return {f"f{index}": f for index, f in enumerate(dict.fromkeys(formulas), 1)}

    @property
    def outputs(self) -> dict[str, Formula]:
        """The factors whose values are exported, which omit the default model's other inputs."""
        count = len({trial.formula for trial in self.locked}) if self.combination.hybrid else None
        return dict(islice(self.factors.items(), count))

    @property
    def weights(self) -> dict[str, float]:
        names = {formula.text: name for name, formula in self.factors.items()}
        return {names[term.formula]: term.weight for term in self.combination.terms}

    @property
    def neutralized(self) -> tuple[str, ...]:
        return (*self.profile.groups, *self.profile.exposures, *self.settings.library_values)


def export_python(model: ExportModel) -> str:
    """Return a standalone module. Raise `SettingsError` for an ensemble or a library of values."""
    _require_linear(model, "python")
    if model.settings.library_values:
        raise SettingsError(
            "This run scored residuals on a library of values, and a standalone Python file "
            "cannot compute those values. Use --to parquet or `goant apply`."
        )
    universe = model.settings.universe
    return generate_python_source(
        model.factors, list(model.outputs), model.combination, model.profile, universe
    )


def export_dialect(model: ExportModel, dialect: str) -> tuple[str, list[str]]:
    """Return a formula file in `dialect`, and warnings about what it omits.

    Raises:
        SettingsError: If the combination is an ensemble.
        FormulaError: If no factor can be written in `dialect`.
    """
    _require_linear(model, dialect)
    if model.combination.hybrid:
        raise SettingsError(f"Trees cannot be exported to {dialect}. Use --combination linear.")
    lines, errors, factors, weights = [], {}, model.factors, model.weights
    for name, formula in factors.items():
        try:
            lines.append(f"{name}: {to_dialect(formula, dialect)}")
        except FormulaError as error:
            errors[name] = str(error)
    if not lines:
        raise FormulaError(f"No factor can be exported: {errors['f1']} Use --to python.")
    warnings = []
    for message in dict.fromkeys(errors.values()):
        names = [name for name in errors if errors[name] == message]
        share = sum(abs(weights.get(name, 0)) for name in names)
        warnings += [f"Left out {_format_names(names)}, with {share:.0%} of the weight: {message}"]
    if model.neutralized:
        warnings.append(
            "These are the raw formulas. The run scored their residuals on "
            f"{_format_names(model.neutralized)}, which --to parquet and `goant apply` give."
        )
    if model.combination.trends:
        warnings.append(
            "These weights are those of --combination static. The default also moves them with "
            "the market's trend, which --to python, json and parquet keep."
        )
    required = list_required_names((f for n, f in factors.items() if n not in errors), dialect)
    if further := [name for name in required if name.removeprefix("$") not in _BAR_FIELDS]:
        warnings.append(f"Besides bars, the target's data must have {', '.join(further)}.")
    comments = [
        "Factors mined by GoAnt. Higher is better.",
        f"Required fields: {', '.join(required)}. Prices and volume must be adjusted.",
        *warnings,
        "The score is the sum of weight * zscore(rank(factor)) on each date, with these weights:",
        *(f"  {name} {weight:+.6f}" for name, weight in weights.items()),
        *(f"Left out {name}: {factors[name]}" for name in errors),
    ]
    # A column's name may hold a line break, which must not end its comment.
    header = [f"# {' '.join(comment.splitlines())}" for comment in comments]
    return "\n".join([*header, *lines]) + "\n", warnings


def export_json(model: ExportModel, metadata: Mapping[str, Any]) -> str:
    locked, weights = {trial.formula: trial for trial in model.locked}, model.weights
    factors = [
        {
            "name": name,
            "formula": formula.text,
            "lookback": formula.lookback,
            "weight": weights.get(name, 0.0),
            "locked": (trial := locked.get(formula.text)) is not None,
            "development": trial and trial.model_dump(mode="json")["metrics"],
        }
        for name, formula in model.factors.items()
    ]
    document = {
        **metadata,
        "settings": model.settings.model_dump(mode="json"),
        "neutralized": model.neutralized,
        "required_columns": list_required_names(
            model.profile.list_formulas(model.combination) + list(model.factors.values()), "goant"
        ),
        "factors": factors,
        "combination": model.combination.model_dump(mode="json"),
    }
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def export_table(model: ExportModel, source: SignalSource) -> pd.DataFrame:
    """Return `date`, `symbol`, each factor's signal and `score`, for members on all dates."""
    panel, factors = source.panel, model.outputs
    require_memory(8 * len(factors) * int(panel.members.sum()), f"{len(factors)} factors' values")
    columns = {name: source.compute_signal(f)[panel.members] for name, f in factors.items()}
    columns["score"] = compute_combined_score(model.combination, source)[panel.members]
    return pd.concat([to_long_table(panel, {}), pd.DataFrame(columns, copy=False)], axis=1)


def _require_linear(model: ExportModel, target: str) -> None:
    if model.combination.rankers is not None:
        raise SettingsError(
            f"An ensemble's trees cannot be exported to {target}. Use --to json for the models, "
            "--to parquet for their scores, or `goant apply`."
        )


def _format_names(names: Sequence[str], max_count: int = 5) -> str:
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix
