"""Run a strategy round by round, on a small simulated market or on fake evaluations."""

from functools import cache

import numpy as np
import pandas as pd

from goant.evaluation.result import DESCRIPTOR_AXES, Calibration, Evaluation, Metrics
from goant.formula.parser import parse
from goant.formula.vocabulary import NONE, PRICE, SHARES, Vocabulary
from goant.methods import registry
from goant.search.loop import iter_rounds
from goant.search.settings import RunSettings
from goant.search.strategy import SearchContext, create_grammar
from goant.search.trial import Proposal, Trial
from tests.markets import get_small_context

AXIS_COUNT = len(DESCRIPTOR_AXES)
CALIBRATION = Calibration(quality_floor=1, medians=(0,) * AXIS_COUNT, ranges=(1,) * AXIS_COUNT)
BOOK_VOCABULARY = Vocabulary(
    {"close": PRICE, "returns": NONE, "bid_depth": SHARES, "ask_depth": SHARES, "imbalance": NONE},
    ("sector",),
)


@cache
def evaluate_formula(formula):
    return get_small_context().development.evaluate(formula, orient=True)


def create_fake_evaluation(formula, score=None):
    """Return an evaluation whose sketch and default score are random, seeded by `formula`."""
    rng = np.random.default_rng(list(formula.text.encode()))
    score = rng.random() if score is None else score
    sketch = rng.integers(-100, 100, 2500).astype(np.int8)
    metrics = Metrics(rank_ic=score / 20, score=score)
    return Evaluation(
        formula, metrics, (0,) * AXIS_COUNT, None, (), np.zeros(1, np.float32), sketch
    )


def create_trial(text, number=1):
    formula = parse(text)
    return Trial(number, Proposal(formula, "test"), evaluate_formula(formula))


def create_strategy(method, *, vocabulary=None, **settings):
    settings = RunSettings(method=method, **settings)
    grammar = create_grammar(vocabulary or get_small_context().panel.vocabulary, settings)
    return registry.create_strategy(SearchContext(settings, grammar, CALIBRATION)), settings


def iterate_rounds(strategy, settings, evaluate=evaluate_formula):
    """Yield each round's trials after passing them to `strategy.tell`."""
    for numbers in iter_rounds(settings):
        proposals = zip(numbers, strategy.ask(numbers), strict=True)
        trials = [Trial(number, p, evaluate(p.formula)) for number, p in proposals]
        strategy.tell(trials)
        yield trials


def run_search(method, evaluate=evaluate_formula, **settings):
    rounds = iterate_rounds(*create_strategy(method, **settings), evaluate)
    return [trial for trials in rounds for trial in trials]


def compute_mean_score(trials):
    return np.mean([trial.score for trial in trials])


def simulate_stock(wednesday_gain=0.0, days=900):
    """Return a random walk with an excess intraday return of `wednesday_gain` on Wednesdays."""
    rng, dates = np.random.default_rng(0), pd.bdate_range("2015-01-05", periods=days)
    close = 50 * np.exp(
        np.cumsum(rng.normal(0, 0.005, days) + wednesday_gain * ((dates.day_of_week == 2) - 0.2))
    )
    opens = np.r_[50, close[:-1]]
    high, low = np.maximum(opens, close) * 1.002, np.minimum(opens, close) * 0.997
    prices = {"open": opens, "high": high, "low": low, "close": close}
    volume = rng.integers(10**7, 10**8, days)
    return pd.DataFrame({"date": dates, "symbol": "ACME", **prices, "volume": volume})
