"""The broad prior's templates. `goant.workers.templates` explains their syntax."""

WINDOWS = {
    "short": (2, 3, 5, 10),
    "window": (3, 5, 5, 10, 10, 20, 20, 40, 60, 120, 250),
    "sample": (5, 10, 10, 20, 20, 40, 60, 120, 250),
    "long": (20, 60, 120, 250),
    "lag": (1, 2, 3, 5, 10, 20, 40, 60, 120, 250),
}

SERIES = {
    "price": ("close", "close", "close", "open", "high", "low", "vwap"),
    "traded_value": ("close * volume", "close * volume", "amount"),
    "excess_return": (
        "returns - cs_mean(returns)",
        "returns - group_mean(returns, {group})",
    ),
    "return": (
        *("returns", "returns", "{excess_return}", "{excess_return}"),
        *("close / open", "close / open", "open / ts_delay(close, 1)", "open / ts_delay(close, 1)"),
        *("close / vwap", "vwap / open", "ts_pct({price}, 1)"),
    ),
    "shape": (
        *("high / low", "high / low", "high / open", "low / open", "high / close", "low / close"),
        *("high / vwap", "low / vwap", "high / ts_delay(close, 1)", "low / ts_delay(close, 1)"),
        *("high / max(close, open)", "low / min(close, open)"),
        *("(close - low) / (high - low)", "(close - open) / (high - low)"),
        *("(vwap - low) / (high - low)", "abs(returns)", "abs({excess_return})", "sign(returns)"),
        "abs(open - ts_delay(close, 1)) / open",
    ),
    "activity": (
        *("volume / ts_mean(volume, {long})", "volume / ts_mean(volume, {long})"),
        *("ts_pct(volume, 1)", "log(volume / ts_delay(volume, 1))", "turnover", "turnover"),
        *("{traded_value}", "volume / ts_mean(volume, {short})"),
    ),
    "flow": (
        "returns * turnover",
        "abs(returns) / ({traded_value})",
        "(high / low) / turnover",
        "returns * volume / ts_mean(volume, {long})",
        "sign(returns) * volume / ts_mean(volume, {long})",
    ),
    "series": ("{return}", "{return}", "{shape}", "{shape}", "{activity}", "{activity}", "{flow}"),
    "volume_level": ("volume", "volume", "log(volume)", "{traded_value}", "rank({traded_value})"),
    "benchmark": ("cs_mean(returns)", "cs_mean(returns)", "group_mean(returns, {group})"),
    "average": ("ts_mean", "ts_mean", "ts_mean", "decay_linear", "ts_ema", "ts_median"),
    "spread": ("ts_std", "ts_std", "ts_mad", "ts_skew", "ts_kurt", "ts_max", "ts_min"),
    "surprise_operator": ("ts_zscore", "ts_zscore", "ts_rank", "ts_resid", "ts_slope"),
}

FAMILIES = {
    "trend": (
        "ts_pct({price}, {lag})",
        "ts_pct(close, {lag})",
        "close / {average}({price}, {window})",
        "close / ts_max(high, {window})",
        "close / ts_min(low, {window})",
        "close / ts_quantile(close, {sample}, {quantile})",
        "ts_mean(returns, {sample}) / ts_mean(abs(returns), {sample})",
        "ts_argmax(high, {sample}) - ts_argmin(low, {sample})",
        "(close - ts_min(low, {window})) / (ts_max(high, {window}) - ts_min(low, {window}))",
        "close * ts_mean(volume, {window}) / ts_mean(close * volume, {window})",
        "ts_delay(ts_pct(close, {long}), 20)",
        "ts_delay(ts_pct(close, {lag}), {lag2})",
        "ts_mean(close, {short}) / ts_mean(close, {long})",
        "ts_slope(log(close), {window})",
        "ts_resid(log({price}), {sample})",
        "ts_rsquare(close, {sample})",
        "ts_zscore({price}, {sample})",
        "ts_argmax(high, {sample})",
        "ts_argmin(low, {sample})",
        "ts_mean({return}, {sample}) / ts_std(returns, {long})",
    ),
    "level": ("{series}", "{average}({series}, {window})", "{average}({series}, {window})"),
    "dispersion": (
        "{spread}({series}, {sample})",
        "{spread}({series}, {sample})",
        "ts_quantile({series}, {sample}, {quantile})",
        "ts_std({volume_level}, {sample}) / ts_mean({volume_level}, {sample})",
        "ts_std(abs(returns) * volume, {sample}) / ts_mean(abs(returns) * volume, {sample})",
        "ts_std(log({price}), {sample})",
    ),
    "surprise": (
        "{surprise_operator}({series}, {sample})",
        "{surprise_operator}({series}, {sample})",
        "ts_mean({activity}, {short}) / ts_mean({activity}, {long})",
        "ts_mean(volume, {window}) / ts_mean(volume, {long})",
        "{volume_statistic}(volume, {sample}) / volume",
        "ts_delta(volume, {sample}) / ts_mean(abs(ts_delta(volume, 1)), {sample})",
        "ts_std({series}, {sample}) / ts_std({series}, {long})",
        "ts_mean({shape}, {short}) - ts_mean({shape}, {long})",
    ),
    "comovement": (
        "ts_corr({price}, {volume_level}, {sample})",
        "ts_corr({price}, {volume_level}, {sample})",
        "ts_corr({return}, {activity}, {sample})",
        "ts_corr({price}, ts_delay({volume_level}, 1), {sample})",
        "ts_corr({series}, {volume_level}, {sample})",
        "ts_corr({series}, {price}, {sample})",
        "ts_corr({series}, {series2}, {sample})",
        "ts_corr({series}, ts_delay({series2}, 1), {sample})",
        "ts_cov(rank({series}), rank({series2}), {sample})",
        "ts_corr({price}, {price2}, {sample})",
    ),
    "market": (
        "ts_beta({return}, {benchmark}, {sample})",
        "ts_corr({return}, {benchmark}, {sample})",
        "ts_corr({series}, cs_mean({series}), {sample})",
        "ts_corr(returns, ts_delay({benchmark}, 1), {long})",
        "ts_mean(group_mean({series}, {group}), {window})",
        "group_mean(ts_pct(close, {lag}), {group})",
        "group_demean(ts_pct(close, {lag}), {group})",
    ),
    "conditional": (
        "ts_mean_if({series}, {condition}, {sample})",
        "ts_mean_if({return}, {condition}, {long}) - ts_mean({return}, {long})",
        "ts_cov({return}, ts_rank({conditioner}, {long}), {sample})",
    ),
}
FAMILY_WEIGHTS = {
    "trend": 12,
    "level": 17,
    "dispersion": 14,
    "surprise": 12,
    "comovement": 22,
    "market": 13,
    "conditional": 10,
}
SERIES |= {
    "volume_statistic": ("ts_mean", "ts_std", "ts_max", "ts_min"),
    "regime": ("cs_mean(ts_pct(close, {regime_window}))",),
    "regime_window": ("1", "5", "20"),
    "quantile": ("0.2", "0.8"),
    "conditioner": ("volume", "volume", "high / low", "close"),
    "condition": (
        *("returns", "-returns", "{benchmark}", "-{benchmark}"),
        *("ts_zscore({conditioner}, 20)", "-ts_zscore({conditioner}, 20)"),
    ),
}

# Standard factors, at every window `w` of `STAPLE_WINDOWS`. Together they describe the recent path
# of price and volume, which trees use better than a random sample of the same size.
STAPLE_WINDOWS = (5, 10, 20, 60)
STAPLES = (
    *("returns", "close / open", "open / ts_delay(close, 1)", "close / vwap", "high / low"),
    *("high / close", "low / close", "high / max(close, open)", "low / min(close, open)"),
    *("(close - open) / (high - low)", "(close - low) / (high - low)", "ts_pct(close, 2)"),
    *("(high - max(close, open)) / (high - low)", "(min(close, open) - low) / (high - low)"),
    *("ts_pct(close, {w})", "close / ts_mean(close, {w})", "ts_std(log(close), {w})"),
    *("ts_slope(log(close), {w})", "ts_rsquare(close, {w})", "ts_resid(log(close), {w})"),
    *("close / ts_max(high, {w})", "close / ts_min(low, {w})", "ts_rank(close, {w})"),
    *("close / ts_quantile(close, {w}, 0.8)", "close / ts_quantile(close, {w}, 0.2)"),
    "(close - ts_min(low, {w})) / (ts_max(high, {w}) - ts_min(low, {w}))",
    *("ts_argmax(high, {w})", "ts_argmin(low, {w})", "ts_mean(sign(returns), {w})"),
    "ts_mean(returns, {w}) / ts_mean(abs(returns), {w})",
    "ts_corr(close, log(volume), {w})",
    "ts_corr(returns, ts_delta(log(volume), 1), {w})",
    *("ts_mean(volume, {w}) / volume", "ts_std(volume, {w}) / volume"),
    "ts_std(abs(returns) * volume, {w}) / ts_mean(abs(returns) * volume, {w})",
    "ts_delta(volume, {w}) / ts_mean(abs(ts_delta(volume, 1)), {w})",
    *("ts_mean(open / ts_delay(close, 1), {w})", "ts_mean(close / vwap, {w})"),
    *("ts_std(returns, {w})", "ts_mean(turnover, {w})", "ts_corr(returns, cs_mean(returns), {w})"),
)
