"""Trading hours and bar lengths, in nanoseconds."""

import re

import numpy as np

from goant.errors import SettingsError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
DEFAULT_BAR = "1min"
# An older book is not forward-filled: the symbol has a gap until its next snapshot.
STALE_AFTER = 5 * MINUTE

ALL_DAY_HOURS, A_SHARE_HOURS, NASDAQ_HOURS = range(3)
_NO_SESSION = (DAY, 0, 0)
# Shape (trading hours, session, 3): the open, the end of continuous trading, and the close.
SESSIONS = np.array(
    [
        # Closing 1 microsecond before midnight keeps a day's last bar on that date.
        [(0, DAY - 1000, DAY - 1000), _NO_SESSION],
        [
            (9 * HOUR + 30 * MINUTE, 11 * HOUR + 30 * MINUTE, 11 * HOUR + 30 * MINUTE),
            (13 * HOUR, 14 * HOUR + 57 * MINUTE, 15 * HOUR),
        ],
        [(9 * HOUR + 30 * MINUTE, 16 * HOUR, 16 * HOUR), _NO_SESSION],
    ],
    dtype=np.int64,
)
A_SHARE_UTC_OFFSET = 8 * HOUR

_BAR_TEXT = re.compile(r"(\d{1,6})\s*(s|sec|second|m|min|minute|h|hr|hour|d|day)s?", re.IGNORECASE)
_UNIT_LENGTHS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}


def parse_bar_length(bar: str) -> int:
    """Return `bar` in nanoseconds. Raises `SettingsError` unless it is from 3s to 1d."""
    match = _BAR_TEXT.fullmatch(bar.strip())
    # pandas reads 1M as a month and 3ms as milliseconds, so neither is accepted as minutes.
    if match and match[2] != "M" and not bar.strip().lower().endswith("ms"):
        length = int(match[1]) * _UNIT_LENGTHS[match[2][0].lower()]
        if 3 * SECOND <= length <= DAY:
            return length
    raise SettingsError(f"--bar must be from 3s to 1d, such as 30s, 5min or 1h; got {bar!r}.")
