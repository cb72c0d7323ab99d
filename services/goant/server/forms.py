"""Describes the fields of each request, from which the page builds its forms."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue

from goant.api import choices, settings
from goant.api.settings import CommandOption
from goant.server.job_kinds import JOB_KINDS
from goant.server.requests import InputsRequest, RunRequest, is_settable_option
from goant.server.walk_forward_request import WalkForwardRequest

_REQUEST_TYPES: dict[str, type[BaseModel]] = {
    "mine": RunRequest,
    "walk-forward": WalkForwardRequest,
    "resume": InputsRequest,
    **{name: kind.request_type for name, kind in JOB_KINDS.items()},
}
# The fields that a request inherits, but that have no effect on it.
_UNUSED_FIELDS = {
    "rules": {"universe", "fields"},
    "backtest": {"tables"},
    "add-run": {"trials"},
    "add-formulas": {"include", "factors", "top", "combination"},
}
# A field belongs to the first of these classes that declares it and that its request inherits.
_SECTIONS: dict[type[BaseModel], str] = {
    settings.DataSettings: "Reading the data",
    settings.ScoringSettings: "Scoring",
    settings.WalkForwardSettings: "Steps",
    settings.PortfolioSettings: "Portfolio",
    settings.BacktestSettings: "Backtest",
    settings.ApplySettings: "Freshness",
    settings.RuleSettings: "Evolution",
    settings.AdoptionSettings: "Entries",
    settings.MonitorSettings: "Monitoring",
    InputsRequest: "Input files",
}
_SCORING_FIELDS = ("library", "library_values", "dialect")


class FormField(BaseModel):
    name: str
    description: str
    section: str = Field(description="The group of settings that it belongs to.")
    type: Literal["string", "integer", "number", "boolean", "date", "object"]
    is_list: bool
    is_required: bool
    default: JsonValue
    choices: list[JsonValue] = Field(description="If there are any, the only valid values.")
    minimum: float | None
    maximum: float | None
    flag: str = Field(description="The command-line option, by which messages name the field.")


@cache
def describe_forms() -> dict[str, list[FormField]]:
    """Return the fields of each command's request."""
    return {
        name: [f for f in _iter_fields(model) if f.name not in _UNUSED_FIELDS.get(name, ())]
        for name, model in _REQUEST_TYPES.items()
    }


def describe_method_options(method: str, objective: str) -> list[FormField]:
    """Return the entries of `options` that a request can set for `method`."""
    model = choices.get_method_options_class(method, objective)
    return [
        field
        for field in _iter_fields(model)
        if is_settable_option(field.name, model.model_fields[field.name].annotation)
    ]


def _iter_fields(model: type[BaseModel]) -> Iterator[FormField]:
    schema = model.model_json_schema()
    for name, field in model.model_fields.items():
        property_schema = schema["properties"][name]
        variants = list(_iter_variants(property_schema, schema))
        if variants[0].get("type") == "null":  # The request accepts no value for it.
            continue
        arrays = [variant for variant in variants if variant.get("type") == "array"]
        if arrays:
            items = arrays[0].get("items") or arrays[0]["prefixItems"][0]
            variants = list(_iter_variants(items, schema))
        # Any other variant is an object, which a form gives as text or as a file's name.
        scalar = min(variants, key=lambda variant: variant.get("type", "object") == "object")
        is_date = [variant.get("format") for variant in variants] == ["date"]
        flag = next((o.flag for o in field.metadata if isinstance(o, CommandOption)), None)
        yield FormField(
            name=name,
            description=property_schema.get("description", ""),
            section=_find_section(model, name),
            type="date" if is_date else scalar.get("type", "object"),
            is_list=bool(arrays),
            is_required=field.is_required(),
            default=property_schema.get("default"),
            choices=scalar.get("enum", [scalar["const"]] if "const" in scalar else []),
            minimum=scalar.get("minimum", scalar.get("exclusiveMinimum")),
            maximum=scalar.get("maximum", scalar.get("exclusiveMaximum")),
            flag=flag or f"--{name.replace('_', '-')}",
        )


def _iter_variants(schema: dict[str, Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the alternatives of a JSON schema, with references resolved."""
    if reference := schema.get("$ref"):
        yield from _iter_variants(root["$defs"][reference.rpartition("/")[2]], root)
    elif "anyOf" in schema:
        for variant in schema["anyOf"]:
            if variant.get("type") != "null":
                yield from _iter_variants(variant, root)
    else:
        yield schema


def _find_section(model: type[BaseModel], name: str) -> str:
    for settings_class, section in _SECTIONS.items():
        if issubclass(model, settings_class) and name in settings_class.model_fields:
            return section
    if name in _SCORING_FIELDS or name in settings.ScoringSettings.model_fields:
        return "Scoring"
    return "Search" if issubclass(model, RunRequest) else "Other"
