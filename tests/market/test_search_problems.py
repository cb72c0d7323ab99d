from datetime import date, timedelta

import numpy as np
import pytest

from goant.errors import DataError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.market import memory
from tests.market.bars import add_split, load_test_market, make_bars

BARS = make_bars()


def test_sufficient_data_has_no_search_problem():
    market = load_test_market(BARS)
    assert market.get_search_problems() == []
    assert (market.first_date, market.last_date) == (date(2021, 1, 4), date(2021, 3, 26))


@pytest.mark.parametrize(
    ("bars", "scoring", "message"),
    [
        (make_bars(symbols=1), {}, "Too few symbols"),
        (make_bars(days=5), {}, "Too little history"),
        (BARS, {"horizon": 20}, "Too little history"),
        (BARS.assign(high=BARS.close, low=BARS.close, open=BARS.close), {}, "Too few labels"),
        (make_bars(5).drop(index=range(0, 60, 3)), {"entry_lag": 2}, "Too few labels"),
        (BARS.drop(columns="amount"), {"entry_price": "vwap"}, "no such column"),
    ],
)
def test_search_problem_equals_evaluator_error(bars, scoring, message):
    market = load_test_market(bars)
    with pytest.raises(DataError, match=message) as error:
        Evaluator(market.development(), ScoringSettings(**scoring))
    assert market.get_search_problems(**scoring) == [str(error.value)]


def test_search_problems_include_audit_problems_and_empty_universe():
    bars = add_split(BARS, "S01", 20).drop(columns="adj_factor").assign(in_index=False)
    split, universe = load_test_market(bars, universe="in_index").get_search_problems()
    assert split.startswith("Unadjusted splits")
    assert universe.startswith("No symbol is in the universe")


@pytest.mark.parametrize(("days_after_end", "problem_count"), [(1, 0), (7, 0), (8, 1), (10**6, 1)])
def test_holdout_over_seven_days_after_last_date_is_a_problem(days_after_end, problem_count):
    market = load_test_market(BARS, holdout_from=date(2021, 3, 26) + timedelta(days_after_end))
    problems = market.get_search_problems()
    assert len(problems) == problem_count
    assert all("2021-03-26" in problem for problem in problems)


def test_sparse_panel_exceeding_memory_is_reported_without_building_it(monkeypatch):
    bars = make_bars(1, 4000)
    market = load_test_market(bars.assign(symbol=np.char.mod("S%d", bars.index)))
    monkeypatch.delattr("goant.market.market.build_panel")
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 10**8)
    assert "3,000 bars and 3,000 symbols needs about 0.4 GB" in market.get_search_problems()[-1]


def test_scoring_memory_counts_towards_the_estimate():
    [problem] = load_test_market(BARS).get_search_problems(estimate_scoring_bytes=lambda *_: 10**15)
    assert "GB of memory" in problem
