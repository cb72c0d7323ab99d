import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from goant.engine import nodes
from goant.engine.arrays import CACHE_LINE
from goant.engine.interpreter import Engine
from goant.engine.kernels import order
from goant.errors import FormulaError
from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.formula.vocabulary import NONE, PRICE, SHARES, Vocabulary
from tests.engine.panels import build_edge_case_panel, build_test_panel
from tests.engine.reference import compute_reference

PANEL = build_edge_case_panel(150, 21)
GRID_BYTES = PANEL.fields["noise"].nbytes


def sample_formulas(count):
    units = {"price": PRICE, "volume": SHARES, "noise": NONE, "ties": NONE}
    grammar, rng = Grammar(Vocabulary(units, ("sector",))), np.random.default_rng(0)
    return [grammar.sample(rng) for _ in range(count)]


def count_cached_bytes(engine):
    return sum(grid.nbytes + CACHE_LINE for grid in engine.cache._grids.values())


@pytest.fixture
def kernel_calls(monkeypatch):
    calls = []

    def record_calls(name, kernel):
        return lambda *arguments: (calls.append(name), kernel(*arguments))

    kernels = {name: record_calls(name, kernel) for name, kernel in nodes._KERNELS.items()}
    monkeypatch.setattr(nodes, "_KERNELS", kernels)
    return calls


@pytest.mark.parametrize(
    "text",
    [
        "3",
        "-2 * 3 + 1",
        "1 / 0",
        "noise + 1e300",
        "2 - noise",
        "where(1, 2, noise)",
        "ts_sum(2, 5) + rank(1)",
        "ts_corr(noise, 1, 5)",
        "ts_delay(ts_delay(noise, 3), 4)",
        "ts_delay(noise, 150) + 1",
        "rank(ts_delay(noise, 400))",
        "ts_mean(ts_delay(noise, 140), 11)",
        "ts_delta(ts_delay(noise, 5), 2)",
        "ts_corr(ts_delay(noise, 7), volume, 9)",
        "group_demean(ts_delay(noise, 2), sector) + group_rank(ts_delay(ties, 9), sector)",
        "where(ties, ts_delay(noise, 30), volume)",
        "abs(noise) / ts_delay(abs(noise), 2) - ts_delay(abs(noise), 2) * abs(noise)",
    ],
)
def test_values_match_reference_with_constants_and_delays(text):
    formula = parse(text)
    np.testing.assert_allclose(
        Engine(PANEL).values(formula), compute_reference(formula, PANEL), rtol=1e-6
    )


def test_values_match_reference_for_sampled_formulas():
    engine = Engine(PANEL)
    for formula in sample_formulas(60):
        actual, expected = engine.values(formula), compute_reference(formula, PANEL)
        is_close = np.isclose(actual, expected, rtol=1e-4, atol=1e-6, equal_nan=True)
        # A rounding difference can break a tie, which a later rank or sign amplifies.
        assert is_close.mean() > 0.99, formula


def test_values_are_independent_of_cache_and_threads():
    formulas = [node for formula in sample_formulas(40) for node in formula.walk()] * 3
    expected = [Engine(PANEL, cache_bytes=0).values(formula).tobytes() for formula in formulas]
    for cache_bytes in 3 * GRID_BYTES, 1 << 30:
        engine = Engine(PANEL, cache_bytes)

        def compute_bytes(formula, engine=engine):
            with engine.borrow(formula) as values:
                return values.tobytes()

        with ThreadPoolExecutor(4) as executor:
            assert list(executor.map(compute_bytes, formulas)) == expected


def test_peak_memory_is_bounded_by_cache_size_and_working_grids():
    panel, formulas = build_edge_case_panel(400, 100), sample_formulas(150)
    grid_bytes = panel.fields["noise"].nbytes
    for formula in formulas:  # load the kernels
        Engine(PANEL).values(formula)
    engine = Engine(panel, cache_bytes=5 * grid_bytes)
    tracemalloc.start()
    for formula in formulas:
        for _ in range(2):
            engine.values(formula)
            assert count_cached_bytes(engine) <= 5 * grid_bytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count_cached_bytes(engine) > 0
    assert peak < 14 * grid_bytes


def test_subtree_recurring_across_formulas_is_cached(kernel_calls):
    engine = Engine(PANEL)
    for window in 3, 4, 5, 6:
        engine.values(parse(f"ts_mean(rank(noise + ties), {window})"))
    assert kernel_calls.count("rank") == 2


def test_subtree_repeated_in_one_formula_is_computed_once(kernel_calls):
    Engine(PANEL, 0).values(parse("rank(noise) * ts_delay(rank(noise), 1) - abs(rank(noise))"))
    assert kernel_calls.count("rank") == 1


def test_values_are_read_only_and_valid_while_referenced():
    engine = Engine(PANEL, 0)
    for text in "noise", "ts_delay(noise, 1)", "2", "noise + 1":
        assert not engine.values(parse(text)).flags.writeable
    row = engine.values(parse("noise + 1"))[100]
    for formula in sample_formulas(10):
        engine.values(formula)
    np.testing.assert_array_equal(row, PANEL.fields["noise"][100] + 1)


def test_released_grid_is_reused():
    engine = Engine(PANEL, 0)
    assert len({engine.values(parse(f"noise + {k}")).ctypes.data for k in range(5)}) == 1


def test_writable_inputs_add_no_kernel_signature():
    for panel in PANEL, pickle.loads(pickle.dumps(PANEL, protocol=4)):
        Engine(panel).values(parse("ts_median(noise, 5) + ts_median(ts_delay(-noise, 1), 3)"))
    assert len(order.KERNELS["ts_quantile"].variants) == 1


def test_infinite_input_is_read_as_nan():
    engine = Engine(build_test_panel({"x": [[1], [np.inf], [2]]}))
    np.testing.assert_array_equal(engine.values(parse("1 / x"))[:, 0], [1, np.nan, 0.5])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_values_of_empty_panel_have_its_shape(shape):
    engine = Engine(build_test_panel({"x": np.empty(shape)}))
    assert engine.values(parse("zscore(rank(ts_median(ts_std(x + 1, 2), 2)))")).shape == shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rank(volme)", "no field 'volme'. Did you mean 'volume'"),
        ("group_rank(noise, country)", "no group 'country'. Its groups are: sector"),
    ],
)
def test_values_rejects_unknown_field_or_group(text, message):
    with pytest.raises(FormulaError, match=message):
        Engine(PANEL).values(parse(text))
