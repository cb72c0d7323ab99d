"""Decides how many workers each node gets. The plan changes no result."""

from collections import Counter
from collections.abc import Sequence

from goant.evaluation.calibration import REFERENCE_FORMULA_COUNT
from goant.evaluation.footprint import estimate_scoring_bytes
from goant.models.combination import MAX_FORMULAS
from goant.runs.jobs.backends import Node
from goant.search.context import EvaluationContext
from goant.search.settings import LOCAL_QUEEN, RunSettings

MAX_WORKER_COUNT = 512
# Shorter work finishes in the calling process before workers would repay their start.
MIN_PARALLEL_SECONDS = 8.0
_FORMULA_SECONDS, _CELL_SECONDS = 2e-3, 1e-8
PROCESS_BYTES = 350 << 20
_LANGUAGE_MODEL_BYTES = 2 << 30
# The table as it was read, its clean copy, and the temporaries of cleaning.
_TABLE_BYTES_PER_VALUE = 3 * 4
_MODEL_BYTES_PER_FORMULA = 750_000


def is_worth_spreading(context: EvaluationContext, searches: Sequence[RunSettings]) -> bool:
    formula_count = sum(settings.budget + REFERENCE_FORMULA_COUNT for settings in searches)
    seconds = formula_count * (_FORMULA_SECONDS + _CELL_SECONDS * context.panel.members.size)
    return len(searches) > 1 and not context.is_sharded and seconds >= MIN_PARALLEL_SECONDS


def estimate_worker_bytes(context: EvaluationContext, searches: Sequence[RunSettings]) -> int:
    """Return the peak memory of a worker that runs one of `searches` at a time, on all dates."""
    market, symbol_count = context.market, context.panel.shape[1]
    rows, schema = market.rows, market.schema
    cell_count = len(rows.times) * symbol_count
    formula_count = min(max(settings.budget for settings in searches), MAX_FORMULAS["model"])
    return (
        PROCESS_BYTES
        + _TABLE_BYTES_PER_VALUE * len(rows) * (len(rows.columns) + 2)
        + schema.estimate_bytes(cell_count)
        + estimate_scoring_bytes(cell_count, schema.trading)
        + (market.intraday_join.estimate_bytes(symbol_count) if market.intraday_join else 0)
        + formula_count * min(_MODEL_BYTES_PER_FORMULA, 3 * cell_count)
        + _LANGUAGE_MODEL_BYTES * any(settings.queen == LOCAL_QUEEN for settings in searches)
    )


def plan_workers(nodes: Sequence[Node], job_count: int, worker_bytes: int) -> Counter[Node]:
    """Return each node's worker count: at most one per CPU, and as many as its memory holds."""
    counts: Counter[Node] = Counter()
    for _ in range(min(job_count, MAX_WORKER_COUNT)):
        candidates = [n for n in nodes if counts[n] < min(n.cpus, n.memory_bytes // worker_bytes)]
        if candidates:
            counts[max(candidates, key=lambda node: node.cpus / (counts[node] + 1))] += 1
    return counts
