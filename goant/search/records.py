"""The records in a run's journal, other than its settings and the trials' arrays."""

from datetime import date, datetime
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from goant.evaluation.result import Calibration, Metrics


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    FAILED = "failed"


class State(Record):
    status: Status
    changed_at: datetime
    error: str | None = None


class Origin(Record):
    """How a run was created.

    Attributes:
        data: The data paths. A relative path is inside the run directory.
        parent_directory: The directory that held the run, to find inputs that moved with it.
    """

    data: tuple[str, ...]
    created_at: datetime
    version: str
    parent_directory: str | None = None


class Window(Record):
    """An inclusive range of dates."""

    first: date
    last: date

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"

    def overlaps(self, other: Window) -> bool:
        return max(self.first, other.first) <= min(self.last, other.last)


class DataRecord(Record):
    """The development data that a run has read."""

    content_hash: str
    library_hash: str = ""
    data_set: str
    development: Window
    holdout_from: date | None
    bars: int
    symbols: int
    intraday: bool
    days_a_year: float
    simulated: bool
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    calibration: Calibration
    update_intervals: dict[str, float] = Field(default_factory=dict)
    # Version 0.1 did not store this. A longer gap than any market closure means no holdout.
    has_holdout: bool = Field(
        default_factory=lambda fields: (
            fields["holdout_from"] is not None
            and (fields["holdout_from"] - fields["development"].last).days <= 31
        )
    )


class CellRecord(Record):
    """A niche of the map. `centre` is in scaled descriptor space; `elite` is a trial number."""

    cell: int
    centre: tuple[float, ...]
    elite: int
    score: float
    visits: int


class SearchSnapshot(Record):
    """The result of the first `spent` trials. `factors` holds trial numbers, best first."""

    spent: int = 0
    factors: tuple[int, ...] = ()
    total_yield: float = 0.0
    cells: int = 0
    coverage: int = 0


class TrialRecord(Record):
    """A trial without its arrays. `score` is 0 if an admission gate rejected it."""

    number: int
    formula: str
    origin: str
    edit: str
    parents: tuple[int, ...]
    score: float
    metrics: Metrics
    descriptor: tuple[float, ...]
    rejected_by: str | None
    failed_gates: tuple[str, ...]

    @property
    def tradable(self) -> bool:
        return self.rejected_by is None and not self.failed_gates


class Submission(Record):
    """The REST request that created a run. `key` and `request` are hashes."""

    name: str | None = None
    data: tuple[str, ...] = ()
    key: str | None = None
    request: str = ""


class Opening(Record):
    """One use of holdout dates."""

    opened_at: datetime
    purpose: str
