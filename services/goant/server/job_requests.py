"""The request bodies of the library's operations, and of those that exist only as jobs."""

from typing import Annotated, Any, Literal

from pydantic import Field

from goant.api.settings import (
    DEFAULT_COMBINATION,
    DEFAULT_REFINE_BUDGET,
    DEFAULT_SEEDS,
    DEFAULT_SHEET_COUNT,
    AdoptionSettings,
    CombinationName,
    ExportFormat,
    MonitorSettings,
    RuleSettings,
)
from goant.server.requests import (
    DataRequest,
    EvaluationRequest,
    InputsRequest,
    ScoringRequest,
    derive_run_fields,
)

# No value can be a path or an address.
_ARM_PATTERN = r"^[a-z-]+(:[a-z_]+=[A-Za-z0-9_.+-]+)*$"

OpensHoldout = Annotated[bool, Field(description="Use the holdout too, and log the opening.")]
_AuditFields: Any = derive_run_fields({"horizon", "label", "trust_fields"})
_ComparisonFields: Any = derive_run_fields({"objective", "budget"})
_RefinementFields: Any = derive_run_fields({"seed"})


class AuditRequest(DataRequest, _AuditFields):
    pass


class CheckRequest(AuditRequest):
    write: bool = Field(False, description="Write the data as one clean Parquet table.")
    holdout: OpensHoldout = False


class FormulaLinesRequest(ScoringRequest):
    formulas: list[str] = Field(
        [], description="One per line, optionally as `name: formula`. An invalid line is skipped."
    )
    file: str | None = Field(None, description="A file of formulas, `alpha158` or `alpha101`.")
    values: bool = Field(False, description="Write the formulas' values on all dates, as Parquet.")


class RefinementRequest(ScoringRequest, _RefinementFields):
    formula: str = Field(description="The formula to improve.")
    budget: int = Field(DEFAULT_REFINE_BUDGET, ge=1, description="The number of evaluations.")
    holdout: OpensHoldout = False


class ComparisonRequest(ScoringRequest, _ComparisonFields):
    methods: list[Annotated[str, Field(pattern=_ARM_PATTERN, max_length=200)]] = Field(
        [], max_length=100, description="Methods with settings, such as gp or goant:drafts=1."
    )
    presets: list[str] = Field(
        [], max_length=100, description="Predefined tables of methods. Default: methods."
    )
    seeds: str = Field(DEFAULT_SEEDS, max_length=1000, description="Seeds and seed ranges.")
    holdout: OpensHoldout = False
    extend: str | None = Field(
        None,
        pattern=r"^[0-9a-f-]{1,40}$",
        description="The `comparison` of an earlier result, whose runs are reused.",
    )
    rescore: bool = Field(False, description="Combine and measure the reused runs again.")


class RuleRequest(DataRequest, RuleSettings):
    symbol: str | None = Field(None, description="The instrument, if the data has several.")
    holdout: OpensHoldout = False


class ExportRequest(InputsRequest):
    to: Literal[ExportFormat, "csv"] = Field(description="The format. `csv` is the factor table.")
    combination: CombinationName = Field(DEFAULT_COMBINATION, description="The score to export.")


class ReportRequest(InputsRequest):
    title: str | None = Field(None, max_length=200, description="Default: the run's name.")
    sheets: int = Field(
        DEFAULT_SHEET_COUNT, ge=0, le=100_000, description="The factors with a tear sheet."
    )


class RunAdoptionRequest(InputsRequest, AdoptionSettings):
    run: str = Field(description="The id of a finished run.")


class FormulaAdoptionRequest(EvaluationRequest, AdoptionSettings):
    formulas: list[str] = Field([], description="One per line, optionally as `name: formula`.")
    file: str | None = FormulaLinesRequest.model_fields["file"]  # type: ignore[assignment]


class MonitorRequest(InputsRequest, MonitorSettings):
    holdout: bool = Field(False, description="Score sealed dates too, and log the opening.")
