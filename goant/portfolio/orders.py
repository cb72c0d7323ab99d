"""Turns target weights into orders that respect lots and cash, at a bar's closing prices."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import NO_REFERENCE_COUNTING, compiled, jitable
from goant.evaluation.costs import CostCurve, compute_slippage
from goant.evaluation.execution import BUY, SELL

type Vector = NDArray[np.float64]
type Columns = NDArray[np.int64]
type _Commissions = tuple[float, float]  # the rate, and the minimum amount

# An order is too small if the minimum commission would exceed this fraction of its value.
_MAX_COMMISSION_RATE = 0.002
_MIN_ORDER_WEIGHT, _MAX_MIN_ORDER_WEIGHT = 2e-5, 2e-3
# Roughly the variance of the market, relative to that of one stock against it.
_CASH_ERROR_WEIGHT = 0.25
# Spare cash opens no position below this fraction of both its first lot and the mean weight.
_NEGLIGIBLE_FRACTION = 0.1
_NO_MAX_WEIGHTS = np.empty(0)

_jitable = jitable(error_model="numpy", **NO_REFERENCE_COUNTING)


class Quotes(NamedTuple):
    """What is known about each symbol at a bar's close. Arrays are (symbols,).

    Attributes:
        price: The latest raw close; 0 before the first.
        is_tradable: False for a stock that did not trade on this bar.
    """

    price: Vector
    is_tradable: NDArray[np.bool_]
    minimum_buy: Vector
    lot_size: Vector
    costs: CostCurve
    commission: float
    minimum_commission: float


class Account(NamedTuple):
    """`shares` (symbols,) is negative for a short position, whose proceeds are in `cash`."""

    shares: Vector
    cash: float

    def compute_equity(self, price: Vector) -> float:
        # Unheld columns are left out, so that the rounding does not depend on their number.
        held = np.flatnonzero(self.shares)
        return self.cash + float((self.shares[held] * price[held]).sum())


class Allocation(NamedTuple):
    """Target weights, before rounding to lots.

    Attributes:
        weights: (symbols,).
        is_unchanged: (symbols,), true where no order is needed.
        sequence: The held or targeted columns, in the order of their purchases.
        max_weights: (symbols,), up to which an order may be rounded up. None rounds orders down.
        exceeded_limits: The names of the settings that the holdings made impossible to meet.
        tracking_error: The predicted annual tracking error, if a risk model chose the weights.
    """

    weights: Vector
    is_unchanged: NDArray[np.bool_]
    sequence: Columns
    max_weights: Vector | None = None
    exceeded_limits: tuple[str, ...] = ()
    tracking_error: float | None = None


def size_orders(allocation: Allocation, account: Account, quotes: Quotes) -> Account:
    """Return the account after the orders, if they fill at the quotes with the estimated costs.

    Sales come first, and purchases stop when the cash is spent. With `max_weights`, sales are
    rounded to the nearest lot, and the purchases that were rounded down most get the free cash.
    """
    columns = allocation.sequence[quotes.is_tradable[allocation.sequence]]
    equity = max(account.compute_equity(quotes.price), 0.0)
    table, priorities = np.empty((len(_Orders._fields), len(columns))), np.empty(len(columns))
    max_weights = _NO_MAX_WEIGHTS if allocation.max_weights is None else allocation.max_weights
    _fill_order_table(
        *(table, priorities, columns, allocation.weights, allocation.is_unchanged, max_weights),
        *(account.shares, quotes.price, quotes.minimum_buy, quotes.lot_size),
        *(quotes.costs.linear, quotes.costs.impact, equity, float(quotes.minimum_commission)),
    )
    round_ups = np.argsort(priorities, kind="stable")[: np.count_nonzero(priorities <= 0)]
    reserve = max(1 - allocation.weights[allocation.sequence].sum(), 0) * equity
    commissions = float(quotes.commission), float(quotes.minimum_commission)
    cash = _fill_quantities(table, commissions, round_ups, float(account.cash), reserve)
    shares = account.shares.copy()
    shares[columns] += table[-1]
    return Account(shares, cash)


@_jitable
def round_to_lots(shares: float, minimum_size: float, lot_size: float) -> float:
    """Round an order down to a valid size. A `lot_size` of 0 allows fractions."""
    rounded = np.floor(shares / lot_size + 1e-6) * lot_size if lot_size else shares
    return rounded if rounded >= minimum_size * (1 - 1e-9) else 0.0


@_jitable
def round_price(price: float) -> float:
    """Round to six digits, the precision of a float32 price that was adjusted and unadjusted."""
    scale = 1e5
    while 0 < price * scale < 1e5:
        scale *= 10
    while price * scale >= 1e6 and scale > 1:
        scale /= 10
    return np.rint(price * scale) / scale


@compiled
def round_prices(prices: Vector) -> None:
    """Apply `round_price` in place, and replace NaN with 0."""
    for j in range(len(prices)):
        prices[j] = round_price(prices[j]) if prices[j] > 0 else 0.0


class _Orders(NamedTuple):
    """The rows of an order table. The first five are in shares, like the signed result `quantity`.

    `maximum` is NaN if every order is rounded down.
    """

    held: Vector
    ideal: Vector
    maximum: Vector
    minimum: Vector
    lot_size: Vector
    price: Vector
    buy_cost: Vector
    sell_cost: Vector
    impact: Vector
    quantity: Vector


@_jitable
def _get_orders(t: NDArray[np.float64]) -> _Orders:
    return _Orders(t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9])


@partial(compiled, **NO_REFERENCE_COUNTING)
def _fill_order_table(
    table: NDArray[np.float64],
    priorities: Vector,
    columns: Columns,
    weights: Vector,
    is_unchanged: NDArray[np.bool_],
    max_weights: Vector,
    shares: Vector,
    prices: Vector,
    minimum_buy: Vector,
    lot_sizes: Vector,
    linear_costs: NDArray[np.float64],
    impact: Vector,
    equity: float,
    minimum_commission: float,
) -> None:
    """Write one order for each of `columns`. An empty `max_weights` rounds every order down.

    A priority is minus the fraction of a lot that rounding down drops, or 1 if an order may not be
    rounded up.
    """
    orders, total_weight = _get_orders(table), 0.0
    for j in columns:
        total_weight += abs(weights[j])
    min_value = max(minimum_commission / _MAX_COMMISSION_RATE, _MIN_ORDER_WEIGHT * equity)
    min_value = min(min_value, _MAX_MIN_ORDER_WEIGHT * equity)
    for i, j in enumerate(columns):
        held, price, minimum = shares[j], prices[j], np.float64(minimum_buy[j])
        ideal = held if is_unchanged[j] else weights[j] * equity / price
        orders.maximum[i], priorities[i] = np.nan, 1
        if len(max_weights):
            minimum = max(minimum, min_value / price)
            orders.maximum[i] = max_weights[j] * max(equity, 1e-9) / price
            step = minimum if ideal - held < minimum else lot_sizes[j]
            is_negligible = held == 0 and ideal < _NEGLIGIBLE_FRACTION * step
            is_negligible &= len(columns) * abs(weights[j]) < _NEGLIGIBLE_FRACTION * total_weight
            if ideal > held and step > 0 and not is_negligible:
                priorities[i] = -((ideal - held) / step % 1)
        orders.held[i], orders.ideal[i], orders.minimum[i] = held, ideal, minimum
        orders.lot_size[i], orders.price[i], orders.impact[i] = lot_sizes[j], price, impact[j]
        orders.buy_cost[i], orders.sell_cost[i] = linear_costs[BUY, j], linear_costs[SELL, j]
        orders.quantity[i] = 0


@_jitable
def _estimate_outflow(orders: _Orders, commissions: _Commissions, j: int, quantity: float) -> float:
    """Return the cash that an order of the signed `quantity` takes, with its costs."""
    value, (commission, minimum_commission) = quantity * orders.price[j], commissions
    rate = orders.buy_cost[j] if quantity > 0 else orders.sell_cost[j]
    surcharge = max(minimum_commission - commission * abs(value), 0.0)
    costs = compute_slippage(abs(value), rate, orders.impact[j]) + surcharge
    return value + costs if quantity else 0.0


@_jitable
def _get_next_size(orders: _Orders, j: int, size: float) -> float:
    """Return the smallest valid order above the valid `size`, or `size` if any fraction is."""
    lot_size, minimum = orders.lot_size[j], orders.minimum[j]
    if size > 0:
        return size + lot_size
    return max(np.ceil(minimum / lot_size - 1e-6), 1.0) * lot_size if lot_size else minimum


@partial(compiled, **NO_REFERENCE_COUNTING)
def _fill_quantities(
    table: NDArray[np.float64],
    commissions: _Commissions,
    round_ups: Columns,
    cash: float,
    reserve: float,
) -> float:
    """Fill the orders' `quantity`, and return the cash. Rounding up leaves at least `reserve`."""
    orders = _get_orders(table)
    for j in range(len(orders.held)):
        held, ideal = orders.held[j], orders.ideal[j]
        size = abs(ideal - held)
        # Closing a position may trade an odd lot.
        rounded = round_to_lots(size, orders.minimum[j], orders.lot_size[j]) if ideal else size
        if ideal < held:
            if ideal and not np.isnan(orders.maximum[j]):
                larger = _get_next_size(orders, j, rounded)
                is_over_limit = held - rounded > orders.maximum[j] * (1 + 1e-6)
                if larger - size < size - rounded or is_over_limit:
                    rounded = min(larger, held) if ideal > 0 else larger
            # Proceeds below the minimum commission would overdraw an empty account.
            outflow = _estimate_outflow(orders, commissions, j, -rounded)
            if outflow > max(cash, 0.0):
                continue
            rounded, cash = -rounded, cash - outflow
        orders.quantity[j] = rounded
    for j in range(len(orders.held)):
        size = orders.quantity[j]
        if size > 0:
            outflow = _estimate_outflow(orders, commissions, j, size)
            if outflow > cash:
                size *= (cash - commissions[1]) / outflow * (1 - 1e-9)
                size = round_to_lots(size, orders.minimum[j], orders.lot_size[j])
                size = size if size > 1e-6 * orders.quantity[j] else 0.0
            orders.quantity[j], cash = size, cash - _estimate_outflow(orders, commissions, j, size)
    for j in round_ups:
        size = orders.quantity[j]
        larger = _get_next_size(orders, j, size)
        extra = _estimate_outflow(orders, commissions, j, larger) - _estimate_outflow(
            orders, commissions, j, size
        )
        free_cash, target = cash - reserve, orders.held[j] + larger
        # The position's squared error may grow by a share of the fall in the free cash's.
        overshoot = (target + orders.held[j] + size - 2 * orders.ideal[j]) * orders.price[j]
        is_closer = overshoot <= _CASH_ERROR_WEIGHT * (2 * free_cash - extra)
        if orders.ideal[j] and extra <= free_cash and is_closer and target <= orders.maximum[j]:
            orders.quantity[j], cash = larger, cash - extra
    return cash
