"""Options derived from the fields of a settings class, with `--set` and `--config`."""

import functools
import inspect
import json
import tomllib
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from goant import api
from goant.api.settings import CommandOption, DataSettings, ScoringSettings, validate_settings
from goant.cli.options import Settings
from goant.errors import SettingsError

type Handler = Callable[..., None]

DATA_FIELDS = (*DataSettings.model_fields, "horizon", "label", "trust_fields")
SCORING_FIELDS = tuple(ScoringSettings.model_fields)
_OUTPUT_PARAMETERS = ("out", "write", "values", "report")
_SET_HELP = "Any setting, such as options.radius=1."
_MISSING_DATA = "Missing argument 'DATA'."
_METAVARS = {int: "N", float: "NUMBER", date: "DATE", str: "NAME", bool: None}


def add_settings(
    model: type[BaseModel], field_names: Iterable[str] | None = None, **defaults: Any
) -> Callable[[Handler], Handler]:
    """Add options to a handler, which receives their values as its `settings` argument.

    An option overrides `--set`, which overrides `--config`. Those two accept any field of `model`,
    and any parameter of the handler.

    Args:
        model: The class with which the API validates `settings`.
        field_names: The fields that become options. Default: all.
        defaults: The defaults, for the help, that the API uses in place of the fields' own.
    """
    annotations = {
        name: _build_annotation(name, field, defaults.get(name, field.default))
        for name in field_names or model.model_fields
        if get_command_option(field := model.model_fields[name]).enabled
    }

    def decorate_handler(handler: Handler) -> Handler:
        parameters = dict(inspect.signature(handler).parameters)
        del parameters["settings"]
        # Daily bars can be derived from the intraday data.
        if derives_data := "intraday" in annotations and "data" in parameters:
            parameters["data"] = parameters["data"].replace(default=None)

        def load_overrides(context: typer.Context, option: typer.CallbackParam, value: Any) -> Any:
            parsed_values = context.params | {option.name: value}
            if parsed_values.keys() >= {"config", "assignments"}:
                context.obj = _read_config(parsed_values["config"])
                for assignment in parsed_values["assignments"] or ():
                    _apply_assignment(context.obj, assignment)
                # Typer validates these values, and uses them for options that are absent.
                context.default_map = {
                    parameter.name: _format_default(context.obj.pop(parameter.name), parameter)
                    for parameter in context.command.params
                    if parameter.name in parameters and parameter.name in context.obj
                }
            return value

        @functools.wraps(handler)
        def invoke_handler(
            context: typer.Context, config: Path | None, assignments: object, **arguments: Any
        ) -> None:
            option_values = {name: arguments.pop(name) for name in annotations}
            settings = context.obj | {k: v for k, v in option_values.items() if v not in (None, [])}
            settings.pop("ray", None)  # So one file serves commands with and without `--ray`.
            if unknown_names := sorted(settings.keys() - model.model_fields.keys()):
                validate_settings(model, dict.fromkeys(unknown_names))
            if derives_data and not arguments["data"]:
                paths = validate_settings(DataSettings, {"intraday": settings.get("intraday", ())})
                arguments["data"] = [*map(Path, paths.intraday)] or context.fail(_MISSING_DATA)
            for path in filter(None, map(arguments.get, _OUTPUT_PARAMETERS)):
                if path.is_file():
                    api.types.check_output_path(path, [config, settings.get("market")])
            handler(**arguments, settings=settings)

        create_option = functools.partial(typer.Option, callback=load_overrides, is_eager=True)
        config_option = create_option(metavar="FILE", help="A TOML file of settings.")
        set_option = create_option("--set", metavar="NAME=VALUE", help=_SET_HELP)
        added_annotations = annotations | {
            "config": Annotated[Path | None, config_option],
            "assignments": Annotated[list[str] | None, set_option],
            "context": typer.Context,
        }
        kind = inspect.Parameter.KEYWORD_ONLY
        signature = [parameter.replace(kind=kind) for parameter in parameters.values()] + [
            inspect.Parameter(name, kind, default=None, annotation=annotation)
            for name, annotation in added_annotations.items()
        ]
        invoke_handler.__signature__ = inspect.Signature(signature)  # type: ignore[attr-defined]
        invoke_handler.__annotations__ = {item.name: item.annotation for item in signature}
        # scripts/generate_reference.py reads these.
        vars(invoke_handler).update(settings_model=model, setting_names=tuple(annotations))
        return invoke_handler

    return decorate_handler


def get_command_option(field: FieldInfo) -> CommandOption:
    overrides = (item for item in field.metadata if isinstance(item, CommandOption))
    return next(overrides, CommandOption())


def _build_annotation(name: str, field: FieldInfo, default: Any) -> Any:
    """Typer parses only numbers and flags. The settings class validates the rest."""
    item_type: Any = field.annotation
    is_repeatable = False
    while get_origin(item_type) not in (None, Literal):
        is_repeatable |= get_origin(item_type) is tuple
        item_type = get_args(item_type)[0]
    overrides = get_command_option(field)
    metavar = overrides.metavar or "|".join(get_args(item_type)) or _METAVARS[item_type]
    has_default = default not in (None, ()) and item_type is not bool
    help_text = f"{field.description} Default: {default}." if has_default else field.description
    flag = overrides.flag or f"--{name.replace('_', '-')}"
    value_type: Any = item_type if item_type in (int, float, bool) else str
    option_type: Any = list[value_type] if is_repeatable else value_type
    return Annotated[option_type | None, typer.Option(flag, metavar=metavar, help=help_text)]


def _format_default(value: Any, parameter: Any) -> str | list[str] | None:
    """Convert a TOML or JSON value to the text that the parameter accepts."""
    if value is None:
        return None
    items = list(map(str, value if isinstance(value, list) else [value]))
    return items if parameter.multiple or parameter.nargs == -1 else ",".join(items)


def _read_config(path: Path | None) -> Settings:
    if path is None:
        return {}
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"--config {path} is not valid UTF-8 TOML: {error}.") from None
    return {name.replace("-", "_"): value for name, value in settings.items()}


def _apply_assignment(settings: Settings, assignment: str) -> None:
    path, separator, text = assignment.partition("=")
    if not separator:
        raise SettingsError(f"--set requires NAME=VALUE; got {assignment!r}.")
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        value = text
    name, separator, key = path.strip().partition(".")
    name = name.replace("-", "_")
    if separator and not isinstance(settings.setdefault(name, {}), dict):
        raise SettingsError(f"--set {path} requires {name} to be a table; got {settings[name]!r}.")
    settings[name] = settings[name] | {key: value} if separator else value
