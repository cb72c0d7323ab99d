"""The panel: market data as read-only time x symbol arrays. It contains no labels."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from goant.formula.vocabulary import Vocabulary
from goant.market.intraday_data import IntradayData
from goant.market.rules_schema import MarketChoice, MarketRules, load_market_rules

Grid = NDArray[np.float32]
_HASHED_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Panel:
    """Every array but `times` has shape (times, symbols) and is C-contiguous; a gap is NaN.

    Attributes:
        times: Ascending `datetime64[ns]` in exchange time. An intraday bar has its end time.
        fields: The values that a formula can reference. Prices and volume are adjusted.
        members: True where the symbol is in the universe and has a row.
        vocabulary: The subset of `fields` and `groups` that the miner may use.
        groups: A code from 0 for each cell, or -1 where the group is unknown.
        trading: Optional inputs of fills and costs, hidden from formulas: `adj_factor` (raw price
            = field / adj_factor), `limit_up` and `limit_down` (raw prices), `is_st` (1 or 0),
            `half_spread` (relative to the mid), and an order book's `bid_cost<k>`, `ask_cost<k>`
            (level k's relative distance from the mid) and `bid_value<k>`, `ask_value<k>` (its
            resting value), `lot_size` (shares), `borrow_rate` (annual) and `is_shortable` (1 or 0).
        market: The name of a built-in market profile, or a user's profile. See `rules`.
        round_the_clock: Whether intraday bars run through midnight, with labels and positions.
        intraday_data: The bars that the `day_*` reducers of a daily panel read.
    """

    times: NDArray[np.datetime64]
    symbols: tuple[str, ...]
    fields: Mapping[str, Grid]
    members: NDArray[np.bool_]
    vocabulary: Vocabulary
    groups: Mapping[str, NDArray[np.int32]] = field(default_factory=dict)
    trading: Mapping[str, Grid] = field(default_factory=dict)
    market: MarketChoice = "plain"
    intraday: bool = False
    simulated: bool = False
    round_the_clock: bool = False
    intraday_data: IntradayData | None = None

    def __post_init__(self) -> None:
        for _, array in self._list_arrays():
            array.flags.writeable = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), len(self.symbols)

    @property
    def rules(self) -> MarketRules:
        return load_market_rules(self.market)

    @property
    def closes_overnight(self) -> bool:
        """Whether the bars are intraday and a label must end on the day that it starts."""
        return self.intraday and not self.round_the_clock

    @cached_property
    def content_hash(self) -> str:
        """The SHA-256 of the contents, which stored runs and caches use as a key."""
        metadata = (self.symbols, self.vocabulary, self.market, self.intraday)
        digest = hashlib.sha256(repr(metadata).encode())
        if self.round_the_clock:
            digest.update(b"round_the_clock")
        for name, array in self._list_arrays():
            digest.update(name.encode())
            # In blocks, since the grids of a sharded panel are on disk.
            for start in range(0, len(array), step := _HASHED_CELLS // len(self.symbols) + 1):
                digest.update(array[start : start + step].reshape(-1).view(np.uint8).data)
        if data := self.intraday_data:
            digest.update(repr(sorted(self.vocabulary.intraday_fields.items())).encode())
            rows = np.searchsorted(data.times, self.times)
            for grid in (data.checksums, data.price_scales, data.warm_up_members):
                digest.update(grid[rows].tobytes())
        return digest.hexdigest()

    def _list_arrays(self) -> list[tuple[str, NDArray[np.generic]]]:
        tables = (self.fields, self.groups, self.trading)
        named_arrays = [(name, table[name]) for table in tables for name in sorted(table)]
        return [("times", self.times), ("members", self.members), *named_arrays]
