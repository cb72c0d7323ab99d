"""A direct float64 implementation of every operator."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import rankdata

from goant.formula.operators import OPERATORS, Kind
from goant.formula.tree import FIELD, NUMBER


def compute_reference(formula, panel):
    """Return float64 values of shape (times, symbols), rounded to float32 after each node."""
    with np.errstate(all="ignore"):
        rounded = np.asarray(_compute_node(formula, panel)).astype(np.float32)
    return np.where(np.isfinite(rounded), rounded, np.nan).astype(np.float64)


def _compute_node(formula, panel):
    if formula.op == FIELD:
        return panel.fields[formula.params[0]]
    if formula.op == NUMBER:
        return np.full(panel.shape, formula.params[0])
    operands = [compute_reference(arg, panel) for arg in formula.args]
    kind = OPERATORS[formula.op].kind
    if kind is Kind.ELEMENT:
        return ELEMENT[formula.op](*operands, *formula.params)
    if kind is Kind.CROSS_SECTION:
        return _compute_cross_section(formula, operands[0], panel)
    if kind is Kind.GAP_SKIPPING:
        return _compute_gap_skipping(formula, operands)
    out = np.full(panel.shape, np.nan)
    span = formula.window + (kind is Kind.LAG)
    if span > len(out):
        return out
    for column in range(panel.shape[1]):
        windows = [sliding_window_view(x[:, column], span) for x in operands]
        if kind is Kind.LAG:
            out[span - 1 :, column] = LAG[formula.op](windows[0][:, -1], windows[0][:, 0])
        else:
            values = WINDOW[formula.op](*windows, *formula.params[1:])
            has_gap = np.isnan(sum(windows)).any(axis=1)
            out[span - 1 :, column] = np.where(has_gap, np.nan, values)
    return out


def _define_comparison(compare):
    return lambda a, b: np.where(np.isnan(a + b), np.nan, compare(a, b))


ELEMENT = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "lt": _define_comparison(np.less),
    "le": _define_comparison(np.less_equal),
    "gt": _define_comparison(np.greater),
    "ge": _define_comparison(np.greater_equal),
    "neg": np.negative,
    "where": lambda c, a, b: np.where(np.isnan(c), np.nan, np.where(c > 0, a, b)),
    "abs": np.abs,
    "sign": np.sign,
    "log": np.log,
    "sqrt": np.sqrt,
    "signed_power": lambda x, p: np.sign(x) * np.abs(x) ** p,
    "power": lambda x, y: np.where(np.isnan(x + y), np.nan, x**y),
    "min": np.minimum,
    "max": np.maximum,
}

LAG = {
    "ts_delay": lambda current, previous: previous,
    "ts_delta": lambda current, previous: current - previous,
    "ts_pct": lambda current, previous: current / previous - 1,
}

# Below, each row of x and y is one window, oldest value first.


def _subtract_mean(x):
    shifted = x - x[:, -1:]  # avoids a large mean's rounding error
    return shifted - shifted.mean(axis=1, keepdims=True)


def _compute_covariance(x, y):
    return (_subtract_mean(x) * _subtract_mean(y)).sum(axis=1) / (x.shape[1] - 1)


def _compute_std(x):
    return np.sqrt(_compute_covariance(x, x))


def _compute_correlation(x, y):
    return _compute_covariance(x, y) / (_compute_std(x) * _compute_std(y))


def _compute_beta(y, x):
    return _compute_covariance(y, x) / _compute_covariance(x, x)


def _make_time_axis(x):
    return np.arange(1.0, x.shape[1] + 1)[None, :]


def _sum_standardized_powers(x, order):
    return ((_subtract_mean(x) / _compute_std(x)[:, None]) ** order).sum(axis=1)


def _compute_skewness(x):
    w = x.shape[1]
    return w / ((w - 1) * (w - 2)) * _sum_standardized_powers(x, 3)


def _compute_kurtosis(x):
    w = x.shape[1]
    raw = w * (w + 1) / (w - 1) * _sum_standardized_powers(x, 4)
    return (raw - 3 * (w - 1) ** 2) / ((w - 2) * (w - 3))


def _compute_ema(x):
    w = x.shape[1]
    return np.average(x, axis=1, weights=(1 - 2 / (w + 1)) ** np.arange(w)[::-1])


def _compute_product(x):
    magnitude = np.exp(np.log(np.abs(x)).sum(axis=1))  # no partial product can overflow
    return np.sign(x).prod(axis=1) * magnitude


WINDOW = {
    "ts_sum": lambda x: x.sum(axis=1),
    "ts_mean": lambda x: x.mean(axis=1),
    "ts_product": _compute_product,
    "ts_min": lambda x: x.min(axis=1),
    "ts_max": lambda x: x.max(axis=1),
    "ts_median": lambda x: np.median(x, axis=1),
    "ts_quantile": lambda x, q: np.quantile(x, q, axis=1),
    "ts_var": lambda x: _compute_covariance(x, x),
    "ts_std": _compute_std,
    "ts_zscore": lambda x: _subtract_mean(x)[:, -1] / _compute_std(x),
    "ts_mad": lambda x: np.abs(_subtract_mean(x)).mean(axis=1),
    "ts_skew": _compute_skewness,
    "ts_kurt": _compute_kurtosis,
    "ts_rank": lambda x: rankdata(x, axis=1)[:, -1] / x.shape[1],
    "ts_argmax": lambda x: x[:, ::-1].argmax(axis=1),
    "ts_argmin": lambda x: x[:, ::-1].argmin(axis=1),
    "ts_idxmax": lambda x: x.argmax(axis=1) + 1,
    "ts_idxmin": lambda x: x.argmin(axis=1) + 1,
    "decay_linear": lambda x: np.average(x, axis=1, weights=_make_time_axis(x)[0]),
    "ts_ema": _compute_ema,
    "ts_slope": lambda x: _compute_beta(x, _make_time_axis(x)),
    "ts_rsquare": lambda x: _compute_correlation(x, _make_time_axis(x)) ** 2,
    "ts_resid": lambda x: (
        _subtract_mean(x)[:, -1]
        - _compute_beta(x, _make_time_axis(x)) * _subtract_mean(_make_time_axis(x))[0, -1]
    ),
    "ts_cov": _compute_covariance,
    "ts_corr": _compute_correlation,
    "ts_beta": _compute_beta,
}

# Here x holds one window's values that are not NaN, and `age` their distances from the newest bar.
GAP_SKIPPING = {
    "ts_backfill": lambda x, age: x[-1],
    "ts_mean_if": lambda x, age: x.mean(),
    "decay_exp": lambda x, age, decay: (x * decay**age).sum() / (decay**age).sum(),
}


def _compute_gap_skipping(formula, operands):
    x, *conditions = operands
    is_used = ~np.isnan(x) & (conditions[0] > 0 if conditions else True)
    out = np.full(x.shape, np.nan)
    for t, column in np.ndindex(x.shape):
        start = max(t - formula.window + 1, 0)
        rows = start + np.flatnonzero(is_used[start : t + 1, column])
        if len(rows):
            out[t, column] = GAP_SKIPPING[formula.op](
                x[rows, column], t - rows, *formula.params[1:]
            )
    return out


CROSS_SECTION = {
    "rank": lambda x: rankdata(x) / len(x),
    "zscore": lambda x: (x - x.mean()) / _compute_std(x[None, :]),
    "demean": lambda x: x - x.mean(),
    "scale": lambda x: x / np.abs(x).sum(),
}


def _compute_cross_section(formula, x, panel):
    groups = panel.groups[formula.params[0]] if formula.params else np.zeros(panel.shape, int)
    is_valid = panel.members & ~np.isnan(x) & (groups >= 0)
    out = np.full(panel.shape, np.nan)
    for t in range(len(x)):
        for code in np.unique(groups[t, is_valid[t]]):
            in_group = is_valid[t] & (groups[t] == code)
            if formula.op in ("cs_mean", "group_mean"):
                out[t, groups[t] == code] = x[t, in_group].mean()
            else:
                out[t, in_group] = CROSS_SECTION[formula.op.removeprefix("group_")](x[t, in_group])
    return out
