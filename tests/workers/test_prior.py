from random import Random

import pytest

from goant.formula.grammar import MAX_DEPTH, Grammar
from goant.formula.invariance import is_unit_invariant
from goant.formula.parser import parse
from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, Vocabulary
from goant.search.strategy import PanelSummary
from goant.workers.prior import BroadPrior

PRICES = dict.fromkeys(("open", "high", "low", "close"), PRICE) | {"returns": NONE}
DAILY = PRICES | {"volume": SHARES, "amount": MONEY, "vwap": PRICE, "turnover": NONE}


def sample_formulas(fields, panel, count=400):
    prior, rng = BroadPrior(Grammar(Vocabulary(fields)), panel), Random(0)
    return [prior.sample_formula(rng) for _ in range(count)]


@pytest.mark.parametrize(
    "fields",
    [DAILY, PRICES, {"close": PRICE, "returns": NONE}, PRICES | {"e{p}s": PRICE, "depth": SHARES}],
)
def test_samples_are_valid_and_use_every_field(fields):
    formulas = sample_formulas(fields, PanelSummary())
    assert {name for formula in formulas for name in formula.fields} == set(fields)
    assert all(
        f.depth <= MAX_DEPTH and is_unit_invariant(f) and parse(f.text) == f for f in formulas
    )
    assert len(set(formulas)) > 200


def test_samples_cover_long_windows_market_industry_and_conditions():
    formulas = sample_formulas(DAILY, PanelSummary(1500, "industry"))
    assert {"cs_mean", "group_mean", "ts_mean_if"} <= {n.op for f in formulas for n in f.walk()}
    assert max(formula.lookback for formula in formulas) >= 249


def test_short_history_limits_lookback_and_no_industry_removes_groups():
    formulas = sample_formulas(DAILY, PanelSummary(200))
    assert max(formula.lookback for formula in formulas) <= 90
    assert not any(formula.groups for formula in formulas)
