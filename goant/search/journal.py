"""One SQLite file per run. Every method commits its writes before it returns."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from goant.errors import RunError
from goant.evaluation.result import Evaluation, Sketch
from goant.formula.parser import parse
from goant.search.records import CellRecord, Opening, TrialRecord
from goant.search.settings import RunSettings
from goant.search.strategy import Decision
from goant.search.thinning import TrialArrays, expand_arrays, thin_arrays
from goant.search.trial import BLEND, Proposal, Trial

# A journal has version 1 until `thin_trials` adds the table of version 2.
FORMAT_VERSION = 2
# Version 0.1 stored null for a loss that overflowed. It is read as a total loss.
_OVERFLOWED_METRIC = re.compile(r'("net_\w+":)null')

# The arrays have a table of their own so that listing trials never reads them.
_SCHEMA = """
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE proposals (number INTEGER PRIMARY KEY, formula TEXT NOT NULL);
CREATE TABLE trials (
    number INTEGER PRIMARY KEY, formula TEXT NOT NULL, origin TEXT NOT NULL, score REAL NOT NULL,
    record TEXT NOT NULL
);
CREATE TABLE arrays (number INTEGER PRIMARY KEY, sketch BLOB NOT NULL, daily_ic BLOB NOT NULL);
CREATE TABLE decisions (round INTEGER PRIMARY KEY, decision TEXT NOT NULL);
CREATE TABLE cells (cell INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE openings (opened_at TEXT NOT NULL, purpose TEXT NOT NULL);
PRAGMA user_version = 1;
COMMIT;
"""
_THINNED_TABLE = """CREATE TABLE thinned_arrays (
    number INTEGER PRIMARY KEY, length INTEGER NOT NULL,
    sketch BLOB NOT NULL, daily_ic BLOB NOT NULL
)"""


@dataclass(frozen=True)
class Fact[T: BaseModel]:
    """The key and type of a record that a journal stores once."""

    name: str
    model: type[T]


class Journal:
    """A run's proposals, trials, decisions, map, holdout openings and facts.

    Args:
        path: The SQLite file, or None for a new journal in memory.
        create: Whether to create the tables.

    Raises:
        RunError: From any method, if the file is corrupt, unwritable or of a newer format.
    """

    def __init__(self, path: Path | None, *, create: bool = False) -> None:
        self.path = path
        with self._translate_errors():
            self._database = sqlite3.connect(
                path or ":memory:", timeout=30, check_same_thread=False
            )
            if create or path is None:
                self._database.execute("PRAGMA page_size = 16384")
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.executescript(_SCHEMA)
            # A power failure can lose the last rounds, which replay repeats. A crash loses none.
            self._database.execute("PRAGMA synchronous = NORMAL")
        [(version,)] = self._fetch_rows("PRAGMA user_version")
        if not 1 <= version <= FORMAT_VERSION:
            self.close()
            cause = "was written by a newer GoAnt: upgrade" if version else "is incomplete"
            raise RunError(f"{path} {cause}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def checkpoint_wal(self) -> None:
        """Move all commits into the main file. `close` does so too, but ignores a full disk."""
        self._fetch_rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def disable_wal(self) -> None:
        """Leave write-ahead mode, in which a file cannot be read from a read-only directory."""
        # This fails while a reader is attached, which leaves the journal valid.
        with suppress(sqlite3.OperationalError):
            self._database.execute("PRAGMA busy_timeout = 100")
            self._database.execute("PRAGMA journal_mode = DELETE")

    def set_fact[T: BaseModel](self, fact: Fact[T], value: T) -> None:
        self._set_value(fact.name, value.model_dump_json())

    def get_fact[T: BaseModel](self, fact: Fact[T]) -> T | None:
        text = self._get_value(fact.name)
        return None if text is None else fact.model.model_validate_json(text)

    def set_settings(self, settings: RunSettings) -> None:
        self._set_value("settings", settings.model_dump_json())

    def get_settings(self) -> RunSettings:
        return RunSettings.from_stored_json(self._get_value("settings"))

    def set_signature(self, signature: bytes) -> None:
        self._set_value("signature", signature)

    def get_signature(self) -> bytes | None:
        """Return the data signature, as `compute_signature` serialized it."""
        return self._get_value("signature")

    def record_proposals(self, numbers: range, proposals: Sequence[Proposal]) -> None:
        """Commit a round's proposals, or check them against the ones committed before."""
        texts = [(n, p.formula.text) for n, p in zip(numbers, proposals, strict=True)]
        recorded = self._fetch_rows(
            "SELECT * FROM proposals WHERE number BETWEEN ? AND ?", numbers[0], numbers[-1]
        )
        if not recorded:
            self._execute_writes(("INSERT INTO proposals VALUES (?, ?)", texts))
        for (number, expected), (_, actual) in zip(recorded, texts, strict=False):
            if expected != actual:
                raise RunError(
                    f"This run cannot be resumed: trial {number} was {expected}, and replay now "
                    f"proposes {actual}. Use the GoAnt and library versions that created it."
                )

    def record_trials(self, trials: Sequence[Trial]) -> None:
        rows = [
            (t.number, t.formula.text, t.origin, t.score, _build_trial_record(t).model_dump_json())
            for t in trials
        ]
        arrays = [
            (t.number, t.evaluation.sketch.tobytes(), t.evaluation.daily_ic.tobytes())
            for t in trials
        ]
        self._execute_writes(
            ("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows),
            ("INSERT INTO arrays VALUES (?, ?, ?)", arrays),
        )

    @property
    def spent(self) -> int:
        return int(self._fetch_rows("SELECT coalesce(max(number), 0) FROM proposals")[0][0])

    @property
    def evaluated_count(self) -> int:
        return int(self._fetch_rows("SELECT coalesce(max(number), 0) FROM trials")[0][0])

    @property
    def digest(self) -> str:
        """SHA-256 of the trials' formulas in order, one to a line."""
        formulas = self._fetch_rows("SELECT formula FROM trials ORDER BY number")
        return hashlib.sha256("\n".join(text for (text,) in formulas).encode()).hexdigest()

    def list_trials(self, *, after: int = 0, limit: int = -1) -> list[TrialRecord]:
        query = "SELECT record FROM trials WHERE number > ? ORDER BY number LIMIT ?"
        return [
            TrialRecord.model_validate_json(_OVERFLOWED_METRIC.sub(r"\1-1.0", row))
            for (row,) in self._fetch_rows(query, after, limit)
        ]

    def get_trial(self, number: int) -> TrialRecord:
        return self.list_trials(after=number - 1, limit=1)[0]

    def find_trial_numbers(self, formulas: Sequence[str]) -> dict[str, int]:
        """Return the number of the first trial of each of `formulas` that has one."""
        query = """SELECT formula, min(number) FROM trials
            WHERE formula IN (SELECT value FROM json_each(?)) GROUP BY formula"""
        return dict(self._fetch_rows(query, json.dumps(formulas)))

    def count_trials_by_origin(self) -> dict[str, int]:
        return dict(self._fetch_rows("SELECT origin, count(*) FROM trials GROUP BY origin"))

    def count_trials_by_gate(self) -> dict[str, dict[str, int]]:
        """Count the trials that fail each gate. Verification counts admitted trials only."""
        admission = """SELECT json_extract(record, '$.rejected_by') AS gate, count(*) FROM trials
            WHERE gate IS NOT NULL GROUP BY gate ORDER BY 2 DESC"""
        verification = """SELECT value, count(*) FROM trials, json_each(record, '$.failed_gates')
            WHERE json_extract(record, '$.rejected_by') IS NULL GROUP BY value ORDER BY 2 DESC"""
        return {
            "admission": dict(self._fetch_rows(admission)),
            "verification": dict(self._fetch_rows(verification)),
        }

    def list_scores(self, *, after: int = 0) -> list[tuple[int, float]]:
        """Return each trial's number and score, by descending score and then by number."""
        query = "SELECT number, score FROM trials WHERE number > ? ORDER BY score DESC, number"
        return self._fetch_rows(query, after)

    def list_admitted_singles(self) -> list[int]:
        """Return, in order, the first admitted trial of each formula that is not a blend."""
        query = """SELECT min(number) FROM trials
            WHERE json_extract(record, '$.edit') != ?
            AND json_extract(record, '$.rejected_by') IS NULL GROUP BY formula ORDER BY 1"""
        return [number for (number,) in self._fetch_rows(query, BLEND)]

    @property
    def is_thinned(self) -> bool:
        return bool(self._fetch_rows("PRAGMA user_version")[0][0] > 1)

    def thin_trials(self, exempt: Collection[int]) -> None:
        """Thin the arrays of all trials but `exempt`, after which the search cannot be replayed."""
        numbers = [n for n in range(1, self.evaluated_count + 1) if n not in exempt]
        self._fetch_rows("PRAGMA secure_delete = OFF")  # Otherwise every freed page is rewritten.
        rows = ((number, *thin_arrays(self.get_arrays(number))) for number in numbers)
        with self._translate_errors(), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(_THINNED_TABLE)
            database.executemany("INSERT INTO thinned_arrays VALUES (?, ?, ?, ?)", rows)
            database.execute(
                "DELETE FROM arrays WHERE number IN (SELECT rowid FROM thinned_arrays)"
            )
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._fetch_rows("VACUUM")
        self.checkpoint_wal()

    def get_arrays(self, number: int) -> TrialArrays:
        if rows := self._fetch_rows("SELECT sketch, daily_ic FROM arrays WHERE number = ?", number):
            [(sketch, daily_ic)] = rows
            return TrialArrays(np.frombuffer(sketch, np.int8), np.frombuffer(daily_ic, np.float32))
        query = "SELECT length, sketch, daily_ic FROM thinned_arrays WHERE number = ?"
        return expand_arrays(*self._fetch_rows(query, number)[0])

    def get_sketch(self, number: int) -> Sketch:
        return self.get_arrays(number).sketch

    def get_evaluation(self, number: int) -> Evaluation:
        trial, arrays = self.get_trial(number), self.get_arrays(number)
        return Evaluation(
            formula=parse(trial.formula),
            metrics=trial.metrics,
            descriptor=trial.descriptor,
            rejected_by=trial.rejected_by,
            failed_gates=trial.failed_gates,
            daily_ic=arrays.daily_ic,
            sketch=arrays.sketch,
        )

    def get_decision(self, round_number: int) -> Decision | None:
        rows = self._fetch_rows("SELECT decision FROM decisions WHERE round = ?", round_number)
        return json.loads(rows[0][0]) if rows else None

    def list_decisions(self) -> list[Decision]:
        return [
            json.loads(d)
            for (d,) in self._fetch_rows("SELECT decision FROM decisions ORDER BY round")
        ]

    def record_decision(self, round_number: int, decision: Decision) -> None:
        self._execute_writes(
            ("INSERT INTO decisions VALUES (?, ?)", [(round_number, json.dumps(decision))])
        )

    def list_cells(self) -> list[CellRecord]:
        rows = self._fetch_rows("SELECT record FROM cells ORDER BY cell")
        return [CellRecord.model_validate_json(row) for (row,) in rows]

    def record_cells(self, cells: Iterable[CellRecord]) -> None:
        rows = [(cell.cell, cell.model_dump_json()) for cell in cells]
        self._execute_writes(("DELETE FROM cells", [()]), ("INSERT INTO cells VALUES (?, ?)", rows))

    def list_openings(self) -> list[Opening]:
        rows = self._fetch_rows("SELECT opened_at, purpose FROM openings")
        return [Opening(opened_at=opened_at, purpose=purpose) for opened_at, purpose in rows]

    def record_opening(self, purpose: str) -> None:
        now = datetime.now(UTC).isoformat()
        self._execute_writes(("INSERT INTO openings VALUES (?, ?)", [(now, purpose)]))

    def _get_value(self, name: str) -> Any:
        rows = self._fetch_rows("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def _set_value(self, name: str, value: str | bytes) -> None:
        self._execute_writes(("REPLACE INTO facts VALUES (?, ?)", [(name, value)]))

    def _fetch_rows(self, query: str, *values: object) -> list[Any]:
        with self._translate_errors():
            return self._database.execute(query, values).fetchall()

    def _execute_writes(self, *statements: tuple[str, Sequence[Sequence[object]]]) -> None:
        with self._translate_errors(), self._database:
            for statement, rows in statements:
                self._database.executemany(statement, rows)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RunError(
                f"Cannot use {self.path}: {error}. Committed trials are kept; check the disk's "
                "space and permissions, then resume the run."
            ) from error
        except sqlite3.DatabaseError as error:
            raise RunError(
                f"{self.path} is corrupt ({error}). Restore it, or mine again: the same data, "
                "settings and seed give the same run."
            ) from error


def _build_trial_record(trial: Trial) -> TrialRecord:
    evaluation = trial.evaluation
    return TrialRecord(
        number=trial.number,
        formula=trial.formula.text,
        origin=trial.origin,
        edit=trial.proposal.edit,
        parents=trial.proposal.parents,
        score=trial.score,
        metrics=evaluation.metrics,
        descriptor=evaluation.descriptor,
        rejected_by=evaluation.rejected_by,
        failed_gates=evaluation.failed_gates,
    )
