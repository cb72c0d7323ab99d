"""Staples: standard reversal, volatility and liquidity factors.

A greedy search converges on one family of signals. The staples score lower, because their ICs
vary more, but a combination without them is weaker.
"""

from random import Random

from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.formula.tree import Formula, make_call, make_field

_BAR_STAPLES = (
    *(f"ts_pct(close, {window})" for window in (3, 5, 10, 20, 60)),
    *(f"ts_zscore({name}, {window})" for name in ("close", "volume") for window in (20, 60)),
    *(f"ts_std(returns, {window})" for window in (5, 20, 60)),
    *(f"ts_mean(turnover, {window})" for window in (5, 20, 60)),
    *(f"ts_mean(amount, {window})" for window in (5, 20)),
    "ts_argmax(close, 60)",
    "ts_max(returns, 20)",
    "ts_min(returns, 20)",
    "ts_skew(returns, 40)",
    "ts_std(turnover, 20)",
    "ts_std(amount, 20)",
    "ts_mean(abs(returns) / amount, 20)",
    "ts_mean(open / ts_delay(close, 1), 20)",
    "ts_mean(close / open, 20)",
    "ts_mean(high / low, 20)",
    "ts_mean(high / close, 10)",
    "ts_mean(low / close, 10)",
    "ts_mean(close / vwap, 5)",
)


def sample_staples(grammar: Grammar, rng: Random, max_count: int) -> list[Formula]:
    """Sample from the staples that `grammar` accepts, plus one formula per field that none uses."""
    staples = [parse(text) for text in _BAR_STAPLES]
    used_fields = {name for formula in staples for name in formula.fields}
    candidates = [grammar.accept_formula(formula) for formula in staples]
    for leaf in map(make_field, sorted(grammar.vocabulary.fields.keys() - used_fields)):
        zscore = make_call("ts_zscore", leaf, params=(20,))
        candidates.append(grammar.accept_formula(leaf) or grammar.accept_formula(zscore))
    formulas = [formula for formula in candidates if formula]
    return rng.sample(formulas, min(max_count, len(formulas)))
