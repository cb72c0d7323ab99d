"""Vendors' column names for order books. Case, spaces and punctuation are ignored."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, product, takewhile

from goant.errors import DataError
from goant.market.books import databento
from goant.market.books.snapshots import MAX_LEVELS, TRADE_FIELDS, BookSchema
from goant.market.reading.header import HeaderKeys
from goant.market.reading.headings import normalize_heading
from goant.market.reading.vendors import KNOWN_KEYS
from goant.market.rows import PRICE_FIELDS
from goant.market.settings import Renaming

_TARDIS = "Tardis"
# A level's bid price, bid size, ask price and ask size. Levels are numbered from 0 or from 1; the
# number is optional in a book of one level.
_LEVEL_TEMPLATES = (
    ("GoAnt", "bid_px{} bid_sz{} ask_px{} ask_sz{}"),
    ("SSE Level-2", "BidPrice{} BidOrderQty{} OfferPrice{} OfferOrderQty{}"),
    ("Tonglian", "BidPrice{} BidVolume{} AskPrice{} AskVolume{}"),
    ("plain", "bid_price{} bid_size{} ask_price{} ask_size{}"),
    ("plain", "bid_price{} bid_qty{} ask_price{} ask_qty{}"),
    ("plain", "bid{} bid_size{} ask{} ask_size{}"),
    ("plain", "bid{} bid_vol{} ask{} ask_vol{}"),
    ("plain", "bid{} bid_volume{} ask{} ask_volume{}"),
    ("JoinQuant", "b{}_p b{}_v a{}_p a{}_v"),
    ("RiceQuant", "b{} b{}_v a{} a{}_v"),
    (databento.VENDOR, "bid_px_0{} bid_sz_0{} ask_px_0{} ask_sz_0{}"),
    (_TARDIS, "bids[{}].price bids[{}].amount asks[{}].price asks[{}].amount"),
    (_TARDIS, "bid_price{} bid_amount{} ask_price{} ask_amount{}"),
)
# The columns that identify a feed of book changes, and the vendor's snapshots to use instead.
_INCREMENTAL_FEEDS = {
    "is_snapshot side price amount": "Tardis's book_snapshot_5, book_snapshot_25 or quotes",
    "ts_event order_id action": "Databento's mbp-10, mbp-1 or bbo-1s",
}
# In order of precedence.
_ROLE_ALIASES = {
    "time": "time DateTime timestamp UpdateTime TradeTime ts_recv ts_event local_timestamp",
    "date": "date TradeDate TradingDate TradingDay",
    "symbol": "symbol SecurityID InstrumentID order_book_id ts_code code ticker",
    "cum_volume": "cum_volume TotalVolumeTrade TradVolume TotalVolume",
    "cum_amount": "cum_amount TotalValueTrade TotalAmount total_turnover Turnover",
    "volume": "volume",
    "amount": "amount money",
    "last": "last LastPx LastPrice current",
    "prev_close": "prev_close PreClosePx PreCloPrice PreClosePrice pre_close",
    "phase": "phase InstrumentStatus InstruStatus TradingPhaseCode",
    "simulated": "simulated",
    "venue": "venue exchange publisher_id",
}
_ROLE_KEYS = {r: [*map(normalize_heading, names.split())] for r, names in _ROLE_ALIASES.items()}
_TEXT_ROLES = ("time", "date", "symbol", "phase", "venue")
# With `action`, Databento's rows are events. Without it, `price` is the last trade's.
_EVENT_ROLES = ("action", "price", "size")
_EVENT_TRADE_FIELDS = frozenset(("volume", "amount", "last"))
# Phases without continuous trading: Shanghai's names, Shenzhen's codes, and English words.
HALTED_PHASE = re.compile(
    r"START|[OCF]CALL|BREAK|CLOSED?|ENDTR|SUSP\w*|HALT\w*|VOLA|\w*AUCTION|[SOBCEHAV][01]|T1",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class BookLayout:
    """A source's column names: one per role that it has, and four per level."""

    vendor: str
    roles: Mapping[str, str]
    book_columns: tuple[str, ...]
    renamings: Mapping[str, Renaming]

    @property
    def columns(self) -> list[str]:
        return [*self.roles.values(), *self.book_columns]

    @property
    def trade_columns(self) -> dict[str, str]:
        columns = {n: self.roles.get(f"cum_{n}") or self.roles.get(n) for n in TRADE_FIELDS}
        return {name: column for name, column in columns.items() if column}

    @property
    def price_columns(self) -> tuple[str, ...]:
        return self.book_columns[::2]

    @property
    def schema(self) -> BookSchema:
        cumulative = frozenset(name for name in TRADE_FIELDS if f"cum_{name}" in self.roles)
        fields = _EVENT_TRADE_FIELDS if "action" in self.roles else frozenset()
        return BookSchema(len(self.book_columns) // 4, fields.union(self.trade_columns), cumulative)


def build_header_keys(renamings: Sequence[Renaming]) -> HeaderKeys:
    """Return the keys that identify a header row, and those of the columns to read as text."""
    templates = " ".join(template for _, template in _LEVEL_TEMPLATES).split()
    names = [template.format(level) for template in templates for level in ("", 0, 1)]
    names += [renaming.source_name for renaming in renamings]
    text_names = [r.source_name for r in renamings if r.canonical_name in _TEXT_ROLES]
    return HeaderKeys(
        {*KNOWN_KEYS, *map(normalize_heading, names)}.union(*_ROLE_KEYS.values()),
        {*map(normalize_heading, text_names)}.union(*(_ROLE_KEYS[r] for r in _TEXT_ROLES)),
    )


def has_book_columns(columns: Sequence[str], renamings: Sequence[Renaming]) -> bool:
    """Whether `columns` include best quotes and are not those of a table of bars."""
    by_key, _ = _apply_renamings(columns, renamings)
    has_time = not by_key.keys().isdisjoint(_ROLE_KEYS["time"])
    is_bars = by_key.keys() >= {*PRICE_FIELDS} or ("close" in by_key and not has_time)
    if is_bars or (match := _match_vendor(by_key)) is None:
        return not is_bars and _find_snapshot_feed(by_key) is not None
    # Daily bars may have closing quotes, as CRSP's do, but no sizes.
    return has_time or all(normalize_heading(name) in by_key for name in match[1][:4])


def detect_book_layout(
    columns: Sequence[str], renamings: Sequence[Renaming], source_name: str
) -> BookLayout:
    """Match `columns` to a vendor. Raises `DataError` for a missing or duplicate column."""
    by_key, applied_renamings = _apply_renamings(columns, renamings)
    match = _match_vendor(by_key)
    if match is None and (feed := _find_snapshot_feed(by_key)):
        raise DataError(f"{source_name} has changes to a book, not snapshots. Download {feed}.")
    if match is None:
        raise DataError(
            f"{source_name} is not an order book: it requires the columns bid_px1, bid_sz1, "
            "ask_px1 and ask_sz1, or a vendor's names for them."
        )
    vendor, expected_names = match
    if missing := [name for name in expected_names if normalize_heading(name) not in by_key]:
        raise DataError(
            f"{source_name} lacks the column {missing[0]}. Each level requires a price and a "
            "size on both sides. If the column has another name, use --column NAME=SOURCE."
        )
    roles = {}
    for role, keys in _ROLE_KEYS.items():
        if matches := [by_key[key] for key in keys if key in by_key]:
            roles[role] = matches[0]
    if "time" not in roles:
        if "date" not in roles:
            raise DataError(f"{source_name} has quotes but no times. Use --column time=SOURCE.")
        roles["time"] = roles.pop("date")
    if not {"tsrecv", "tsevent"}.isdisjoint(map(normalize_heading, columns)):
        vendor = databento.VENDOR
    if vendor == databento.VENDOR:
        _assign_databento_roles(roles, by_key)
    elif vendor != _TARDIS and roles.get("venue") not in applied_renamings:
        roles.pop("venue", None)  # elsewhere `exchange` may name the source of a consolidated quote
    book_columns = tuple(by_key[normalize_heading(name)] for name in expected_names)
    layout = BookLayout(vendor, roles, book_columns, applied_renamings)
    key_counts = Counter(map(normalize_heading, columns))
    if repeated := [name for name in layout.columns if key_counts[normalize_heading(name)] > 1]:
        raise DataError(f"{source_name} has two columns named {repeated[0]}. Remove or rename one.")
    return layout


def _assign_databento_roles(roles: dict[str, str], by_key: Mapping[str, str]) -> None:
    if by_key.keys() >= {*_EVENT_ROLES} and not roles.keys() & {"volume", "cum_volume"}:
        roles |= {role: by_key[role] for role in _EVENT_ROLES}
    elif "price" in by_key and "action" not in by_key:
        roles.setdefault("last", by_key["price"])
    # A consolidated book names the publisher of each level, and is one book across publishers.
    if "bidpb00" in by_key:
        roles.pop("venue", None)


def _find_snapshot_feed(by_key: Mapping[str, str]) -> str | None:
    """Return the feed to use instead, if `by_key` has the columns of an incremental one."""
    for signature, feed in _INCREMENTAL_FEEDS.items():
        if by_key.keys() >= {*map(normalize_heading, signature.split())}:
            return feed
    return None


def _apply_renamings(
    columns: Sequence[str], renamings: Sequence[Renaming]
) -> tuple[dict[str, str], dict[str, Renaming]]:
    """Return the columns by normalised name after renaming, and the renamings by column."""
    by_key = {normalize_heading(column): column for column in columns}
    applied, renamed = {}, {}
    for renaming in renamings:
        for level, padding in product(map(str, range(MAX_LEVELS + 1)), ("", "0")):
            source_key = normalize_heading(renaming.source_name.replace("{}", padding + level))
            if column := by_key.pop(source_key, None):
                applied[column] = renaming
                renamed[normalize_heading(renaming.canonical_name.replace("{}", level))] = column
    return by_key | renamed, applied


def _match_vendor(by_key: Mapping[str, str]) -> tuple[str, list[str]] | None:
    """Return the vendor with both best prices and the most best sizes, and its level columns."""

    def count_present(names: list[str]) -> int:
        return sum(normalize_heading(name) in by_key for name in names)

    def list_level_names(template: str) -> list[str]:
        for suffixes in (count(0), count(1), [""]):
            levels = (template.replace("{}", str(suffix)).split() for suffix in suffixes)
            if names := [name for level in takewhile(count_present, levels) for name in level]:
                break
        return names[: 4 * MAX_LEVELS]

    candidates = [(vendor, list_level_names(template)) for vendor, template in _LEVEL_TEMPLATES]
    matches = [(vendor, names) for vendor, names in candidates if count_present(names[:4:2]) == 2]
    return max(matches, key=lambda match: count_present(match[1][:4]), default=None)
