"""The style-neutral IC: the rank IC of a score's residual on size, volatility and reversal."""

from goant.engine.interpreter import Engine
from goant.errors import DataError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.exposures import Exposures, get_style_formula
from goant.evaluation.residual import Neutralizer
from goant.evaluation.result import SignalScore
from goant.market.panel import Grid

_STYLES = ("size", "volatility", "reversal")


def evaluate_neutral_ic(evaluator: Evaluator, values: Grid) -> SignalScore | None:
    """Score the residual of (times, symbols) `values`. None if the universe is too small."""
    residual = remove_styles(evaluator.engine, values)
    return None if residual is None else evaluator.evaluate_ic(residual)


def remove_styles(engine: Engine, values: Grid) -> Grid | None:
    """Return that residual. Size is omitted if the data has neither volume nor amount."""
    panel = engine.panel
    has_size = bool(panel.fields.keys() & {"size", "volume", "amount"})
    styles = [get_style_formula(panel, name) for name in _STYLES if has_size or name != "size"]
    try:
        neutralizer = Neutralizer(engine, Exposures([], styles, []))
    except DataError:
        return None
    return neutralizer.compute_residual(values)[0]
