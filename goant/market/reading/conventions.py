"""Apply and record the conventions that a table's layout, headings and mappings declare."""

import numpy as np

from goant.market.findings import LoadLog, UnitSource
from goant.market.reading.headings import normalize_heading
from goant.market.reading.naming import ColumnMapping
from goant.market.reading.vendors import PERMANENT_ID_KEYS, START_TIME_KEYS
from goant.market.rows import PRICE_FIELDS, Rows
from goant.market.symbols import is_overseas

# The symbol of a DataFrame that has none.
DEFAULT_SYMBOL = "STOCK"
# A price of one cent, in billionths.
_MIN_INTEGER_PRICE = 10**7


def record_layout(mapping: ColumnMapping, is_end_stamped: bool, log: LoadLog) -> None:
    """Record the vendor, the declared units and the convention of times for later steps."""
    vendor = mapping.vendor
    if vendor.name and vendor.name not in log.layouts:
        log.layouts.append(vendor.name)
    for name in mapping.headings.keys() & {"volume", "amount", "turnover"}:
        scale, origin = mapping.scales.get(name, 1), mapping.unit_origins.get(name)
        source = UnitSource(mapping.headings[name], scale, origin)
        if source not in log.unit_sources.setdefault(name, []):
            log.unit_sources[name].append(source)
    log.has_split_adjusted_volume |= vendor.has_split_adjusted_volume
    symbol_key = normalize_heading(mapping.headings.get("symbol", ""))
    log.has_permanent_ids |= symbol_key in PERMANENT_ID_KEYS.split()
    time_keys = {normalize_heading(mapping.headings.get(name, "")) for name in ("date", "time")}
    if is_end_stamped:
        log.bar_stamp = log.bar_stamp or "end"
    elif time_keys.intersection(START_TIME_KEYS):
        log.bar_stamp = "start"
    elif vendor.bar_stamp:
        log.bar_stamp = vendor.bar_stamp


def scale_columns(rows: Rows, mapping: ColumnMapping, log: LoadLog) -> None:
    """Multiply the columns of `rows` by their scales, in place."""
    for name, scale in mapping.scales.items():
        if scale == 1 or name not in rows:
            continue
        is_scaled = np.ones(len(rows.symbols), bool)
        if mapping.unit_origins.get(name) == "vendor":
            is_scaled[:] = [s == DEFAULT_SYMBOL or not is_overseas(s) for s in rows.symbols]
        if is_scaled.any():
            log.add_conversion(f"{name} is '{mapping.headings[name]}' x {scale:,.10g}")
            selection = True if is_scaled.all() else is_scaled[rows.symbol_codes]
            np.multiply(rows[name], scale, out=rows[name], where=selection)


def convert_prices(
    rows: Rows, mapping: ColumnMapping, has_integer_prices: bool, log: LoadLog
) -> Rows:
    """Undo a vendor's fixed point, its split adjustment, and its signs but that of the close."""
    vendor = mapping.vendor
    if vendor.has_signed_quotes:
        for name in ("open", "high", "low"):
            np.abs(rows[name], out=rows[name])
        rows["volume"][rows["volume"] < 0] = np.nan
    if "closeunadj" in vendor.aliases:
        log.add_conversion("raw prices and volume are restored from closeunadj")
        ratio = rows["closeunadj"] / rows["close"]
        ratio[~((ratio > 0) & (ratio < np.inf))] = 1
        prices = {name: rows[name] * ratio for name in PRICE_FIELDS}
        return rows.assign_columns(**prices, volume=rows["volume"] / ratio)
    scale = vendor.integer_price_scale if has_integer_prices else None
    if scale and np.any(rows["close"] >= _MIN_INTEGER_PRICE):
        log.add_conversion(f"prices x {scale:g}")
        return rows.assign_columns(**{name: rows[name] * scale for name in PRICE_FIELDS})
    return rows
