"""The solver's problem in cvxpy, and random instances of it."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy import sparse

from goant.portfolio.solver import UNBOUNDED, Problem


def build_cvxpy_problem(problem):
    """Return the equivalent cvxpy problem, with hard bounds, and its weight variable."""
    stock_count, dense_count = len(problem.alpha), len(problem.exposures)
    weights = cp.Variable(stock_count, bounds=[problem.lower, problem.upper])
    active, trades = weights - problem.benchmark, weights - problem.current
    is_linear = ~np.isin(np.arange(len(problem.floor)), [dense_count, dense_count + 1])
    membership = sparse.csr_array(
        (np.ones(stock_count), (problem.groups, np.arange(stock_count))),
        (is_linear.sum() - dense_count, stock_count),
    )
    # A variable per term keeps the factor structure, so that the covariance is never dense.
    terms = cp.Variable(is_linear.sum())
    constraints = [terms == cp.hstack([problem.exposures @ active, membership @ active])]
    floor, ceiling = problem.floor[is_linear], problem.ceiling[is_linear]
    is_fixed, is_bounded = floor == ceiling, (floor < ceiling) & (ceiling < UNBOUNDED)
    constraints.append(terms[is_fixed] == ceiling[is_fixed])
    if is_bounded.any():
        constraints += [terms[is_bounded] >= floor[is_bounded]]
        constraints += [terms[is_bounded] <= ceiling[is_bounded]]
    for vector, limit in zip((trades, weights), problem.ceiling[~is_linear], strict=True):
        if limit < UNBOUNDED:
            constraints.append(cp.norm1(vector) <= limit)
    deviations = cp.hstack(
        [
            cp.multiply(np.sqrt(problem.specific_variance / problem.max_variance), active),
            cp.multiply(np.sqrt(problem.term_variance[is_linear] / problem.max_variance), terms),
        ]
    )
    constraints.append(cp.norm2(deviations) <= 1)
    sizes = cp.abs(trades)
    costs = (problem.buy_cost + problem.sell_cost) / 2 @ sizes
    costs += (problem.buy_cost - problem.sell_cost) / 2 @ trades
    if problem.impact.any():
        # Scaling the power's argument to about 1 keeps its cones well conditioned.
        costs += problem.impact / stock_count**1.5 @ cp.power(stock_count * sizes, 1.5)
    if (problem.lower < 0).any():
        costs += problem.short_cost @ cp.neg(weights)
    penalty = problem.risk_aversion * problem.max_variance / 2 * cp.sum_squares(deviations)
    scale = 1 / (problem.risk_aversion * problem.max_variance)
    objective = cp.Maximize(scale * (problem.alpha @ weights - costs - penalty))
    return cp.Problem(objective, constraints), weights


def solve_with_cvxpy(problem):
    """Return Clarabel's weights at the tightest tolerance that it reaches; None if infeasible."""
    cvxpy_problem, weights = build_cvxpy_problem(problem)
    for tolerance in (1e-11, 1e-10, 1e-9):
        with suppress(cp.SolverError):
            cvxpy_problem.solve(solver="CLARABEL", tol_gap_abs=tolerance, tol_gap_rel=tolerance)
            return weights.value
    cvxpy_problem.solve(solver="CLARABEL", tol_gap_abs=1e-8, tol_gap_rel=1e-8)
    return weights.value


def sample_problem(seed):
    """Return a problem with random size, costs, frozen stocks, sides and limits."""
    rng = np.random.default_rng(seed)
    stock_count, group_count = rng.choice([2, 5, 30, 120]), rng.choice([1, 3, 12])
    is_long_short, factor_count = rng.random() < 0.3, 3
    benchmark = rng.dirichlet(np.full(stock_count, 2.0)) * (not is_long_short)
    width = rng.choice([1, 3]) / stock_count
    lower, upper = np.maximum(benchmark - width, -1.0 * is_long_short), benchmark + width
    current = rng.uniform(lower, upper) * (rng.random(stock_count) < 0.7)
    current = (
        current - current.mean() if is_long_short else (current + 1e-3) / (current + 1e-3).sum()
    )
    current *= rng.random() < 0.85
    is_frozen = rng.random(stock_count) < 0.03
    lower[is_frozen] = upper[is_frozen] = current[is_frozen]
    styles = rng.normal(size=(factor_count, stock_count))
    loadings = rng.normal(0, 0.002, (factor_count, factor_count))
    volatility = rng.uniform(0.01, 0.04, stock_count)
    limits = [
        0.0 if is_long_short else 1 - benchmark.sum(),
        *[rng.choice([0.0, 0.05, 0.3, UNBOUNDED])] * factor_count,
        *[UNBOUNDED] * factor_count,
        rng.choice([0.3, 1, UNBOUNDED]) + abs(1 - is_long_short - current.sum()),
        rng.choice([0.5, 1.0]) if is_long_short else UNBOUNDED,
        *[rng.choice([0.0, 0.02, UNBOUNDED])] * group_count,
    ]
    ceiling = np.minimum(limits, UNBOUNDED)
    floor = np.append(ceiling[0], -ceiling[1:])
    variances = [*[0] * (1 + factor_count), *[1] * factor_count, 0, 0]
    cost = rng.choice([0, 1e-3, 1e-2]) * rng.uniform(0.5, 1.5, stock_count)
    target = rng.choice([0.005, 0.01, 0.05]) / np.sqrt(stock_count) * 3
    return Problem(
        alpha=0.1 * volatility * rng.normal(size=stock_count),
        benchmark=benchmark,
        current=current,
        lower=lower,
        upper=upper,
        buy_cost=cost,
        sell_cost=2 * cost,
        impact=rng.choice([0, 0.01]) * rng.uniform(0, 1, stock_count),
        short_cost=np.full(stock_count, 5e-4),
        specific_variance=volatility**2,
        exposures=np.vstack([np.ones(stock_count), styles, loadings @ styles]),
        groups=rng.integers(0, group_count, stock_count),
        term_variance=np.append(variances, rng.choice([0, 1e-4], group_count, p=[0.2, 0.8])),
        floor=floor,
        ceiling=ceiling,
        stiffness=np.full(len(floor), 1e10),
        risk_aversion=float(0.005 * np.sqrt(stock_count) / target),
        max_variance=float(target**2),
    )
