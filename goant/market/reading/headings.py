"""Normalise a heading to its key, and parse the unit that it declares."""

import math
import re
import unicodedata
from functools import lru_cache

# Headings may carry their unit: 成交量(手), 成交额(百万元), Amount (USD mn), TURNOVER_LACS.
_BRACKETED_UNIT = re.compile(r"\s*[(\[]([^)\]]*)[)\]]\s*$")
_TRAILING_UNIT = re.compile(
    r"(?i)[\s_]+(in[\s_]+)?((usd|cny|rmb|hkd|eur|gbp|jpy|inr)[\s_]+)?[^\W\d_]{2,}$"
)
_CHINESE_UNIT = re.compile(r"(?:单位:)?([十百千万萬亿億]*手?)(?:股|株|円|[港美]?元|人民币)?")
_CHINESE_SCALES = dict(
    zip("十百千万萬亿億手", (10, 1e2, 1e3, 1e4, 1e4, 1e8, 1e8, 1e2), strict=True)
)
_WORD_SCALES = {
    "lots": 1e2,
    "thousands?|k|1?000s?": 1e3,
    "lakhs?|lacs?": 1e5,
    "millions?|m|m[mn]|mln|mil|mio": 1e6,
    "crores?|cr": 1e7,
    "billions?|bn?": 1e9,
    "shares": 1,
}


@lru_cache(maxsize=4096)
def normalize_heading(heading: str) -> str:
    """Return the key of `heading`: lowercase, without spaces, punctuation or a bracketed unit."""
    without_unit = _BRACKETED_UNIT.sub("", unicodedata.normalize("NFKC", heading))
    # Alpha Vantage numbers its headings: `4. close`.
    return re.sub(r"^\d\. |[^\w$]|_", "", without_unit).lower()


def normalize_unit_heading(heading: str) -> str:
    """Return the key of `heading` without a unit in its last word, as in `amount_usd_mn`."""
    has_unit = parse_heading_scale(heading) is not None
    return normalize_heading(_TRAILING_UNIT.sub("", heading) if has_unit else heading)


def parse_heading_scale(heading: str) -> float | None:
    """Return the multiplier that the unit in brackets, or the last word, declares."""
    text = unicodedata.normalize("NFKC", heading).lower()
    bracket = _BRACKETED_UNIT.search(text)
    unit = bracket[1].strip() if bracket else re.sub(r".*[\s_]", "", text.strip())
    if unit and (match := _CHINESE_UNIT.fullmatch(unit)):
        return math.prod(map(_CHINESE_SCALES.__getitem__, match[1]))
    words = re.findall(r"[a-z]+|\d+s?", unit) if bracket or len(unit) > 1 else ()
    scales = (s for p, s in _WORD_SCALES.items() if any(re.fullmatch(p, word) for word in words))
    return next(scales, None)
