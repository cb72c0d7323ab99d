"""The settings that determine a run's result. Thread and worker counts never do."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from goant.errors import SettingsError
from goant.evaluation.settings import ScoringSettings
from goant.market.settings import CommandOption, Settings

# The values are `pkgutil.resolve_name` targets, so a class is imported only when it is used.
METHODS = {
    "goant": "goant.methods.default:GoAnt",
    "goant-paper": "goant.methods.paper:PaperColony",
    "random": "goant.baselines.random_search:RandomSearch",
    "random-genes": "goant.methods.default:RandomGenes",
    "gp": "goant.baselines.gp:GeneticProgramming",
    "autoalpha": "goant.baselines.autoalpha:AutoAlpha",
    "alphacfg": "goant.baselines.alphacfg.strategy:AlphaCfg",
}
# These replace the classes of `METHODS` under the objective `model`.
MODEL_METHODS = {
    "goant": "goant.methods.model_search:ModelSearch",
    "random-genes": "goant.methods.model_search:RandomPrior",
}
INDUSTRY_COLUMNS = ("industry", "sector")
MODEL_FREE_ALLOCATORS = {
    "ucb": "goant.queen.allocators:Ucb",
    "ema": "goant.queen.allocators:Ema",
    "round-robin": "goant.queen.allocators:RoundRobin",
}
METHODS_WITH_ISLANDS = ("goant", "goant-paper")
LOCAL_QUEEN = "local"
DEFAULT_METHOD = "goant"
DEFAULT_ALLOCATOR = "ucb"
DEFAULT_QUEEN_MODEL = "queen"
DEFAULT_SEED = 101

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The random seed.")]

_DEFAULT_ROUND_COUNT = 50
# The values of the settings that a run stored by an earlier version lacks.
_DEFAULTS_OF_EARLIER_RUNS = {
    "objective": "yield",
    "use_industry": False,
    "unit_invariant": False,
    "market_profiles": False,
    "round_the_clock": False,
    "bar_stamp": "end",
    "timezone": "none",
    "instruments": "all",
    "strict_units": False,
}
_BOUND_ERROR_TYPES = {"greater_than", "greater_than_equal", "less_than", "less_than_equal"}


class MethodOptions(Settings):
    """The base class of each method's own settings, which include its ablations."""


class RunSettings(ScoringSettings):
    """How a search runs. The same data and settings give the same result."""

    library_values: Annotated[tuple[str, ...], CommandOption(enabled=False)] = Field(
        (), description="Existing factors, as paths of long tables of values."
    )
    method: str = Field(DEFAULT_METHOD, description=f"The search method: {', '.join(METHODS)}.")
    objective: Literal["model", "yield"] = Field(
        "model", description="Maximise the model's out-of-sample quality, or the paper's yield."
    )
    use_industry: Annotated[bool, CommandOption(enabled=False)] = Field(
        True, description="Let the broad prior group by a column named industry or sector."
    )
    intraday_share: float = Field(
        0.6, ge=0, le=1, description="With --intraday, the share of new formulas that read it."
    )
    budget: int = Field(500, ge=1, le=1_000_000, description="The number of evaluations.")
    seed: Seed = DEFAULT_SEED
    round_width: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Proposals per round. Default: budget / 50, clipped to between 10 and 1,000.",
    )
    queen: Annotated[str, CommandOption("NAME|URL")] = Field(
        DEFAULT_ALLOCATOR,
        description=f"The allocator: {', '.join(MODEL_FREE_ALLOCATORS)}, {LOCAL_QUEEN} or a URL.",
    )
    queen_model: str = Field(
        DEFAULT_QUEEN_MODEL, description="The served model's name, or a local adapter's directory."
    )
    allocate: Literal["islands", "families"] | None = Field(
        None, description="The allocator's arms. Default: families if the Queen is trained on them."
    )
    unit_invariant: Annotated[bool, CommandOption(enabled=False)] = Field(
        True, description="Mine only formulas whose ranks are the same in any unit of any field."
    )
    options: Annotated[dict[str, JsonValue], CommandOption(enabled=False)] = Field(
        {}, description="The method's own settings."
    )

    @property
    def effective_round_width(self) -> int:
        return self.round_width or min(max(10, self.budget // _DEFAULT_ROUND_COUNT), 1000)

    def list_changed_names(self) -> set[str]:
        """Return the settings whose values differ from those of a stored run that lacks them."""
        earlier = self.from_stored_json("{}")
        return {name for name, value in self if value != getattr(earlier, name)}

    @classmethod
    def from_stored_json(cls, text: str) -> Self:
        """Parse a stored run's settings, preserving numbers outside the current bounds."""
        return restore_settings(cls, _DEFAULTS_OF_EARLIER_RUNS | json.loads(text))


def restore_settings[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from a stored run's values, which may predate the bounds of its fields."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        names = {str(e["loc"][0]) for e in error.errors() if e["type"] in _BOUND_ERROR_TYPES}
    settings = validate_settings(model, {k: v for k, v in values.items() if k not in names})
    return settings.model_copy(update={name: values[name] for name in names})


def validate_settings[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from user input. A DataFrame of `intraday` data becomes a cached file.

    Raises:
        SettingsError: Naming the first unknown or invalid setting.
    """
    if hasattr(values.get("intraday"), "to_parquet"):
        from goant.market.intraday.frames import cache_frame

        values = {**values, "intraday": cache_frame(values["intraday"])}
    try:
        return model.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
        name = ".".join(map(str, detail["loc"]))
        if detail["type"] == "extra_forbidden":
            valid_names = ", ".join(model.model_fields) or "none"
            raise SettingsError(f"Unknown setting '{name}'. Valid names: {valid_names}.") from None
        subject = f"Setting '{name}' cannot be {detail['input']!r}" if name else "Invalid settings"
        raise SettingsError(f"{subject}: {detail['msg'].removeprefix('Value error, ')}.") from None
