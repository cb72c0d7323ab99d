"""The dialects against values that Qlib and KunQuant computed."""

import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from goant.engine.interpreter import Engine
from goant.formula.library import load_builtin_library
from goant.formula.parser import parse
from goant.formula.tree import make_call, make_number
from tests.engine.panels import build_test_panel

# KunQuant returns a number where a constant window or a zero divisor makes these NaN.
NAN_FILLED = (3, 22, 26, 28, 44, 53, 55, 68, 86, 99)
# The replacements that turn the paper's formula into KunQuant's, where the two differ.
REWRITTEN = {
    1: {" - 0.5": ""},
    10: {"rank(": "("},
    32: {"/ 7": "/ 7 / 7"},
    36: {"/ 200": "/ 200 / 200"},
    38: {"ts_rank(close": "ts_rank(open"},
    47: {"/ 5)": "/ 5 / 5)"},
    72: {"rank(decay": "(0.0001 + rank(decay", ")) /": "))) /", "2.95011))": "2.95011)))"},
}
UNSCALED_TS_RANK = (4, 7, 43, 52, 68, 73, 86, 95)
ROUNDED_WINDOWS = (61, 62, 64, 65, 68, 72, 73, 95, 99)


@pytest.fixture(scope="module")
def golden_directory(real_data):
    return real_data / "golden"


@pytest.fixture(scope="module")
def compute_values(golden_directory):
    wide = pd.read_parquet(golden_directory / "panel.parquet").pivot(index="date", columns="symbol")
    fields = {name: wide[name] for name in ("open", "high", "low", "close", "volume", "vwap")}
    engine = Engine(
        build_test_panel({**fields, "returns": wide["close"] / wide["close"].shift() - 1})
    )
    return lambda formula: engine.values(formula)[-60:].ravel()


def find_mismatches(values, expected, tolerance=1e-4):
    return ~np.isclose(values, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def test_alpha158_matches_qlib(golden_directory, compute_values):
    expected = pd.read_parquet(golden_directory / "qlib_alpha158.parquet")
    qlib_formulas = pd.read_csv(golden_directory / "qlib_alpha158_formulas.csv", index_col="name")
    formulas = load_builtin_library("alpha158").formulas
    assert list(formulas) == list(qlib_formulas.index)
    for name, formula in formulas.items():
        for variant in formula, *(parse(text, "qlib") for text in qlib_formulas.loc[name]):
            assert not find_mismatches(compute_values(variant), expected[name], 1e-5).any(), name


def test_other_qlib_operators_match_qlib(golden_directory, compute_values):
    expected = pd.read_parquet(golden_directory / "qlib_extra_ops.parquet")
    for name, text in pd.read_csv(golden_directory / "qlib_extra_ops_formulas.csv").to_numpy():
        assert not find_mismatches(
            compute_values(parse(text, "qlib")), expected[name], 1e-5
        ).any(), name


def test_alpha101_matches_kunquant_after_known_deviations(golden_directory, compute_values):
    expected = pd.read_parquet(golden_directory / "kunquant_alpha101.parquet")
    stability = pd.read_csv(golden_directory / "kunquant_alpha101_stability.csv")
    strict = stability.loc[stability["strict"], "name"]
    assert len(strict) == 57
    for name in strict:
        index = int(name.removeprefix("alpha"))
        deviates = index in (*REWRITTEN, *UNSCALED_TS_RANK, *ROUNDED_WINDOWS)
        formula = (
            build_kunquant_formula(index)
            if deviates
            else load_builtin_library("alpha101").formulas[name]
        )
        values = compute_values(formula)
        filled_cells = np.isnan(values) & (index in NAN_FILLED)
        assert not filled_cells.all(), name
        assert not find_mismatches(values, expected[name])[~filled_cells].any(), name


def build_kunquant_formula(index):
    published = files("goant.formula.dialects").joinpath("alpha101.txt").read_text()
    text = re.search(rf"alpha{index:03}: (.*)", published)[1]
    for old, new in REWRITTEN.get(index, {}).items():
        text = text.replace(old, new)
    if index in ROUNDED_WINDOWS:
        text = re.sub(r", (\d+\.\d+)\)", lambda window: f", {round(float(window[1]))})", text)
    formula = parse(text, "worldquant")
    return unscale_ts_ranks(formula) if index in UNSCALED_TS_RANK else formula


def unscale_ts_ranks(node):
    if not node.args:
        return node
    node = make_call(node.op, *map(unscale_ts_ranks, node.args), params=node.params)
    return make_call("mul", node, make_number(node.window)) if node.op == "ts_rank" else node
