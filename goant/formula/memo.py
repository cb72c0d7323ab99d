"""Memoisation of subtree properties: candidate formulas share most of their subtrees."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from goant.formula.tree import Formula

MAX_MEMO_ENTRIES = 30_000
_MISSING: Any = object()


def memoize_by_text[T](function: Callable[[Formula], T]) -> Callable[[Formula], T]:
    """Cache a pure function's results by `Formula.text`, which hashes faster than a `Formula`."""
    results: dict[str, T] = {}

    @wraps(function)
    def get_result(formula: Formula) -> T:
        result = results.get(formula.text, _MISSING)
        if result is _MISSING:
            if len(results) >= MAX_MEMO_ENTRIES:
                results.clear()
            result = results[formula.text] = function(formula)
        return result

    return get_result
