from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import FormulaError
from goant.formula.descent import MAX_NESTING
from goant.formula.dialects.registry import DIALECTS
from goant.formula.operators import MAX_LENGTH
from goant.formula.parser import bind_names, parse
from goant.formula.tree import make_call, make_field, make_number
from tests.formula.samples import get_structure, sample_tree

UNUSUAL_NAMES = (
    "close",
    "rank",
    "市盈率",
    "P/E (ttm)",
    "a`b",
    "5d",
    "$x",
    "a.b",
    "1e5",
    "x\uff08y",
)


def get_parse_error(text, dialect="goant"):
    with pytest.raises(FormulaError) as error_info:
        parse(text, dialect)
    return str(error_info.value)


def test_parse_round_trips_random_trees():
    rng = Random(0)
    infix = ("add", "sub", "mul", "div", "lt", "ge", "neg")
    for _ in range(400):
        for tree in sample_tree(rng, 4, names=UNUSUAL_NAMES), sample_tree(rng, 4, infix):
            assert get_structure(parse(tree.text)) == get_structure(tree)


@given(st.text(min_size=1), st.floats(allow_nan=False, allow_infinity=False))
def test_parse_round_trips_any_name_and_number(name, value):
    tree = make_call(
        "group_rank", make_call("sub", make_field(name), make_number(value)), params=(name,)
    )
    assert get_structure(parse(tree.text)) == get_structure(tree)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+b*c", "a + b * c"),
        ("((a-b))-c", "a - b - c"),
        ("a-(b-c)", "a - (b - c)"),
        ("-a*b<+c", "-a * b < c"),
        ("--2.50", "-(-2.5)"),
        ("TS_Mean( close,\n\t20.0 );", "ts_mean(close, 20)"),
        ("ts_mean(close, 5 * 48)", "ts_mean(close, 240)"),
        ("signed_power(x, -1/2) + .5e1", "signed_power(x, -0.5) + 5"),
        (
            "\u2212ts_std\uff08收盘价\uff0c\uff12\uff10\uff09\u00a0\u00d7 2",
            "-ts_std(收盘价, 20) * 2",
        ),
        ("\ufeffa \u2264 `b`\u200b", "a <= b"),
    ],
)
def test_parse_normalises_spelling(text, expected):
    assert parse(text).text == expected


def test_parse_error_has_caret_and_suggestion():
    assert get_parse_error("rank(ts_maen(close, 5))") == (
        "Unknown operator 'ts_maen' (position 6). Did you mean 'ts_mean'?\n"
        "  rank(ts_maen(close, 5))\n"
        "       ^"
    )


def test_caret_accounts_for_wide_characters():
    assert get_parse_error("收盘 + *").splitlines()[-1] == "  " + " " * 7 + "^"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("ts_delay(close, -1)", "read the future"),
        ("ts_delay(close, 1 - 2)", "read the future"),
        ("ts_delay(close, 0)", "from 1 to"),
        ("ts_kurt(close, 3)", "from 4 to"),
        ("ts_mean(close, 10001)", "to 10,000"),
        ("ts_mean(close, 2.5)", "must be an integer; got 2.5"),
        ("ts_mean(close, volume)", "must be a number"),
        ("ts_mean(close, 1 / 0)", "must be a number"),
        ("ts_quantile(close, 5, 80)", "from 0 to 1"),
        ("group_rank(close, 3)", "column name"),
        ("ts_corr(close, 5)", "Write ts_corr(x, y, w)"),
        ("std(close, 5)", "'ts_std'"),
        ("Ref(close, 5)", "qlib dialect"),
        ("$close", "qlib dialect"),
        ("rank(close", "never closed (position 5)"),
        ("rank(close,)", "Expected a field"),
        ("`close", "never closed"),
        ("close)", "position 6"),
        ("close +", "ends where"),
        ("free float", "backticks"),
        ("a < b < c", "does not chain"),
        ("close ^ 2", "signed_power"),
        ("1e999", "too large"),
        ("__import__('os')", "Unknown operator"),
    ],
)
def test_parse_error_states_cause(text, message):
    assert message in get_parse_error(text)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("opening", ["(", "-", "abs(", "a+", "a<b+c*-("])
def test_parse_rejects_deep_nesting_with_short_message(opening, dialect):
    message = get_parse_error(opening * 2000 + "a", dialect)
    assert "nested more than" in message
    assert len(message) < 350


@pytest.mark.parametrize("text", ["9" * 5000, f"ts_mean(close, {'a' * 5000})"], ids=["number", "w"])
def test_parse_error_truncates_long_argument(text):
    assert len(get_parse_error(text)) < 450


def test_parse_accepts_max_nesting():
    tree = make_field("a")
    for _ in range(MAX_NESTING):
        tree = make_call("neg", tree)
    assert parse(tree.text).depth == MAX_NESTING


def test_parse_limits_size_after_operand_duplication():
    assert "limit" in get_parse_error("a" * (MAX_LENGTH + 1))
    assert "too large" in get_parse_error("Eq(" * 40 + "$a" + ", $b)" * 40, "qlib")


def test_unknown_dialect_error_lists_dialects():
    assert "goant, qlib, worldquant" in get_parse_error("close", "excel")


def test_bind_names_uses_column_letter_case():
    bound = bind_names(parse("group_rank(CLOSE / pe, Industry)"), ["close", "PE"], ["industry"])
    assert bound.text == "group_rank(close / PE, industry)"
    assert bind_names(parse("pe"), ["PE", "pe"]).text == "pe"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("close / colse", r"no field 'colse' \(position 9\). Did you mean 'close'"),
        ("rank(rank)", r"position 6\). Its fields are close, PE, pe"),
        ("Pe", "could be 'PE' or 'pe'"),
        ("group_rank(close, sector)", "no group 'sector'.*It has no groups"),
    ],
)
def test_bind_names_rejects_missing_or_ambiguous_column(text, message):
    with pytest.raises(FormulaError, match=message):
        bind_names(parse(text), ["close", "PE", "pe"], [])
