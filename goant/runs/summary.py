"""A run's state and trials as JSON values and tables, read from its journal alone."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from goant.evaluation.result import Metrics
from goant.queen.audit import audit_decisions
from goant.runs.overview import summarize_overview
from goant.search.directory import DATA, RunDirectory
from goant.search.records import DataRecord, TrialRecord
from goant.search.replay import HOLDOUT, PERMUTATION_TEST, get_run_verdict
from goant.storage.spreadsheet import format_csv

_COLUMNS = (
    *("number", "formula", "origin", "edit", "parents"),
    *(field.name for field in fields(Metrics)),
    *("tradable", "failed_gates", "rejected_by"),
)
_HOLDOUT_COLUMNS = (
    *("rank_ic", "decay", "t_stat", "score", "turnover"),
    *("gross_return", "net_return", "p_value", "confirmed"),
)


def flatten_trial(trial: TrialRecord) -> dict[str, Any]:
    """Return a trial as one flat row, with its development metrics."""
    values = trial.model_dump(mode="json")
    row = values["metrics"] | values | {"tradable": trial.tradable}
    return {column: row[column] for column in _COLUMNS}


def build_trial_table(trials: Sequence[TrialRecord]) -> pd.DataFrame:
    return pd.DataFrame([flatten_trial(trial) for trial in trials], columns=list(_COLUMNS))


def format_factors_csv(directory: RunDirectory) -> str:
    """Return the content of `factors.csv`. An opened holdout adds `holdout_*` columns."""
    record = directory.require_fact(DATA)
    table = build_trial_table(directory.factors).drop(columns="rejected_by")
    table["parents"] = [" ".join(map(str, parents)) for parents in table["parents"]]
    table["failed_gates"] = table["failed_gates"].map(" ".join)
    # In parentheses, a negative formula is text to a spreadsheet and still parses.
    table["formula"] = [f"({text})" if text[0] == "-" else text for text in table["formula"]]
    table["window"] = f"{'simulated ' * record.simulated}development {record.development}"
    if holdout := directory.get_fact(HOLDOUT):
        for name in _HOLDOUT_COLUMNS:
            values = {factor.number: getattr(factor, name) for factor in holdout.factors}
            table[f"holdout_{name}"] = table["number"].map(values)
        table["holdout_window"] = f"{'simulated ' * record.simulated}holdout {holdout.window}"
    return format_csv(table)


def summarize_run(directory: RunDirectory, *, include_trials: bool = True) -> dict[str, Any]:
    """Return the JSON values that `goant show --json` prints."""
    state, settings = directory.state, directory.settings
    snapshot, record = directory.snapshot, directory.data
    with directory.open_journal() as journal:
        permutation_test = journal.get_fact(PERMUTATION_TEST)
        summary = {
            "status": state.status.value,
            "error": state.error,
            "verdict": get_run_verdict(directory),
            **summarize_overview(directory),
            "created_at": directory.origin.created_at.isoformat(),
            "method": settings.method,
            "budget": settings.budget,
            "spent": journal.spent,
            "digest": journal.digest,
            "quality_floor": record and record.calibration.quality_floor,
            "yield": snapshot.total_yield,
            "cells": snapshot.cells,
            "coverage": snapshot.coverage,
            "allocation": journal.count_trials_by_origin(),
            "gates": journal.count_trials_by_gate(),
            "queen": audit_decisions(journal.list_decisions()).model_dump(mode="json"),
            "luck": permutation_test and permutation_test.model_dump(),
            "holdout_openings": directory.opening_count,
            "settings": settings.model_dump(mode="json"),
            "data": record and _summarize_data(directory, record),
            "factors": [flatten_trial(journal.get_trial(number)) for number in snapshot.factors],
        }
        if include_trials:
            summary["trials"] = [flatten_trial(trial) for trial in journal.list_trials()]
    return summary


def _summarize_data(directory: RunDirectory, record: DataRecord) -> dict[str, Any]:
    summary = record.model_dump(mode="json", exclude={"calibration"})
    if directory.origin.version == "0.1.0" and not directory.opening_count:
        # That version stored findings about holdout rows among the warnings, as plain text.
        summary["warnings"] = [
            "A warning about the holdout is withheld until it is opened."
            if max(re.findall(r"\d{4}-\d\d-\d\d", warning), default="") >= str(record.holdout_from)
            else warning
            for warning in record.warnings
        ]
    return summary if record.has_holdout else summary | {"holdout_from": None}
