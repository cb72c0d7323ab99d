"""The top-k portfolio: equal weights, with a rank buffer that reduces turnover."""

import numpy as np
from numpy.typing import NDArray

from goant.portfolio.orders import Columns, Vector

DEFAULT_BUFFER = 2.0
_REBALANCE_TOLERANCE = 0.25


def get_default_top(member_count: float) -> int:
    """Return a tenth of `member_count`, between 1 and 50."""
    return int(min(max(round(member_count / 10), 1), 50))


def select_holdings(
    scores: NDArray[np.floating], held: Columns, top: int, buffer: float
) -> Columns:
    """Return up to `top` columns of `scores` (symbols,), in descending order of score.

    A `held` column stays while it ranks within `top * buffer`, and the best others fill the rest.
    Ties go to a held column, then to the lower index.
    """
    is_held = np.zeros(len(scores), bool)
    is_held[held] = True
    scored = np.flatnonzero(~np.isnan(scores))
    buffer_size = max(int(top * buffer + 1e-9), top)
    if len(scored) > buffer_size:
        scored = scored[scores[scored] >= np.partition(scores[scored], -buffer_size)[-buffer_size]]
    candidates = scored[np.lexsort((~is_held[scored], -scores[scored]))][:buffer_size]
    return candidates[np.sort(np.argsort(~is_held[candidates], kind="stable")[:top])]


def compute_top_weights(
    scores: NDArray[np.floating],
    current: Vector,
    is_tradable: NDArray[np.bool_],
    top: int,
    buffer: float,
) -> Vector:
    """Return the target weights. An untradable holding, or one near its target, keeps its own."""
    held = np.flatnonzero(current)
    selected = select_holdings(np.where(is_tradable, scores, np.nan), held, top, buffer)
    weights = np.where(is_tradable, 0, current)
    target = max(1 - weights[weights > 0].sum(), 0) / max(len(selected), 1)
    is_near = np.abs(current[selected] - target) <= _REBALANCE_TOLERANCE * target
    weights[selected] = np.where(is_near, current[selected], target)
    return weights
