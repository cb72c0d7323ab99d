import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.engine.ranking import rank_rows


def compute_ranks(values, members=None, groups=None):
    values = np.asarray(values, np.float32)
    members = np.ones(values.shape, bool) if members is None else members
    out = np.full_like(values, 7)
    rank_rows(values, members, out, groups)
    return out


def sample_edge_cases(rng, shape):
    values = rng.standard_normal(shape) * 10.0 ** rng.integers(-42, 37, (shape[0], 1))
    values[::3] = rng.integers(-2, 3, values[::3].shape)
    values[1::4] = 1 + rng.integers(0, 50, values[1::4].shape) * 2.0**-23
    values[rng.random(shape) < 0.1] = np.nan
    return values.astype(np.float32), rng.random(shape) < rng.random((shape[0], 1)) * 1.5


def test_rank_rows_handles_ties_nan_infinity_and_non_members():
    row = [[3, -0.0, np.nan, 0.0, -5, np.inf, 9]]
    members = np.array([[True] * 6 + [False]])
    np.testing.assert_array_equal(
        compute_ranks(row, members), [[1, 0.625, np.nan, 0.625, 0.25] + [np.nan] * 2]
    )


@pytest.mark.parametrize(
    "symbol_count", [*range(1, 36), 63, 64, 65, 129, 300, 513, 1100, 4097, 9000]
)
def test_rank_rows_matches_pandas_for_each_width(symbol_count):
    values, members = sample_edge_cases(np.random.default_rng(symbol_count), (19, symbol_count))
    expected = pd.DataFrame(np.where(members, values, np.nan)).rank(axis=1, pct=True)
    np.testing.assert_array_equal(compute_ranks(values, members), expected.to_numpy(np.float32))


@given(st.integers(0, 10_000), st.integers(1, 20), st.integers(1, 90), st.integers(0, 9))
def test_rank_rows_matches_pandas_within_groups(seed, row_count, symbol_count, group_count):
    rng = np.random.default_rng(seed)
    values, members = sample_edge_cases(rng, (row_count, symbol_count))
    groups = rng.integers(-1, group_count, values.shape).astype(np.int32)
    cells = pd.Series(np.where(members & (groups >= 0), values, np.nan).ravel())
    expected = cells.groupby([np.arange(row_count).repeat(symbol_count), groups.ravel()]).rank(
        pct=True
    )
    np.testing.assert_array_equal(
        compute_ranks(values, members, groups).ravel(), expected.astype("f4")
    )


@pytest.mark.parametrize("symbol_count", [40, 700, 70_000])
def test_rank_rows_separates_values_that_share_their_leading_bits(symbol_count):
    """Tight clusters exceed the insertion sort's limit; 70,000 symbols need three radix passes."""
    rng = np.random.default_rng(symbol_count)
    shape = (300 if symbol_count < 1000 else 2), symbol_count
    centres = rng.choice(np.float32([-3e38, -1, -1e-40, 1, 7e20]), shape)
    values = (centres.view(np.int32) + rng.integers(0, 200, shape, np.int32)).view(np.float32)
    values[30:200] = rng.standard_normal(values[30:200].shape)
    values[rng.random(shape) < 0.05] = np.nan
    expected = pd.DataFrame(values).rank(axis=1, pct=True)
    np.testing.assert_array_equal(compute_ranks(values), expected.to_numpy(np.float32))


def test_rank_rows_supports_column_major_output():
    values, members = sample_edge_cases(np.random.default_rng(0), (21, 40))
    out = np.empty_like(values, order="F")
    rank_rows(values, members, out)
    np.testing.assert_array_equal(out, compute_ranks(values, members))


def test_rank_rows_supports_in_place_output():
    values, members = sample_edge_cases(np.random.default_rng(0), (21, 40))
    expected = compute_ranks(values, members)
    rank_rows(values, members, values)
    np.testing.assert_array_equal(values, expected)
