"""Mutations that target one weakness of a formula. Each returns None if its result is invalid."""

from random import Random

from goant.formula.grammar import WINDOWS, Grammar
from goant.formula.tree import Formula, make_call
from goant.formula.variation import get_subtree, list_paths, replace_subtree

_SMOOTHING_OPERATORS = ("ts_mean", "decay_linear", "ts_ema")


def smooth_formula(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Apply a moving average, to reduce turnover."""
    window, op = rng.choice(WINDOWS[:4]), rng.choice(_SMOOTHING_OPERATORS)
    return grammar.accept_formula(make_call(op, formula, params=(window,)))


def lengthen_window(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Replace one window with the next longer one, to reduce turnover."""
    paths = [
        p for p in list_paths(formula) if get_subtree(formula, p).op.startswith(("ts_", "decay"))
    ]
    if not paths:
        return None
    path = rng.choice(paths)
    node = get_subtree(formula, path)
    longer_window = next((window for window in WINDOWS if window > node.window), None)
    if longer_window is None:
        return None
    replacement = make_call(node.op, *node.args, params=(longer_window, *node.params[1:]))
    return grammar.accept_formula(replace_subtree(formula, path, replacement))


def normalize_subtree(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    """Normalise one subtree across stocks or over time, to stabilise the IC."""
    path = rng.choice(list(list_paths(formula)))
    op = rng.choice(("rank", "ts_zscore", "ts_rank"))
    params = () if op == "rank" else (rng.choice(WINDOWS[2:]),)
    replacement = make_call(op, get_subtree(formula, path), params=params)
    return grammar.accept_formula(replace_subtree(formula, path, replacement))
