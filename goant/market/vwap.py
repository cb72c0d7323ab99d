"""Derive vwap, and drop it where it lies outside its bar.

Once `units` has converted volume and amount, a vwap outside its bar means that prices were adjusted
and trades were not. Only development rows enter these decisions.
"""

import numpy as np

from goant.errors import DataError
from goant.market.findings import LoadLog, format_examples
from goant.market.rows import PRICE_FIELDS, Code, FloatArray, Mask, Rows
from goant.market.units import UnitPolicy, is_traded_value, mark_outside_bar, normalize_units

# Above this share of rows outside their bar, the gaps in vwap would reveal later dividends.
MAX_OUTSIDE_SHARE = 0.1
_RETURN_BARS = 10


def add_vwap(rows: Rows, development: Mask, policy: UnitPolicy, log: LoadLog) -> Rows:
    rows = _mask_zero_prices(rows, development, log)
    # `Turnover` is the traded amount in London, Hong Kong and Mumbai, and a rate in Shanghai.
    has_turnover_only = "amount" not in rows and "turnover" in rows
    if has_turnover_only and is_traded_value(rows, "turnover", development):
        log.add_conversion("amount is the turnover column, which is in currency units")
        rows = rows.assign_columns(amount=rows["turnover"]).drop_columns("turnover")
    vwap = None
    if rows.has_values("amount", development) and rows.has_values("volume", development):
        vwap = rows["amount"] / rows["volume"]
        outside = _mark_outside_bar(vwap, rows)
        scaled = normalize_units(rows, vwap, outside, development, policy, log)
        if scaled is not rows:
            rows, vwap = scaled, scaled["amount"] / scaled["volume"]
            outside = _mark_outside_bar(vwap, rows)
    if rows.has_values("vwap", development):
        stated_outside = _mark_outside_bar(rows["vwap"], rows)
        share = _compute_outside_share(stated_outside, rows["vwap"], development)
        if vwap is None or share <= MAX_OUTSIDE_SHARE:
            vwap, outside = rows["vwap"].copy(), stated_outside
    if vwap is None:
        return rows.drop_columns("vwap")
    if (share := _compute_outside_share(outside, vwap, development)) > MAX_OUTSIDE_SHARE:
        if policy.is_strict and not policy.is_mainland:
            _reject_lots(log)
        _report_mismatch(rows, vwap, outside & development, development, share, log)
        return rows.drop_columns("vwap")
    outside_rows = np.flatnonzero(outside)
    template = (
        "vwap lies outside the bar's low and high in {rows}, such as {example}, and is set to "
        "missing there."
    )
    log.add_row_findings("vwap_outside", rows, outside_rows, development, template)
    vwap[outside_rows] = np.nan
    return rows.assign_columns(vwap=vwap)


def _mask_zero_prices(rows: Rows, development: Mask, log: LoadLog) -> Rows:
    for name in PRICE_FIELDS[:-1]:
        if (is_zero := rows[name] == 0).any():
            description = f"{name} of 0 is read as missing"
            if np.any(is_zero & development):
                log.add_conversion(description)
            if np.any(is_zero & ~development):
                log.add_finding("zero_prices", f"In the holdout, {description}.", "holdout")
            rows = rows.assign_columns(**{name: np.where(is_zero, np.nan, rows[name])})
    return rows


def _mark_outside_bar(vwap: FloatArray, rows: Rows) -> Mask:
    return mark_outside_bar(vwap, rows["low"], rows["high"])


def _compute_outside_share(outside: Mask, vwap: FloatArray, development: Mask) -> float:
    value_count = int(np.count_nonzero(development & ~np.isnan(vwap)))
    return float(np.count_nonzero(outside & development) / max(value_count, 1))


def _get_development_slice(rows: Rows, symbol_code: Code, development: Mask) -> slice:
    span = rows.get_symbol_slice(symbol_code)
    return slice(span.start, span.start + int(np.count_nonzero(development[span])))


def _reject_lots(log: LoadLog) -> None:
    """Raise `DataError` if a heading counts lots, which were assumed to have 100 shares."""
    for heading, scale, origin in log.unit_sources.get("volume", ()):
        if (scale, origin) == (100, "heading"):
            raise DataError(
                f"'{heading}' counts lots, but amount / volume does not fit the prices with 100 "
                f"shares in a lot. Give the lot size N with --column 'volume={heading}*N'."
            )


def _report_mismatch(
    rows: Rows, vwap: FloatArray, outside: Mask, development: Mask, share: float, log: LoadLog
) -> None:
    mismatched = 5 * rows.count_by_symbol(outside) > rows.count_by_symbol(development)
    sample = sorted(np.flatnonzero(mismatched), key=rows.symbols.__getitem__)[:200]
    shifted = [code for code in sample if _is_price_shifted(rows, vwap, code, development)]
    if 5 * len(shifted) > len(sample):
        log.add_finding(
            "subtractive_adjustment",
            "Prices were adjusted by subtracting dividends (forward adjustment, qfq): their "
            "returns differ from those of amount / volume, so every return is wrong, as for "
            f"{format_examples(rows.decode_symbols(shifted))}. Export unadjusted prices, with an "
            "adj_factor or the previous close.",
            blocking=True,
        )
    else:
        log.add_finding(
            "vwap_dropped",
            f"vwap lies outside the bar's low and high in {share:.0%} of rows, so it is dropped. "
            "Prices are probably adjusted while amount and volume are raw, or volume counts "
            "contracts, or this is an index. To keep vwap, give raw prices with an adj_factor.",
        )


def _is_price_shifted(rows: Rows, vwap: FloatArray, code: Code, development: Mask) -> bool:
    """Return whether a symbol's price tracks its vwap, but with larger or smaller returns."""
    span = _get_development_slice(rows, code, development)
    price_returns, vwap_returns = (
        logs[_RETURN_BARS:] - logs[:-_RETURN_BARS]
        for logs in (np.log(sum(rows[name][span] for name in PRICE_FIELDS)), np.log(vwap[span]))
    )
    is_large = np.abs(price_returns + vwap_returns) > 0.08
    ratios = price_returns[is_large] / vwap_returns[is_large]
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) < 20:
        return False
    lower, median, upper = np.percentile(ratios, (25, 50, 75))
    return bool(abs(median - 1) > 0.03 and np.mean(ratios > 0) > 0.97 and not lower < 1 < upper)
