"""The settings of adding entries to a library, and of monitoring them."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, field_validator

from goant.evaluation.settings import ScoringSettings
from goant.market.settings import CommandOption, Settings, parse_date_setting
from goant.models.settings import DEFAULT_COMBINATION, CombinationName

MAX_TEXT_LENGTH = 200
_MAX_DATE = date(2200, 1, 1)


class AdoptionSettings(Settings):
    """Which of a run's results are added, and how they are recorded."""

    include: Literal["all", "factors", "model"] | None = Field(
        None, description="What to add from a run. Default: all, or factors with --factor."
    )
    factors: Annotated[tuple[int, ...], CommandOption("N", "--factor")] = Field(
        (), max_length=10_000, description="Trial numbers to add. Default: the locked factors."
    )
    top: int | None = Field(
        None, ge=1, le=10_000, description="Add only this many of the best locked factors."
    )
    combination: CombinationName = Field(DEFAULT_COMBINATION, description="The model to add.")
    name: str | None = Field(
        None, max_length=MAX_TEXT_LENGTH, description="A prefix of the entries' names."
    )
    adopted_on: date | None = Field(
        None,
        le=_MAX_DATE,
        description="Later dates are monitored. Default: the last date of the data.",
    )
    trials: int = Field(
        100, ge=1, le=10**9, description="How many formulas were tried to find those of --formula."
    )

    _parse_adoption_date = field_validator("adopted_on", mode="before")(parse_date_setting)


class FormulaAdoptionSettings(AdoptionSettings, ScoringSettings):
    """A user's own formulas have no run, so they need scoring settings too."""


class MonitorSettings(Settings):
    """How a library is monitored."""

    entries: Annotated[tuple[int, ...], CommandOption("ID", "--entry")] = Field(
        (), max_length=10_000, description="The entries to score. Default: all active ones."
    )
    false_alarm_rate: float = Field(
        0.05, ge=1e-6, le=0.5, description="The chance of ever flagging any unchanged entry."
    )
    until: date | None = Field(None, description="The last date to read. Default: the data's.")
    max_age: Annotated[int | None, CommandOption("DAYS")] = Field(
        None, ge=0, le=100_000, description="Reject data whose last date is older than this."
    )

    _parse_date = field_validator("until", mode="before")(parse_date_setting)
