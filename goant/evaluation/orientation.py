"""The descriptor of a formula as it is traded.

A search stores the descriptor of the unsigned formula, because labels choose the sign and must not
move a trial on the map. Every output shows the signed one instead.
"""

from collections.abc import Sequence
from functools import lru_cache

from goant.evaluation.result import DESCRIPTOR_AXES
from goant.formula.parser import parse

_ODD_AXES = ("skewness", "spread_tilt")


def orient_descriptor(descriptor: Sequence[float], formula_text: str) -> tuple[float, ...]:
    """Return the stored `descriptor` of a formula, with its outer minus signs applied."""
    is_negated = formula_text.startswith("-") and _has_odd_sign_count(formula_text)
    return tuple(
        0.0 - value if is_negated and axis in _ODD_AXES else value
        for axis, value in zip(DESCRIPTOR_AXES, descriptor, strict=True)
    )


@lru_cache(maxsize=16_384)  # A live map is read again on every poll.
def _has_odd_sign_count(formula_text: str) -> bool:
    """In `-a + b`, the sign is not an outer one."""
    formula = parse(formula_text)
    return (formula.size - formula.unsigned.size) % 2 == 1
