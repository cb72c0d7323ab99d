import sys
import threading

import pytest

from goant.formula.tree import make_call, make_field
from goant.runs.preparation import resolve_settings
from goant.search.journal import Journal
from goant.search.loop import run_search
from goant.search.strategy import Strategy
from goant.search.trial import Proposal
from tests.search.trials import create_trial

SETTINGS = resolve_settings({"budget": 35})


class RecordingStrategy(Strategy):
    is_pipelined = True

    def __init__(self):
        self.calls, self.asked = [], threading.Semaphore(0)

    def ask(self, numbers):
        self.calls.append(f"ask {numbers[0]}")
        self.asked.release()
        formulas = (make_call("ts_mean", make_field("returns"), params=(n + 1,)) for n in numbers)
        return [Proposal(formula, "explorer") for formula in formulas]

    def tell(self, trials):
        self.calls.append(f"tell {trials[0].number}")


def evaluate_formulas(formulas):
    return [create_trial(formula.params[0] - 1).evaluation for formula in formulas]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("interrupted_rounds", [0, 2])
def test_pipelined_calls_have_one_order_on_any_threads_and_on_replay(threads, interrupted_rounds):
    journal, strategy, told = Journal(None), RecordingStrategy(), []
    interrupted = run_search(RecordingStrategy(), SETTINGS, evaluate_formulas, journal)
    for _ in range(interrupted_rounds):
        next(interrupted)
    interrupted.close()
    assert journal.spent == journal.evaluated_count == 10 * interrupted_rounds
    arguments = strategy, SETTINGS, evaluate_formulas, journal
    assert list(run_search(*arguments, on_told=told.append, threads=threads)) == [10, 20, 30, 35]
    assert told == [10, 20, 30, 35]
    expected = "ask 1, ask 11, tell 1, ask 21, tell 11, ask 31, tell 21, tell 31"
    assert ", ".join(strategy.calls) == expected


def test_next_round_is_proposed_during_evaluation():
    strategy, interval = RecordingStrategy(), sys.getswitchinterval()

    def evaluate_after_next_ask(formulas):
        assert strategy.asked.acquire(timeout=30)
        assert strategy.asked.acquire(timeout=30)
        return evaluate_formulas(formulas)

    assert next(run_search(strategy, SETTINGS, evaluate_after_next_ask, Journal(None), threads=2))
    assert sys.getswitchinterval() == interval


def test_error_in_background_reaches_caller():
    strategy = RecordingStrategy()
    strategy.tell = lambda trials: 1 / 0
    with pytest.raises(ZeroDivisionError):
        list(run_search(strategy, SETTINGS, evaluate_formulas, Journal(None), threads=2))
