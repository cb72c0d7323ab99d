"""The combinations that a run stores, each with the profile of its inputs."""

from threadpoolctl import threadpool_limits

from goant.evaluation.evaluator import map_in_threads
from goant.evaluation.exposures import collect_exposures
from goant.evaluation.moments import compute_moments
from goant.evaluation.result import Evaluation
from goant.models.candidates import select_candidates
from goant.models.combination import Combination, fit_combination
from goant.models.profile import Profile, Profiler
from goant.models.settings import DEFAULT_COMBINATION, CombinationMethod, CombinationName
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.journal import Fact


def resolve_method(
    directory: RunDirectory, name: CombinationName = DEFAULT_COMBINATION
) -> CombinationMethod:
    """Return the method that `name` means for this run."""
    if name != "default":
        return name
    return "model" if directory.settings.objective == "model" else "ridge"


def fit_run_combination(
    directory: RunDirectory, context: EvaluationContext, name: CombinationName = DEFAULT_COMBINATION
) -> list[Evaluation]:
    """Fit the combination `name` on the development window, store it, and return its candidates.

    The default `model` is fitted together with `linear`, which has the same candidates.
    """
    evaluator, methods = (
        context.development.select_training_rows(),
        [resolve_method(directory, name)],
    )
    if name == "default" and methods == ["model"]:
        methods.append("linear")
    threads = min(context.threads, evaluator.max_threads)
    with directory.open_journal() as journal, threadpool_limits(1):
        evaluations = select_candidates(journal, directory.snapshot.factors, methods[0], threads)
        candidates = [e.formula for e in evaluations] if journal.is_thinned else evaluations
        is_shared = len(methods) > 1 and evaluations and not journal.is_thinned
        moments = compute_moments(evaluations, threads) if is_shared else None
        profiler = Profiler(evaluator.engine, context.settings)
        has_exposures = any(
            collect_exposures(evaluator.panel, context.settings, evaluator.library, 0)
        )
        on_signal = None if has_exposures else profiler.record_values

        def fit_method(method: CombinationMethod) -> Combination:
            return fit_combination(
                evaluator, candidates, method, threads, moments=moments, on_signal=on_signal
            )

        for combination in map_in_threads(fit_method, methods, threads):
            combination_fact, profile_fact = _get_facts(combination.method)
            journal.set_fact(profile_fact, profiler.build_profile(combination, threads))
            journal.set_fact(combination_fact, combination)
    return evaluations


def load_run_combination(
    directory: RunDirectory, context: EvaluationContext, name: CombinationName
) -> tuple[Combination, Profile]:
    """Return a stored combination. The data is read only if it must be fitted first."""
    combination_fact, profile_fact = _get_facts(resolve_method(directory, name))
    if (combination := directory.get_fact(combination_fact)) is None:
        fit_run_combination(directory, context, name)
        combination = directory.require_fact(combination_fact)
    return combination, directory.require_fact(profile_fact)


def get_combination(
    directory: RunDirectory, name: CombinationName = DEFAULT_COMBINATION
) -> Combination | None:
    """Return the combination `name` if it is stored, as a finished run's default is."""
    return directory.get_fact(_get_facts(resolve_method(directory, name))[0])


def get_profile(directory: RunDirectory) -> Profile | None:
    """Return the profile of the default combination, if it is stored."""
    return directory.get_fact(_get_facts(resolve_method(directory))[1])


def has_combination(directory: RunDirectory, name: CombinationName) -> bool:
    """Return whether the combination `name` is stored, so that loading it reads no data."""
    return get_combination(directory, name) is not None


def _get_facts(method: CombinationMethod) -> tuple[Fact[Combination], Fact[Profile]]:
    suffix = "" if method == "ridge" else f".{method}"
    return Fact(f"combination{suffix}", Combination), Fact(f"profile{suffix}", Profile)
