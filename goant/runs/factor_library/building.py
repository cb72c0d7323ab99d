"""Build the entries of one source: their provenance, settings and reference performance."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from goant.errors import DataError, SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.market.reading.source import resolve_source_paths
from goant.market.sample_size import count_overlap_days
from goant.models.combination import Combination
from goant.runs.factor_library import decay
from goant.runs.factor_library.records import (
    Entry,
    Provenance,
    Reference,
    ReferenceBasis,
    dump_settings,
)
from goant.runs.factor_library.scoring import Signal, compute_daily_ics
from goant.runs.factor_library.settings import AdoptionSettings
from goant.search.context import EvaluationContext, get_window
from goant.search.directory import PATH_SETTINGS
from goant.search.records import Window


class EntryBuilder:
    """`origin` has the fields of `Provenance` that describe a run."""

    def __init__(
        self,
        context: EvaluationContext,
        settings: AdoptionSettings,
        trial_count: int,
        **origin: Any,
    ) -> None:
        self.context, self.development = context, get_window(context.panel)
        self.adopted_on = settings.adopted_on or context.market.last_date
        if self.adopted_on < self.development.last:
            raise SettingsError(
                f"adopted_on={self.adopted_on} is inside the development window, so in-sample "
                f"dates would be monitored. Use {self.development.last} or later."
            )
        panel = context.panel
        self.candidate_count = 2 * trial_count  # each trial may take either sign
        self.selection_bias = decay.compute_selection_bias(1, self.candidate_count)
        self._overlap = count_overlap_days(
            panel.times, panel.closes_overnight, context.settings.label_overlap
        )
        self._min_days = decay.get_min_reference_days(self._overlap)
        source = context.source
        paths = [] if isinstance(source, pd.DataFrame) else resolve_source_paths(source)
        self._provenance = Provenance(
            data=[str(path.resolve()) for path in paths],
            fingerprint=context.fingerprint,
            development=self.development,
            simulated=context.panel.simulated,
            trials=trial_count,
            version=version("goant"),
            **origin,
        )
        self._settings = dump_settings(context.settings) | {
            name: [
                str(Path(path).expanduser().resolve()) for path in getattr(context.settings, name)
            ]
            for name in PATH_SETTINGS
        }

    def estimate_holdout_reference(
        self, signal: Signal, holdout: Evaluator | None, bias: float = 0.0
    ) -> Reference | None:
        if holdout is None:
            return None
        ics = compute_daily_ics(signal, holdout, self.development.last, self.context.threads)
        return self.build_reference("holdout", ics, bias) if len(ics) >= self._min_days else None

    def estimate_development_reference(self, formula: Signal) -> Reference:
        ics = compute_daily_ics(formula, self.context.development)
        return self.build_reference("development", ics, self.selection_bias, str(formula))

    def build_reference(
        self, basis: ReferenceBasis, ics: pd.Series, bias: float, subject: str = "The model"
    ) -> Reference:
        if len(ics) < self._min_days:
            raise DataError(
                f"{subject} has a rank IC on {len(ics)} days; a reference needs {self._min_days}."
            )
        distribution = decay.estimate_ic_distribution(ics.to_numpy(), self._overlap, bias)
        return Reference(
            basis=basis,
            window=Window(first=ics.index[0].date(), last=ics.index[-1].date()),
            days=len(ics),
            observed_rank_ic=ics.mean(),
            **distribution.model_dump(),
        )

    def build_entry(
        self,
        name: str,
        signal: Signal,
        reference: Reference,
        model_hash: str | None = None,
        trial: int | None = None,
    ) -> Entry:
        if isinstance(signal, Combination):
            terms = sorted(signal.terms, key=lambda term: -abs(term.weight))
            formulas, combination = [term.formula for term in terms], signal.method
        else:
            formulas, combination = [signal.text], None
        return Entry(
            kind="model" if combination else "factor",
            name=name,
            formulas=formulas,
            combination=combination,
            model_hash=model_hash,
            settings=self._settings,
            provenance=self._provenance.model_copy(update={"trial": trial}),
            adopted_on=self.adopted_on,
            added_at=datetime.now(UTC),
            reference=reference,
        )
