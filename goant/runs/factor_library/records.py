"""The entries of a library. Each is complete without the run that it came from."""

import hashlib
import json
from datetime import date, datetime
from typing import Any, Literal

from pydantic import JsonValue

from goant.evaluation.settings import ScoringSettings
from goant.runs.factor_library.decay import IcDistribution
from goant.search.directory import PATH_SETTINGS
from goant.search.fingerprint import Fingerprint
from goant.search.records import Record, Window
from goant.search.settings import RunSettings

type ReferenceBasis = Literal["holdout", "development", "refit"]

_STORED_SETTINGS = {*ScoringSettings.model_fields, *PATH_SETTINGS}


class Provenance(Record):
    """Where an entry came from. A user's own formula has no `run`.

    Attributes:
        data: The absolute paths of the data, which are empty for a DataFrame.
        trials: The number of formulas among which the entry was selected.
        version: The version of GoAnt that added it.
    """

    data: tuple[str, ...]
    fingerprint: Fingerprint
    development: Window
    simulated: bool
    trials: int
    version: str
    run: str | None = None
    digest: str | None = None
    method: str | None = None
    seed: int | None = None
    trial: int | None = None


class Reference(IcDistribution):
    """The performance before adoption.

    Attributes:
        basis: `holdout` is out of sample, and `development` in sample. `refit` is a model's fit on
            the first half of the development window, scored on the second.
        observed_rank_ic: The mean IC of `window`, before the correction for selection.
    """

    basis: ReferenceBasis
    window: Window
    days: int
    observed_rank_ic: float


class Entry(Record):
    """A factor or a model. Only `retired_at` and `retirement_reason` ever change.

    Attributes:
        id: Assigned by the library, and never reused.
        formulas: A factor's one formula, or a model's inputs in descending order of weight.
        model_hash: The key of a model's parameters in the library.
    """

    id: int = 0
    kind: Literal["factor", "model"]
    name: str
    formulas: tuple[str, ...]
    combination: str | None = None
    model_hash: str | None = None
    settings: dict[str, JsonValue]
    provenance: Provenance
    adopted_on: date
    added_at: datetime
    reference: Reference
    retired_at: datetime | None = None
    retirement_reason: str | None = None

    @property
    def is_active(self) -> bool:
        return self.retired_at is None

    @property
    def formula(self) -> str | None:
        return self.formulas[0] if self.kind == "factor" else None

    @property
    def run_settings(self) -> RunSettings:
        return RunSettings.from_stored_json(json.dumps(self.settings))

    def duplicates(self, other: Entry) -> bool:
        """Return whether both are one signal, scored alike, on the same data or a longer copy."""
        if (self.model_hash, self.formula) != (other.model_hash, other.formula):
            return False
        ignored = {"holdout_from", "data_from", "encoding", "joins", "intraday"}
        settings, other_settings = (
            e.run_settings.model_dump(exclude=ignored) for e in (self, other)
        )
        own, others = self.provenance.fingerprint, other.provenance.fingerprint
        is_same_data = own.data_set == others.data_set or own.matches_tokens(others.tokens)
        return settings == other_settings and is_same_data

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant library list --json` prints."""
        values = self.model_dump(mode="json", exclude={"provenance": {"fingerprint"}})
        return values | {"formula": self.formula, "active": self.is_active}


def dump_settings(settings: RunSettings) -> dict[str, JsonValue]:
    """Return the settings that determine a signal and its IC."""
    return settings.model_dump(mode="json", include=_STORED_SETTINGS)


def hash_model(model_json: str) -> str:
    return hashlib.sha256(model_json.encode()).hexdigest()
