"""Collection of the Queen's corpus: run searches under random plans, and label their states."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

import pandas as pd

from goant.errors import SettingsError
from goant.market.loading import DataSource
from goant.market.simulator import PLANTED_FORMULAS, simulate_market
from goant.methods.colony import Colony
from goant.methods.registry import create_strategy
from goant.methods.rollout import Rollout
from goant.methods.validation import ValidationSplit
from goant.queen.distil.corpus import (
    Corpus,
    CorpusStatistics,
    Example,
    check_corpus_path,
    open_corpus,
)
from goant.queen.distil.settings import (
    DEFAULT_RUN_COUNT,
    FIRST_SEED,
    HINDSIGHT,
    MAX_RUN_COUNT,
    MAX_STATE_COUNT,
)
from goant.queen.distil.teachers import TeacherEnsemble
from goant.queen.factory import permits_families
from goant.queen.model.periods import AllocationPeriods
from goant.runs.library import LibrarySource, list_library_paths
from goant.runs.preparation import prepare_search, resolve_settings
from goant.search.context import EvaluationContext
from goant.search.replay import count_label_overlap
from goant.search.runtime import LocalRuntime
from goant.search.seal import Seal
from goant.search.settings import DEFAULT_ALLOCATOR, METHODS_WITH_ISLANDS, RunSettings
from goant.search.strategy import (
    SearchContext,
    create_grammar,
    create_random_stream,
    summarize_panel,
)


def collect_corpus(
    data: DataSource | None,
    out: str | PathLike[str],
    *,
    runs: int = DEFAULT_RUN_COUNT,
    rollouts: int = MAX_STATE_COUNT,
    teachers: Sequence[str] = (HINDSIGHT,),
    library: LibrarySource | None = None,
    threads: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> CorpusStatistics:
    """Label the states of `runs` searches, and append them to the corpus `out`.

    Args:
        data: Market data, of which only the development window is read. With None, each search
            uses its own simulated market.
        out: A new file, or an existing corpus, whose valid votes are not requested again.
        rollouts: The maximum number of states per search that `hindsight` rolls out: the first,
            and random others. Training labels the remaining states by regression.
        teachers: Each is `hindsight`, `URL,MODEL` or `URL,MODEL,VARIABLE`.
        on_progress: Receives the number of completed searches and `runs`.
        **settings: `RunSettings` fields. `seed` is the first search's seed. `allocate` is
            `families` unless it is set, or the method has none.

    Raises:
        GoAntError: If a setting or `out` is invalid, or a teacher's vote is missing.
    """
    settings = {"seed": FIRST_SEED, **settings, "queen": DEFAULT_ALLOCATOR}
    path, resolved = Path(out), resolve_settings(settings)
    if not 1 <= runs <= MAX_RUN_COUNT:
        raise SettingsError(f"--runs must be from 1 to {MAX_RUN_COUNT:,}; got {runs}.")
    if not 0 <= rollouts <= MAX_STATE_COUNT:
        raise SettingsError(f"--rollouts must be from 0 to {MAX_STATE_COUNT}; got {rollouts}.")
    settings["allocate"] = "families" if permits_families(resolved) else resolved.allocate
    if resolved.method not in METHODS_WITH_ISLANDS:
        raise SettingsError(
            f"The method '{resolved.method}' has no islands, so it has no states to label. Use "
            f"{' or '.join(METHODS_WITH_ISLANDS)}."
        )
    library_paths = list_library_paths(library)
    check_corpus_path(
        path, [data, library_paths, resolved.joins, resolved.intraday, resolved.library_values]
    )

    def prepare_context(seed: int) -> EvaluationContext:
        source = simulate_random_market(seed) if data is None else data
        return prepare_search(source, settings, library=library_paths or None, threads=threads)

    with closing(TeacherEnsemble(teachers)) as ensemble:
        context = prepare_context(resolved.seed)
        with open_corpus(path) as corpus:
            warnings = Seal(context.market).log_development_overlap("collect")
            ensemble.repair_votes(corpus)
            for index, seed in enumerate(range(resolved.seed, resolved.seed + runs)):
                if index and data is None:
                    context = prepare_context(seed)
                _label_run(context, seed, rollouts, data is None, ensemble, corpus)
                if on_progress:
                    on_progress(index + 1, runs)
            ensemble.require_all_votes()
            return replace(corpus.compute_statistics(), warnings=tuple(warnings))


def simulate_random_market(seed: int) -> pd.DataFrame:
    """Return a market with random size, strength and signals. It is small, for fast rollouts."""
    rng = create_random_stream(seed, "market", 0)
    return simulate_market(
        symbols=rng.randint(40, 120),
        days=rng.randint(900, 1500),
        seed=seed,
        signals=rng.sample(list(PLANTED_FORMULAS), rng.randint(2, len(PLANTED_FORMULAS))),
        strength=rng.uniform(0.02, 0.08),
    )


def create_rollout(context: EvaluationContext, settings: RunSettings) -> Rollout:
    """Start a search on the development window. `settings.method` must have islands."""
    calibration = context.get_data_record().calibration
    grammar = create_grammar(context.panel.vocabulary, settings)
    search_context = SearchContext(
        settings, grammar, calibration, panel=summarize_panel(context.panel, settings)
    )
    colony = cast(Colony, create_strategy(search_context))
    runtime = LocalRuntime(context.development, context.threads)
    evaluator = context.development
    split = ValidationSplit(len(evaluator.days), count_label_overlap(evaluator))
    return Rollout(
        colony, search_context, runtime.evaluate, split if settings.objective == "model" else None
    )


def _list_required_votes(
    settings: RunSettings, first_round: int, teachers: set[str], rollout_count: int
) -> dict[int, set[str]]:
    """Return the teachers of each period's state. A larger `rollout_count` gives supersets."""
    starts = list(AllocationPeriods(settings, first_round).starts)
    others = starts[1:]
    create_random_stream(settings.seed, "states", 0).shuffle(others)
    rolled_out = (starts[:1] + others)[:rollout_count]
    return {start: teachers if start in rolled_out else teachers - {HINDSIGHT} for start in starts}


def _label_run(
    context: EvaluationContext,
    seed: int,
    rollout_count: int,
    is_simulated: bool,
    teachers: TeacherEnsemble,
    corpus: Corpus,
) -> None:
    settings = context.settings.model_copy(update={"seed": seed})
    identity = context.panel.content_hash + settings.model_dump_json(
        include=settings.list_changed_names()
    )
    run_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
    stored = corpus.runs[run_id]
    list_required_votes = partial(
        _list_required_votes, settings, teachers=teachers.names, rollout_count=rollout_count
    )
    if stored and all(
        start in stored and names <= stored[start].votes.keys()
        for start, names in list_required_votes(min(stored)).items()
    ):
        return
    record = context.get_data_record()
    data_name = f"data set {record.data_set}, {record.development}"
    rollout = create_rollout(context, settings)
    required_votes = list_required_votes(rollout.periods.starts.start)
    for start in rollout.iter_random_periods():
        example = stored.get(start) or Example(
            run=run_id,
            data="simulated markets" if is_simulated else data_name,
            method=settings.method,
            round=start,
            summary=rollout.get_question(),
            votes={},
            objective=settings.objective,
        )
        compute_gains = rollout.compute_plan_gains if HINDSIGHT in required_votes[start] else None
        teachers.label_example(example, compute_gains, corpus)
