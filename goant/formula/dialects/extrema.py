"""`min(x, 5)`: a window in WorldQuant's paper and in GTJA's report, but a bound in BRAIN."""

from functools import partial, reduce

from goant.formula.dialects.composed import make_rolling
from goant.formula.dialects.dialect import Function, Option
from goant.formula.operators import MAX_WINDOW
from goant.formula.tree import Formula, get_constant_value, make_call

_OPPOSITES = {"min": "max", "max": "min"}


def define_fold(op: str, *options: Option) -> Function:
    """Return the function that applies the binary operator `op` to two or more operands."""
    return Function(partial(_fold_operands, op), 2, options=options, is_variadic=True)


def _fold_operands(op: str, *operands: Formula) -> Formula:
    return reduce(partial(make_call, op), operands)


class ExtremumReader:
    """Reads one formula's `min` and `max` as windows if their second argument could be one.

    The exception is a clip, such as `min(max(x, -3), 3)` or `max(-3, min(x, 3))`. The reader adds
    a note for each window to `notes`.
    """

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        # The element-wise reading and the note of each window, in case it is part of a clip.
        self._alternatives: dict[Formula, tuple[Formula, str]] = {}

    def define_overloads(self) -> dict[str, tuple[Function, ...]]:
        return {
            op: (Function(partial(self._make_extremum, op), 2), define_fold(op))
            for op in _OPPOSITES
        }

    def _make_extremum(self, op: str, first: Formula, second: Formula) -> Formula:
        if clip := self._make_clip(op, first, second):
            return clip
        bound, window = make_call(op, first, second), get_constant_value(second) or 0.0
        if not (window.is_integer() and 2 <= window <= MAX_WINDOW):
            return bound
        rolling = make_rolling(f"ts_{op}", first, int(window))
        note = (
            f"{op}(x, {second}) is read as the window ts_{op}(x, {second}). "
            f"To bound x by {second}, write {op}({second}, x)."
        )
        self._notes.append(note)
        self._alternatives[rolling] = bound, note
        return rolling

    def _make_clip(self, op: str, *operands: Formula) -> Formula | None:
        for inner, limit in (operands, operands[::-1]):
            bound, note = self._alternatives.get(inner, (inner, None))
            outer_limit = get_constant_value(limit)
            if bound.op != _OPPOSITES[op] or outer_limit is None:
                continue
            direction = 1 if op == "min" else -1
            inner_limits = [v for v in map(get_constant_value, bound.args) if v is not None]
            # Unless the lower limit is below the upper one, a clip would be constant.
            if any((outer_limit - value) * direction > 0 for value in inner_limits):
                if note in self._notes:
                    self._notes.remove(note)
                return make_call(op, *(bound if x is inner else x for x in operands))
        return None
