"""Audit the columns that refine a market profile: `lot_size`, `borrow_rate` and `is_shortable`."""

import numpy as np

from goant.errors import DataError
from goant.market.columns import PROFILE_COLUMNS
from goant.market.findings import LoadLog
from goant.market.gridding import PanelSchema
from goant.market.rows import Mask, Rows, is_categorical

# A hard-to-borrow stock can cost more, but not most of a market.
_MAX_MEDIAN_BORROW_RATE = 0.2


def require_numeric_profile_columns(rows: Rows) -> None:
    for name in PROFILE_COLUMNS:
        if is_categorical(rows.columns.get(name)):
            raise DataError(
                f"Column '{name}' holds text, such as '{rows[name].categories[0]}'. It needs "
                f"{'true/false or 1/0' if name == 'is_shortable' else 'numbers'}."
            )


def audit_profile_columns(rows: Rows, development: Mask, schema: PanelSchema, log: LoadLog) -> None:
    if "borrow_rate" not in schema.trading:
        return
    median = np.nanmedian(rows["borrow_rate"][development])
    if median > _MAX_MEDIAN_BORROW_RATE:
        log.add_finding(
            "borrow_rate",
            f"The median borrow_rate is {median:g}, or {median:.0%} a year. If the column is in "
            "percent, pass --column borrow_rate=borrow_rate*0.01.",
        )
