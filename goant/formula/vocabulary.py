"""Units, and the fields and groups from which a search builds formulas."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Unit(NamedTuple):
    """The exponents of price and of shares. Money is their product."""

    price: float = 0
    shares: float = 0

    @property
    def scale_free(self) -> bool:
        """Whether a value is invariant when prices are multiplied and volume is divided by k."""
        return self.price == self.shares


NONE = Unit()
PRICE = Unit(price=1)
SHARES = Unit(shares=1)
MONEY = Unit(price=1, shares=1)
UNITS = {"price": PRICE, "shares": SHARES, "money": MONEY, "none": NONE}
# The intraday field that holds the end of each bar, in minutes since midnight.
MINUTE = "minute"


@dataclass(frozen=True)
class Vocabulary:
    """The fields, with their units, and the group columns that the miner may use.

    `intraday_fields` are the fields inside a `day_*` reducer. The `repr` omits them, since it is
    part of the content hash of panels without intraday data.
    """

    fields: Mapping[str, Unit]
    groups: tuple[str, ...] = ()
    intraday_fields: Mapping[str, Unit] = field(default_factory=dict, repr=False)
