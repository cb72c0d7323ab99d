from random import Random

import numpy as np
import pandas as pd
import pytest

from goant.engine.interpreter import Engine
from goant.engine.intraday import blocks, reductions, slots
from goant.errors import FormulaError
from goant.formula.operators import DAILY_OPERATORS, OPERATORS, Kind, Param
from goant.formula.parser import bind_names, parse
from goant.formula.tree import make_call, make_field
from goant.formula.units import find_unit_error
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.models.walk_forward import truncate_panel
from tests.formula.samples import FIELDS, sample_tree
from tests.intraday.samples import (
    build_bars,
    compute_reference,
    compute_values,
    derive_daily,
    load_joined,
)

PARAMS = {Param.QUANTILE: 0.25, Param.MINUTES: 125, Param.START: 1000, Param.END: 1400}
REDUCERS = [name for name, operator in OPERATORS.items() if operator.kind is Kind.REDUCER]
INTRADAY_OPERATORS = [name for name in OPERATORS if name not in DAILY_OPERATORS]
BARS = build_bars(symbol_count=5, day_count=5, missing_share=0.25)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return load_joined(derive_daily(BARS), BARS, tmp_path_factory.mktemp("bars"))


def apply_operator(name, *operands):
    operator = OPERATORS[name]
    params = tuple(PARAMS[param] for param in operator.params)
    return make_call(name, *operands[: operator.arity], params=params)


def assert_matches_reference(market, text):
    actual = compute_values(market, text)[text]
    expected = compute_reference(text, BARS, actual.index)
    assert expected.notna().any()
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-9, err_msg=text)


@pytest.mark.parametrize("name", INTRADAY_OPERATORS)
def test_operator_matches_pandas_reference(market, name):
    for operands in (("returns", "volume"), ("ts_delay(volume, 3)", "ts_delta(close, 1)")):
        formula = apply_operator(name, *map(parse, operands))
        if name not in REDUCERS:
            formula = make_call("day_weighted_mean", formula, make_field("minute"))
        assert_matches_reference(market, formula.text)


@pytest.mark.parametrize(
    "text",
    [
        "day_sum(1)",
        "day_count(mask(close, 0))",
        "day_count(ts_delay(close, 20))",
        "day_sum(ts_backfill(volume, 3))",
        "day_mean(ts_max(high, 2) - close)",
        "day_mean(close > day_mean(close))",
        "day_sum(top_bars(volume, abs(returns), 0.5) * day_count(close))",
        "day_std(last_minutes(minute, 90))",
        "day_sum(ts_delay(first_minutes(volume, 125), 2))",
        "day_sum(abs(first_minutes(volume, 125)))",
        "day_count(first_minutes(ts_delay(close, 20), 60))",
        "day_cov(first_minutes(volume, 190), ts_delay(close, 1))",
    ],
)
def test_constants_lags_and_nested_reducers_match_reference(market, text):
    assert_matches_reference(market, text)


@pytest.mark.parametrize("bar_count", [1, 2, 3, 7, 12, 13, 16, 33, 48, 56, 57, 100])
def test_day_quantile_sorts_any_number_of_bars(bar_count):
    from goant.engine.kernels.days import REDUCERS as KERNELS

    rng = np.random.default_rng(bar_count)
    values = rng.normal(size=(bar_count, 37)).astype(np.float32)
    values[1:, :20][rng.random((bar_count - 1, 20)) < 0.3] = np.nan
    values.flags.writeable, result = False, np.empty(37, np.float32)
    for quantile in (0.0, 0.2, 0.3, 0.5, 0.8, 0.9, 1.0):
        KERNELS["day_quantile"](result, values, quantile)
        np.testing.assert_allclose(result, np.nanquantile(values, quantile, axis=0), atol=1e-6)


def test_block_copy_follows_any_column_order():
    rng = np.random.default_rng(0)
    for width in range(1, 60):
        source = rng.random((3, 70), np.float32)
        columns = np.sort(rng.choice(70, width, replace=False)).astype(np.int32)
        columns = columns if width % 3 else rng.permutation(columns)
        columns[rng.random(width) < 0.2] = -1
        scales = np.where(columns < 0, np.nan, rng.random((3, width))).astype(np.float32)
        actual, expected = np.zeros((2, 4, 3 * width), np.float32)
        expected[:, width : 2 * width] = [*(source[:, columns] * scales[1]), [np.nan] * width]
        blocks._COPY_DAY_KERNEL(actual, 1, np.pad(source.ravel(), (0, 8)), 3, 70, columns, scales)
        np.testing.assert_array_equal(actual, expected)


def test_cross_section_inside_reducer_compares_members_at_one_time(tmp_path):
    daily = derive_daily(BARS).assign(
        in_index=lambda table: table["symbol"] != "600000.SH",
        industry=lambda table: table["symbol"].isin(["600001.SH", "600002.SH"]).astype(str) + "!",
    )
    market = load_joined(daily, BARS, tmp_path, universe="in_index", fields=["industry:group"])
    texts = "day_mean(rank(volume))", "day_sum(group_demean(volume, industry))"
    bars = BARS.assign(date=BARS["time"].dt.normalize())
    bars = bars.merge(daily[["date", "symbol", "in_index", "industry"]]).query("in_index")
    bars["rank"] = bars.groupby("time")["volume"].rank(pct=True)
    bars["excess"] = bars["volume"] - bars.groupby(["time", "industry"])["volume"].transform("mean")
    expected = bars.groupby(["date", "symbol"]).agg({"rank": "mean", "excess": "sum"})
    np.testing.assert_allclose(compute_values(market, *texts), expected, rtol=1e-5, atol=1e-3)


def sample_reduction(rng):
    """Sample a reducer over any daily operators, lags included, and over masks."""
    names, operators = ("close", "volume", "returns", "minute"), tuple(DAILY_OPERATORS)
    operands = [sample_tree(rng, rng.randrange(3), operators, names) for _ in range(3)]
    if rng.random() < 0.5:
        masks = [name for name in INTRADAY_OPERATORS if name not in REDUCERS]
        operands[0] = apply_operator(rng.choice(masks), operands[0], operands[2])
    return apply_operator(rng.choice(REDUCERS), *operands)


def compute_random_reductions(bars, directory, seed, wrap=lambda formula: formula):
    rng, daily = Random(seed), derive_daily(bars).assign(industry="Banks")
    market = load_joined(daily, bars, directory, fields=["industry:group"])
    return compute_values(market, *{wrap(sample_reduction(rng)).text: None for _ in range(80)})


@pytest.mark.parametrize("seed", range(3))
def test_value_depends_on_no_later_bar(tmp_path, seed):
    bars, cutoff = build_bars(seed=seed), pd.Timestamp("2024-01-05")
    other = build_bars(symbol_count=9, seed=seed + 10, missing_share=0.3)
    other["time"] += pd.Timedelta(minutes=7)
    earlier = bars[bars["time"] < cutoff]

    def smooth_formula(formula):
        return make_call("ts_delta", formula, params=(1,))

    original, changed, truncated = (
        compute_random_reductions(table, tmp_path, seed, smooth_formula).loc[:"2024-01-04"]
        for table in (bars, pd.concat([earlier, other[other["time"] > cutoff]]), earlier)
    )
    assert original.notna().mean().mean() > 0.2
    pd.testing.assert_frame_equal(changed, original, check_exact=True)
    pd.testing.assert_frame_equal(truncated, original, check_exact=True)


def test_reduction_depends_on_no_earlier_day_and_on_no_block_size(tmp_path, monkeypatch):
    bars = build_bars(symbol_count=19)
    whole = compute_random_reductions(bars, tmp_path, 0)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    monkeypatch.setattr(blocks, "FIELD_CACHE_BYTES", 0)
    later = compute_random_reductions(bars[bars["time"] > "2024-01-04"], tmp_path, 0)
    pd.testing.assert_frame_equal(later, whole.loc["2024-01-04":], check_exact=True)


def test_shared_pass_threads_and_eviction_change_no_value(market, monkeypatch):
    rng = Random(1)
    formulas = [f for f in (sample_reduction(rng) for _ in range(60)) if not f.groups]
    engine = Engine(market.build_full_panel())
    expected = [engine.values(formula).copy() for formula in formulas]
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 100)
    monkeypatch.setattr(reductions, "MAX_FILE_BYTES", 0)
    monkeypatch.setattr(slots, "_MAX_MEMORY_BYTES", 500)
    engine = Engine(market.build_full_panel())
    engine.prefetch_reductions(formulas, threads=2)
    np.testing.assert_array_equal([engine.values(formula).copy() for formula in formulas], expected)


def test_engines_on_one_panel_share_one_pass(market, monkeypatch):
    passes, create_pass_plan = [], reductions.create_pass_plan

    def record_pass(nodes):
        passes.append([node.text for node in nodes])
        return create_pass_plan(nodes)

    monkeypatch.setattr(reductions, "create_pass_plan", record_pass)
    panel = market.build_full_panel()
    formulas = [parse("ts_mean(day_std(returns), 2)"), parse("day_std(returns) * day_max(high)")]
    Engine(panel).prefetch_reductions(formulas)
    head = Engine(truncate_panel(panel, 3)).values(formulas[1])
    np.testing.assert_array_equal(head, Engine(panel).values(formulas[1])[:3])
    assert passes == [["day_std(returns)", "day_max(high)"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ts_mean(last_minutes(returns, 30), 5)", "Put it inside a reducer"),
        ("day_mean(day_sum(volume))", "day_sum.volume. is daily"),
        ("day_sum(volume / ts_delay(day_sum(volume), 1))", "outside every reducer"),
        ("day_sum(ts_delay(returns, -1))", "read the future"),
        ("day_sum(between(returns, 1470, 1500))", "HHMM"),
        ("day_sum(between(returns, 1500, 930))", "selects no bar"),
        ("day_sum(first_minutes(returns, 0))", "above 0"),
        ("close * minute", "'minute' is an intraday field"),
        ("day_sum(turnover)", "no intraday field 'turnover'"),
    ],
)
def test_frequency_error_names_its_cause(market, text, message):
    with pytest.raises(FormulaError, match=message):
        bind_names(parse(text), [*market.numeric_columns, "turnover"], (), market.intraday_columns)


def test_reducer_without_intraday_data_names_the_option():
    panel = load_market(derive_daily(BARS), DataSettings()).development()
    with pytest.raises(FormulaError, match="--intraday"):
        Engine(panel).values(parse("rank(day_std(returns))"))


def test_units_pass_through_reducers():
    assert find_unit_error(parse("day_last(close) / vwap + day_skew(volume)"), FIELDS) is None
    assert "a price" in find_unit_error(parse("day_std(top_bars(close, volume, 0.2))"), FIELDS)
    assert "incompatible" in find_unit_error(parse("day_sum(volume) - day_max(high)"), FIELDS)
