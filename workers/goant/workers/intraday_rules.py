"""The prior's templates for intraday data: slice or mask a day's bars, reduce them, then smooth.

Every summary is dimensionless. Smoothers skip gaps, since intraday sources often miss a day.
`goant.workers.templates` explains the syntax.
"""

from collections.abc import Mapping

from goant.formula.definitions import STANDARD_FIELDS
from goant.formula.tree import format_literal
from goant.formula.vocabulary import MINUTE, NONE, PRICE, Unit
from goant.workers.templates import TemplateSampler, escape_template

INTRADAY = "intraday"
_STANDARD_BAR_FIELDS = (STANDARD_FIELDS - {"turnover"}) | {MINUTE}

_PARTS = {
    "slice": ("first_minutes", "last_minutes", "last_minutes"),
    "minutes": ("15", "30", "30", "30", "60", "120"),
    "mask": ("top_bars", "top_bars", "bottom_bars"),
    "fraction": ("0.1", "0.2", "0.2", "0.5"),
    "shape": ("day_skew", "day_kurt"),
    "move": ("returns", "returns", "abs(returns)", "high / low"),
    "key": ("{traded}", "{traded}", "abs(returns)", "returns", "close"),
    "lag": ("1", "1", "2", "3"),
    "edge": ("day_first", "day_last"),
    "side": ("max(returns, 0)", "max(-returns, 0)"),
    "state": (
        *("cs_mean(returns)", "-cs_mean(returns)", "ts_delay(returns, 1)"),
        *("ts_delta({traded}, 1)", "-ts_delta({traded}, 1)"),
    ),
}
_SUMMARIES = {
    "moments": (
        *("day_std(returns)", "day_skew(returns)", "day_kurt(returns)", "day_mean({move})"),
        *("day_max(returns)", "day_min(returns)", "day_std(high / low)", "{shape}(close)"),
        "day_var(min(returns, 0)) / day_var(returns)",
        "day_sum(returns) / day_sum(abs(returns))",
        "day_std(returns) / day_mean(abs(returns))",
        "day_std({traded}) / day_mean({traded})",
        "day_max({traded}) / day_sum({traded})",
        "{shape}({traded})",
        "day_mean(sign(returns))",
        "day_last(close) / day_mean(close)",
    ),
    "clock": (
        "day_sum({slice}(returns, {minutes}))",
        "day_sum({slice}(returns, {minutes}))",
        "day_sum({slice}({traded}, {minutes})) / day_sum({traded})",
        "day_sum({slice}({traded}, {minutes})) / day_sum({traded})",
        "day_std({slice}(returns, {minutes})) / day_std(returns)",
        "day_sum(first_minutes(returns, {minutes})) - day_sum(last_minutes(returns, {minutes}))",
        "day_weighted_mean({slice}(returns, {minutes}), {traded})",
        "day_corr(minute, {key})",
        *("day_time_of_max(high)", "day_time_of_min(low)", "day_time_of_max({traded})"),
    ),
    "masks": (
        "day_sum({mask}(returns, {traded}, {fraction}))",
        "day_sum({mask}(returns, {traded}, {fraction}))",
        "day_sum({mask}(returns, abs(returns), {fraction}))",
        "day_std({mask}(returns, {key}, {fraction}))",
        "day_mean({mask}(close, {traded}, {fraction})) / day_mean(close)",
        "day_mean({mask}(close / day_mean(close), abs(returns) / {traded}, {fraction}))",
        "day_sum({mask}({traded}, {key}, {fraction})) / day_sum({traded})",
    ),
    "comovement": (
        "day_corr(close, {traded})",
        "day_corr({move}, {traded})",
        "day_corr({move}, ts_delay({traded}, 1))",
        "day_corr({traded}, ts_delay({move}, 1))",
        "day_corr(returns, ts_delay(returns, {lag}))",
        "day_corr({key}, ts_delay({key}, 1))",
        "day_corr(close, ts_delta({traded}, 1))",
        "day_weighted_mean(sign(returns), {traded})",
        "day_weighted_mean(returns, {traded})",
        "day_weighted_mean(close, {traded}) / day_mean(close)",
        "day_beta(returns, cs_mean(returns))",
        "day_corr({key}, cs_mean({key}))",
        "day_std(returns - cs_mean(returns))",
    ),
    "timing": (
        *("{edge}(returns)", "{edge}({traded}) / day_sum({traded})"),
        "day_sum(returns) - day_sum(first_minutes(returns, {minutes}))",
        "day_sum({slice}(returns, {minutes})) / day_std(returns)",
        "day_std({slice}(returns, {minutes}))",
        "day_weighted_mean(minute, {side})",
        *("day_weighted_mean(minute, abs(returns))", "day_weighted_mean(minute, {traded})"),
    ),
    "conditional": (
        *["day_sum(mask(returns, {state}))"] * 4,
        "day_std(top_bars(returns, ts_delta({traded}, 1), {fraction}))",
        "day_sum(top_bars(ts_delay(returns, 1), {traded}, {fraction}))",
        *("day_std({side})", "day_mean(rank(returns))", "day_skew(returns - cs_mean(returns))"),
        "day_weighted_mean(returns - cs_mean(returns), {traded})",
        "day_corr({traded} / day_sum({traded}), cs_mean({traded} / day_sum({traded})))",
    ),
    "microstructure": (
        "day_mean(abs(returns) / (close * volume))",
        "day_mean(abs(sign(returns)))",
        "day_sum(returns * returns) / day_sum(abs(returns) * abs(ts_delay(returns, 1)))",
        "day_std(ts_std(returns, 5)) / day_mean(ts_std(returns, 5))",
        "day_corr(high / low, close)",
        *("day_mean(open / ts_delay(close, 1))", "day_mean(close / open)"),
        "day_mean((close - low) / (high - low))",
        "day_weighted_mean((close - low) / (high - low), {traded})",
        "day_mean((high - max(close, open)) / close)",
        "day_mean((min(close, open) - low) / close)",
    ),
    "other_fields": (
        *("day_mean({ratio})", "day_mean({ratio})", "day_std({ratio})", "day_skew({field})"),
        "day_mean({slice}({ratio}, {minutes}))",
        "day_mean({mask}({ratio}, {key}, {fraction}))",
        "day_sum({mask}(returns, {field}, {fraction}))",
        "day_corr({field}, {key})",
        "day_corr(returns, ts_delay({field}, 1))",
        "day_mean({slice}({quantity}, {minutes})) / day_mean({quantity})",
    ),
}
# The usual summaries of a day. A search evaluates each as it is and smoothed, so that no seed
# misses one. The first and last bars hold the auctions.
_STANDARD_SUMMARIES = (
    *("day_std(returns)", "day_skew(returns)", "day_corr(close, {traded})"),
    "day_sum(last_minutes(returns, 30))",
    "day_sum(last_minutes({traded}, 30)) / day_sum({traded})",
    "day_sum(first_minutes(returns, 30))",
    "day_sum(first_minutes({traded}, 30)) / day_sum({traded})",
    "day_var(min(returns, 0)) / day_var(returns)",
    "day_sum(top_bars(returns, {traded}, 0.2))",
    "day_mean(top_bars(close / day_mean(close), abs(returns) / {traded}, 0.2))",
    "day_std({traded}) / day_mean({traded})",
    *("day_corr(returns, {traded})", "day_corr(abs(returns), {traded})"),
    *("day_corr(returns, ts_delay(returns, 1))", "day_corr({traded}, ts_delay({traded}, 1))"),
    *("day_sum(first_minutes(returns, 120))", "day_sum(last_minutes(returns, 120))"),
    *("day_time_of_max(high)", "day_time_of_min(low)", "day_kurt(returns)"),
    "day_sum(returns) / day_sum(abs(returns))",
    "day_weighted_mean(sign(returns), {traded})",
    *("day_std(returns - cs_mean(returns))", "day_last(returns)"),
    *("day_last({traded}) / day_sum({traded})", "day_first({traded}) / day_sum({traded})"),
)
_STANDARD_SMOOTHER = "decay_exp({summary}, 10, 0.8)"
_SMOOTHERS = {
    INTRADAY: (
        *["{summary}"] * 4,
        *["decay_exp({summary}, 5, 0.6)", _STANDARD_SMOOTHER] * 2,
        "decay_exp({summary}, 20, 1)",
        "ts_std(ts_backfill({summary}, 5), 20)",
        "ts_zscore(ts_backfill({summary}, 5), 20)",
    ),
    "summary": (
        *["{moments}", "{clock}", "{comovement}"] * 3,
        *("{masks}", "{masks}", "{timing}", "{conditional}", "{microstructure}"),
        *["{other_fields}"] * 6,
    ),
}


def list_standard_summaries(fields: Mapping[str, Unit]) -> list[str]:
    """Return formula texts, of which some may name a field that `fields` lacks."""
    traded = [*_list_traded_fields(fields), "volume"][0]
    names = sorted(name for name in fields.keys() - _STANDARD_BAR_FIELDS if fields[name] == NONE)
    means = [f"day_mean({format_literal(name)})" for name in names]
    summaries = [*(text.format(traded=traded) for text in _STANDARD_SUMMARIES), *means]
    return [*summaries, *(_STANDARD_SMOOTHER.format(summary=text) for text in summaries)]


def _list_traded_fields(fields: Mapping[str, Unit]) -> list[str]:
    return [name for name in ("volume", "amount") if name in fields]


def create_intraday_sampler(fields: Mapping[str, Unit]) -> TemplateSampler:
    """Return a sampler whose nonterminal `INTRADAY` gives a formula over the intraday `fields`."""
    names = sorted(fields.keys() - _STANDARD_BAR_FIELDS)
    units = {escape_template(format_literal(name)): fields[name] for name in names}
    ratios = [f"{f} / close" if u == PRICE else f for f, u in units.items() if u in (NONE, PRICE)]
    rules = {
        **_PARTS,
        **_SUMMARIES,
        **_SMOOTHERS,
        "traded": _list_traded_fields(fields)[:1],
        "field": list(units),
        "ratio": ratios,
        "quantity": [field for field, unit in units.items() if unit not in (NONE, PRICE)],
    }
    return TemplateSampler(rules, _STANDARD_BAR_FIELDS - fields.keys())
