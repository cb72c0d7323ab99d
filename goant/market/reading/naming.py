"""Map headings to canonical column names: by the `--column` settings, then the vendor table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from goant.errors import DataError
from goant.market.findings import UnitOrigin, format_examples
from goant.market.reading import vendors
from goant.market.reading.header import HeaderKeys
from goant.market.reading.headings import (
    normalize_heading,
    normalize_unit_heading,
    parse_heading_scale,
)
from goant.market.reading.side_layouts import SIDE_DATE_ALIASES, SIDE_TABLE_ALIASES
from goant.market.reading.vendors import Vendor
from goant.market.settings import DataSettings, Renaming

_UNNAMED_KEY = re.compile(r"|unnamed\d+|indexlevel\d+|index|level\d")
_ADJUSTED_MARK = re.compile(r"[(\[\uff08].*((?<!un)adj|(?<!不)复权)", re.IGNORECASE)
_MAX_REPEATED_HEADINGS = 100
_ADJUSTMENT_COLUMNS = (
    *("adj_factor", "applied_factor", "event_factor", "inverse_factor", "adj_close"),
    *("vendor_return", "split_ratio"),
)
_KEY_COLUMNS = ("date", "time", "symbol", *SIDE_DATE_ALIASES)


@dataclass(frozen=True)
class ColumnMapping:
    """The names and units of a table's columns.

    Attributes:
        indices: The index of each column, by canonical name or else by heading.
        headings: The heading of each of those columns.
        renamed: The canonical names that `--column` assigned.
        scales: The multiplier of each column that has one.
        unit_origins: The source of the multipliers of volume and amount, if they have one.
        unnamed_indices: The columns that are saved DataFrame indexes.
    """

    indices: Mapping[str, int]
    headings: Mapping[str, str]
    renamed: frozenset[str]
    scales: Mapping[str, float]
    unit_origins: Mapping[str, UnitOrigin]
    unnamed_indices: Sequence[int]
    vendor: Vendor


def build_header_keys(renamings: Iterable[Renaming]) -> HeaderKeys:
    names_by_key = {normalize_heading(r.source_name): r.canonical_name for r in renamings}
    verbatim = vendors.get_heading_keys("date", "time", "symbol") | {"day"}
    verbatim |= vendors.get_vendor_keys("date", "symbol", "issue")
    verbatim |= {key for key, name in names_by_key.items() if name in _KEY_COLUMNS}
    # A single letter is more likely a ticker than a heading.
    vendor_keys = {key for key in vendors.VENDOR_KEYS if len(key) > 1}
    return HeaderKeys(vendors.KNOWN_KEYS | vendor_keys | names_by_key.keys(), verbatim)


def map_columns(
    headings: Sequence[str], settings: DataSettings, source_name: str, is_side_table: bool
) -> ColumnMapping:
    keys = _list_keys(headings)
    vendor = vendors.detect_vendor(keys)
    indices: dict[str, int] = {}
    scales: dict[str, float] = {}

    def assign_name(name: str, aliases: Iterable[str]) -> None:
        for alias in aliases:
            matches = [i for i, k in enumerate(keys) if k == alias and i not in indices.values()]
            if name in indices or not matches:
                continue
            exact_matches = [index for index in matches if headings[index].strip() == name]
            if len(alias) == 1:
                exact_matches = [index for index in matches if headings[index].strip() == alias]
            if len(matches) > 1 and len(exact_matches) != 1:
                raise DataError(
                    f"{source_name} has {len(matches)} columns that could be '{name}': "
                    f"{format_examples([headings[i] for i in matches])}. Remove or rename all "
                    "but one."
                )
            indices[name] = (exact_matches or matches)[0]

    for name, heading, scale in settings.renamings:
        if not is_side_table and name in SIDE_DATE_ALIASES:
            continue
        if heading in headings:
            indices[name] = headings.index(heading)
        assign_name(name, [normalize_heading(heading)])
        if name in indices:
            scales[name] = scale
    renamed = frozenset(indices)
    side_aliases = SIDE_TABLE_ALIASES if is_side_table else {}
    for alias_table in (vendor.aliases, vendors.COLUMN_ALIASES, side_aliases):
        for name, aliases in alias_table.items():
            assign_name(name, () if name in vendor.ignored else aliases.split())
    if indices.keys().isdisjoint(("adj_factor", "applied_factor")):
        assign_name("adj_close", filter(vendors.ADJUSTED_CLOSE_KEY.fullmatch, keys))
    if indices.keys().isdisjoint(_ADJUSTMENT_COLUMNS):
        assign_name("adj_factor", filter(vendors.FACTOR_KEY.fullmatch, keys))
    for name in () if is_side_table else ("volume", "amount"):
        pairs = zip(keys, map(normalize_unit_heading, headings), strict=True)
        assign_name(name, [key for key, stem in pairs if stem in vendors.get_heading_keys(name)])
    if "date" not in indices and "time" not in indices:
        assign_name("date", ["day"])
    if not (is_side_table or "date" in indices):
        assign_name("time", vendors.START_TIME_KEYS)
    if "time" in indices and keys[indices["time"]] == "t":
        # Polygon's `T`, beside `t`, is the ticker.
        assign_name("symbol", ["t"])
    # A rate has no unit of currency.
    has_turnover_only = "turnover" in indices.keys() - renamed and "amount" not in indices
    if has_turnover_only and parse_heading_scale(headings[indices["turnover"]]):
        indices["amount"] = indices.pop("turnover")

    unit_origins: dict[str, UnitOrigin] = {}
    for name in indices.keys() & {"volume", "amount"}:
        if name in settings.scaled_columns and name in renamed:
            unit_origins[name] = "setting"
        elif heading_scale := parse_heading_scale(headings[indices[name]]):
            scales[name], unit_origins[name] = heading_scale, "heading"
        elif name in vendor.scales and name not in renamed:
            scales[name], unit_origins[name] = vendor.scales[name], "vendor"

    unnamed_indices = []
    for index in sorted(set(range(len(headings))) - set(indices.values())):
        if _UNNAMED_KEY.fullmatch(keys[index]):
            unnamed_indices.append(index)
            continue
        # A column whose name is taken or reserved is kept under a suffixed name.
        name = "_".join(headings[index].split()).lstrip("$")
        while name in indices or name in ("date", "time", "returns", *vendor.ignored):
            name += "_given"
            if name.endswith("_given" * _MAX_REPEATED_HEADINGS):
                raise DataError(
                    f"{source_name} has over {_MAX_REPEATED_HEADINGS} columns named "
                    f"'{headings[index]}'. Give each column its own name."
                )
        indices[name] = index
    scales = {name: scales[name] for name in indices if name in scales}
    named_headings = {name: headings[index] for name, index in indices.items()}
    return ColumnMapping(
        indices, named_headings, renamed, scales, unit_origins, unnamed_indices, vendor
    )


def _list_keys(headings: Sequence[str]) -> list[str]:
    """Return the keys. Beside a plain close, `Close (adj.)` is the adjusted close."""
    keys = [normalize_heading(heading) for heading in headings]
    is_adjusted = [_ADJUSTED_MARK.search(heading) is not None for heading in headings]
    plain_keys = {key for key, is_marked in zip(keys, is_adjusted, strict=True) if not is_marked}
    close_keys = vendors.get_heading_keys("close")
    return [
        ("adjclose" if key in close_keys else f"adj{key}")
        if is_marked and key in plain_keys
        else key
        for key, is_marked in zip(keys, is_adjusted, strict=True)
    ]
