"""Alpha158, the standard feature set of Microsoft's Qlib, written in the qlib dialect."""

_WINDOWS = (5, 10, 20, 30, 60)
_EPSILON = "1e-12"


def build_alpha158() -> dict[str, str]:
    features = _build_candle_features()
    for price in ("open", "high", "low", "vwap"):
        features[f"{price.upper()}0"] = f"${price} / $close"
    for name, template in _build_rolling_templates().items():
        features |= {f"{name}{window}": template.format(w=window) for window in _WINDOWS}
    return features


def _build_candle_features() -> dict[str, str]:
    lengths = {
        "KMID": "$close - $open",
        "KUP": "$high - Greater($open, $close)",
        "KLOW": "Less($open, $close) - $low",
        "KSFT": "2 * $close - $high - $low",
    }
    # Qlib's order has KLEN second.
    features = {"KMID": "", "KLEN": "($high - $low) / $open"}
    for name, length in lengths.items():
        features[name] = f"({length}) / $open"
        features[f"{name}2"] = f"({length}) / ($high - $low + {_EPSILON})"
    return features


def _build_rolling_templates() -> dict[str, str]:
    lowest, highest = "Min($low, {w})", "Max($high, {w})"
    price_ratio = "$close / Ref($close, 1)"
    up_fraction, down_fraction = (f"Mean($close {sign} Ref($close, 1), {{w}})" for sign in "><")
    weighted_volume = f"Abs({price_ratio} - 1) * $volume"
    return {
        "ROC": "Ref($close, {w}) / $close",
        "MA": "Mean($close, {w}) / $close",
        "STD": "Std($close, {w}) / $close",
        "BETA": "Slope($close, {w}) / $close",
        "RSQR": "Rsquare($close, {w})",
        "RESI": "Resi($close, {w}) / $close",
        "MAX": f"{highest} / $close",
        "MIN": f"{lowest} / $close",
        "QTLU": "Quantile($close, {w}, 0.8) / $close",
        "QTLD": "Quantile($close, {w}, 0.2) / $close",
        "RANK": "Rank($close, {w})",
        "RSV": f"($close - {lowest}) / ({highest} - {lowest} + {_EPSILON})",
        "IMAX": "IdxMax($high, {w}) / {w}",
        "IMIN": "IdxMin($low, {w}) / {w}",
        "IMXD": "(IdxMax($high, {w}) - IdxMin($low, {w})) / {w}",
        "CORR": "Corr($close, Log($volume + 1), {w})",
        "CORD": f"Corr({price_ratio}, Log($volume / Ref($volume, 1) + 1), {{w}})",
        "CNTP": up_fraction,
        "CNTN": down_fraction,
        "CNTD": f"{up_fraction} - {down_fraction}",
        **_build_change_ratios("SUM", "$close"),
        "VMA": f"Mean($volume, {{w}}) / ($volume + {_EPSILON})",
        "VSTD": f"Std($volume, {{w}}) / ($volume + {_EPSILON})",
        "WVMA": f"Std({weighted_volume}, {{w}}) / (Mean({weighted_volume}, {{w}}) + {_EPSILON})",
        **_build_change_ratios("VSUM", "$volume"),
    }


def _build_change_ratios(prefix: str, series: str) -> dict[str, str]:
    """Return the positive, negative and net change, each over the total absolute change."""
    change = f"{series} - Ref({series}, 1)"
    up = f"Sum(Greater({change}, 0), {{w}})"
    down = f"Sum(Greater(Ref({series}, 1) - {series}, 0), {{w}})"
    total = f"(Sum(Abs({change}), {{w}}) + {_EPSILON})"
    numerators = {"P": up, "N": down, "D": f"({up} - {down})"}
    return {prefix + suffix: f"{numerator} / {total}" for suffix, numerator in numerators.items()}
