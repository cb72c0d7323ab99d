"""Add a run's factors and model, or a user's formulas, to a library, each with its reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from goant.errors import RunError, SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.formula.parser import parse
from goant.market.findings import format_examples
from goant.market.intraday.frames import copy_cached_frame, find_cached_frame, holds_source
from goant.models.candidates import select_candidates
from goant.models.combination import Combination, fit_combination
from goant.runs.combination import load_run_combination
from goant.runs.factor_library import decay
from goant.runs.factor_library.building import EntryBuilder
from goant.runs.factor_library.records import (
    Entry,
    Reference,
    hash_model,
)
from goant.runs.factor_library.scoring import compute_daily_ics, create_evaluator
from goant.runs.factor_library.settings import AdoptionSettings
from goant.runs.factor_library.store import LibraryStore
from goant.runs.scoring import Scores
from goant.search.context import EvaluationContext, get_window
from goant.search.directory import DATA, RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.records import TrialRecord, Window
from goant.search.replay import HOLDOUT
from goant.search.seal import Seal
from goant.search.walk_forward import require_single_run

# A shorter holdout estimates the IC less precisely than the corrected development window.
_MIN_HOLDOUT_SHARE = 0.2
_SEALED_WARNING = (
    "The holdout is sealed, so the references are development ICs less a correction for "
    "selection. Those from an opened holdout usually detect decay sooner."
)


@dataclass(frozen=True)
class Adoption:
    """The `added` entries, and the `existing` ones that made others redundant."""

    added: Sequence[Entry]
    existing: Sequence[Entry]
    warnings: Sequence[str]

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant library add --json` prints."""
        return {
            "added": [entry.summary() for entry in self.added],
            "existing": [entry.id for entry in self.existing],
            "warnings": list(self.warnings),
        }


def adopt_run(
    store: LibraryStore,
    directory: RunDirectory,
    context: EvaluationContext,
    settings: AdoptionSettings,
) -> Adoption:
    """Add the selected factors and the model of a finished run. A sealed holdout stays sealed."""
    store.require_writable_path()
    require_single_run(directory)
    directory.require_finished()
    include = settings.include or ("factors" if settings.factors else "all")
    trials = [] if include == "model" else _select_trials(directory, settings)
    with directory.open_journal() as journal:
        trial_count, digest = journal.spent, journal.digest
    run_path, run_settings = directory.path.resolve(), context.settings
    builder = EntryBuilder(
        context, settings, trial_count,
        run=str(run_path), digest=digest, method=run_settings.method, seed=run_settings.seed,
    )  # fmt: skip
    model = None
    if include != "factors":
        model, _ = load_run_combination(directory, context, settings.combination)
    if not (trials or (model and model.terms)):
        raise RunError(f"The run in {directory.path} locked no factor, so there is nothing to add.")

    holdout, warnings = _create_holdout_evaluator(directory, context, builder.adopted_on)
    prefix, entries, models = settings.name or run_path.name, [], {}
    if model and model.terms:
        reference = builder.estimate_holdout_reference(model, holdout)
        reference = reference or _estimate_refit_reference(directory, builder, model)
        model_json = model.model_dump_json()
        models[hash_model(model_json)] = model_json
        entries.append(
            builder.build_entry(f"{prefix}/model", model, reference, hash_model(model_json))
        )
    # Factors that are picked by number may have been picked for their holdout results.
    pool_size = len(directory.snapshot.factors) if settings.factors else len(trials)
    holdout_bias = decay.compute_selection_bias(len(trials), pool_size)
    for trial in trials:
        formula = parse(trial.formula)
        reference = builder.estimate_holdout_reference(formula, holdout, holdout_bias)
        reference = reference or builder.estimate_development_reference(formula)
        entries.append(
            builder.build_entry(f"{prefix}/{trial.number}", formula, reference, trial=trial.number)
        )
    return _store_entries(store, context, entries, models, warnings)


def adopt_formulas(store: LibraryStore, scores: Scores, settings: AdoptionSettings) -> Adoption:
    """Add the formulas of `scores`, with the signs that they were written with."""
    builder = EntryBuilder(scores.context, settings, settings.trials)
    entries = []
    for name, evaluation in scores.evaluations.items():
        reference = builder.estimate_development_reference(evaluation.formula)
        full_name = f"{settings.name}/{name}" if settings.name else name
        entries.append(builder.build_entry(full_name, evaluation.formula, reference))
    return _store_entries(store, scores.context, entries, {}, scores.warnings)


def _select_trials(directory: RunDirectory, settings: AdoptionSettings) -> list[TrialRecord]:
    if not settings.factors:
        return directory.factors[: settings.top]
    with directory.open_journal() as journal:
        if unknown := [n for n in settings.factors if not 1 <= n <= journal.evaluated_count]:
            raise SettingsError(
                f"factors must be trial numbers, 1 to {journal.evaluated_count}; got {unknown[0]}."
            )
        return [journal.get_trial(number) for number in dict.fromkeys(settings.factors)]


def _create_holdout_evaluator(
    directory: RunDirectory, context: EvaluationContext, adopted_on: date
) -> tuple[Evaluator | None, list[str]]:
    """Return an evaluator of the opened holdout up to `adopted_on`, or None, and warnings."""
    if (record := directory.get_fact(HOLDOUT)) is None:
        return None, [_SEALED_WARNING] * directory.require_fact(DATA).has_holdout
    development = get_window(context.panel)
    window = Window(first=record.window.first, last=min(record.window.last, adopted_on))
    if window.last - window.first < _MIN_HOLDOUT_SHARE * (development.last - development.first):
        return None, []
    seal = Seal(context.market, find_runs_directory(directory.path), context.fingerprint)
    if seal.find_sealed_holdout(window):  # by a later run
        return None, [_SEALED_WARNING]
    warnings = seal.log_window_overlap("library", window)
    return create_evaluator(
        context.market.build_full_panel(), context.settings, window.last
    ), warnings


def _estimate_refit_reference(
    directory: RunDirectory, builder: EntryBuilder, model: Combination
) -> Reference:
    """A model's in-sample IC has no bound on its inflation, so score a fit that saw only half."""
    context = builder.context
    with directory.open_journal() as journal:
        candidates = select_candidates(journal, directory.snapshot.factors, model.method)
    days = context.development.days
    middle = days[len(days) // 2].item()
    evaluator = create_evaluator(context.panel, context.settings, middle)
    formulas = [candidate.formula for candidate in candidates]
    refit = fit_combination(evaluator, formulas, model.method, context.threads)
    ics = compute_daily_ics(refit, context.development, middle, context.threads)
    bias = builder.selection_bias
    if model.method == "equal":
        # Nothing is fitted, so the errors of all its selected factors add up.
        count = len(formulas)
        bias = count**0.5 * decay.compute_selection_bias(count, builder.candidate_count)
    # The search saw the whole window, whose standard error is that of a half over the root of 2.
    return builder.build_reference("refit", ics, bias / 2**0.5)


def _copy_intraday_frame(
    store: LibraryStore, context: EvaluationContext, entries: Sequence[Entry]
) -> Sequence[Entry]:
    """Copy an intraday DataFrame into the library, and return entries that name the copy."""
    if (cached_path := find_cached_frame(context.settings.intraday)) is None:
        return entries
    store.add_entries([], {})  # This creates the library, whose directory must be empty until then.
    path = store.path.resolve() / f"{cached_path.parent.name}-{cached_path.name}"
    copy_cached_frame(cached_path, path)
    origin = {"data": (str(path),)} if holds_source(cached_path, context.source) else {}
    return [
        entry.model_copy(
            update={
                "settings": entry.settings | {"intraday": [str(path)]},
                "provenance": entry.provenance.model_copy(update=origin),
            }
        )
        for entry in entries
    ]


def _store_entries(
    store: LibraryStore,
    context: EvaluationContext,
    entries: Sequence[Entry],
    models: Mapping[str, str],
    warnings: Sequence[str],
) -> Adoption:
    added, existing = store.add_entries(_copy_intraday_frame(store, context, entries), models)
    if names := [entry.name for entry in added if entry.reference.rank_ic <= 0]:
        warnings = [
            *warnings,
            f"The reference IC of {format_examples(names)} is not positive once corrected for "
            "selection, so a fall to an IC of 0 raises no alarm.",
        ]
    return Adoption(added, existing, warnings)
