"""A market that is cleaned, audited and pivoted one group of symbols at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.evaluation.purging import purge_targets
from goant.evaluation.settings import ScoringSettings
from goant.market.audit import Audit
from goant.market.findings import Finding
from goant.market.gridding import EMPTY_UNIVERSE_MESSAGE, PanelSchema, build_panel
from goant.market.loading import DataSource, Market
from goant.market.panel import Panel
from goant.market.rows import Mask, Rows, Times, remap_codes
from goant.runs.sharding import stored_panel
from goant.runs.sharding.partitions import SpilledRows, SymbolPartitions
from goant.runs.sharding.spill import SpilledArray, SpillFile
from goant.runs.sharding.stored_panel import MEMBERS, GridKey, StoredGrid, StoredPanel
from goant.search.fingerprint import hash_symbols

_FACTOR = GridKey("trading", "adj_factor")
# These concern the whole source, and would be false of a group.
_SKIPPED_FINDINGS = ("exclude",)


class _Group(NamedTuple):
    """`entry_times` has the first time at which each symbol that is ever a member is one."""

    rows: SpilledRows
    members: SpilledArray
    times: Times
    entry_times: Times
    schema: PanelSchema
    findings: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class PartitionedMarket(Market):
    """`rows` and `members` are a sample: the first group, on the calendar of all groups.

    Attributes:
        categories: The values of each column of `schema.groups`, in the order of their codes.
        tokens: The union of the groups' `hash_symbols`.
    """

    groups: Sequence[_Group] = ()
    categories: Mapping[str, pd.Index] = field(default_factory=dict)
    tokens: Mapping[int, NDArray[np.uint64]] = field(default_factory=dict)
    sample_audit: Audit | None = None

    def count_symbols(self, stop: int) -> int:
        """Return the width of the panel of the first `stop` bars."""
        last_time = self.rows.times[stop - 1]
        return sum(int(np.sum(group.entry_times <= last_time)) for group in self.groups)

    @property
    def _audit_result(self) -> tuple[Audit, tuple[Finding, ...]]:
        """Report each kind of finding once, in the words of the first group that has it."""
        by_kind: defaultdict[tuple[Any, ...], list[Finding]] = defaultdict(list)
        for group in self.groups:
            for f in {(f.kind, f.window, f.blocked_window): f for f in group.findings}.values():
                by_kind[f.kind, f.window, f.blocked_window].append(f)
        findings = []
        for first, *others in by_kind.values():
            note = f" The figures are of one of {len(self.groups)} groups of symbols."
            is_general = len(others) + 1 == len(self.groups) and all(f == first for f in others)
            findings.append(
                first.model_copy(update={"message": first.message + note * (not is_general)})
            )
        assert self.sample_audit is not None
        development = tuple(f for f in findings if f.window == "development")
        audit = self.sample_audit.model_copy(update={"findings": development})
        return audit, tuple(f for f in findings if f.window == "holdout")

    def _build_panel(self, stop: int) -> Panel:
        spill, parts, group_symbols = SpillFile(), defaultdict(list), []
        used_codes = {name: np.zeros(len(v) + 1, bool) for name, v in self.categories.items()}
        is_adjusted = False
        for group in self.groups:
            if not np.any(group.entry_times <= self.rows.times[stop - 1]):
                continue
            panel = self._pivot_group(group, stop)
            grids = stored_panel.list_grids(panel)
            is_adjusted |= _FACTOR in grids
            if _FACTOR.name in self.schema.trading and _FACTOR not in grids:
                grids[_FACTOR] = panel.fields["close"] * 0 + 1
            for name, is_used in used_codes.items():
                is_used[panel.groups[name]] = True
            for key, grid in grids.items():
                parts[key].append(spill.write_array(grid))
            group_symbols.append(panel.symbols)
        if not group_symbols:
            raise DataError(EMPTY_UNIVERSE_MESSAGE)
        symbols = pd.Index(sorted(symbol for names in group_symbols for symbol in names))
        columns = [symbols.get_indexer([*names]) for names in group_symbols]
        grids = {key: StoredGrid(arrays, columns) for key, arrays in parts.items()}
        if not is_adjusted:
            grids.pop(_FACTOR, None)
        for name, is_used in used_codes.items():
            # Number the panel's groups from 0, and keep -1 for an unknown one.
            mapping = np.append(np.cumsum(is_used[:-1]) - 1, -1).astype(np.int32)
            key = GridKey("groups", name)
            grids[key] = replace(grids[key], convert=mapping.take)
        attributes = stored_panel.get_attributes(panel)
        attributes |= {"symbols": tuple(symbols), "group_columns": columns}
        grids[MEMBERS] = grids[MEMBERS][:]
        return stored_panel.assemble_panel(attributes, grids, StoredPanel)

    def _pivot_group(self, group: _Group, stop: int) -> Panel:
        """Return the group's panel, with the columns and the group codes of the whole market."""
        rows, schema = _assign_calendar(group.rows.read_rows(), self.rows.times), self.schema
        absent = {*schema.fields, *schema.trading} - rows.columns.keys() - {"returns"}
        columns = {n: np.full(len(rows), 1 if n == _FACTOR.name else np.nan, "f4") for n in absent}
        # As trading columns, the codes are pivoted without being renumbered.
        code_names = {name: f"codes:{name}" for name in schema.groups}
        for name, categories in self.categories.items():
            values = pd.Categorical(rows[name])
            columns[code_names[name]] = values.set_categories(categories).codes.astype(np.float32)
        schema = replace(schema, groups=(), trading=(*schema.trading, *code_names.values()))
        panel = build_panel(rows.assign_columns(**columns), group.members[:], schema, 0, stop)
        trading = dict(panel.trading)
        codes = {
            n: np.nan_to_num(trading.pop(k), nan=-1).astype("i4") for n, k in code_names.items()
        }
        panel = replace(panel, groups=codes, trading=trading)
        assert isinstance(self.settings, ScoringSettings)
        return purge_targets(panel, self.settings)


def load_partitioned_market(
    paths: Sequence[Path],
    settings: ScoringSettings,
    load_market: Callable[[DataSource, ScoringSettings], Market],
) -> PartitionedMarket:
    """Load each group of the symbols in `paths` with `load_market`.

    Raises:
        DataError: If a group is invalid, or the groups disagree about the market or its columns.
    """
    partitions, spill = SymbolPartitions(paths, settings), SpillFile()
    holdout_from = settings.holdout_from or partitions.find_default_split().astype("M8[D]").item()
    group_settings = settings.model_copy(update={"holdout_from": holdout_from})
    groups, values, sample = [], defaultdict(set), None
    tokens: dict[int, NDArray[np.uint64]] = {}
    for source in partitions.iter_sources():
        market = load_market(source, group_settings)
        sample, rows = sample or market, market.rows
        findings = (*market.audit.findings, *market.holdout_findings)
        groups.append(
            _Group(
                SpilledRows(spill, rows),
                spill.write_array(market.members),
                rows.times,
                _find_entry_times(rows, market.members),
                market.schema,
                tuple(f for f in findings if f.kind not in _SKIPPED_FINDINGS),
            )
        )
        tokens |= hash_symbols(rows)
        for name in market.schema.groups:
            values[name].update(pd.Categorical(rows[name]).categories)
    assert sample is not None
    return PartitionedMarket(
        _assign_calendar(sample.rows, reduce(np.union1d, (group.times for group in groups))),
        sample.members,
        sample.holdout_start,
        _merge_schemas([group.schema for group in groups]),
        settings,
        sample.log,
        joined_tables=sample.joined_tables,
        groups=groups,
        categories={name: pd.Index(sorted(items)) for name, items in values.items()},
        tokens=tokens,
        sample_audit=sample.audit,
    )


def _assign_calendar(rows: Rows, times: Times) -> Rows:
    time_codes = remap_codes(rows.time_codes, np.searchsorted(times, rows.times))
    return replace(rows, times=times, time_codes=time_codes)


def _find_entry_times(rows: Rows, members: Mask) -> Times:
    first_indices = np.unique(rows.symbol_codes[members], return_index=True)[1]
    return rows.times[rows.time_codes[members][first_indices]]


def _merge_schemas(schemas: Sequence[PanelSchema]) -> PanelSchema:
    """Return the schema with the most columns, since a group may lack the values of some."""
    widest = max(schemas, key=lambda schema: len(schema.fields))
    trading = dict.fromkeys(name for schema in (widest, *schemas) for name in schema.trading)
    for schema in schemas:
        names = ("market", "intraday", "round_the_clock", "groups")
        differences = [name for name in names if getattr(schema, name) != getattr(widest, name)]
        if differences := differences + sorted({*schema.fields} - {*widest.fields}):
            raise DataError(
                f"The data cannot be sharded, because its symbols differ in {differences[0]}. Set "
                "--market, or give every symbol the same columns and bars."
            )
    return replace(widest, trading=tuple(trading))
