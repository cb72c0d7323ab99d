"""Request bodies. Their settings are inherited from the classes of `goant.api.settings`.

A path setting takes a name under the data directory. Only the operator sets an address.
"""

import json
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from goant.api import choices, serving
from goant.api.serving import PATH_SETTINGS, InputOverrides
from goant.api.settings import (
    DEFAULT_ALLOCATOR,
    DEFAULT_COMBINATION,
    DEFAULT_DIALECT,
    DEFAULT_REPEATS,
    MARKET_NAMES,
    MAX_REPEATS,
    METHODS,
    METHODS_WITH_ISLANDS,
    MODEL_FREE_ALLOCATORS,
    ApplySettings,
    BacktestSettings,
    CombinationName,
    DataSettings,
    DialectName,
    MarketRules,
    RunSettings,
    ScoringSettings,
    is_profile_path,
    parse_market,
    validate_settings,
)
from goant.server.configuration import Configuration
from goant.server.datasets import DataDirectory
from goant.server.errors import RequestError, attribute_errors_to_field

MODEL_ALLOCATOR = "model"
_OPERATOR_SETTINGS = {"queen", "queen_model"}
# A method option that takes free text could be a path or an address, so it must be listed here.
_ALLOWED_TEXT_OPTIONS = ("refine",)
_WEIGHTS_DESCRIPTION = "`date`, `symbol` and `weight` to track. Default: equal weights."

DataNames = Annotated[
    str | Annotated[list[str], Field(min_length=1, max_length=1000)],
    Field(description="One or more files or directories under the server's --data."),
]


class RequestBody(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _reject_lone_surrogates(cls, value: Any) -> Any:
        """JSON can escape half of a surrogate pair, which no file or database can store."""
        try:
            json.dumps(value, ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise ValueError("The text is not valid Unicode") from None
        return value

    def dump_settings(self, settings_class: type[BaseModel]) -> dict[str, Any]:
        """Return the fields of `settings_class` that the request sets."""
        return self.model_dump(include=set(settings_class.model_fields), exclude_unset=True)


def derive_run_fields(names: set[str]) -> Any:
    """Create a base class with these fields of `RunSettings`."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in RunSettings.model_fields.items()
        if name in names
    }
    return create_model("RunFields", __base__=RequestBody, **fields)


def _add_examples(*bodies: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


_LibraryFields: Any = derive_run_fields({"library_values"})
_SearchFields: Any = derive_run_fields(
    RunSettings.model_fields.keys() - ScoringSettings.model_fields.keys() - _OPERATOR_SETTINGS
)


class DataRequest(RequestBody, DataSettings):
    model_config = _add_examples({"data": "cn_daily.parquet", "universe": "in_csi300"})

    data: DataNames
    market: str | MarketRules | None = Field(  # type: ignore[assignment]
        None,
        description=f"The trading rules and costs: {', '.join(MARKET_NAMES)}, a .toml file under "
        "the server's --data, or a profile as an object. Default: inferred.",
    )

    @field_validator("market", mode="before")
    @classmethod
    def _parse_market(cls, value: Any) -> Any:  # type: ignore[override]
        """Replace the inherited validator, which would open any path."""
        return value if isinstance(value, str) and is_profile_path(value) else parse_market(value)

    @model_validator(mode="before")
    @classmethod
    def _derive_data_from_intraday(cls, values: Any) -> Any:
        is_derived = isinstance(values, dict) and "data" not in values and values.get("intraday")
        return {**values, "data": values["intraday"]} if is_derived else values

    def resolve_settings(self, data_directory: DataDirectory) -> dict[str, Any]:
        """Return the settings that the request sets, with names resolved to paths."""
        settings = self.dump_settings(RunSettings)
        for name in settings.keys() & PATH_SETTINGS:
            settings[name] = list(map(str, data_directory.resolve_names(settings[name], name)))
        if isinstance(self.market, str) and is_profile_path(self.market):
            path = data_directory.resolve_names(self.market, "market")[0]
            with attribute_errors_to_field("market"):
                settings["market"] = validate_settings(DataSettings, {"market": path}).market
        return settings


class ScoringRequest(DataRequest, _LibraryFields, ScoringSettings):
    library: str | Annotated[list[str], Field(max_length=1000)] = Field(
        [],
        description="Existing factors. Each entry is a file under the server's --data (formulas "
        "or a table of values), a run's id, `alpha158`, `alpha101`, or a formula.",
    )
    dialect: DialectName = Field(
        DEFAULT_DIALECT, description="The language of `library` and of `formulas`."
    )

    @field_validator("operators", mode="before")
    @classmethod
    def _read_operators(cls, value: Any) -> Any:  # type: ignore[override]
        """Replace the inherited validator, which would open any path."""
        return serving.list_operator_entries(value)

    def resolve_operators(self, data_directory: DataDirectory) -> list[str]:
        """Return the validated definitions, with each file read from the data directory."""
        definitions: list[str] = []
        with attribute_errors_to_field("operators"):
            for entry in self.operators:
                is_path = serving.is_operator_path(entry)
                source = data_directory.resolve_names(entry, "operators")[0] if is_path else entry
                definitions += serving.read_definitions(source, encoding=self.encoding)
            serving.parse_definitions(definitions)
        return definitions

    def resolve_settings(self, data_directory: DataDirectory) -> dict[str, Any]:
        settings = super().resolve_settings(data_directory)
        operators = self.resolve_operators(data_directory)
        with attribute_errors_to_field("library_formulas"):
            named = serving.parse_named_formulas(self.library_formulas, operators=operators)
        if operators:
            settings["operators"] = operators
        if self.library_formulas:
            settings["library_formulas"] = list(map(str, named.values()))
        return settings


class EvaluationRequest(ScoringRequest):
    model_config = _add_examples(
        {
            "data": "cn_daily.parquet",
            "universe": "in_csi300",
            "formulas": ["reversal: -ts_pct(close, 5)", "-ts_corr(high, volume, 10)"],
        }
    )

    formulas: list[str] = Field(min_length=1, description="Each is `formula` or `name: formula`.")


class RunRequest(ScoringRequest, _SearchFields):
    model_config = _add_examples(
        {
            "data": "cn_daily.parquet",
            "name": "CSI 300, weekly",
            "universe": "in_csi300",
            "holdout_from": "2022-01-01",
            "budget": 2000,
        },
        {"data": "cn_daily.parquet", "universe": "all", "method": "gp", "seed": 7},
        {
            "data": "cn_daily.parquet",
            "universe": "in_csi300",
            "library": ["alpha158", "-ts_pct(close, 20)"],
            "neutralize": ["industry"],
            "max_turnover": 0.3,
        },
    )

    name: str | None = Field(None, max_length=200, description="A label for the run.")
    from_run: str | None = Field(
        None, description="The id of a finished run, whose best signals this run starts from."
    )
    method: Literal[*METHODS] = RunSettings.model_fields["method"]  # type: ignore[valid-type]
    queen: Literal[*MODEL_FREE_ALLOCATORS, MODEL_ALLOCATOR] | None = Field(  # type: ignore[valid-type]
        None, description="The allocator; `model` is the operator's. Default: the server's --queen."
    )

    def resolve_run_settings(
        self, configuration: Configuration, data_directory: DataDirectory
    ) -> dict[str, Any]:
        """Return the validated settings, without applying `library` and `from_run`."""
        settings = self.resolve_settings(data_directory)
        settings.pop("queen", None)
        settings |= {"method": self.method, **self._resolve_allocator(configuration)}
        if self.budget > (max_budget := configuration.limits.budget):
            raise RequestError(422, f"This server's limit is {max_budget:,}.", "budget")
        with attribute_errors_to_field("method"):
            require_closed_options(self.method, set(self.options), "options")
        with attribute_errors_to_field("options" if self.options else "body"):
            serving.resolve_settings(settings)
        return settings

    def _resolve_allocator(self, configuration: Configuration) -> dict[str, str]:
        if self.method not in METHODS_WITH_ISLANDS:
            if self.queen not in (None, DEFAULT_ALLOCATOR):
                raise RequestError(422, f"The method '{self.method}' has no islands.", "queen")
            return {}
        if self.queen in MODEL_FREE_ALLOCATORS:
            return {"queen": self.queen}
        if self.queen == MODEL_ALLOCATOR and not configuration.has_model:
            raise RequestError(422, "This server was started without a model (--queen).", "queen")
        model = {"queen_model": configuration.queen_model} if configuration.queen_model else {}
        return {"queen": configuration.queen, **model}


class InputsRequest(RequestBody):
    """The new names of a run's input files, if they were moved or replaced."""

    data: DataNames | None = Field(None, description="The run's data, if it was moved.")
    joins: DataNames | None = Field(None, description="Side tables that replace the run's.")
    intraday: DataNames | None = Field(None, description="Intraday data that replaces the run's.")
    encoding: str | None = Field(None, description="Their text encoding. Default: the run's.")

    def resolve_overrides(self, data_directory: DataDirectory) -> InputOverrides:
        overrides: InputOverrides = {"encoding": self.encoding} if self.encoding else {}
        for field in ("data", "joins", "intraday"):
            if (names := getattr(self, field)) is not None:
                overrides[field] = data_directory.resolve_names(names, field)
        return overrides


class LuckRequest(InputsRequest):
    model_config = _add_examples({"repeats": DEFAULT_REPEATS})

    repeats: int = Field(
        DEFAULT_REPEATS, ge=1, le=MAX_REPEATS, description="The minimum p is 1 / (repeats + 1)."
    )


class CombinationRequest(InputsRequest):
    model_config = _add_examples({"combination": "equal"})

    combination: CombinationName = Field(DEFAULT_COMBINATION, description="The fitting method.")


class BacktestRequest(InputsRequest, BacktestSettings):
    model_config = _add_examples(
        {"benchmark_weights": "csi300_weights.parquet", "tracking_error": 0.03},
        {"top": 30, "tables": ["daily"]},
        {"window": "holdout", "benchmark": "cn_index.parquet", "benchmark_symbol": "000300"},
    )

    benchmark: DataNames | None = Field(
        None, description="An index's bars. Default: the benchmark weights' return."
    )
    benchmark_weights: DataNames | None = Field(None, description=_WEIGHTS_DESCRIPTION)
    tables: tuple[Literal["daily", "ledger", "holdings", "phase_excess"], ...] = Field(
        (), description="Additional tables to return."
    )


class ApplyRequest(InputsRequest, ApplySettings):
    model_config = _add_examples(
        {"data": "cn_daily.parquet", "holdings": {"600000.SH": 1200}, "cash": 5e6}
    )

    data: DataNames
    holdings: dict[str, float] | str | None = Field(
        None,
        description="The current shares: a file with `symbol`, `shares` and optionally `cash`, or "
        "an object keyed by symbol. Default: none.",
    )
    benchmark_weights: DataNames | None = Field(None, description=_WEIGHTS_DESCRIPTION)


def is_settable_option(name: str, annotation: Any) -> bool:
    """Return whether a request may set this option of a method."""
    return name in _ALLOWED_TEXT_OPTIONS or _is_closed_type(annotation)


def require_closed_options(method: str, names: set[str], field: str) -> None:
    """Raise a 422 error for `field` if one of `names` is an option that a request may not set."""
    for objective in ("model", "yield"):
        fields = choices.get_method_options_class(method, objective).model_fields
        for name in names & fields.keys():
            if not is_settable_option(name, fields[name].annotation):
                raise RequestError(422, f"'{name}' cannot be set over REST.", field)


def _is_closed_type(annotation: Any) -> bool:
    """Return whether `annotation` admits only numbers, booleans and fixed choices."""
    if get_origin(annotation) is Literal or annotation in (bool, int, float, type(None), ...):
        return True
    return bool(get_args(annotation)) and all(map(_is_closed_type, get_args(annotation)))
