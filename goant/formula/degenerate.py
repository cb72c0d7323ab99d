"""Detects nodes that are constant, mostly NaN or redundant, so that a search skips them."""

from goant.formula.memo import memoize_by_text
from goant.formula.operators import COMPARISONS, OPERATORS, Kind
from goant.formula.signs import infer_signs, is_at_most, is_indicator
from goant.formula.tree import FIELD, Formula, get_constant_value

_MIN_INFORMATIVE_WINDOW = {
    **{name: operator.min_window for name, operator in OPERATORS.items() if operator.windowed},
    **dict.fromkeys(("ts_mad", "ts_rank", "ts_argmax", "ts_argmin"), 2),
    **dict.fromkeys(("ts_rsquare", "ts_resid"), 3),
}
_NORMALIZERS = {"rank", "group_rank", "zscore"}
# The operands whose mean over the members, or over the same group, is about constant.
_CONSTANT_MEANS = {
    "cs_mean": {"rank", "group_rank", "zscore", "demean", "group_demean"},
    "group_mean": {"group_rank", "group_demean"},
}
_FAMILIES = {"add": "add", "sub": "add", "mul": "mul", "div": "mul"}


@memoize_by_text
def is_market_wide(formula: Formula) -> bool:
    """Return whether `formula` has the same value for every member on each date."""
    if formula.op == "cs_mean":
        return True
    return formula.op != FIELD and all(map(is_market_wide, formula.args))


def is_degenerate(node: Formula) -> bool:
    """Test the root of a simplified formula; its descendants are not tested."""
    op, args = node.op, node.args
    first = args[0]
    if op in _MIN_INFORMATIVE_WINDOW and node.window < _MIN_INFORMATIVE_WINDOW[op]:
        return True
    if op == "where":
        return args[1] == args[2] or not _is_condition(first)
    if op == "ts_mean_if":
        return get_constant_value(first) is not None or not _is_condition(args[1])
    if OPERATORS[op].kind is Kind.CROSS_SECTION and is_market_wide(first):
        return True
    if first.op in _CONSTANT_MEANS.get(op, ()):
        return op == "cs_mean" or first.params == node.params
    if len(args) == 2:
        return _is_degenerate_pair(node, *args)
    if op in ("log", "sqrt") and infer_signs(first).negative:
        return True
    if op == "sign":
        return not _has_both_signs(first)
    if op in ("log", "ts_pct") and is_indicator(first):
        return True
    if op in _NORMALIZERS and first.op in ("zscore", "scale"):
        return True
    return op != "neg" and get_constant_value(first) is not None


def _is_degenerate_pair(node: Formula, first: Formula, second: Formula) -> bool:
    op = node.op
    values = (get_constant_value(first), get_constant_value(second))
    if values != (None, None) and (
        None not in values or node.params or (op in ("mul", "div") and 0 in values)
    ):
        return True
    if first.text == second.text:
        return op != "mul"
    if op in COMPARISONS or op in ("min", "max"):
        return is_at_most(first, second) or is_at_most(second, first)
    if op == "div" and is_indicator(second):
        return True
    return op in _FAMILIES and _has_cancelling_terms(node)


def _is_condition(formula: Formula) -> bool:
    return _has_both_signs(formula) or is_indicator(formula)


def _has_both_signs(formula: Formula) -> bool:
    signs = infer_signs(formula)
    return signs.negative and signs.positive


def _has_cancelling_terms(node: Formula) -> bool:
    """Test whether a term is both added and subtracted, or both multiplies and divides."""
    family = _FAMILIES[node.op]
    inverted_by_text: dict[str, bool] = {}
    pending = [(node, False)]
    while pending:
        term, inverted = pending.pop()
        if _FAMILIES.get(term.op) == family:
            pending.append((term.args[0], inverted))
            pending.append((term.args[1], inverted != (term.op in ("sub", "div"))))
        elif inverted_by_text.setdefault(term.text, inverted) != inverted:
            return True
    return False
