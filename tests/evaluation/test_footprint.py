import threading
import tracemalloc
from random import Random

import pytest

from goant.api import mine
from goant.errors import DataError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.footprint import compute_max_threads
from goant.evaluation.settings import ScoringSettings
from goant.formula.grammar import Grammar
from goant.market import memory
from tests.evaluation.panels import build_irregular_panel


def sample_formulas(panel, count):
    grammar, rng = Grammar(panel.vocabulary), Random(0)
    return [grammar.sample(rng, 5) for _ in range(count)]


def set_available_memory(monkeypatch, byte_count):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: byte_count)


def test_memory_estimate_is_between_peak_and_twice_peak(monkeypatch):
    panel = build_irregular_panel(200, 10_000)
    formulas = sample_formulas(panel, 6)
    Evaluator(build_irregular_panel(), ScoringSettings()).evaluate_many(formulas)  # compiles
    tracemalloc.start()
    try:
        Evaluator(panel, ScoringSettings(), cache_bytes=0).evaluate_many(formulas)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    set_available_memory(monkeypatch, 2 * peak)
    assert compute_max_threads(panel, 0) >= 1
    set_available_memory(monkeypatch, peak)
    with pytest.raises(DataError, match=r"200 bars of 10,000 symbols needs about 0\.1 GB"):
        compute_max_threads(panel, 0)


def test_evaluate_many_starts_no_threads_when_memory_is_low(monkeypatch):
    panel = build_irregular_panel()
    formulas = sample_formulas(panel, 20)
    expected = Evaluator(panel, ScoringSettings()).evaluate_many(formulas, threads=8)
    set_available_memory(monkeypatch, 80 * panel.members.size)
    evaluator = Evaluator(panel, ScoringSettings(), cache_bytes=0)
    monkeypatch.delattr(threading.Thread, "start")
    actual = evaluator.evaluate_many(formulas, threads=8)
    assert [e.metrics for e in actual] == [e.metrics for e in expected]


def test_mine_creates_no_run_when_memory_is_insufficient(market_file, tmp_path, monkeypatch):
    set_available_memory(monkeypatch, 20_000_000)
    with pytest.raises(DataError, match=r"360 bars and 60 symbols needs about"):
        mine(market_file, tmp_path / "run")
    assert not (tmp_path / "run").exists()
