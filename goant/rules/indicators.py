"""Technical indicators, each defined as a unitless formula."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from goant.engine.interpreter import Engine
from goant.formula.parser import parse
from goant.formula.tree import Formula, make_field
from goant.market.panel import Panel

CALENDAR_FIELDS = ("day_of_week", "day_of_month", "week_of_month", "month", "hour")
_AVERAGE_WINDOWS = (5, 10, 20, 50, 100)
_PRICE_CHANGE = "ts_delta(close, 1)"
_MACD = "(ts_ema(close, 12) - ts_ema(close, 26)) / close"
_CLOSE_LOCATION = "where(high - low, ((close - low) - (high - close)) / (high - low), 0)"

INDICATOR_FORMULAS = {
    **{f"sma{w}": f"close / ts_mean(close, {w}) - 1" for w in _AVERAGE_WINDOWS},
    **{f"ema{w}": f"close / ts_ema(close, {w}) - 1" for w in _AVERAGE_WINDOWS},
    "macd": _MACD,
    "macd_histogram": f"{_MACD} - ts_ema({_MACD}, 9)",
    **{
        f"rsi{w}": f"100 * ts_sum(max({_PRICE_CHANGE}, 0), {w}) / ts_sum(abs({_PRICE_CHANGE}), {w})"
        for w in (6, 14)
    },
    "clv": _CLOSE_LOCATION,
    "clv10": f"ts_mean({_CLOSE_LOCATION}, 10)",
    "volume_oscillator": "ts_ema(volume, 12) / ts_ema(volume, 26) - 1",
}


def get_indicator_formula(name: str) -> Formula:
    """Return the definition of an indicator, or the field itself for a calendar field."""
    return parse(INDICATOR_FORMULAS[name]) if name in INDICATOR_FORMULAS else make_field(name)


def list_available_indicators(panel: Panel) -> list[str]:
    """Return the indicators and calendar fields that an instrument's panel can supply."""
    names = (*INDICATOR_FORMULAS, *CALENDAR_FIELDS)
    return [name for name in names if set(get_indicator_formula(name).fields) <= set(panel.fields)]


def add_indicators(panel: Panel, names: Iterable[str]) -> Panel:
    """Return `panel` with the indicators `names` as fields, computed once for all rules."""
    engine = Engine(panel)
    indicators = {name: np.array(engine.values(get_indicator_formula(name))) for name in names}
    return replace(panel, fields={**panel.fields, **indicators})
