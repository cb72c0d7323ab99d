"""Response bodies. Their fields equal those of the command line's `--json` output."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from goant.api.serving import CellRecord, CombinedMetrics, HoldoutFactor, Status, Term, Window
from goant.server.configuration import Limits


class ExtensibleModel(BaseModel):
    """Declares the guaranteed fields. Undeclared fields are included too."""

    model_config = ConfigDict(extra="allow")


class Page[Item](BaseModel):
    items: list[Item]
    total: int
    offset: int
    limit: int


class AcceptedRun(BaseModel):
    id: str = Field(examples=["20260314-091500-1f2e3d4c"])


class RunSummary(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    name: str | None
    datasets: list[str]
    status: Status
    error: str | None = Field(description="The cause of the failure, and its remedy.")
    created_at: datetime
    method: str
    budget: int
    spent: int
    locked: int = Field(description="Factors locked so far.")
    total_yield: float = Field(alias="yield")
    cells: int
    coverage: int = Field(description="Cells whose elite reaches the quality floor.")


class Metrics(ExtensibleModel):
    """Metrics on the development window."""

    formula: str = Field(examples=["-ts_corr(high, amount, 10)"])
    rank_ic: float
    t_stat: float
    positive_days: float
    score: float
    turnover: float
    net_return: float
    tradable: bool
    failed_gates: list[str]
    rejected_by: str | None


class Trial(Metrics):
    number: int
    origin: str = Field(examples=["explorer"])
    parents: list[int]


class ScoredFormula(Metrics):
    name: str
    descriptor: dict[str, float]


class QueenAudit(ExtensibleModel):
    decisions: int
    fallbacks: int


class RunDetail(RunSummary):
    model_config = ConfigDict(extra="allow")

    digest: str = Field(description="A hash of the trials' formulas, in order.")
    quality_floor: float | None
    allocation: dict[str, int] = Field(description="Trials per island.")
    model: dict[str, Any] | None = Field(description="The default model. Null until it is fitted.")
    themes: list[dict[str, Any]] = Field(description="The model's themes, largest first.")
    queen: QueenAudit
    holdout_openings: int
    settings: dict[str, Any]
    data: dict[str, Any] | None = Field(description="Null until the data has been read.")
    factors: list[Trial]
    has_holdout_result: bool = Field(description="Whether `GET /holdout` has a result.")
    retired_inputs: list[str] = Field(
        description="Uploads that were replaced or deleted. The run still reads their old content."
    )


class YieldPoint(BaseModel):
    spent: int
    total_yield: float = Field(alias="yield")


class MapCell(CellRecord):
    formula: str
    origin: str
    edit: str
    descriptor: list[float] = Field(description="The elite's descriptor, signed as it is traded.")
    elite_score: float = Field(description="The elite's score. `score` is its fitness on the map.")
    tradable: bool


class MentalMap(BaseModel):
    axes: list[str] = Field(description="The names of a centre's first coordinates.")
    quality_floor: float | None
    cells: list[MapCell]


class HoldoutResult(ExtensibleModel):
    verdict: str
    window: Window
    retention: float
    total_yield: float = Field(alias="yield")
    factors: list[HoldoutFactor]
    combined: CombinedMetrics


class LuckResult(ExtensibleModel):
    verdict: str
    p_value: float
    best_score: float
    shuffled_scores: list[float] = Field(description="The best score of each shuffled search.")


class Combination(ExtensibleModel):
    method: str
    terms: list[Term]
    fitted_until: date


class BacktestResult(ExtensibleModel):
    window: str
    first: date
    last: date
    years: list[dict[str, Any]]
    capacity: list[dict[str, Any]]
    phases: list[dict[str, Any]]
    attribution: list[dict[str, Any]]
    notes: list[str]
    tables: dict[str, list[dict[str, Any]]]


class TargetHoldings(ExtensibleModel):
    date: str = Field(description="The newest bar, which was scored.")
    scores: list[dict[str, Any]]
    holdings: list[dict[str, Any]]
    cash: float = Field(description="The estimated cash after the orders and their costs.")
    warnings: list[str]


class Dataset(BaseModel):
    name: str = Field(examples=["cn_daily.parquet"])
    kind: Literal["file", "folder"]
    bytes: int | None
    modified_at: datetime
    entries: int | None = Field(description="The files and directories in a directory.")
    uploaded: bool = Field(description="Whether a request can replace and delete it.")


class UploadedDirectory(Dataset):
    skipped: list[str] = Field(description="Hidden files, links and files of unsupported types.")


class DatasetUsage(Dataset):
    runs: list[str]
    libraries: list[str]


class DataAudit(ExtensibleModel):
    symbols: int
    dates: int
    warnings: list[str]


class ServerInfo(BaseModel):
    version: str
    ray: Literal["embedded", "cluster"]
    ray_dashboard: str | None = Field(examples=["http://127.0.0.1:8265"])
    methods: list[str]
    queens: list[str] = Field(description="The valid values of `queen`.")
    default_queen: str
    presets: list[str] = Field(description="The predefined tables of a comparison.")
    markets: list[str]
    builtin_libraries: list[str]
    upload_suffixes: list[str]
    archive_suffixes: list[str]
    limits: Limits


class Health(BaseModel):
    status: Literal["ok"] = "ok"
