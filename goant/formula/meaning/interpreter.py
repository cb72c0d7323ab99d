"""Interprets a formula bottom-up as one trait, with a sign and a window.

The result is a reading for people, and no score depends on it. A structure without a rule has no
meaning, and its theme is then found from its behaviour (`goant.models.themes`).
"""

from dataclasses import replace
from functools import lru_cache

from goant.formula.meaning import traits
from goant.formula.meaning.arithmetic import (
    AGAINST_HISTORY,
    interpret_contrast,
    interpret_product,
    interpret_sum,
)
from goant.formula.meaning.intraday import interpret_day_summary, is_day_summary
from goant.formula.meaning.traits import PRICE, RETURN_TRAITS, VOLUME_TRAITS, Meaning, Trait
from goant.formula.operators import OPERATORS
from goant.formula.tree import FIELD, Formula, get_constant_value

_MONOTONE = {"rank", "zscore", "demean", "scale", "log", "sqrt", "sign", "ts_backfill"}
_AVERAGES = {"mean", "sum", "median", "product", "ema", "decay_linear", "decay_exp", "quantile"}
_DISPERSIONS = {"std", "var", "mad"}
_SURPRISES = {"zscore", "rank", "resid"}
_CHANGES = {"delta", "pct", "slope"}
# The sign with which each rises if the newest value is the window's maximum.
_EXTREME_POSITIONS = {"argmax": -1, "argmin": 1, "idxmax": 1, "idxmin": -1}
_PAIRED = {"corr", "cov", "beta"}
_COMPARISON_SIGNS = {"gt": 1, "ge": 1, "lt": -1, "le": -1}
_SHORT_NOUNS = {
    **dict.fromkeys(VOLUME_TRAITS, "volume"),
    **dict.fromkeys((traits.RETURNS, traits.GROUP_RELATIVE_RETURNS), "returns"),
    traits.RETURN_VOLATILITY: "the size of moves",
    traits.PRICE_RANGE: "the trading range",
}


@lru_cache(maxsize=4096)
def interpret_formula(formula: Formula, *, intraday: bool = False) -> Meaning | None:
    """Return what `formula` measures, or None. `intraday` says that its bars are not daily."""
    if formula.op == FIELD:
        return traits.get_field_meaning(str(formula.params[0]))
    if is_day_summary(formula):
        return interpret_day_summary(formula)
    operands = [interpret_formula(arg, intraday=intraday) for arg in formula.args if arg.fields]
    if not operands or not (a := operands[0]):
        return None
    op, b = formula.op, operands[-1]
    if OPERATORS[op].windowed and op not in _MONOTONE:
        return _interpret_window(op.removeprefix("ts_"), a, b, formula)
    if len(operands) == 1:
        return _interpret_unary(formula, a)
    if b is None:
        return None
    if op == "sub" and {arg.op for arg in formula.args} == {"ts_mean", "ts_mean_if"}:
        return _interpret_conditional_excess(formula, intraday)
    if op in ("sub", "div", *_COMPARISON_SIGNS):
        meaning = interpret_contrast(a, b, is_ratio=op == "div", intraday=intraday)
        if meaning and meaning.trait == traits.PRICE_RANGE and a.trait == PRICE:
            meaning = replace(meaning, height=a.height + b.height)
        return meaning and meaning.scale_sign(_COMPARISON_SIGNS.get(op, 1))
    if op == "add" and a.sign == -b.sign != 0:
        return interpret_contrast(a, b.scale_sign(-1), is_ratio=False, intraday=intraday)
    if op in ("add", "min", "max") or len(list_components(formula)) > 1:
        meaning = interpret_sum(a, b)
        if meaning and meaning.trait == PRICE and op != "add":
            return replace(meaning, height=0.5 if op == "max" else -0.5)
        return meaning
    return interpret_product(a, b) if op == "mul" else None


def list_components(formula: Formula) -> list[Formula]:
    """Split a sum or a product of ranks into the signals with which it rises."""
    if formula.op == "neg":
        return [component.negated for component in list_components(formula.args[0])]
    if formula.op in ("add", "mul") and all(arg.op == "rank" for arg in formula.args):
        return [arg.args[0] for arg in formula.args]
    return [formula]


def _interpret_unary(formula: Formula, a: Meaning) -> Meaning | None:
    """Interpret an operator with one operand that is not constant."""
    op, is_first = formula.op, bool(formula.args[0].fields)
    constant = get_constant_value(formula.args[-1 if is_first else 0]) or 0
    if op in (*_MONOTONE, "add", "min", "max"):
        return a
    if op in ("neg", "sub", *_COMPARISON_SIGNS):
        return a.scale_sign(_COMPARISON_SIGNS.get(op, 1) * (1 if is_first and op != "neg" else -1))
    if op in ("mul", "div"):
        inversion = -1 if op == "div" and not is_first else 1
        return a.scale_sign(inversion * ((constant > 0) - (constant < 0)))
    if op == "signed_power":
        return a.scale_sign(1 if float(formula.params[0]) > 0 else -1)
    if op == "abs":
        if a.trait in RETURN_TRAITS:
            return Meaning(traits.RETURN_VOLATILITY, 1, a.window)
        if a.trait == traits.RELATIVE_VOLUME:
            return Meaning(traits.VOLUME_VARIABILITY, 1, a.window)
        return replace(a, sign=int(a.trait in (PRICE, *traits.VOLUME_LEVELS)))
    if op in ("group_demean", "group_rank"):
        return replace(a, trait=traits.GROUP_RELATIVE_RETURNS) if a.trait == traits.RETURNS else a
    if op == "group_mean":
        return a.derive_trait("industry-wide {}", traits.INDUSTRY)
    return Meaning(traits.MARKET, a.sign) if op == "cs_mean" else replace(a, sign=0)


def _interpret_window(name: str, a: Meaning, b: Meaning | None, formula: Formula) -> Meaning | None:
    length = formula.window
    if name == "delay":
        window = a.window + length - (a.window == 1)
        price_age, volume_age = a.price_age + length, a.volume_age + length
        return replace(a, window=window, delay=length, price_age=price_age, volume_age=volume_age)
    is_level = a.trait == PRICE or a.trait in traits.VOLUME_LEVELS
    if name in _SURPRISES and not is_level:  # The newest value dominates.
        is_relative = a.trait in (*RETURN_TRAITS, traits.RELATIVE_VOLUME)
        return a if is_relative else a.derive_trait(AGAINST_HISTORY)
    meaning = _interpret_statistic(name, a, b, length / 2)
    if meaning and name == "mean_if" and not is_level:
        meaning = meaning.derive_trait("{} " + _describe_condition(b))
    # The window of an operand such as volume / ts_mean(volume, 250) is only its baseline.
    is_cumulative = a.trait == traits.RETURNS and name not in _PAIRED
    return meaning and replace(
        meaning, window=max(length, a.window if is_cumulative else 0), delay=0
    )


def _describe_condition(condition: Meaning | None) -> str:
    if condition is None or not condition.sign:
        return "on selected bars"
    is_high = condition.sign > 0
    if condition.trait == traits.MARKET or condition.trait.theme == traits.INDUSTRY:
        subject = "the market" if condition.trait == traits.MARKET else "their industry"
        return f"when {subject} {'rises' if is_high else 'falls'}"
    if condition.trait in RETURN_TRAITS:
        return f"when the price {'rises' if is_high else 'falls'}"
    return f"at times of {'high' if is_high else 'low'} {condition.trait.noun}"


def _interpret_statistic(name: str, a: Meaning, b: Meaning | None, age: float) -> Meaning | None:
    """Interpret the statistic `name` of a window, whose values have the mean `age`."""
    is_price, is_return = a.trait == PRICE, a.trait in RETURN_TRAITS
    if name in _PAIRED:
        return b and _interpret_pair(name, a, b)
    if name in ("max", "min") and is_return:
        return Meaning(traits.RETURN_VOLATILITY, 1 if name == "max" else -1)
    if name in (*_AVERAGES, "max", "min", "mean_if"):
        height = {"max": 1, "min": -1}.get(name, a.height)
        return replace(a, price_age=a.price_age + age, volume_age=a.volume_age + age, height=height)
    if name in _DISPERSIONS:
        if is_price or is_return or a.trait in traits.VOLATILITY_TRAITS:
            return Meaning(traits.RETURN_VOLATILITY)
        if a.trait in VOLUME_TRAITS:
            return Meaning(
                traits.TURNOVER if a.trait == traits.TURNOVER else traits.VOLUME_VARIABILITY
            )
        theme = traits.VOLATILITY if a.trait.theme == traits.TREND else None
        return replace(a.derive_trait("variability of {}", theme), sign=1)
    if name in ("skew", "kurt"):
        theme = None if traits.is_user_trait(a.trait) else traits.TAILS
        noun = f"{'skewness' if name == 'skew' else 'kurtosis'} of {_get_short_noun(a)}"
        return Meaning(Trait(theme or a.trait.theme, noun), a.sign if name == "skew" else 1)
    if name == "rsquare":
        return Meaning(Trait(traits.COMOVEMENT, f"steadiness of the trend in {_get_short_noun(a)}"))
    if name not in (*_SURPRISES, *_CHANGES, *_EXTREME_POSITIONS):
        return replace(a, sign=0)
    if name in _EXTREME_POSITIONS:
        # Negating the operand exchanges its maximum and minimum, which keeps this relation.
        a = a.scale_sign(_EXTREME_POSITIONS[name])
    if is_price or a.trait in VOLUME_TRAITS:
        return Meaning(traits.RETURNS if is_price else traits.RELATIVE_VOLUME, a.sign)
    return a if is_return else a.derive_trait(AGAINST_HISTORY)


def _interpret_pair(name: str, a: Meaning, b: Meaning) -> Meaning:
    sign, pair = a.sign * b.sign, (a, b)
    for own, other in (pair, pair[::-1]):
        if other.trait == traits.MARKET or other.trait.theme == traits.INDUSTRY:
            benchmark = "the market" if other.trait == traits.MARKET else "their industry"
            benchmark += " of the bar before" * (other.price_age - own.price_age >= 1)
            relation = "correlation with" if name == "corr" else "beta to"
            subject = "" if own.trait in RETURN_TRAITS else f" in {_get_short_noun(own)}"
            return Meaning(Trait(traits.BETA, f"{relation} {benchmark}{subject}"), sign)
    first, second = sorted(pair, key=lambda m: (m.trait in VOLUME_TRAITS, _get_short_noun(m)))
    nouns = _get_short_noun(first), _get_short_noun(second)
    theme = traits.COMOVEMENT
    if second.trait in VOLUME_TRAITS and first.trait not in VOLUME_TRAITS:
        theme = traits.PRICE_VOLUME
    theme = next((m.trait.theme for m in pair if traits.is_user_trait(m.trait)), theme)
    if nouns[0] != nouns[1]:
        return Meaning(Trait(theme, "correlation between {} and {}".format(*nouns)), sign)
    is_lagged = abs(a.price_age - b.price_age) >= 1
    return Meaning(Trait(theme, f"autocorrelation of {nouns[0]}"), sign * is_lagged)


def _interpret_conditional_excess(formula: Formula, intraday: bool) -> Meaning | None:
    """A conditional mean less the plain mean measures a covariance with the condition."""
    is_first = formula.args[0].op == "ts_mean_if"
    conditional = formula.args[0 if is_first else 1]
    series, condition = (interpret_formula(arg, intraday=intraday) for arg in conditional.args)
    if series is None or condition is None:
        return None
    meaning = _interpret_pair("cov", series, condition).scale_sign(1 if is_first else -1)
    return replace(meaning, window=conditional.window)


def _get_short_noun(meaning: Meaning) -> str:
    return _SHORT_NOUNS.get(meaning.trait, meaning.trait.noun)
