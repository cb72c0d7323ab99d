"""The language of `--label`: a formula that may also call `lead(x, w)`, which reads the future.

A lead is stored as a `ts_delay` with a negative window, which no other parser produces.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

from goant.formula.dialects.dialect import GOANT, BuildError, Function
from goant.formula.dialects.qlib import QLIB
from goant.formula.operators import MAX_WINDOW, Param
from goant.formula.parser import parse_in_dialect
from goant.formula.tokens import normalize_name
from goant.formula.tree import FIELD, Formula, make_call


def _build_lead(operand: Formula, bar_count: int) -> Formula:
    return make_call("ts_delay", operand, params=(-bar_count,))


def _build_qlib_reference(operand: Formula, offset: float) -> Formula:
    if not offset.is_integer() or not 0 < abs(offset) <= MAX_WINDOW:
        raise BuildError(f"Its offset must be a non-zero integer of at most {MAX_WINDOW:,} bars.")
    return _build_lead(operand, -int(offset))


_LEADS = dict.fromkeys(("lead", "ts_lead"), (Function(_build_lead, 1, (Param.WINDOW,)),))
_GOANT_LABEL = replace(
    GOANT,
    functions={**GOANT.functions, **_LEADS},
    unsupported={name: reason for name, reason in GOANT.unsupported.items() if name not in _LEADS},
)
_QLIB_LABEL = replace(
    QLIB, functions={**QLIB.functions, "Ref": (Function(_build_qlib_reference, 1, (Param.POWER,)),)}
)


@lru_cache(maxsize=32)
def parse_label(text: str) -> Formula:
    """Parse a label. Text with `$` is Qlib's, whose `Ref` looks ahead with a negative offset.

    Raises:
        FormulaError: If `text` is invalid.
    """
    return parse_in_dialect(text, _QLIB_LABEL if "$" in text and "`" not in text else _GOANT_LABEL)


def is_lead(node: Formula) -> bool:
    return node.op == "ts_delay" and node.window < 0


def list_target_columns(label: Formula, known_names: Collection[str]) -> list[str]:
    """Return the label's fields that are not `known_names`, and so may hold the future."""
    known = set(map(normalize_name, known_names))
    return [name for name in label.fields if normalize_name(name) not in known]


def compute_look_ahead(
    label: Formula, target_columns: Collection[str] = (), target_span: int = 0
) -> int:
    """Return the number of later bars that a value depends on.

    Each of `target_columns` depends on `target_span` later bars itself.
    """
    if label.op == FIELD:
        return target_span if label.params[0] in target_columns else 0
    look_aheads = [
        compute_look_ahead(a, target_columns, target_span) for a in label.args if a.fields
    ]
    return max(look_aheads, default=0) - (label.window if label.op == "ts_delay" else 0)


def compute_label_horizon(label: Formula, entry_lag: int) -> int:
    """Return the length of the future period that the leads measure, or 0 without one.

    It excludes `entry_lag` if the label reads no bar before the entry.
    """
    look_ahead = compute_look_ahead(label)
    starts_at_entry = -_compute_lookback(label) >= entry_lag
    return max(look_ahead - entry_lag * starts_at_entry, 1) if look_ahead > 0 else 0


def _compute_lookback(node: Formula) -> int:
    """Like `Formula.lookback`, but negative if even the earliest bar that is read lies ahead."""
    if node.op == FIELD:
        return int(node.params[0] == "returns")
    own_bars = node.lookback - max([0, *(arg.lookback for arg in node.args)])
    return own_bars + max((_compute_lookback(arg) for arg in node.args if arg.fields), default=0)
