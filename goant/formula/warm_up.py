"""The first bars on which a formula is expected to have no value."""

from goant.formula.frequency import get_kind
from goant.formula.memo import memoize_by_text
from goant.formula.operators import Kind
from goant.formula.tree import Formula


@memoize_by_text
def count_warm_up_bars(formula: Formula) -> int:
    """Return `formula.lookback`, less the windows that skip gaps and so need no warm-up."""
    if not formula.lookback:
        return 0
    own_bars = formula.lookback - max(arg.lookback for arg in formula.args)
    operand_bars = max(map(count_warm_up_bars, formula.args))
    return operand_bars + (0 if get_kind(formula) is Kind.GAP_SKIPPING else own_bars)
