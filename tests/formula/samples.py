"""A small daily panel, and random trees generated independently of the grammar."""

import numpy as np

from goant.formula.operators import DAILY_OPERATORS, Param
from goant.formula.tree import make_call, make_field, make_number
from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, Vocabulary
from tests.engine.panels import build_test_panel

FIELDS = {
    **dict.fromkeys(("open", "high", "low", "close", "vwap"), PRICE),
    **{"volume": SHARES, "amount": MONEY, "returns": NONE, "turnover": NONE},
}
DAILY = Vocabulary(FIELDS, ("industry",))
BOOK = Vocabulary({"close": PRICE, "open": PRICE, "imbalance": NONE, "spread": NONE})


def build_daily_panel(row_count=60, column_count=12, levels=1.0, gap_fraction=0.004):
    """`levels` multiplies each stock's prices and divides its volume."""
    rng = np.random.default_rng(0)
    shape = row_count, column_count
    close = 20 * np.exp(np.cumsum(rng.normal(0, 0.03, shape), axis=0))
    open_price = close * np.exp(rng.normal(0, 0.02, shape))
    high = np.maximum(open_price, close) * (1 + rng.uniform(0, 0.03, shape))
    low = np.minimum(open_price, close) * (1 - rng.uniform(0, 0.03, shape))
    vwap = low + (high - low) * rng.random(shape)
    volume = rng.lognormal(3, 0.5, shape)
    prices = {"open": open_price, "high": high, "low": low, "close": close, "vwap": vwap}
    fields = {name: price * levels for name, price in prices.items()}
    fields |= {"volume": volume / levels, "amount": volume * vwap, "turnover": volume / 30}
    missing = rng.random(shape) < gap_fraction
    fields = {name: np.where(missing, np.nan, grid) for name, grid in fields.items()}
    close = np.where(missing, np.nan, close)
    fields["returns"] = close / np.vstack([np.full(column_count, np.nan), close[:-1]]) - 1
    industry = np.tile(np.arange(column_count, dtype=np.int32) % 2, (row_count, 1))
    return build_test_panel(fields, groups={"industry": industry})


def sample_tree(
    rng, depth, operators=tuple(DAILY_OPERATORS), names=tuple(FIELDS), constant_probability=0.15
):
    if depth == 0:
        is_constant = rng.random() < constant_probability
        return (
            make_number(rng.choice((0, 1, 2, 0.5)))
            if is_constant
            else make_field(rng.choice(names))
        )
    operator = DAILY_OPERATORS[rng.choice(operators)]
    depths = [depth - 1, *(rng.randrange(depth) for _ in range(operator.arity - 1))]
    rng.shuffle(depths)
    args = [
        sample_tree(rng, operand_depth, operators, names, constant_probability)
        for operand_depth in depths
    ]
    choices = {
        Param.WINDOW: [w for w in (1, 4, 5) if w >= operator.min_window],
        Param.QUANTILE: (0.25, 0.5),
        Param.POWER: (-1.0, 0.5, 1.0, 2.0),
        Param.DECAY: (0.5, 1.0),
        Param.GROUP: ("industry",),
    }
    return make_call(
        operator.name, *args, params=tuple(rng.choice(choices[p]) for p in operator.params)
    )


def measure_agreement(values, expected, tolerance=1e-4):
    """Return the fraction of cells that are close, or NaN in both arrays."""
    return np.isclose(values, expected, rtol=tolerance, atol=tolerance, equal_nan=True).mean()


def get_structure(formula):
    return formula.op, repr(formula.params), [get_structure(arg) for arg in formula.args]
