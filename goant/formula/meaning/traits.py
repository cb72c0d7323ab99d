"""The themes, and the traits of a stock that formulas measure."""

from dataclasses import dataclass, replace
from typing import NamedTuple

# The fitted direction decides whether a trend is momentum or reversal.
TREND = "Trend"
VOLATILITY = "Volatility"
TAILS = "Skewness and tails"
LIQUIDITY = "Liquidity"
ACTIVITY = "Unusual volume"
PRICE_VOLUME = "Price-volume relation"
OVERNIGHT = "Overnight against intraday"
CLOSING = "Closing strength"
BETA = "Beta"
INDUSTRY = "Industry"
COMOVEMENT = "Co-movement"
ORDER_FLOW = "Order flow"
BOOK_IMBALANCE = "Book imbalance"
INTRADAY = "Intraday pattern"
_USER_THEME_PREFIX = "Field "


class Trait(NamedTuple):
    """A quantity of a stock. `noun` reads well after "high" and after "low"."""

    theme: str
    noun: str


PRICE = Trait("Price level", "price")
VOLUME = Trait(LIQUIDITY, "volume")
TRADED_VALUE = Trait(LIQUIDITY, "traded value")
TURNOVER = Trait(LIQUIDITY, "share turnover")
PRICE_IMPACT = Trait(LIQUIDITY, "price impact per unit traded")
RELATIVE_VOLUME = Trait(ACTIVITY, "relative volume")
VOLUME_VARIABILITY = Trait(ACTIVITY, "variability of volume")
RETURNS = Trait(TREND, "past returns")
GROUP_RELATIVE_RETURNS = Trait(TREND, "industry-relative returns")
OVERNIGHT_RETURNS = Trait(OVERNIGHT, "overnight returns")
SESSION_RETURNS = Trait(OVERNIGHT, "open-to-close returns")
CLOSE_TO_VWAP = Trait(CLOSING, "closing price against the VWAP")
CLOSE_IN_RANGE = Trait(CLOSING, "closing position in the bar's range")
RETURN_VOLATILITY = Trait(VOLATILITY, "return volatility")
PRICE_RANGE = Trait(VOLATILITY, "trading range")
MARKET = Trait(BETA, "the market")

VOLUME_LEVELS = (VOLUME, TRADED_VALUE, TURNOVER)
VOLUME_TRAITS = (*VOLUME_LEVELS, RELATIVE_VOLUME)
RETURN_TRAITS = (RETURNS, GROUP_RELATIVE_RETURNS, OVERNIGHT_RETURNS, SESSION_RETURNS, CLOSE_TO_VWAP)
VOLATILITY_TRAITS = (RETURN_VOLATILITY, PRICE_RANGE)


@dataclass(frozen=True)
class Meaning:
    """A formula rises with `trait` if `sign` is 1, and falls with it if -1. With 0 it is unknown.

    Attributes:
        window: The number of bars over which the trait is measured.
        price_age, volume_age: The mean age in bars of a level's prices and volumes. The close has
            the age 0, and the open 0.75.
        height: A price's position in the bar, from -1 for the low to 1 for the high.
        delay: The number of bars by which the whole formula is delayed. `window` includes it.
    """

    trait: Trait
    sign: int = 1
    window: int = 1
    price_age: float = 0.0
    volume_age: float = 0.0
    height: float = 0.0
    delay: int = 0

    def scale_sign(self, sign: int) -> Meaning:
        return replace(self, sign=self.sign * sign)

    def derive_trait(self, template: str, theme: str | None = None) -> Meaning:
        """Return the meaning of the noun `template`, in which `{}` stands for this noun."""
        trait = Trait(theme or self.trait.theme, template.replace("{}", self.trait.noun, 1))
        return Meaning(trait, self.sign, self.window)


OPEN_AGE, MID_AGE = 0.75, 0.375
_BOOK_IMBALANCE = Meaning(Trait(BOOK_IMBALANCE, "bid-side book imbalance"))
_ORDER_FLOW = Meaning(Trait(ORDER_FLOW, "net buying pressure in the order flow"))
FIELD_MEANINGS = {
    "close": Meaning(PRICE),
    "mid": Meaning(PRICE),
    "open": Meaning(PRICE, price_age=OPEN_AGE),
    "vwap": Meaning(PRICE, price_age=MID_AGE),
    "high": Meaning(PRICE, price_age=MID_AGE, height=1),
    "low": Meaning(PRICE, price_age=MID_AGE, height=-1),
    # The microprice anticipates the mid.
    "microprice": Meaning(PRICE, price_age=-0.1),
    "volume": Meaning(VOLUME),
    "amount": Meaning(TRADED_VALUE),
    "turnover": Meaning(TURNOVER),
    "returns": Meaning(RETURNS),
    **dict.fromkeys(
        ("imbalance", "imbalance1", "mean_imbalance", "microprice_gap"), _BOOK_IMBALANCE
    ),
    **dict.fromkeys(("flow_imbalance", "deep_flow_imbalance", "order_flow"), _ORDER_FLOW),
    "trade_imbalance": Meaning(Trait(ORDER_FLOW, "buyer-initiated share of trades")),
    "last_gap": Meaning(Trait(ORDER_FLOW, "last trade price against the mid")),
    "relative_spread": Meaning(Trait(LIQUIDITY, "bid-ask spread")),
    "bid_depth": Meaning(Trait(BOOK_IMBALANCE, "bid depth")),
    "ask_depth": Meaning(Trait(BOOK_IMBALANCE, "ask depth")),
    "bid_slope": Meaning(Trait(BOOK_IMBALANCE, "bid value near the mid")),
    "ask_slope": Meaning(Trait(BOOK_IMBALANCE, "ask value near the mid")),
    "realized_vol": Meaning(RETURN_VOLATILITY),
}


def get_field_meaning(name: str) -> Meaning:
    """Return a field's meaning. A user's own field is a theme by itself."""
    return FIELD_MEANINGS.get(name) or Meaning(Trait(_USER_THEME_PREFIX + name, name))


def is_user_trait(trait: Trait) -> bool:
    return trait.theme.startswith(_USER_THEME_PREFIX)
