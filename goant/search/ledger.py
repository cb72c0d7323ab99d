"""The ledger: the runs, holdout windows and holdout openings of each data set.

A run's verdict cannot account for other runs on the same data. The ledger counts them, including
deleted ones. It is stored twice: per user, where commands without a run find it, and beside the
runs, where other users of that directory find it. Rows are only added and counts only increase,
so the two files merge by union and a stale copy of a run cannot lower a count.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from goant.search.directory import RunDirectory
from goant.search.fingerprint import Fingerprint
from goant.search.records import Opening, Record, Window
from goant.search.walk_forward import STEP
from goant.storage.names import COMPARISON_NAME, JOURNAL_NAME, LEDGER_NAME, STEPS_NAME

# A run's key is its creation time. `runs.openings` can exceed the run's rows in `openings`, since
# version 0.1 stored only the count.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY, data_set TEXT NOT NULL, trials INTEGER NOT NULL, openings INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS holdouts (run TEXT PRIMARY KEY, data_set, first, last, name);
CREATE TABLE IF NOT EXISTS openings (
    opened_at TEXT, run TEXT, data_set, first, last, purpose, PRIMARY KEY (opened_at, run)
);
CREATE TABLE IF NOT EXISTS fingerprints (data_set TEXT PRIMARY KEY, tokens TEXT NOT NULL);
"""
_UPSERT_RUN = """INSERT INTO runs VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET trials = max(trials, excluded.trials), openings = max(openings, excluded.openings)"""
_INSERT_HOLDOUT = "INSERT OR IGNORE INTO holdouts VALUES (?, ?, ?, ?, ?)"
_INSERT_OPENING = "INSERT OR IGNORE INTO openings VALUES (?, ?, ?, ?, ?, ?)"
_INSERT_FINGERPRINT = "INSERT OR IGNORE INTO fingerprints VALUES (?, ?)"

type _Statement = tuple[str, Sequence[object]]


class LedgerUsage(Record):
    """Totals over one data set. `holdout_openings` counts those that overlap one run's holdout."""

    runs: int = 0
    trials: int = 0
    holdout_openings: int = 0
    problem: str | None = None

    def __str__(self) -> str:
        return (
            f"On this data set so far: runs {self.runs}, trials {self.trials:,}, "
            f"holdout openings {self.holdout_openings}. {self.problem or ''}"
        ).strip()


@dataclass(frozen=True)
class RunHoldout:
    """A run's holdout. No opening since the run began covers the date `sealed_from`."""

    run_name: str
    window: Window
    sealed_from: date


class Ledger:
    """The ledger's view of one data set.

    Args:
        fingerprint: Identifies the data set, and matches longer or rescaled copies of it.
        runs_directory: The directory of the second ledger file, if there is one.
    """

    def __init__(self, fingerprint: Fingerprint, runs_directory: Path | None = None) -> None:
        self._fingerprint = fingerprint
        paths = [Path(os.environ.get("GOANT_LEDGER") or user_data_path("goant") / LEDGER_NAME)]
        paths += [runs_directory / LEDGER_NAME] if runs_directory else []
        self._paths = {path.resolve() for path in paths}
        self._errors: dict[Path, Exception] = {}

    @property
    def problem(self) -> str | None:
        """The errors of the ledger files that could not be read or written."""
        messages = (f"Cannot use the ledger {path} ({e})." for path, e in self._errors.items())
        return " ".join(messages) or None

    def record_opening(self, opening: Opening, window: Window) -> bool:
        """Record an opening that belongs to no run. Return whether any file stored it."""
        return self._write([self._build_opening_row("", opening, window)])

    def record_run(
        self, directory: RunDirectory, holdout: Window, opened_window: Window | None
    ) -> LedgerUsage:
        """Record a run's counts, holdout and openings, and return the data set's totals."""
        with directory.open_journal() as journal:
            trial_count, openings = journal.spent, journal.list_openings()
        key, data_set = directory.origin.created_at.isoformat(), self._fingerprint.data_set
        statements: list[_Statement] = [
            (_UPSERT_RUN, (key, data_set, trial_count, len(openings))),
            *(self._build_opening_row(key, o, opened_window or holdout) for o in openings),
        ]
        # A step's test dates are not sealed: its walk-forward records the holdout.
        if directory.get_fact(STEP) is None:
            row = (key, data_set, *_format_window(holdout), directory.path.name)
            statements.append((_INSERT_HOLDOUT, row))
        self._write(statements)
        tables = self._read()
        trial_counts = Counter({key: trial_count})
        opening_counts = Counter({key: len(openings)})
        for row in tables["runs"]:
            trial_counts[row["run"]] = max(trial_counts[row["run"]], row["trials"])
            opening_counts[row["run"]] = max(opening_counts[row["run"]], row["openings"])
        dated = {(row["opened_at"], row["run"]): _parse_window(row) for row in tables["openings"]}
        # Openings that are known only as a count are assumed to overlap.
        undated_count = (opening_counts - Counter(run for _, run in dated)).total()
        own_lasts = (opened.last for (_, run), opened in dated.items() if run == key)
        window = Window(first=holdout.first, last=max([holdout.last, *own_lasts]))
        overlap_count = sum(window.overlaps(opened) for opened in dated.values())
        return LedgerUsage(
            runs=len(trial_counts),
            trials=trial_counts.total(),
            holdout_openings=undated_count + overlap_count,
            problem=self.problem,
        )

    def list_holdouts(self) -> list[RunHoldout]:
        """Return the holdout of every run on the data set."""
        tables = self._read()
        openings = sorted(tables["openings"], key=lambda row: row["first"])
        holdouts = []
        for row in tables["holdouts"]:
            window, created_at = _parse_window(row), datetime.fromisoformat(row["run"])
            sealed_from = window.first
            for opening in openings:
                opened = _parse_window(opening)
                is_later = datetime.fromisoformat(opening["opened_at"]) >= created_at
                if is_later and opened.first <= sealed_from <= opened.last:
                    sealed_from = opened.last + timedelta(days=1)
            holdouts.append(RunHoldout(row["name"], window, sealed_from))
        return holdouts

    def _build_opening_row(self, run_key: str, opening: Opening, window: Window) -> _Statement:
        row = (opening.opened_at.isoformat(), run_key, self._fingerprint.data_set)
        return _INSERT_OPENING, (*row, *_format_window(window), opening.purpose)

    def _write(self, statements: list[_Statement]) -> bool:
        fingerprint, is_stored = self._fingerprint, False
        if fingerprint.tokens:
            statements.append((_INSERT_FINGERPRINT, (fingerprint.data_set, fingerprint.tokens)))
        for path in self._paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(path, timeout=30)) as database, database:
                    database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
                    for statement, values in statements:
                        database.execute(statement, values)
                is_stored = True
            except (sqlite3.DatabaseError, OSError) as error:
                self._errors[path] = error
        return is_stored

    def _read(self) -> dict[str, list[Any]]:
        """Return the rows of each table, from every file, that concern this data set."""
        tables: dict[str, list[Any]] = {
            name: [] for name in ("runs", "holdouts", "openings", "fingerprints")
        }
        for path in filter(Path.is_file, self._paths):
            try:
                with closing(sqlite3.connect(path, timeout=30)) as database:
                    database.row_factory = sqlite3.Row
                    existing = {
                        name for (name,) in database.execute("SELECT name FROM sqlite_schema")
                    }
                    for name in tables.keys() & existing:
                        tables[name] += database.execute(f"SELECT * FROM {name}")
            except sqlite3.DatabaseError as error:
                self._errors[path] = error
        related = {self._fingerprint.data_set} | {
            row["data_set"]
            for row in tables["fingerprints"]
            if self._fingerprint.matches_tokens(row["tokens"])
        }
        return {
            n: [row for row in rows if row["data_set"] in related] for n, rows in tables.items()
        }


def update_ledger(directory: RunDirectory, opened_until: date | None = None) -> LedgerUsage:
    """Record a run in the ledger, and return the totals of its data set.

    Args:
        directory: The run.
        opened_until: The last date of an opening that was just added to the run's journal.
    """
    record = directory.data
    if record is None:
        return LedgerUsage()
    # A format-1 run gains its fingerprint when a command next reads its data.
    fingerprint = directory.fingerprint or Fingerprint(
        data_set=record.data_set, last_date=directory.origin.created_at.date()
    )
    first = record.holdout_from or record.development.last + timedelta(days=1)
    opened_window = Window(first=first, last=opened_until) if opened_until else None
    ledger = Ledger(fingerprint, find_runs_directory(directory.path))
    return ledger.record_run(
        directory, Window(first=first, last=fingerprint.last_date), opened_window
    )


def find_runs_directory(run_path: Path) -> Path:
    """Return the directory of the ledger beside a run, its comparison or its walk-forward."""
    parent = run_path.resolve().parent
    if parent.name == STEPS_NAME and parent.with_name(JOURNAL_NAME).exists():
        return parent.parents[1]
    return parent.parent if (parent / COMPARISON_NAME).exists() else parent


def _format_window(window: Window) -> tuple[str, str]:
    return window.first.isoformat(), window.last.isoformat()


def _parse_window(row: sqlite3.Row) -> Window:
    return Window(first=row["first"], last=row["last"])
