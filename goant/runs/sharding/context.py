"""Decides whether a search is sharded, and provides the context of one that is."""

from base64 import b64encode
from functools import cached_property

import numpy as np
import pandas as pd

from goant.engine.intraday.reductions import get_reduction_cache
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.footprint import estimate_scoring_bytes
from goant.evaluation.leakage import audit_leaks
from goant.formula.frequency import get_kind
from goant.formula.label import parse_label
from goant.formula.operators import Kind
from goant.market.books import is_book
from goant.market.intraday.chunks import estimate_cell_count
from goant.market.intraday.store import open_store
from goant.market.memory import get_available_bytes, require_memory
from goant.market.panel import Grid, Panel
from goant.market.reading.files import is_qlib, list_data_files
from goant.market.reading.raw_table import CELL_BYTES
from goant.market.reading.source import resolve_source_paths
from goant.market.rows import floor_to_days, mark_run_starts
from goant.runs.jobs.backends import Backend
from goant.runs.jobs.planning import PROCESS_BYTES
from goant.runs.sharding.evaluator import ShardedEvaluator
from goant.runs.sharding.intraday import IntradayShardSet
from goant.runs.sharding.market import PartitionedMarket, load_partitioned_market
from goant.runs.sharding.planning import Window, plan_shards
from goant.runs.sharding.stored_panel import StoredPanel
from goant.search.context import EvaluationContext, verify_data
from goant.search.fingerprint import Fingerprint, hash_closes, select_tokens

# The members of the two windows. One grid of a shard is also in memory twice, while it is sent.
_DRIVER_BYTES_PER_CELL = 2
_FIT_BYTES = 400 << 20
_MAX_FORMULAS_IN_PROGRESS = 32


def select_context(context: EvaluationContext, backend: Backend) -> EvaluationContext:
    """Return the new `context`, or its sharded equivalent if a node or this process needs that."""
    sizes = [node.memory_bytes - PROCESS_BYTES for node in backend.list_nodes()]
    if len(sizes) <= backend.is_embedded:  # There is no other machine, or none has started yet.
        return context
    limit = min(get_available_bytes(), *sizes)
    if context.settings.intraday:
        files = (day.file for day in open_store(context.settings).manifest.days if day.file)
        is_large = len(sizes) > 1 and sum(file.byte_count for file in files) > limit
        return IntradayContext(context, backend) if is_large else context
    return ShardedContext(context, backend) if exceeds_memory(context, limit) else context


def exceeds_memory(context: EvaluationContext, limit_bytes: int | None = None) -> bool:
    """Return whether the data can be sharded, and needs more than `limit_bytes` or free memory."""
    if not _can_shard(context):
        return False
    limit_bytes = get_available_bytes() if limit_bytes is None else limit_bytes
    paths = list_data_files(resolve_source_paths(context.source))
    if CELL_BYTES * sum(map(estimate_cell_count, paths)) > limit_bytes:
        return True
    market, rows = context.market, context.market.rows
    cell_count = len(rows.times) * int(np.count_nonzero(rows.count_by_symbol(market.members)))
    scoring_bytes = estimate_scoring_bytes(cell_count, market.schema.trading)
    return market.schema.estimate_bytes(cell_count) + scoring_bytes > limit_bytes


def _can_shard(context: EvaluationContext) -> bool:
    """Only files of bars can be streamed, and a label must not compare symbols."""
    settings = context.settings
    if isinstance(context.source, pd.DataFrame) or settings.intraday or settings.library_values:
        return False
    nodes = parse_label(settings.label).walk() if settings.label else ()
    if any(node.args and get_kind(node) is Kind.CROSS_SECTION for node in nodes):
        return False
    paths = resolve_source_paths(context.source)
    return not any(is_qlib(path) or is_book(path, settings) for path in {paths[0], paths[-1]})


class _ClusterContext(EvaluationContext):
    """The equivalent of the unused `context`, with data on the nodes of `backend`."""

    is_sharded = True

    def __init__(self, context: EvaluationContext, backend: Backend) -> None:
        vars(self).update(vars(context))
        vars(self).pop("market", None)
        self._backend = backend


class IntradayContext(_ClusterContext):
    """Its daily panels are in memory, and their intraday bars are sharded."""

    def _create_evaluator(
        self, panel: Panel, library: dict[str, Grid], first_row: int = 0, seed: int | None = None
    ) -> Evaluator:
        assert panel.intraday_data is not None
        shards = IntradayShardSet(self._backend, panel.intraday_data)
        get_reduction_cache(panel.intraday_data).compute_remotely = shards.compute_reductions
        return super()._create_evaluator(panel, library, first_row, seed)


class ShardedContext(_ClusterContext):
    """Its panels are on disk, and its evaluators are sharded."""

    def __init__(self, context: EvaluationContext, backend: Backend) -> None:
        super().__init__(context, backend)
        # One more than a node's threads, so that a node ranks while its predecessor trades.
        cpus = max((node.cpus for node in backend.list_nodes()), default=1)
        self.threads = min(cpus + 1, _MAX_FORMULAS_IN_PROGRESS)

    @cached_property
    def market(self) -> PartitionedMarket:
        paths = resolve_source_paths(self.source)
        market = load_partitioned_market(paths, self.settings, self._load_market)
        self._require_capacity(market)
        return market

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(
            data_set=hash_closes(self._development_data[0]),
            last_date=self.market.last_date,
            tokens=b64encode(select_tokens(self.market.tokens)).decode(),
        )

    def list_search_problems(self) -> list[str]:
        """The evaluator checks the sample size, and leaks are sought in one group of symbols."""
        return audit_leaks(self.market, self.settings)[0]

    def get_signature(self) -> bytes:
        """Return no signature. The data is then verified by its content hash alone."""
        return self._signature or b""

    @cached_property
    def _development_data(self) -> tuple[Panel, dict[str, Grid]]:
        panel = self.market.development()
        if self._record is not None:
            verify_data(self._record, None, panel, {})
        return panel, {}

    def _create_evaluator(
        self, panel: Panel, library: dict[str, Grid], first_row: int = 0, seed: int | None = None
    ) -> Evaluator:
        assert isinstance(panel, StoredPanel)
        if isinstance(development := vars(self).get("development"), ShardedEvaluator):
            development.shards.close()  # The nodes may have no room for both.
        return ShardedEvaluator(
            self._backend,
            panel,
            self.settings,
            max_threads=self.threads,
            first_row=first_row,
            shuffle_seed=seed,
        )

    def _require_capacity(self, market: PartitionedMarket) -> None:
        """Raise `DataError` unless the nodes can hold each window, before any panel is built."""
        schema, times, split = market.schema, market.rows.times, market.first_holdout_row
        starts = np.append(np.flatnonzero(mark_run_starts(floor_to_days(times))), len(times))
        grid_count = len(schema.fields) + len(schema.groups) + len(schema.trading) + 1
        nodes = self._backend.list_nodes()
        for day_starts in (starts[starts <= split], starts[starts >= split]):
            if len(day_starts) < 2:
                continue
            symbol_count = market.count_symbols(day_starts[-1])
            window = Window(day_starts, symbol_count, grid_count, schema.trading, self.settings)
            plans = plan_shards(window, nodes, window.initial_warm_up + self.settings.horizon)
            row_count = max(len(plan.rows) for plan in plans) + window.initial_warm_up
            required_bytes = symbol_count * (_DRIVER_BYTES_PER_CELL * len(times) + 8 * row_count)
            require_memory(_FIT_BYTES + required_bytes, "Coordinating the shards")
