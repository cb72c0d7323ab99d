"""The data settings, and the base class of every settings model.

A setting is declared once, as a field. Its command-line option, help text, REST field and entry
in docs/reference/settings.md derive from that field. No settings module imports NumPy.
"""

import os
import re
import zoneinfo
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator

from goant.errors import DataError
from goant.market.rules_schema import MARKET_NAMES, MarketChoice, parse_market

BarStamp = Literal["start", "end"]
# The value of `timezone` that keeps every time as written.
NO_TIMEZONE = "none"

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_RENAMING = re.compile(r"\s*([^=]*[^=\s])\s*=\s*(.*?\S)(?:\s*\*\s*(\d+(?:\.\d+)?(?:e-?\d)?))?\s*")


class Settings(BaseModel):
    """An immutable model that rejects unknown names and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class CommandOption:
    """`Annotated` metadata that overrides how a field appears on the command line.

    Attributes:
        metavar: The value's placeholder in the help. By default it derives from the type.
        flag: The option's name. By default it is the field's name with hyphens.
        enabled: If false, only `--set` and `--config` accept the setting.
    """

    metavar: str | None = None
    flag: str | None = None
    enabled: bool = True


class Renaming(NamedTuple):
    """A parsed entry of `DataSettings.columns`."""

    canonical_name: str
    source_name: str
    scale: float


def parse_date_setting(value: Any) -> Any:
    """Parse a date in any spelling that the readers accept. Pydantic handles ISO dates."""
    if not isinstance(value, str | int) or _ISO_DATE.match(str(value)):
        return value
    import pyarrow as pa

    from goant.market.times import parse_times

    with suppress(DataError, UnicodeError):
        day = parse_times(pa.array([str(value)]))[0].astype("datetime64[D]").item()
        # A shorter number would parse as a spreadsheet serial date.
        if day and len(str(value)) >= len("20220131"):
            return day
    raise ValueError("write the date as YYYY-MM-DD")


class DataSettings(Settings):
    """How input tables become a panel."""

    universe: Annotated[str | None, CommandOption("COLUMN")] = Field(
        default=None, description="The boolean column that selects the scored symbols, or `all`."
    )
    data_from: date | None = Field(default=None, description="Ignore the rows before this date.")
    holdout_from: date | None = Field(
        default=None, description="The first holdout date. Default: the last 25% of the dates."
    )
    bar: Annotated[str | None, CommandOption("LENGTH")] = Field(
        default=None, description="The bar length for intraday data, from 3s to 1d."
    )
    bar_stamp: BarStamp | None = Field(
        default=None, description="The end of an intraday bar that its time marks. Default: detect."
    )
    fields: Annotated[tuple[str, ...], CommandOption("NAME:UNIT", "--field")] = Field(
        default=(),
        description="More columns to mine, as NAME:UNIT. Units: price, shares, money, none, group.",
    )
    market: Annotated[MarketChoice | None, CommandOption("NAME|FILE")] = Field(
        default=None,
        description=f"The trading rules and costs: {', '.join(MARKET_NAMES)} or a TOML file. "
        "Default: inferred.",
    )
    market_profiles: Annotated[bool, CommandOption(enabled=False)] = Field(
        default=True,
        description="Infer us, hk and crypto, and read lot_size, borrow_rate and is_shortable.",
    )
    round_the_clock: Annotated[bool | None, CommandOption(enabled=False)] = Field(
        default=None,
        description="Whether intraday labels and positions cross midnight. Default: if bars do.",
    )
    columns: Annotated[tuple[str, ...], CommandOption("NAME=SOURCE", "--column")] = Field(
        default=(), description="Column mappings, as NAME=SOURCE or NAME=SOURCE*SCALE."
    )
    joins: Annotated[tuple[str, ...], CommandOption("FILE", "--join")] = Field(
        default=(),
        description="Side tables to join point-in-time: adjustment factors, membership, "
        "industries, fundamentals.",
    )
    intraday: Annotated[tuple[str, ...], CommandOption("PATH")] = Field(
        default=(), description="Intraday bars or order books, which day_* reducers read."
    )
    date_format: Annotated[str | None, CommandOption("FORMAT")] = Field(
        default=None, description="The strptime format of ambiguous dates, such as %d/%m/%Y."
    )
    timezone: Annotated[str | None, CommandOption("ZONE")] = Field(
        default=None,
        description="The exchange's zone for times saved in UTC, such as Asia/Tokyo, or `none`.",
    )
    encoding: str = Field(
        default="utf-8", description="The encoding of text inputs, such as gb18030 or cp1252."
    )
    instruments: Literal["stocks", "all"] = Field(
        default="stocks", description="Whether to drop indices, funds and bonds beside stocks."
    )
    exclude: Annotated[tuple[str, ...], CommandOption("SYMBOL")] = Field(
        default=(), description="Symbols to leave out, separated by commas."
    )
    drop_suspect: Literal["stocks", "days"] | None = Field(
        default=None, description="What to leave out where a split or a factor fails the audit."
    )
    strict_units: Annotated[bool, CommandOption(enabled=False)] = Field(
        default=True, description="If false, assume the most common units of A-shares for any data."
    )
    trust_prices: bool = Field(
        default=False,
        description="Search even if price moves resemble unadjusted splits or dividends.",
    )

    @property
    def renamings(self) -> tuple[Renaming, ...]:
        matches = filter(None, map(_RENAMING.fullmatch, self.columns))
        return tuple(
            Renaming("inverse_factor", match[2][2:].strip(), float(match[3] or 1))
            if match[1] == "adj_factor" and match[2].startswith("1/")
            else Renaming(match[1], match[2], float(match[3] or 1))
            for match in matches
        )

    @property
    def field_units(self) -> dict[str, str]:
        """The unit that `fields` gives to each name, before validation."""
        return {name: unit for name, _, unit in (spec.rpartition(":") for spec in self.fields)}

    @property
    def scaled_columns(self) -> set[str]:
        """The names in `columns` whose scale is stated, even if it is 1."""
        return {m[1] for m in map(_RENAMING.fullmatch, self.columns) if m and m[3]}

    @field_validator("columns", "joins", "intraday", "exclude", mode="before")
    @classmethod
    def _convert_to_strings(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return tuple(f"{name}={source_name}" for name, source_name in value.items())
        items = value if isinstance(value, list | tuple) else (value,)
        return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)

    _parse_market = field_validator("market", mode="before")(parse_market)
    _parse_date = field_validator("data_from", "holdout_from", mode="before")(parse_date_setting)

    @field_validator("columns")
    @classmethod
    def _validate_renamings(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        if not all(len(column) < 500 and _RENAMING.fullmatch(column) for column in columns):
            raise ValueError(
                "each needs the form NAME=SOURCE, as in close=px_last or volume=qty*100"
            )
        return columns

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, zone: str | None) -> str | None:
        if zone not in (None, NO_TIMEZONE) and zone not in zoneinfo.available_timezones():
            raise ValueError(f"expected an IANA time zone, such as Asia/Tokyo, or {NO_TIMEZONE}")
        return zone

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            "0".encode(encoding)
        except LookupError, ValueError:
            raise ValueError("expected a text encoding, such as utf-8 or gb18030") from None
        return encoding
