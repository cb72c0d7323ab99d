"""A dual semismooth Newton solver for portfolio problems with a factor structure.

With active weights a = w - benchmark and trades u = w - current, it solves

    maximise    alpha . w - costs(u) - short_cost . max(-w, 0) - risk_aversion / 2 * variance(a)
    subject to  variance(a) <= max_variance,  lower <= w <= upper,  floor <= x <= ceiling

    costs(u)    = buy_cost . max(u, 0) + sell_cost . max(-u, 0) + impact . |u| ** 1.5
    variance(a) = specific_variance . a ** 2 + term_variance . x ** 2

The terms x are `exposures @ a`, then sum |u|, then sum |w|, then the sum of a in each group.

1. Given a multiplier per term, each stock's weight has a closed form (`_evaluate_dual`).
2. Newton's method finds the multipliers (`_maximize_dual`). Only the stocks that trade enter the
   Hessian, and the groups' block is diagonal, so an iteration is linear in stocks and groups.
3. A secant search raises the risk aversion until the variance is within its limit (`_solve`).

A term's bounds are a quadratic penalty, so conflicting bounds give the least violation.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import NO_REFERENCE_COUNTING, compiled, jitable

type Vector = NDArray[np.float64]

UNBOUNDED = 1e6
_RESIDUAL_TOLERANCE = 1e-10
_RISK_TOLERANCE = 1e-7
_MAX_ITERATIONS = 300
_MAX_SEARCH_STEPS = 60
# The limit on the variance gives way if it needs more than this multiple of `risk_aversion`.
_MAX_RISK_AVERSION_RATIO = 1e5

_FAST_MATH = {"reassoc", "contract"}
_jitable = jitable(error_model="numpy", fastmath=_FAST_MATH, **NO_REFERENCE_COUNTING)


class Problem(NamedTuple):
    """The data of the module docstring. Arrays are contiguous, and (stocks,) unless stated.

    Attributes:
        exposures: (dense terms, stocks).
        groups: Each stock's group from 0.
        term_variance, floor, ceiling, stiffness: (terms,). `UNBOUNDED` stands for infinity.
            `stiffness` is the penalty's curvature, in units of the mean specific variance.
    """

    alpha: Vector
    benchmark: Vector
    current: Vector
    lower: Vector
    upper: Vector
    buy_cost: Vector
    sell_cost: Vector
    impact: Vector
    short_cost: Vector
    specific_variance: Vector
    exposures: Vector
    groups: NDArray[np.int64]
    term_variance: Vector
    floor: Vector
    ceiling: Vector
    stiffness: Vector
    risk_aversion: float
    max_variance: float


class Solution(NamedTuple):
    """The optimal `weights`, with their `terms` and `variance`."""

    weights: Vector
    terms: Vector
    variance: float


class _Workspace(NamedTuple):
    """`sensitivity` is a weight's derivative by its alpha; `curvature`, a term's by its multiplier.

    `residual` is the dual gradient: each term less the value that its multiplier implies.
    """

    weights: Vector
    sensitivity: Vector
    active: Vector
    terms: Vector
    multipliers: Vector
    origin: Vector
    residual: Vector
    curvature: Vector
    direction: Vector
    gradient: Vector
    hessian: Vector


def solve_problem(problem: Problem) -> Solution:
    """Return the optimum. It depends only on `problem`: there is no warm start."""
    scale = 1 / problem.specific_variance.mean()
    scaled = problem._replace(
        specific_variance=problem.specific_variance * scale,
        term_variance=problem.term_variance * scale,
        risk_aversion=problem.risk_aversion / scale,
        max_variance=problem.max_variance * scale,
    )
    term_count, dense_count = len(problem.floor), len(problem.exposures) + 2
    vectors = *np.zeros((3, len(problem.alpha))), *np.zeros((7, term_count))
    work = _Workspace._make([*vectors, np.zeros((term_count, dense_count))])
    variance = _solve(scaled, work)
    if not np.isfinite(variance):
        raise FloatingPointError(f"The portfolio solver diverged: variance={variance}.")
    return Solution(work.weights, work.terms, variance / scale)


@_jitable
def _find_trade(
    slope: float, buy_cost: float, sell_cost: float, impact: float, variance: float
) -> tuple[float, float]:
    """Minimise slope * u + variance / 2 * u ** 2 + costs(u). Return u and -du / d(slope)."""
    gain = max(-slope - buy_cost, slope - sell_cost)
    if gain <= 0:
        return 0.0, 0.0
    root = 2 * gain / (1.5 * impact + np.sqrt(2.25 * impact * impact + 4 * variance * gain))
    trade = root * root if -slope > buy_cost else -root * root
    return trade, root / (variance * root + 0.75 * impact)


@_jitable
def _evaluate_dual(problem: Problem, work: _Workspace, tolerance: float) -> float:
    """Update `work` for its multipliers, and return the derivative along its direction.

    `tolerance` is the risk tolerance, the reciprocal of the risk aversion.
    """
    exposures, multipliers, active = problem.exposures, work.multipliers, work.active
    factor_count, stock_count = exposures.shape
    turnover, gross, first_group = factor_count, factor_count + 1, factor_count + 2
    for j in range(stock_count):
        active[j] = multipliers[first_group + problem.groups[j]] - tolerance * problem.alpha[j]
    for k in range(factor_count):
        multiplier = multipliers[k]
        if multiplier != 0:
            for j in range(stock_count):
                active[j] += multiplier * exposures[k, j]
    for k in range(len(multipliers)):
        work.terms[k] = 0
    for j in range(stock_count):
        current, variance = problem.current[j], problem.specific_variance[j]
        slope = active[j] + variance * (current - problem.benchmark[j])
        buy_cost = tolerance * problem.buy_cost[j] + multipliers[turnover]
        sell_cost = tolerance * problem.sell_cost[j] + multipliers[turnover]
        costs = buy_cost, sell_cost, tolerance * problem.impact[j], variance
        trade, sensitivity = _find_trade(slope + multipliers[gross], *costs)
        if current + trade < 0 and problem.lower[j] < 0:
            short_cost = tolerance * problem.short_cost[j] + multipliers[gross]
            trade, sensitivity = _find_trade(slope - short_cost, *costs)
            if current + trade > 0:
                trade, sensitivity = -current, 0.0
        weight = min(max(current + trade, problem.lower[j]), problem.upper[j])
        work.weights[j], active[j] = weight, weight - problem.benchmark[j]
        work.sensitivity[j] = sensitivity if problem.lower[j] < weight < problem.upper[j] else 0.0
        work.terms[turnover] += abs(weight - current)
        work.terms[gross] += abs(weight)
        work.terms[first_group + problem.groups[j]] += active[j]
    for k in range(factor_count):
        total = 0.0
        for j in range(stock_count):
            total += exposures[k, j] * active[j]
        work.terms[k] = total

    derivative = 0.0
    for k in range(len(multipliers)):
        variance, multiplier, term = problem.term_variance[k], multipliers[k], work.terms[k]
        unbounded = multiplier / variance if variance or multiplier else term
        bound = min(max(unbounded, problem.floor[k]), problem.ceiling[k])
        if bound == unbounded and problem.floor[k] < problem.ceiling[k]:
            # Without variance this is an inactive bound, whose multiplier stays at 0.
            work.residual[k] = term - bound
            work.curvature[k] = 1 / variance if variance else np.inf
        else:
            work.curvature[k] = 1 / (variance + problem.stiffness[k])
            work.residual[k] = term - bound - (multiplier - variance * bound) * work.curvature[k]
        derivative += work.residual[k] * work.direction[k]
    return derivative


@_jitable
def _compute_direction(problem: Problem, work: _Workspace, damping: float) -> None:
    """Solve the Newton system, eliminating the groups' diagonal block first."""
    hessian, direction, gradient = work.hessian, work.direction, work.gradient
    term_count, size = hessian.shape
    pivots = work.curvature
    for k in range(term_count):
        direction[k], pivots[k] = work.residual[k], pivots[k] + damping
        for column in range(size):
            hessian[k, column] = 0
    for j in range(len(work.weights)):
        sensitivity = work.sensitivity[j]
        if sensitivity > 0:
            for k in range(size - 2):
                gradient[k] = problem.exposures[k, j]
            gradient[size - 2] = 1.0 if work.weights[j] > problem.current[j] else -1.0
            gradient[size - 1] = 1.0 if work.weights[j] > 0 else -1.0
            group = size + problem.groups[j]
            pivots[group] += sensitivity
            for k in range(size):
                scaled = sensitivity * gradient[k]
                hessian[group, k] += scaled
                if pivots[k] < np.inf:
                    for column in range(k + 1):
                        hessian[k, column] += scaled * gradient[column]
    # Gaussian elimination from the last row up. An infinite pivot removes its row.
    for k in range(term_count - 1, -1, -1):
        if k < size:
            pivots[k] += max(hessian[k, k], 0.0)
        for row in range(min(k, size)):
            ratio = hessian[k, row] / pivots[k]
            if ratio != 0:
                direction[row] -= ratio * direction[k]
                for column in range(row + 1):
                    hessian[row, column] -= ratio * hessian[k, column]
    for k in range(term_count):
        for column in range(min(k, size)):
            direction[k] -= hessian[k, column] * direction[column]
        direction[k] /= pivots[k]


@_jitable
def _maximize_dual(problem: Problem, work: _Workspace, tolerance: float, accuracy: float) -> None:
    """Run Newton's method from the current multipliers, with a line search on the derivative."""
    multipliers, origin, direction = work.multipliers, work.origin, work.direction
    _evaluate_dual(problem, work, tolerance)
    damping = 1.0
    for _ in range(_MAX_ITERATIONS):
        error = 0.0
        for k in range(len(multipliers)):
            error = max(error, abs(work.residual[k]))
        if error < accuracy:
            return
        _compute_direction(problem, work, damping * min(error, 0.01) * 10)
        # A step ends where the multiplier of a term without variance would change sign.
        derivative, high, blocking_term = 0.0, 1.0, -1
        for k in range(len(multipliers)):
            origin[k] = multipliers[k]
            if problem.term_variance[k] == 0 and problem.floor[k] < problem.ceiling[k]:
                if origin[k] == 0 and direction[k] * work.residual[k] < 0:
                    direction[k] = 0
                elif origin[k] * (origin[k] + high * direction[k]) < 0:
                    high, blocking_term = -origin[k] / direction[k], k
            derivative += work.residual[k] * direction[k]
        if not derivative > 0:
            return
        step, low, low_slope, high_slope = high, 0.0, 1.0, 0.0
        for attempt in range(_MAX_SEARCH_STEPS):
            for k in range(len(multipliers)):
                multipliers[k] = origin[k] + step * direction[k]
            if attempt == 0 and blocking_term >= 0:
                multipliers[blocking_term] = 0
            slope = _evaluate_dual(problem, work, tolerance) / derivative
            if slope > -1e-3 and (attempt == 0 or slope < 0.5):
                break
            if slope > 0:
                low, low_slope = step, slope
            else:
                high, high_slope = step, slope
            fraction = (low_slope - 0.05) / (low_slope - high_slope)
            step = low + (high - low) * (0.5 if attempt % 3 == 2 else fraction)
        damping = min(damping * (4 if step < 0.3 else 0.1 if slope > 0.3 else 1), 1e3)


@partial(compiled, fastmath=_FAST_MATH, **NO_REFERENCE_COUNTING)
def _solve(problem: Problem, work: _Workspace) -> float:
    """Search the logarithm of the risk tolerance for the limit's root. Return the variance."""
    high = -np.log(problem.risk_aversion)
    low = high - np.log(_MAX_RISK_AVERSION_RATIO)
    point, previous_point, previous_gap = high - 3, 0.0, 0.0
    has_low = has_high = False
    # An inner solve needs only enough accuracy to give the sign of the gap.
    unit = 0.01 * np.sqrt(min(problem.max_variance / len(work.active), 1e-4))
    accuracy = 0.1 * unit
    for _ in range(_MAX_SEARCH_STEPS):
        _maximize_dual(problem, work, np.exp(point), accuracy)
        variance = 0.0
        for j in range(len(work.active)):
            variance += problem.specific_variance[j] * work.active[j] ** 2
        for k in range(len(work.terms)):
            variance += problem.term_variance[k] * work.terms[k] ** 2
        gap = np.log(max(variance / problem.max_variance, 1e-30)) / 2
        is_at_bound = point == (low if gap > 0 else high)
        is_final = abs(gap) < _RISK_TOLERANCE or is_at_bound or high - low < _RISK_TOLERANCE
        required_accuracy = max(0.0 if is_final else unit * abs(gap), _RESIDUAL_TOLERANCE)
        if accuracy > required_accuracy:
            accuracy = max(0.1 * required_accuracy, _RESIDUAL_TOLERANCE)
            continue
        if is_final:
            break
        accuracy = min(max(0.1 * unit * gap * gap, _RESIDUAL_TOLERANCE), accuracy)
        slope = (gap - previous_gap) / (point - previous_point) if has_low or has_high else 0.3
        if gap > 0:
            high, has_high = point, True
        else:
            low, has_low = point, True
        previous_point, previous_gap = point, gap
        point = min(max(point - min(max(gap / max(slope, 1e-9), -2), 2), low), high)
        if (point == low and has_low) or (point == high and has_high):
            point = (low + high) / 2
    return variance
