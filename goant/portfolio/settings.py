"""The settings of backtests, exports and daily scoring."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from goant.evaluation.settings import Money
from goant.market.settings import CommandOption, Settings, parse_date_setting
from goant.models.settings import DEFAULT_COMBINATION, CombinationName

ExportFormat = Literal["python", "qlib", "worldquant", "json", "parquet"]
EXPORT_FORMATS: tuple[ExportFormat, ...] = get_args(ExportFormat)

OPTIMIZER_DEFAULTS: dict[str, float] = {
    "tracking_error": 0.04,
    "expected_ic": 0.05,
    "max_style_exposure": 0.3,
    "max_leverage": 2.0,
}
_TOP_K_SETTINGS = ("top", "buffer")
_OPTIMIZER_SETTINGS = (
    *OPTIMIZER_DEFAULTS,
    *("max_weight", "max_active_weight", "max_industry_weight", "max_turnover"),
)


class PortfolioSettings(Settings):
    """How a run's combined score becomes holdings."""

    combination: CombinationName = Field(
        DEFAULT_COMBINATION,
        description="The default is `model`, or `ridge` under the objective `yield`.",
    )
    portfolio: Literal["optimized", "top-k"] = Field(
        "optimized", description="The portfolio rule. `top` or `buffer` implies `top-k`."
    )
    top: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Stocks that `top-k` holds. Default: a tenth of the universe, at most 50.",
    )
    buffer: float | None = Field(
        None, ge=1, le=1000, description="Hold a stock while in the top * buffer. Default: 2."
    )
    tracking_error: float | None = Field(
        None, ge=0.001, le=1, description="The annual tracking-error target. Default: 0.04."
    )
    max_weight: float | None = Field(
        None, ge=1e-5, le=1, description="The maximum weight of a stock. Default: no limit."
    )
    max_active_weight: float | None = Field(
        None,
        ge=0,
        le=1,
        description="A stock's maximum distance from its benchmark weight. Default: 0.02, or 2 / "
        "members if larger.",
    )
    max_industry_weight: float | None = Field(
        None,
        ge=0,
        le=1,
        description="An industry's maximum distance from its benchmark weight. Default: as for a "
        "stock.",
    )
    max_style_exposure: float | None = Field(
        None,
        ge=0,
        le=10,
        description="The maximum active exposure to a style, in standard deviations. Default: 0.3.",
    )
    max_turnover: float | None = Field(
        None, ge=0, le=10, description="The maximum one-way turnover of a rebalance."
    )
    long_short: bool = Field(False, description="Hold equal long and short sides, against cash.")
    max_leverage: float | None = Field(
        None, ge=0.01, le=10, description="The maximum sum of both sides' weights. Default: 2."
    )
    expected_ic: float | None = Field(
        None,
        ge=0.001,
        le=1,
        description="The IC that the optimiser weighs against costs; a higher one trades more. "
        "Default: 0.05.",
    )
    industry_column: Annotated[str | None, CommandOption("COLUMN")] = Field(
        None, max_length=200, description="The industries. Default: `industry`, else `sector`."
    )
    capital: Money | None = Field(None, description="The fund size. Default: the run's capital.")
    commission: float | None = Field(
        None, ge=0, le=0.05, description="The commission rate. Default: the market's rate."
    )

    def describe_rule(self) -> str:
        """Return the portfolio rule in words. Its defaults must have been resolved."""
        if self.top and self.buffer:
            return f"the top {self.top}, held while in the top {self.top * self.buffer:.0f}"
        sides = "long-short" if self.long_short else "long-only"
        return f"an optimised {sides} portfolio for a tracking error of {self.tracking_error:.1%}"

    @model_validator(mode="before")
    @classmethod
    def _infer_portfolio(cls, values: Any) -> Any:
        if isinstance(values, dict) and any(values.get(n) is not None for n in _TOP_K_SETTINGS):
            return {"portfolio": "top-k", **values}
        return values

    @model_validator(mode="after")
    def _reject_unused_settings(self) -> Self:
        is_optimized = self.portfolio == "optimized"
        names = _TOP_K_SETTINGS if is_optimized else _OPTIMIZER_SETTINGS
        unused = [name for name in names if getattr(self, name) is not None]
        if unused := unused + ["long_short"] * (self.long_short and not is_optimized):
            raise ValueError(f"portfolio='{self.portfolio}' does not use {' or '.join(unused)}")
        if self.max_leverage is not None and not self.long_short:
            raise ValueError(f"max_leverage={self.max_leverage} requires long_short")
        return self


class BacktestSettings(PortfolioSettings):
    """The dates, execution and diagnostics of a backtest."""

    window: Literal["development", "holdout", "all"] | None = Field(
        None,
        description="The dates to trade. Default: development while the holdout is sealed, then "
        "holdout.",
    )
    start: date | None = Field(None, description="The first date, inside the window.")
    end: date | None = Field(None, description="The last date, inside the window.")
    refit_every: Annotated[int | None, CommandOption("BARS")] = Field(
        None, ge=5, le=1_000_000, description="Walk forward: bars between combination refits."
    )
    rebalance: Annotated[int | None, CommandOption("BARS")] = Field(
        None, ge=1, le=100_000, description="Bars between rebalances. Default: the run's horizon."
    )
    phases: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="Rebalance schedules to average, each on other bars. Default: all.",
    )
    participation: float = Field(
        0.1, gt=0, le=1, description="The maximum share of a bar's volume to trade."
    )
    quantiles: int = Field(5, ge=2, le=20, description="Quantile groups in the diagnostics.")
    fund_sizes: Annotated[tuple[Money, ...] | None, CommandOption(flag="--fund-size")] = Field(
        None,
        max_length=20,
        description="Fund sizes for the capacity table. Default: 0.1 to 1,000 times the capital.",
    )
    benchmark_symbol: Annotated[str | None, CommandOption("SYMBOL")] = Field(
        None, description="The benchmark's symbol, if its file has several."
    )
    benchmark_type: Literal["price", "total-return"] | None = Field(
        None,
        description="Whether the benchmark's bars include dividends. Default: `total-return` if "
        "they have adjustment factors.",
    )


class ApplySettings(PortfolioSettings):
    """The freshness and coverage that daily scoring requires."""

    cash: float | None = Field(
        None, ge=-1e15, le=1e15, description="The cash held. Default: the holdings' `cash`."
    )
    as_of: date | datetime | None = Field(
        None, description="The job's date, or date and time, in the market's zone. Default: now."
    )
    max_age: Annotated[int, CommandOption("DAYS")] = Field(
        1, ge=0, le=1_000_000, description="Trading days by which the data may precede `as_of`."
    )
    max_bar_age: Annotated[int | None, CommandOption("BARS")] = Field(
        None,
        ge=0,
        le=1_000_000_000,
        description="Intraday bars by which the data may precede `as_of`. Default: the horizon.",
    )
    max_input_age: Annotated[int | None, CommandOption("DAYS")] = Field(
        None,
        ge=0,
        le=1_000_000,
        description="Days that a field may go without an update. Default: its usual interval.",
    )
    min_coverage: float = Field(
        0.5, ge=0, le=1, description="Fail below this share of the usual stocks or factor values."
    )

    @field_validator("as_of", mode="wrap")
    @classmethod
    def _parse_as_of(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(parse_date_setting(value))
        except ValidationError:
            raise ValueError("write YYYY-MM-DD, or YYYY-MM-DDTHH:MM") from None

    @model_validator(mode="after")
    def _reject_cash_with_capital(self) -> Self:
        if self.cash is not None and self.capital is not None:
            raise ValueError("capital is the holdings' value plus cash, so give only one of them")
        return self
