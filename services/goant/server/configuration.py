"""The operator's settings, which no request can change."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, computed_field

from goant.api.settings import MODEL_FREE_ALLOCATORS
from goant.errors import SettingsError

_MAX_EXTRACTION_RATIO = 5


class Limits(BaseModel):
    """Resource limits. A request that exceeds one is rejected."""

    model_config = ConfigDict(frozen=True)

    running: int = Field(2, description="Runs that execute concurrently.")
    queued: int = Field(100, description="Runs in the queue.")
    budget: int = Field(100_000, description="Evaluations in one run.")
    upload_bytes: int = Field(2_000_000_000, description="The size of one upload.")
    upload_files: int = Field(20_000, description="The files in one upload, after extraction.")
    body_bytes: int = Field(1_000_000, description="The size of any other request body.")
    formulas: int = Field(500, description="Formulas in one evaluation.")
    waiting_jobs: int = Field(16, description="Pending evaluations, audits and other jobs.")
    job_seconds: int = Field(1800, description="The timeout of one job.")

    @computed_field(description="The size of one upload, after extraction.")  # type: ignore[prop-decorator]
    @property
    def extracted_bytes(self) -> int:
        return _MAX_EXTRACTION_RATIO * self.upload_bytes


@dataclass(frozen=True)
class Configuration:
    """The options of `goant serve`. With `ray=None`, an embedded Ray gets `cpus` CPUs.

    Raises:
        SettingsError: If `data`, `token` or `queen` is invalid.
    """

    data: Path
    runs: Path
    token: str = field(repr=False)
    cpus: int
    ray: str | None = None
    dashboard_port: int | None = None
    queen: str = "ucb"
    queen_model: str | None = None
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not self.data.is_dir():
            raise SettingsError(f"--data must be a directory; got {self.data}.")
        if not (self.token.isascii() and self.token.isprintable()) or " " in self.token:
            raise SettingsError("GOANT_TOKEN must be printable ASCII without spaces.")
        if self.has_model and self.queen != "local" and "://" not in self.queen:
            raise SettingsError(
                f"--queen must be {', '.join(MODEL_FREE_ALLOCATORS)}, local or a URL that ends "
                f"in /v1; got '{self.queen}'."
            )

    @property
    def has_model(self) -> bool:
        return self.queen not in MODEL_FREE_ALLOCATORS
