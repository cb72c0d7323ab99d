from contextlib import suppress

import numpy as np
import pytest
from cvxpy import SolverError
from hypothesis import given
from hypothesis import strategies as st

from goant.portfolio.solver import solve_problem
from tests.portfolio.reference import sample_problem, solve_with_cvxpy


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(seed=st.integers(0, 10_000))
def test_weights_match_clarabel(seed):
    problem = sample_problem(seed)
    solution = solve_problem(problem)
    violation = np.maximum(solution.terms - problem.ceiling, problem.floor - solution.terms).max()
    if violation > 1e-6 or solution.variance > problem.max_variance * (1 + 1e-5):
        # Clarabel either proves such a problem infeasible or fails on it.
        with suppress(SolverError):
            assert solve_with_cvxpy(problem) is None
    else:
        assert solution.weights == pytest.approx(solve_with_cvxpy(problem), abs=2e-5)


@given(seed=st.integers(0, 10_000))
def test_weights_stay_within_their_bounds_when_limits_conflict(seed):
    problem = sample_problem(seed)
    solution = solve_problem(problem._replace(max_variance=problem.max_variance / 1e4))
    assert ((problem.lower <= solution.weights) & (solution.weights <= problem.upper)).all()
    assert np.isfinite(solution.variance)
