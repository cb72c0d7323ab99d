"""The column names and units of each vendor. Those of side tables are in `side_layouts`.

A heading is looked up by its key (`headings`). `COLUMN_ALIASES` lists the keys that have
one meaning in all files, in order of preference; a `Vendor` adds those specific to its layout.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from goant.market.reading.headings import normalize_heading, normalize_unit_heading
from goant.market.reading.side_layouts import SIDE_TABLE_ALIASES
from goant.market.settings import BarStamp

# A permanent id precedes a ticker, which may change or pass to another company.
PERMANENT_ID_KEYS = "permno permaticker permid permanentid"
COLUMN_ALIASES = {
    "date": "date tradedate tradingdate tradingday tradedt trddt 日期 交易日期 交易日 dt",
    "time": "time datetime tradetime timestamp 时间 交易时间 日期时间",
    "symbol": f"{PERMANENT_ID_KEYS} symbol ticker tscode concode code instrument "
    "orderbookid stockcode seccode securitiescode securityid windcode sconwindcode sinfowindcode "
    "stkcd asset stock 股票代码 证券代码 代码 成分券代码 品种代码",
    "open": "open $open openprice 开盘 开盘价 今开",
    "high": "high $high highprice highestprice 最高 最高价",
    "low": "low $low lowprice lowestprice 最低 最低价",
    "close": "close $close closeprice closelast 收盘 收盘价",
    "volume": "volume $volume vol turnovervol 成交量 成交股数",
    "amount": "amount $amount money amt totalturnover turnovervalue 成交额 成交金额",
    "vwap": "vwap $vwap 均价 成交均价",
    # Outside mainland China `Turnover` is the traded amount, which `vwap` detects by magnitude.
    "turnover": "turnover turnoverrate turnoverratio turn 换手率",
    "adj_factor": "adjfactor adjustmentfactor backadjustfactor hfqfactor 复权因子 后复权因子",
    "adj_close": "adjclose adjustedclose",
    "split_ratio": "splitratio splitfactor splitcoefficient",
    "prev_close": "prevclose preclose previousclose 前收盘 前收盘价 昨收 昨收价",
    "limit_up": "limitup uplimit highlimit 涨停价",
    "limit_down": "limitdown downlimit lowlimit 跌停价",
    "is_st": "isst 是否st",
    "suspended": "suspended paused issuspended 是否停牌 停牌",
    "industry": "industry 行业 所属行业",
    "simulated": "simulated",
}

# Other names of the adjusted close, which apply only if the table has no factor.
ADJUSTED_CLOSE_KEY = re.compile(
    r"adjusted|(?=.*(adj|fq|复权|調整|调整))(?=.*(clos|pri?c|last|收盘|終値))"
    r"(adj(usted|ustment)?|split|div(idend)?|[qh]fq|[前后]?复权"
    r"|調整(後|済み)|调整后|clos(e|ing)|price|prc|px|last|收盘价?|終値){2,5}"
)
# Other names of the factor, which apply only if the table has no adjusted close either.
FACTOR_KEY = re.compile(
    r"cfacpr|excumfactor|(?=.*(adj|fq|复权))"
    r"(adj(ust(ment|ed)?)?|cum(ulative)?|price|split|fore|forward|back(ward)?|[qh]fq"
    r"|累计|[前后]?复权){1,4}(factor|因子)"
)
# CRSP repeats a bar for each distribution of its day, which these columns describe.
DISTRIBUTION_KEY = re.compile(
    r"distcd|dclrdt|rcrddt|acperm|accomp|(dis)?(divamt|facpr|facshr|paydt)"
    r"|dis(\w*(type|dt|flg)|seqnbr|perm[nc]o)"
)
# These name the time only if nothing else does, and declare that bars are stamped at their start.
START_TIME_KEYS = [
    "opentime",
    "windowstart",
    "starttime",
    "barstart",
    "periodstart",
    "timeperiodstart",
]

# Columns that must hold numbers. `adjustment` describes the factors.
NUMERIC_COLUMNS = COLUMN_ALIASES.keys() - {"date", "time", "symbol", "industry"}
NUMERIC_COLUMNS |= {"applied_factor", "event_factor", "inverse_factor", "dividend_factor"}
NUMERIC_COLUMNS |= {"vendor_return", "price_change", "trade_status", "closeunadj"}


@dataclass(frozen=True)
class Vendor:
    """A layout of bars.

    Attributes:
        signature: The keys that identify the layout. `a|b` requires either.
        aliases: Keys by canonical name. They precede `COLUMN_ALIASES`. If headings differ only in
            case, an alias selects the one that it equals.
        scales: The multipliers to shares and yuan, for mainland symbols only.
        ignored: Canonical names whose usual headings mean something else in this layout.
        zone: The exchange's time zone, if times are in UTC.
        written_zone: The zone of the times that have no offset, if it is not the exchange's.
        bar_stamp: The end of an intraday bar that its time marks.
        missing_codes: Letters that stand for a missing number.
        letter_keys: The columns in which those letters are values.
        integer_price_scale: The multiplier of prices that are stored as integers.
        has_signed_quotes: Whether a negative price is a quote on a day without a closing trade,
            and a negative volume is missing.
        has_split_adjusted_volume: Whether volume is adjusted for splits although prices are raw.
    """

    name: str
    signature: str
    aliases: Mapping[str, str] = field(default_factory=dict)
    scales: Mapping[str, float] = field(default_factory=dict)
    ignored: Collection[str] = ()
    zone: str | None = None
    written_zone: str | None = None
    bar_stamp: BarStamp | None = None
    missing_codes: Collection[str] = ()
    letter_keys: Collection[str] = ()
    integer_price_scale: float | None = None
    has_signed_quotes: bool = False
    has_split_adjusted_volume: bool = False


UNKNOWN_VENDOR = Vendor("", "")


def _name_bars(keys: str, **other_aliases: str) -> dict[str, str]:
    """Return the aliases of open, high, low, close, volume and amount, whose `keys` use `|`."""
    names = ("open", "high", "low", "close", "volume", "amount")
    pairs = zip(names, keys.split(), strict=False)
    return {name: choices.replace("|", " ") for name, choices in pairs} | other_aliases


_NEW_YORK = "America/New_York"
# The first row whose signature matches applies.
VENDORS = (
    Vendor("Tushare", "tscode tradedate vol", scales={"volume": 100, "amount": 1000}),
    Vendor("NetEase", "日期 收盘价 前收盘 成交金额"),
    Vendor(
        "AkShare/Eastmoney",
        "开盘 收盘 振幅 涨跌额",
        {"price_change": "涨跌额"},
        {"volume": 100, "amount": 1},
    ),
    Vendor("TDX", "日期 开盘 收盘 成交量 成交额"),
    Vendor("Baostock", "code tradestatus", {"trade_status": "tradestatus"}),
    Vendor("JoinQuant", "money volume", {"applied_factor": "factor", "vwap": "vwap avg"}),
    Vendor("Qlib", "$close", {"applied_factor": "$factor"}),
    Vendor(
        "CSMAR",
        "clsprc",
        _name_bars(
            "opnprc hiprc loprc clsprc dnshrtrd dnvaltrd",
            adj_close="adjprcwd adjprcnd",
            vendor_return="dretwd",
            prev_close="precloseprice",
        ),
    ),
    Vendor(
        "Wind",
        "sdqclose",
        _name_bars(
            "sdqopen sdqhigh sdqlow sdqclose sdqvolume sdqamount",
            vwap="sdqavgprice",
            turnover="sdqturn",
            adj_factor="sdqadjfactor",
            adj_close="sdqadjclose",
            prev_close="sdqpreclose",
            limit_up="sdqlimit",
            limit_down="sdqstopping",
        ),
        {"volume": 100, "amount": 1000},
    ),
    Vendor(
        "CRSP",
        "prc|dlyprc|dlyclose permno|askhi|dlycaldt",
        _name_bars(
            "openprc|dlyopen askhi|dlyhigh bidlo|dlylow prc|dlyclose|dlyprc vol|dlyvol",
            date="dlycaldt",
            inverse_factor="cfacpr dlycumfacpr",
            vendor_return="ret dlyret",
        ),
        missing_codes=tuple("ABCDEPST"),
        letter_keys=(
            *("shrcls", "primexch", "trdstat", "secstat", "tsymbol", "ticker"),
            *("shareclass", "primaryexch", "tradingstatusflg", "tradingsymbol", "dlydistretflg"),
        ),
        has_signed_quotes=True,
    ),
    Vendor(
        "Compustat",
        "prccd",
        _name_bars(
            "prcod prchd prcld prccd cshtrd",
            date="datadate",
            symbol="gvkey tic",
            issue="iid",
            inverse_factor="ajexdi",
            dividend_factor="trfd",
        ),
    ),
    Vendor(
        "J-Quants",
        "code adjustmentfactor",
        {"event_factor": "adjustmentfactor", "adj_close": "adjustmentclose"},
    ),
    Vendor(
        "J-Quants",
        "code c vo",
        _name_bars("o h l c vo va", event_factor="adjfactor", adj_close="adjc"),
    ),
    # The NSE does not restate the previous close on an ex-date.
    Vendor(
        "NSE",
        "series|sctysrs prevclose|tottrdqty|ttltrdqnty|ttltradgvol|totaltradedquantity",
        _name_bars(
            "opnpric hghpric lwpric clspric tottrdqty|ttltrdqnty|ttltradgvol|totaltradedquantity "
            "tottrdval|turnoverlacs|ttltrfval",
            date="date1 traddt",
            symbol="tckrsymb",
            vwap="avgprice averageprice",
        ),
        ignored=("prev_close",),
    ),
    Vendor("Binance", "opentime closetime", {"amount": "quotevolume quoteassetvolume"}, zone="UTC"),
    Vendor("Polygon", "ticker windowstart", zone=_NEW_YORK),
    Vendor("Polygon", "timestamp transactions vwap", zone=_NEW_YORK, bar_stamp="start"),
    Vendor(
        "Polygon",
        "o h l c v t vw",
        _name_bars("o h l c v", time="t", symbol="ticker symbol", vwap="vw"),
        zone=_NEW_YORK,
        bar_stamp="start",
    ),
    Vendor(
        "Databento",
        "tsevent close rtype|publisherid",
        {"time": "tsevent", "symbol": "symbol instrumentid"},
        zone=_NEW_YORK,
        bar_stamp="start",
        integer_price_scale=1e-9,
    ),
    Vendor("Alpaca", "timestamp tradecount vwap", zone=_NEW_YORK, bar_stamp="start"),
    Vendor("Tiingo", "adjclose divcash splitfactor"),
    Vendor("Alpha Vantage", "adjustedclose dividendamount"),
    Vendor("Sharadar", "closeadj closeunadj", {"closeunadj": "closeunadj"}),
    Vendor("EODHD", "date adjustedclose volume", has_split_adjusted_volume=True),
    Vendor("EODHD", "gmtoffset datetime", written_zone="UTC", bar_stamp="start"),
    Vendor("Bloomberg", "pxlast pxopen", _name_bars("pxopen pxhigh pxlow pxlast pxvolume")),
    Vendor("Investing.com", "price vol change", {"close": "close price"}),
    Vendor("Yahoo", "adjclose"),
    Vendor("Yahoo", "dividends stocksplits", bar_stamp="start"),
    Vendor("Stooq", "ticker per openint", written_zone="Europe/Warsaw"),
)

# Binance's spot files have no header. A row has the open and close times in Unix time.
_KLINE_ROW = re.compile(r"\d{13,16}(\.0)?(\|[^|]*){5}\|\d{10,13}999(\.0)?(\|[^|]*){5}\|?")
_KLINE_HEADINGS = (
    "open_time open high low close volume close_time quote_volume count taker_buy_volume "
    "taker_buy_quote_volume ignore"
)


def detect_vendor(keys: Collection[str]) -> Vendor:
    key_set = set(keys)

    def is_match(vendor: Vendor) -> bool:
        return all(key_set.intersection(item.split("|")) for item in vendor.signature.split())

    return next(filter(is_match, VENDORS), UNKNOWN_VENDOR)


def detect_missing_header(cells: Iterable[str]) -> tuple[str, ...] | None:
    """Return the headings of a layout that has no header, if the `cells` of a row fit it."""
    return tuple(_KLINE_HEADINGS.split()) if _KLINE_ROW.fullmatch("|".join(cells)) else None


def is_known_heading(heading: str) -> bool:
    """Return whether `heading` has a canonical name in any layout."""
    key = normalize_heading(heading)
    has_alias = key in KNOWN_KEYS | VENDOR_KEYS or normalize_unit_heading(heading) in KNOWN_KEYS
    return has_alias or any(pattern.fullmatch(key) for pattern in (ADJUSTED_CLOSE_KEY, FACTOR_KEY))


def get_heading_keys(*names: str) -> frozenset[str]:
    """Return the keys of all aliases of the canonical column `names`."""
    return frozenset(alias for name in names for alias in COLUMN_ALIASES[name].split())


def get_vendor_keys(*names: str) -> frozenset[str]:
    """Return the keys that any vendor's layout adds to the canonical column `names`."""
    return frozenset(key for v in VENDORS for n in names for key in v.aliases.get(n, "").split())


KNOWN_KEYS = get_heading_keys(*COLUMN_ALIASES).union(*map(str.split, SIDE_TABLE_ALIASES.values()))
VENDOR_KEYS = get_vendor_keys(*NUMERIC_COLUMNS, "date", "time", "symbol").union(
    START_TIME_KEYS, *(re.split(r"[ |]", vendor.signature) for vendor in VENDORS)
)
