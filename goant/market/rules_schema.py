"""The schema of a market profile, and its TOML loaders. Settings import it, so it avoids NumPy."""

import os
import tomllib
import zoneinfo
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

MarketName = Literal["cn", "us", "hk", "crypto", "plain"]
MARKET_NAMES: tuple[MarketName, ...] = get_args(MarketName)
EVERY_DAY, WEEKDAYS = "24/7", "weekdays"

_MAX_FILE_BYTES = 2_000_000
_MAX_LIST_LENGTH = 1000
_MAX_SYMBOL_COUNT = 50_000
_MERGED_TABLES = ("fees", "taxes", "lot_sizes")

_Name = Annotated[str, Field(min_length=1, max_length=60, pattern=r"^[^\x00-\x1f\x7f]*$")]
_FeeRate = Annotated[float, Field(ge=0, le=0.05, strict=True)]
_LimitRate = Annotated[float, Field(gt=0, lt=1, strict=True)]
_Quantity = Annotated[float, Field(ge=0, le=1e9, strict=True)]
_TickSize = Annotated[float, Field(gt=0, le=1e6, strict=True)]


class _RuleModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class DatedRule(_RuleModel):
    """Applies from `since` until the next entry. The first entry also covers earlier dates."""

    since: date = date(1900, 1, 1)


def _require_ascending_dates[Entries: Sequence[DatedRule]](entries: Entries) -> Entries:
    for earlier, later in pairwise(entries):
        if later.since <= earlier.since:
            raise ValueError(f"`since` must ascend, but {later.since} follows {earlier.since}")
    return entries


type _Schedule[Entry] = Annotated[
    tuple[Entry, ...], Field(max_length=_MAX_LIST_LENGTH), AfterValidator(_require_ascending_dates)
]


class Fee(DatedRule):
    """A fraction of the traded value, charged on both sides."""

    rate: _FeeRate


class Tax(DatedRule):
    """Fractions of the traded value, by side."""

    buy: _FeeRate = 0.0
    sell: _FeeRate = 0.0


class TickTable(DatedRule):
    """`sizes[i]` is the price increment up to the price `bounds[i]`; the last has no bound."""

    sizes: tuple[_TickSize, ...] = Field(min_length=1, max_length=_MAX_LIST_LENGTH)
    bounds: tuple[_Quantity, ...] = Field((), max_length=_MAX_LIST_LENGTH)

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if len(self.bounds) != len(self.sizes) - 1 or sorted(self.bounds) != list(self.bounds):
            raise ValueError("`bounds` must ascend and have one entry fewer than `sizes`")
        return self


class PriceLimit(DatedRule):
    """The daily price limit. `free_sessions` counts a new listing's sessions without one."""

    limit: _LimitRate
    st_limit: _LimitRate | None = None
    free_sessions: int = Field(1, ge=1, le=1000)


class Board(_RuleModel):
    """The lots and price limits of the symbols whose code starts with one of `prefixes`."""

    name: _Name
    prefixes: tuple[_Name, ...] = Field((), max_length=_MAX_LIST_LENGTH)
    lot_size: _Quantity | None = None
    minimum_buy: _Quantity | None = None
    limit_rounding: Literal["nearest", "inward"] = "nearest"
    limits: _Schedule[PriceLimit] = ()


class MarketRules(_RuleModel):
    """A market profile. A missing key has the value of the built-in profile `base`.

    docs/guides/markets.md describes the keys.
    """

    name: _Name = "custom"
    base: MarketName = "plain"
    calendar: _Name = WEEKDAYS
    holidays: tuple[date, ...] = Field((), max_length=10 * _MAX_LIST_LENGTH)
    timezone: _Name | None = None
    commission: _FeeRate = 0.0
    minimum_commission: _Quantity = 0.0
    fees: dict[_Name, _Schedule[Fee]] = Field({}, max_length=20)
    taxes: dict[_Name, _Schedule[Tax]] = Field({}, max_length=20)
    same_day_sale: bool = True
    short_sales: bool = True
    borrow_rate: float = Field(0.0, ge=0, le=1, strict=True)
    lot_size: _Quantity = 0.0
    lot_sizes: dict[_Name, _Quantity] = Field({}, max_length=_MAX_SYMBOL_COUNT)
    lots_vary: bool = False
    ticks: _Schedule[TickTable] = ()
    boards: tuple[Board, ...] = Field((), max_length=50)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @property
    def has_price_limits(self) -> bool:
        return any(board.limits for board in self.boards)

    def describe_terms(self) -> str:
        """Return the name and the main terms, in one line."""
        lots = f"lots of {self.lot_size:g}" if self.lot_size else "fractional quantities"
        terms = {
            f"commission {100 * self.commission:g}%": True,
            "fees and taxes by date": any([*self.fees.values(), *self.taxes.values()]),
            "lots by symbol" if self.lots_vary or self.lot_sizes else lots: True,
            "price limits": self.has_price_limits,
            "no same-day sale": not self.same_day_sale,
            "no short sales": not self.short_sales,
            f"borrow rate {100 * self.borrow_rate:g}% a year": self.short_sales,
        }
        return f"{self.name}: {', '.join(term for term, applies in terms.items() if applies)}"

    @model_validator(mode="before")
    @classmethod
    def _inherit_base(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or values.get("base", "plain") not in MARKET_NAMES:
            return values
        base = _read_builtin_tables()[values.get("base", "plain")]
        merged_tables = {
            key: {**base.get(key, {}), **values[key]}
            for key in _MERGED_TABLES
            if isinstance(values.get(key), Mapping)
        }
        return {**base, "name": "custom", **values, **merged_tables}

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str | None) -> str | None:
        try:
            return name and zoneinfo.ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError("expected an IANA time zone, such as Asia/Tokyo") from None

    @model_validator(mode="after")
    def _require_ticks_for_limits(self) -> Self:
        if self.has_price_limits and not self.ticks:
            raise ValueError("price limits need `ticks`, such as ticks = [{ sizes = [0.01] }]")
        return self


MarketChoice = MarketName | MarketRules

_MODELS_BY_KEY: dict[str, type[_RuleModel]] = {
    "fees": Fee,
    "taxes": Tax,
    "ticks": TickTable,
    "boards": Board,
    "limits": PriceLimit,
}


@cache
def _read_builtin_tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files("goant.market").joinpath("rules.toml").read_text("utf-8"))


@cache
def _load_builtin_rules(name: MarketName) -> MarketRules:
    return MarketRules.model_validate({"base": name, **_read_builtin_tables()[name]})


def parse_market(value: Any) -> MarketChoice | None:
    """Convert a built-in profile's name, a TOML file's path or a table of keys to a market.

    Raises:
        ValueError: Naming the first key that is unknown or invalid.
    """
    if value is None or isinstance(value, MarketRules):
        return value
    if isinstance(value, str) and value.strip().lower() in MARKET_NAMES:
        return MARKET_NAMES[MARKET_NAMES.index(value.strip().lower())]
    if isinstance(value, os.PathLike) or (isinstance(value, str) and is_profile_path(value)):
        path = Path(value).expanduser()
        value = {"name": path.stem[:60], **_read_profile_file(path)}
    if not isinstance(value, Mapping):
        raise ValueError(f"choose {', '.join(MARKET_NAMES)}, or give a .toml file of your own")
    try:
        return MarketRules.model_validate(value)
    except ValidationError as error:
        raise ValueError(_describe_error(error.errors()[0])) from None


def is_profile_path(text: str) -> bool:
    return text.lower().endswith(".toml")


def _read_profile_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"the file cannot be read ({error.strerror})") from None
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"the file exceeds {_MAX_FILE_BYTES:,} bytes")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is not valid UTF-8 TOML: {error}") from None
    if not table:
        raise ValueError("the file has no keys")
    return table


def _describe_error(detail: Any) -> str:
    location, message = detail["loc"], detail["msg"].removeprefix("Value error, ")
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    if detail["type"] == "extra_forbidden":
        model = _MODELS_BY_KEY.get(location[-3] if "limits" in location[:-1] else location[0])
        valid_keys = (model if model and len(location) > 1 else MarketRules).model_fields
        return f"unknown key `{key}`. Valid keys: {', '.join(valid_keys)}"
    if not key or isinstance(detail["input"], Mapping | list | tuple):
        return f"`{key}`: {message}" if key else message
    if detail["type"] == "tuple_type":
        message = "expected a list"
        message += ", such as [{ rate = 0.0001 }]" if location[0] == "fees" else ""
    is_rate = detail["type"].startswith("less_than") and detail["ctx"].get("le", 1) <= 1
    hint = " (rates are fractions: 0.001 is 0.1%)" if is_rate else ""
    return f"`{key}` cannot be {detail['input']!r}: {message}{hint}"


def load_market_rules(market: MarketChoice) -> MarketRules:
    """Return the rules of a built-in profile's name, or `market` itself."""
    return market if isinstance(market, MarketRules) else _load_builtin_rules(market)
