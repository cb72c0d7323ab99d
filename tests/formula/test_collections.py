"""GTJA, AlphaGen and BRAIN against slow references that follow their published definitions."""

import json

import numpy as np
import pytest

from goant.engine.interpreter import Engine
from goant.errors import FormulaError
from goant.formula.dialects.printers import to_dialect
from goant.formula.formula_file import parse_collection, read_collection
from goant.formula.parser import parse
from tests.engine.panels import build_test_panel
from tests.formula.samples import build_daily_panel

ROWS = 160
PANEL = build_daily_panel(ROWS, 7, gap_fraction=0)
ENGINE = Engine(PANEL)
OPEN, HIGH, LOW, CLOSE, VOLUME, RETURNS = (
    PANEL.fields[name].astype(float)
    for name in ("open", "high", "low", "close", "volume", "returns")
)
nan = np.nan


def apply_rolling(statistic, window, *operands):
    """Apply `statistic` to each stock's windows, oldest value first."""
    out = np.full(PANEL.shape, nan)
    for row, column in np.ndindex(out.shape):
        if row >= window:
            out[row, column] = statistic(*(x[row - window + 1 : row + 1, column] for x in operands))
    return out


def delay_values(x):
    return np.vstack([x[:1], x[:-1]])


def compute_sma(x, n, m):
    out = x.copy()
    for row in range(1, len(x)):
        out[row] = (m * x[row] + (n - m) * out[row - 1]) / n
    return out


def fit_line(y, x):
    """Return the slope, the intercept and the newest residual."""
    slope, intercept = np.polyfit(x, y, 1)
    return slope, intercept, y[-1] - slope * x[-1] - intercept


def compute_moment(x, order):
    return ((x - x.mean()) ** order).mean()


def assert_matches(text, dialect, expected):
    """Compare the last rows, where the start of a recursion no longer matters."""
    actual, expected = ENGINE.values(parse(text, dialect))[-40:], expected[-40:]
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5 * np.nanmax(abs(expected)))


IS_UP = delay_values(CLOSE) < CLOSE
GTJA_REFERENCES = {
    "SMA(CLOSE-OPEN,9,2)": lambda: compute_sma(CLOSE - OPEN, 9, 2),
    "SMEAN(SMA(VOL,6,1),3,1)": lambda: compute_sma(compute_sma(VOLUME, 6, 1), 3, 1),
    "SMA(LOW,4,4)": lambda: LOW,
    "WMA(CLOSE,12)": lambda: apply_rolling(
        lambda x: np.average(x, weights=0.9 ** np.arange(12)[::-1]), 12, CLOSE
    ),
    "DECAYLINEAR(LOW,4)": lambda: apply_rolling(lambda x: x @ [1, 2, 3, 4] / 10, 4, LOW),
    "COUNT(CLOSE>DELAY(CLOSE),12)": lambda: apply_rolling(np.sum, 12, IS_UP),
    "SUMIF(VOLUME,20,CLOSE>DELAY(CLOSE,1))": lambda: apply_rolling(
        lambda x, c: x[c].sum(), 20, VOLUME, IS_UP
    ),
    "SUMAC(LOW,5)+PROD(HIGH./LOW,3).*MA(L,4)": lambda: (
        apply_rolling(np.sum, 5, LOW)
        + apply_rolling(np.prod, 3, HIGH / LOW) * apply_rolling(np.mean, 4, LOW)
    ),
    "HIGHDAY(HGIH,20)-LOWDAY(LOW,9)": lambda: (
        apply_rolling(lambda x: 19 - x.argmax(), 20, HIGH)
        - apply_rolling(lambda x: 8 - x.argmin(), 9, LOW)
    ),
    "TSRANK(LOW,8)": lambda: apply_rolling(lambda x: (x <= x[-1]).mean(), 8, LOW),
    "MAX(HIGH,9)-TSMIN(LOW,5)": lambda: (
        apply_rolling(np.max, 9, HIGH) - apply_rolling(np.min, 5, LOW)
    ),
    "MAX(0,CLOSE-OPEN)+MAX(RET,0)": lambda: np.maximum(CLOSE - OPEN, 0) + np.maximum(RETURNS, 0),
    "CORR(HIGH,VOLUME,7)*STD(RET,5)": lambda: (
        apply_rolling(lambda x, y: np.corrcoef(x, y)[0, 1], 7, HIGH, VOLUME)
        * apply_rolling(lambda x: x.std(ddof=1), 5, RETURNS)
    ),
    "COVIANCE(HIGH,VOLUME,5)": lambda: apply_rolling(
        lambda x, y: np.cov(x, y)[0, 1], 5, HIGH, VOLUME
    ),
    "REGBETA(CLOSE,SEQUENCE(6))": lambda: apply_rolling(
        lambda y: fit_line(y, np.arange(6))[0], 6, CLOSE
    ),
    "REGRESI(LOW,SEQUENCE,9)": lambda: apply_rolling(
        lambda y: fit_line(y, np.arange(9))[2], 9, LOW
    ),
    "REGBETA(LOW,VOLUME,8)": lambda: apply_rolling(lambda y, x: fit_line(y, x)[0], 8, LOW, VOLUME),
    "REGRESI(LOW,VOLUME,8)": lambda: apply_rolling(lambda y, x: fit_line(y, x)[2], 8, LOW, VOLUME),
    "REGBETA(FILTER(RET,RET>0),FILTER(CLOSE/OPEN-1,RET>0),40)": lambda: apply_rolling(
        lambda y, x, c: fit_line(y[c], x[c])[0], 40, RETURNS, CLOSE / OPEN - 1, IS_UP
    ),
    "MEAN(FILTER(VOLUME,RET>0),30)": lambda: apply_rolling(
        lambda x, c: x[c].mean(), 30, VOLUME, IS_UP
    ),
    "TR": lambda: np.maximum(HIGH, delay_values(CLOSE)) - np.minimum(LOW, delay_values(CLOSE)),
    "HD*LD": lambda: (HIGH - delay_values(HIGH)) * (delay_values(LOW) - LOW),
    "DTM": lambda: (delay_values(OPEN) < OPEN) * np.maximum(HIGH - OPEN, OPEN - delay_values(OPEN)),
    "DBM": lambda: (delay_values(OPEN) > OPEN) * np.maximum(OPEN - LOW, OPEN - delay_values(OPEN)),
    "(RET>0 & CLOSE>OPEN)OR(HIGH=LOW)?2:1": lambda: 1.0 + (IS_UP & (CLOSE > OPEN)),
}
ALPHAGEN_REFERENCES = {
    "Sub(Constant(1.0),Div($low,$open))": lambda: 1 - LOW / OPEN,
    "Pow(Greater(Ref($low,1d),$open),-2.0)": lambda: np.maximum(delay_values(LOW), OPEN) ** -2,
    "CSRank($volume)": lambda: VOLUME.argsort().argsort() / 7,
    "Rank($close,10d)": lambda: apply_rolling(lambda x: (x >= x[-1]).mean(), 10, CLOSE),
    "Med($close,10)": lambda: apply_rolling(lambda x: np.sort(x)[4], 10, CLOSE),
    "Med($close,5)": lambda: apply_rolling(np.median, 5, CLOSE),
    "Skew($volume,10d)": lambda: apply_rolling(
        lambda x: compute_moment(x, 3) / compute_moment(x, 2) ** 1.5, 10, VOLUME
    ),
    "Kurt($volume,10d)": lambda: apply_rolling(
        lambda x: compute_moment(x, 4) / x.var(ddof=1) ** 2 - 3, 10, VOLUME
    ),
    "WMA($volume,5d)": lambda: apply_rolling(
        lambda x: np.average(x, weights=np.arange(5)), 5, VOLUME
    ),
    "EMA($volume,9d)": lambda: apply_rolling(
        lambda x: np.average(x, weights=0.8 ** np.arange(9, 0, -1)), 9, VOLUME
    ),
}


def compute_held(trigger, value, exit_trigger):
    out = np.full(value.shape, nan)
    for row in range(1, len(out)):
        out[row] = np.where(
            exit_trigger[row], nan, np.where(trigger[row], value[row], out[row - 1])
        )
    return out


BRAIN_REFERENCES = {
    "trade_when(returns > 0, volume, -1)": lambda: compute_held(IS_UP, VOLUME, IS_UP & False),
    "trade_when(returns > 0, volume, returns < -0.04)": lambda: compute_held(
        IS_UP, VOLUME, RETURNS < -0.04
    ),
    "ts_regression(low, volume, 9)": lambda: apply_rolling(
        lambda y, x: fit_line(y, x)[2], 9, LOW, VOLUME
    ),
    "ts_regression(low, volume, 9, rettype=1)": lambda: apply_rolling(
        lambda y, x: fit_line(y, x)[1], 9, LOW, VOLUME
    ),
    "ts_regression(low, volume, d=9, lag=1, rettype=2)": lambda: apply_rolling(
        lambda y, x: fit_line(y, x)[0], 9, LOW, delay_values(VOLUME)
    ),
    "ts_regression(low, volume, 9, 0, 6)": lambda: apply_rolling(
        lambda y, x: np.corrcoef(y, x)[0, 1] ** 2, 9, LOW, VOLUME
    ),
    "group_mean(returns, volume, market)": lambda: np.tile(
        np.average(RETURNS, axis=1, weights=VOLUME)[:, None], 7
    ),
}


@pytest.mark.parametrize("text", GTJA_REFERENCES)
def test_gtja_operator_matches_reference(text):
    assert_matches(text, "gtja", GTJA_REFERENCES[text]())


@pytest.mark.parametrize("text", ALPHAGEN_REFERENCES)
def test_alphagen_operator_matches_reference(text):
    assert_matches(text, "alphagen", ALPHAGEN_REFERENCES[text]())


@pytest.mark.parametrize("text", BRAIN_REFERENCES)
def test_brain_operator_matches_reference(text):
    assert_matches(text, "worldquant", BRAIN_REFERENCES[text]())


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("winsorize(x, std=1)", [2, 4, 5, 6, 3, 8, 10], [2.81, 4, 5, 6, 3, 8, 8.04]),
        ("normalize(x, useStd=true, limit=1)", [3, 5, 6, 2], [-0.55, 0.55, 1, -1]),
        ("group_zscore(x, market)", [100, 0, 50, 60, 25], [1.57, -1.39, 0.09, 0.39, -0.65]),
        ("scale(x, scale=4)", [1, -3], [1, -3]),
        ("max(x, 2, 3) + multiply(x, x, x, filter=false)", [1, 4], [4, 68]),
        ("x > 1 ? x : nan", [1, 4], [nan, 4]),
    ],
)
def test_brain_operator_gives_expected_cross_section(text, values, expected):
    actual = Engine(build_test_panel({"x": [values]})).values(parse(text, "worldquant"))
    np.testing.assert_allclose(actual[0], expected, atol=0.01)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("group_neutralize(rank(close/open), market)", "demean(rank(close / open))"),
        (
            "g = sector; R = -returns; /* a; b */ group_rank(r, g); # c",
            "group_rank(-returns, sector)",
        ),
        ("close = close / open; alpha = rank(close, rate=0);", "rank(close / open)"),
        ('ts_backfill(x, lookback=20, k="1", ignore="NaN")', "ts_backfill(x, 20)"),
        ("min(max(ts_zscore(close,20),-3),3)", "min(max(ts_zscore(close, 20), -3), 3)"),
        ("min(max(rank(x), -3), 3)", "min(max(rank(x), -3), 3)"),
        ("max(min(delta(x, 1), 3), -3)", "max(min(ts_delta(x, 1), 3), -3)"),
        ("max(2, min(x, 10))", "max(2, min(x, 10))"),
        ("min(max(x, 2), 10)", "min(max(x, 2), 10)"),
        ("min(ts_mean(x, 5), 3)", "min(ts_mean(x, 5), 3)"),
        ("a = x; max(a, 3)", "max(x, 3)"),
    ],
)
def test_brain_formula_translates_without_note(text, expected):
    notes = []
    assert (parse(text, "worldquant", notes=notes).text, notes) == (expected, [])


@pytest.mark.parametrize("text", ["min(x, 5)", "min(delay(x, 1), 5)"])
def test_window_reading_of_min_has_note(text):
    notes = []
    assert parse(text, "worldquant", notes=notes).op == "ts_min"
    assert notes == [
        "min(x, 5) is read as the window ts_min(x, 5). To bound x by 5, write min(5, x)."
    ]


@pytest.mark.parametrize(
    ("dialect", "text", "message"),
    [
        ("worldquant", "a = close; b = open; a", "variable 'b' is never used"),
        ("worldquant", "rank(close, speed=1)", r"Unknown argument 'speed'.*rank\(x, rate=2\)"),
        ("worldquant", "ts_rank(close, d=5, days=5)", "given twice"),
        ("worldquant", "ts_rank(close, constant=1, 5)", "positional argument follows"),
        ("worldquant", "ts_rank(close, constant=1)", "required argument is missing"),
        ("worldquant", "add(close, open, filter=true)", "cannot compute add with this filter"),
        ("worldquant", "ts_backfill(x, 5, k=2)", "cannot compute ts_backfill with this k"),
        ("worldquant", 'winsorize(x, std="many")', "cannot compute winsorize with this std"),
        ("worldquant", 'ts_mean(x, d="5)', "quote is never closed"),
        ("worldquant", "winsorize(x, std=close)", "must be a number"),
        ("worldquant", "ts_regression(x, y, 5, rettype=9)", "rettype must be"),
        ("worldquant", "(CLOSE=OPEN?0:1)", "gtja dialect"),
        ("gtja", "CLOSE*SELF", "own previous value"),
        ("gtja", "CLOSE*SEQUENCE(5)", "second argument of REGBETA"),
        ("gtja", "REGBETA(CLOSE,SEQUENCE(5),6)", "second argument of REGBETA"),
        ("gtja", "SMA(CLOSE,2,3)", "0 < m <= n"),
        ("gtja", "SMA(CLOSE,1e300,1)", "window exceeds"),
        ("gtja", "DELAY(CLOSE,-1)", "read the future"),
        ("gtja", "SUMIF(CLOSE,-5,RET>0)", "n from 1"),
        ("alphagen", "Ref($close,-5d)", "read the future"),
        ("alphagen", "Constant($close)", "must be a number"),
    ],
)
def test_parse_names_invalid_construct(dialect, text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text, dialect)


def test_group_named_market_is_not_exported_as_whole_market():
    with pytest.raises(FormulaError, match="means all stocks"):
        to_dialect(parse("group_rank(close, market)"), "worldquant")


def get_texts(collection):
    return {name: formula.text for name, formula in collection.formulas.items()}


def test_invalid_lines_are_reported_and_keep_their_positions():
    collection = parse_collection(["close +", "open", "a: low", "a: high", "Foo(1)", "vwap"])
    assert get_texts(collection) == {"f2": "open", "a": "low", "f6": "vwap"}
    assert [error[:7] for error in collection.errors] == ["Line 1:", "Line 4:", "Line 5:"]


def test_assignments_continue_on_next_line():
    lines = ["m: a = close / open; # note: gap", "b = rank(a);", "-b", "rank(low);", "c = high;"]
    collection = parse_collection([*lines, "n: vwap", "d = low;", "", "open"], "worldquant")
    assert list(get_texts(collection).values()) == [
        *("-rank(close / open)", "rank(low)", "high", "vwap", "low", "open")
    ]


def test_gtja_file_declared_as_worldquant_is_recognised():
    lines = ["CORR(HIGH,VOLUME,7)", "(CLOSE=OPEN?0:1)", "RANK(RET)", "ts_std_dev(close, 5)"]
    collection = parse_collection(lines, "worldquant")
    assert not collection.errors
    assert collection.formulas["f3"].text == "rank(returns)"
    assert collection.notes[0].startswith("3 of 4 formulas are read in the gtja dialect")


@pytest.mark.parametrize(
    ("other_line", "expected"),
    [
        ("Add($low,Constant(1.0))", "decay_linear(close, 4)"),
        ("Mean($low,10d)", "decay_linear(close, 4)"),
        ("Mean($low,10)", "decay_linear(close, 5) / 5"),
        ("Pow($low,2)", "decay_linear(close, 5) / 5"),
    ],
)
def test_one_alphagen_line_decides_for_file_declared_as_qlib(other_line, expected):
    assert parse_collection(["WMA($close,5)", other_line], "qlib").formulas["f1"].text == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_pool_file_is_read_as_alphagen(tmp_path, encoding):
    path = tmp_path / "pool.json"
    pool = {"exprs": ["EMA($close,10)", "Foo($low)"], "weights": [0.1, -0.2]}
    path.write_text(json.dumps(pool, indent=1), encoding)
    collection = read_collection(path, "qlib")
    assert get_texts(collection) == {"f1": "ts_ema(close, 10)"}
    assert "pool.json: Expression 2: Unknown operator" in collection.errors[0]


@pytest.mark.parametrize("content", ["{", '{"exprs": [1]}', '{"a": 1}', '{"exprs": []}'])
def test_invalid_pool_file_is_rejected(tmp_path, content):
    (tmp_path / "pool.json").write_text(content)
    with pytest.raises(FormulaError, match=r"pool\.json"):
        read_collection(tmp_path / "pool.json")
