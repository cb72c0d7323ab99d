"""The display unit of returns. They are stored as annual rates, which reach 1,000% intraday."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReturnUnit:
    """Basis points per day for intraday data, and otherwise annual rates."""

    intraday: bool
    days_per_year: float

    @property
    def name(self) -> str:
        return "basis points a day" if self.intraday else "annual rates"

    def format_return(self, annual_rate: float) -> str:
        if self.intraday:
            return f"{1e4 * annual_rate / self.days_per_year:+.0f} bp"
        return f"{annual_rate:+.1%}"
