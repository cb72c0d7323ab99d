"""The settings that divide a walk-forward into steps."""

from datetime import date
from typing import Annotated

from pydantic import Field, field_validator

from goant.market.settings import CommandOption, Settings, parse_date_setting
from goant.search.settings import RunSettings

_PERIOD_PATTERN = r"^[1-9][0-9]{0,3}[dmy]$"


class WalkForwardSettings(Settings):
    """The steps of a walk-forward. A period is a count of trading days, months or years."""

    test_from: date | None = Field(
        None, description="The first tested date. Default: the middle of the development window."
    )
    step: Annotated[str | None, CommandOption("PERIOD")] = Field(
        None,
        pattern=_PERIOD_PATTERN,
        description="Each step's test period: 1y, 6m or 60d (trading days). Default: four steps.",
    )
    train: Annotated[str | None, CommandOption("PERIOD")] = Field(
        None,
        pattern=_PERIOD_PATTERN,
        description="A rolling training period, such as 3y. Default: all earlier dates.",
    )
    holdout: bool = Field(False, description="Continue through the holdout, and log the opening.")

    _parse_date = field_validator("test_from", mode="before")(parse_date_setting)


class WalkForwardRunSettings(RunSettings, WalkForwardSettings):
    """Every setting of `goant walk-forward`."""
