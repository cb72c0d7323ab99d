"""The result of a comparison, and its text tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from goant.comparison.statistics import TESTED_MEASURES, compute_statistics, select_leads
from goant.search.ledger import LedgerUsage
from goant.search.records import DataRecord

type _Columns = dict[str, tuple[str, str]]  # each measure's header and format, in column order
_MAIN_COLUMNS = {
    "factors": ("factors", ".1f"),
    "yield": ("yield", ".1f"),
    "holdout_yield": ("holdout yield", ".1f"),
    "tradable": ("tradable", ".1f"),
    "combined_ic": ("combined IC", ".4f"),
}
_OTHER_COLUMNS = {
    "retention": ("retention", ".2f"),
    "confirmed": ("confirmed", ".1f"),
    "blended_share": ("from blends", ".0%"),
    "mean_correlation": ("mean corr", ".2f"),
    "cells": ("cells", ".0f"),
    "out_of_bounds": ("out of bounds", ".0f"),
    "grid_coverage": ("grid", ".1f"),
    "autoalpha_count": ("IC > 0.05", ".1f"),
    "seconds": ("seconds", ".1f"),
}
_MISSING_VALUE = "-"


class TextTable(NamedTuple):
    """A table of formatted cells, for a terminal or Markdown."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Comparison:
    """The measures of every run in the comparison directory `path`.

    Attributes:
        tables: The arms of each table.
        runs: A row per arm and seed, with a column per measure.
        curves: The `yield` after `spent` evaluations, per arm and seed.
    """

    path: Path
    tables: Mapping[str, Sequence[str]]
    runs: pd.DataFrame
    curves: pd.DataFrame
    data: DataRecord
    usage: LedgerUsage

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """A row per table, measure and arm. `ratio` is the first arm's mean over this arm's."""
        return compute_statistics(self.runs, self.tables, self._measures)

    @property
    def table(self) -> pd.DataFrame:
        """Each arm's means over the seeds."""
        return self.runs.groupby("arm", sort=False)[self._measures].mean()

    @property
    def leads(self) -> pd.DataFrame:
        """Each table's first arm against the best arm of another method, per measure."""
        return select_leads(self.statistics)

    @property
    def caption(self) -> str:
        data, seed_count = self.data, self.runs["seed"].nunique()
        if "holdout_yield" in self.runs:
            holdout = f"holdout from {data.holdout_from}"
        else:
            holdout = "holdout sealed" if data.has_holdout else "no holdout"
        seeds = "1 seed" if seed_count == 1 else f"{seed_count} seeds, with 95% bootstrap intervals"
        return (
            f"{'Simulated data. ' * data.simulated}Development {data.development}, {holdout}, "
            f"q* {data.calibration.quality_floor:.2f}. Means of {seeds}."
        )

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant compare --json` prints."""
        frames = {"runs": self.runs, "statistics": self.statistics, "leads": self.leads}
        return {
            "tables": self.tables,
            **{name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()},
            "quality_floor": self.data.calibration.quality_floor,
            "simulated": self.data.simulated,
            "ledger": self.usage.model_dump(),
        }

    def build_text_tables(self, table: str) -> list[TextTable]:
        """Format the main measures, other measures, tests and axis correlations of `table`."""
        axis_title = "Each axis's rank correlation with the score"
        text_tables = [
            self._build_measure_table(table, table, _MAIN_COLUMNS),
            self._build_measure_table(table, "Other measures", _OTHER_COLUMNS),
            self._build_test_table(table),
            self._build_measure_table(table, axis_title, self._axis_columns),
        ]
        return [item for item in text_tables if item.rows and len(item.headers) > 1]

    def list_headlines(self, table: str) -> list[str]:
        """Return a sentence for each row of `leads` in `table` that has a ratio."""
        return [
            f"{_MAIN_COLUMNS[lead.measure][0]}: {self.tables[table][0]} has {_format_ratio(lead)} "
            f"times that of {lead.arm}, the best of the other methods."
            for lead in self.leads.query("table == @table").dropna(subset="ratio").itertuples()
        ]

    @property
    def _axis_columns(self) -> _Columns:
        measures = [name for name in self.runs if name.startswith("axis_")]
        return {name: (name.removeprefix("axis_"), ".2f") for name in measures}

    @property
    def _measures(self) -> list[str]:
        columns = _MAIN_COLUMNS | _OTHER_COLUMNS | self._axis_columns
        return [name for name in columns if name in self.runs]

    def _build_measure_table(self, table: str, title: str, columns: _Columns) -> TextTable:
        statistics = self.statistics.query("table == @table")
        measures = [measure for measure in columns if (statistics["measure"] == measure).any()]
        cells = {arm: dict.fromkeys(measures, _MISSING_VALUE) for arm in self.tables[table]}
        for row in statistics[statistics["measure"].isin(measures)].itertuples():
            low = row.low if row.measure in TESTED_MEASURES else None
            format_spec = columns[row.measure][1]
            cells[row.arm][row.measure] = _format_estimate(row.mean, low, row.high, format_spec)
        headers = ["arm", *(columns[measure][0] for measure in measures)]
        return TextTable(title, headers, [[arm, *row.values()] for arm, row in cells.items()])

    def _build_test_table(self, table: str) -> TextTable:
        tests = self.statistics.query("table == @table").dropna(subset="finding")
        title = f"{self.tables[table][0]} over each other arm (Mann-Whitney)"
        rows = []
        for test in tests.itertuples():
            values = (f"{test.effect:.2f}", f"{test.p_value:.3f}", f"{test.holm_p_value:.3f}")
            measure = _MAIN_COLUMNS[test.measure][0]
            rows.append([test.arm, measure, _format_ratio(test), *values, test.finding])
        headers = ["arm", "measure", "ratio", "effect", "p", "Holm p", "the arm is"]
        return TextTable(title, headers, rows)


def _format_ratio(row: Any) -> str:
    return _format_estimate(row.ratio, row.ratio_low, row.ratio_high, ".2f")


def _format_estimate(value: float, low: float | None, high: float | None, format_spec: str) -> str:
    texts = [_MISSING_VALUE if pd.isna(x) else format(x, format_spec) for x in (value, low, high)]
    return texts[0] if pd.isna(low) else "{} [{}, {}]".format(*texts)
