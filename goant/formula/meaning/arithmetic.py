"""The meaning of a sum, difference, product or ratio of two meanings."""

from dataclasses import replace

from goant.formula.meaning import traits
from goant.formula.meaning.traits import PRICE, RETURNS, VOLUME_LEVELS, VOLUME_TRAITS, Meaning

AGAINST_HISTORY = "{} against its own history"


def interpret_contrast(a: Meaning, b: Meaning, *, is_ratio: bool, intraday: bool) -> Meaning | None:
    """Return the meaning of `a / b` or of `a - b`."""
    window = max(a.window, b.window)
    if b.trait == traits.MARKET:
        return a
    if b.trait.theme == traits.INDUSTRY and a.trait == RETURNS:
        return replace(a, trait=traits.GROUP_RELATIVE_RETURNS)
    if a.sign == b.sign != 0:
        if a.trait == b.trait == PRICE:
            return replace(_compare_prices(a, b, intraday), window=window).scale_sign(a.sign)
        if a.trait in VOLUME_LEVELS and b.trait in VOLUME_LEVELS:
            meaning = _compare_volumes(a, b)
            return meaning and replace(meaning, window=window).scale_sign(a.sign)
    if is_ratio and (meaning := _interpret_scaling(a, b)):
        return meaning
    if a.trait != b.trait:
        return _choose_specific_meaning(a, b.scale_sign(-1))
    if is_ratio and not b.sign and b.window > a.window:  # As in x / ts_mean(abs(x), w).
        return a.derive_trait(AGAINST_HISTORY)
    if a.sign == -b.sign:
        return replace(a, window=window)
    if a.window == b.window or not a.sign * b.sign:
        return replace(a, sign=0)
    recent = a if a.window < b.window else b.scale_sign(-1)
    is_relative = recent.trait in (*traits.RETURN_TRAITS, traits.RELATIVE_VOLUME)
    return recent if is_relative else recent.derive_trait(AGAINST_HISTORY)


def interpret_sum(a: Meaning, b: Meaning) -> Meaning | None:
    """Return the meaning of `a + b`, `min(a, b)` or `max(a, b)`."""
    if a.trait != b.trait:
        return _choose_specific_meaning(a, b)
    return Meaning(
        a.trait,
        a.sign * (a.sign == b.sign),
        max(a.window, b.window),
        (a.price_age + b.price_age) / 2,
        (a.volume_age + b.volume_age) / 2,
        (a.height + b.height) / 2,
    )


def interpret_product(a: Meaning, b: Meaning) -> Meaning | None:
    for first, second in ((a, b), (b, a)):
        if first.trait == PRICE and second.trait == traits.VOLUME:
            value = replace(second, trait=traits.TRADED_VALUE, price_age=first.price_age)
            return replace(value, window=max(a.window, b.window), sign=a.sign * b.sign)
        if first.trait in traits.RETURN_TRAITS and second.trait in VOLUME_TRAITS:
            weighted = first.derive_trait("volume-weighted {}")
            return weighted.scale_sign(second.sign)
        if first.trait in traits.VOLATILITY_TRAITS and second.trait in VOLUME_TRAITS:
            return second.scale_sign(first.sign)
    meaning = _choose_specific_meaning(a, b)
    return meaning and replace(meaning, sign=0)


def _compare_prices(a: Meaning, b: Meaning, intraday: bool) -> Meaning:
    age_gap, height_gap = b.price_age - a.price_age, a.height - b.height
    sign, ages = _get_sign(age_gap), {a.price_age % 1, b.price_age % 1}
    if min(a.price_age, b.price_age) < 0:
        return traits.FIELD_MEANINGS["microprice_gap"].scale_sign(sign)
    is_same_bar = a.price_age // 1 == b.price_age // 1
    if height_gap and (is_same_bar or not age_gap):
        return Meaning(traits.PRICE_RANGE, _get_sign(height_gap))
    if is_same_bar and ages == {0, traits.MID_AGE}:
        return Meaning(traits.CLOSE_TO_VWAP, sign)
    if not intraday and is_same_bar and traits.OPEN_AGE in ages:
        return Meaning(traits.SESSION_RETURNS, sign)
    if not intraday and ages == {0, traits.OPEN_AGE} and abs(age_gap) == 1 - traits.OPEN_AGE:
        return Meaning(traits.OVERNIGHT_RETURNS, sign)
    return Meaning(RETURNS, sign)


def _compare_volumes(a: Meaning, b: Meaning) -> Meaning | None:
    if a.volume_age != b.volume_age:
        return Meaning(traits.RELATIVE_VOLUME, _get_sign(b.volume_age - a.volume_age))
    if a.trait == b.trait == traits.TRADED_VALUE:
        return Meaning(RETURNS, _get_sign(b.price_age - a.price_age))
    if (a.trait, b.trait) == (traits.TRADED_VALUE, traits.VOLUME):
        return Meaning(PRICE, price_age=a.price_age or traits.MID_AGE)
    return None


def _interpret_scaling(a: Meaning, b: Meaning) -> Meaning | None:
    """Return the meaning of `a / b` where `b` is a positive scale of `a`."""
    if a.trait == b.trait == traits.PRICE_RANGE and a.window == b.window == 1:
        # The numerator is a part of the bar's range, and its height is that of its extreme end.
        return Meaning(traits.CLOSE_IN_RANGE, -_get_sign(a.height) * a.sign * b.sign)
    if a.trait in traits.VOLATILITY_TRAITS and b.trait in VOLUME_LEVELS:
        return Meaning(traits.PRICE_IMPACT, a.sign * b.sign, max(a.window, b.window))
    if a.trait == traits.VOLUME_VARIABILITY and b.trait in VOLUME_LEVELS and not b.volume_age:
        return Meaning(traits.RELATIVE_VOLUME, -a.sign * b.sign, a.window)
    is_scale = (
        b.trait == PRICE
        or (b.trait in traits.VOLATILITY_TRAITS and a.trait.theme != traits.VOLATILITY)
        or (b.trait in VOLUME_LEVELS and a.trait not in (*VOLUME_LEVELS, PRICE))
        or (b.trait == traits.VOLUME_VARIABILITY and a.trait == traits.RELATIVE_VOLUME)
    )
    return a.scale_sign(b.sign) if is_scale else None


def _choose_specific_meaning(a: Meaning, b: Meaning) -> Meaning | None:
    """Return the theme of a mixture, with an unknown sign: a shared one, else a user's field."""
    if a.trait.theme == b.trait.theme:
        return replace(a, sign=a.sign * (a.trait.theme != traits.TREND or a.sign == b.sign))
    return next((replace(m, sign=0) for m in (a, b) if traits.is_user_trait(m.trait)), None)


def _get_sign(value: float) -> int:
    return (value > 0) - (value < 0)
