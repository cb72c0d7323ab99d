"""Small panels, and reference implementations written from the definitions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.formula.vocabulary import NONE, PRICE, SHARES, Vocabulary
from goant.market.loading import load_market
from goant.market.panel import Panel
from goant.market.rules import get_levies
from goant.market.simulator import simulate_market


def build_times(row_count, bars_per_day=None):
    if bars_per_day is None:
        return pd.bdate_range("2020-01-01", periods=row_count).to_numpy("M8[ns]")
    day, minute = np.divmod(np.arange(row_count), bars_per_day)
    return build_times(day[-1] + 1)[day] + (600 + minute).astype("m8[m]")


def compute_fee_rates(panel):
    """Return the buy and sell rates of commission, transfer fee and tax, of shape (2, times)."""
    transfer_fee, tax = get_levies(panel.market, panel.times)
    return panel.rules.commission + transfer_fee + tax


def build_test_panel(
    opens, *, bars_per_day=None, members=None, trading=None, market="plain", **fields
):
    opens = np.array(opens, float)
    fields = {"open": opens, "close": opens, "high": opens * 1.01, "low": opens * 0.99} | fields
    units = {"open": PRICE, "close": PRICE, "volume": SHARES, "returns": NONE}
    return Panel(
        times=build_times(len(opens), bars_per_day),
        symbols=tuple(f"{600000 + column}.SH" for column in range(opens.shape[1])),
        fields={name: np.array(grid, np.float32) for name, grid in fields.items()},
        members=~np.isnan(opens) if members is None else members,
        vocabulary=Vocabulary({name: unit for name, unit in units.items() if name in fields}),
        trading={name: np.array(grid, np.float32) for name, grid in (trading or {}).items()},
        market=market,
        intraday=bars_per_day is not None,
    )


def build_irregular_panel(row_count=60, symbol_count=23, seed=0, **options):
    """Return a panel with ties, gaps, locked bars, changing members and a `signal` field."""
    rng = np.random.default_rng(seed)
    shape = row_count, symbol_count
    opens = 200.0 + np.cumsum(rng.integers(-3, 4, shape), axis=0)
    opens[rng.random(shape) < 0.04] = np.nan
    close = opens + rng.integers(-1, 2, shape)
    half_range = np.where(rng.random(shape) < 0.05, 0, 2)
    signal = np.where(rng.random(shape) < 0.1, np.nan, rng.normal(size=shape).round(1))
    return build_test_panel(
        opens,
        members=(rng.random(shape) < 0.9) & ~np.isnan(opens),
        close=close,
        high=close + half_range,
        low=close - half_range,
        volume=rng.lognormal(13, 1, shape),
        signal=signal,
        **options,
    )


def create_evaluator(panel, first_row=0, **settings):
    return Evaluator(panel, ScoringSettings(**settings), first_row=first_row)


def evaluate_as_field(panel, values):
    """Evaluate (times, symbols) `values` as a field of `panel`, with the default settings."""
    fields = {**panel.fields, "values": np.array(values, np.float32)}
    return create_evaluator(replace(panel, fields=fields)).evaluate(parse("values"))


@cache
def simulate_panel(symbols=120, days=400, **options):
    table = simulate_market(symbols=symbols, days=days, **options)
    return load_market(table, ScoringSettings(), extra_columns=("industry",)).build_full_panel()


def compute_row_spearman(a, b, members):
    shared = members & ~np.isnan(a) & ~np.isnan(b)
    a, b = (pd.DataFrame(np.where(shared, grid, np.nan)).rank(axis=1) for grid in (a, b))
    a, b = (ranks.sub(ranks.mean(axis=1), axis=0) for ranks in (a, b))
    correlations = (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return correlations.where(shared.sum(axis=1) >= 5).to_numpy()


def compute_rank_weights(values, members):
    ranks = pd.DataFrame(np.where(members, values, np.nan)).rank(axis=1)
    centred = ranks.sub(ranks.mean(axis=1), axis=0)
    weights = centred.div(centred.abs().sum(axis=1) / 2, axis=0)
    return np.where((ranks.count(axis=1) >= 5).to_numpy()[:, None], weights, np.nan)
