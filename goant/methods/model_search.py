"""`goant` under the objective `model`, and `random-genes`, its control."""

from pydantic import Field

from goant.archive.mental_map import NICHE_RADIUS
from goant.archive.model_map import ModelMap
from goant.archive.view import Elite
from goant.baselines.random_search import RandomSearch
from goant.formula.parser import parse
from goant.methods.colony import Colony, DraftSelector
from goant.methods.families import FamilyArms
from goant.search.settings import MethodOptions
from goant.search.strategy import SearchContext
from goant.search.trial import Proposal
from goant.workers.broad import BroadConnector, BroadExploiter, BroadExplorer
from goant.workers.island import Island
from goant.workers.own_operators import OperatorProposer
from goant.workers.prior import BroadPrior

_MIN_ALLOCATED_TRIALS = 60
_OPENING_SHARE = 0.8
# With families, the opening ends with the standard factors.
_FAMILY_OPENING_SHARE = 0.25


class ModelSearchOptions(MethodOptions):
    opening_share: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The initial fraction of the budget, spent on the prior. Default: "
        f"{_OPENING_SHARE}, or {_FAMILY_OPENING_SHARE} if families are allocated.",
    )
    radius: float = Field(NICHE_RADIUS, gt=0, le=1e9, description="The niche radius.")
    pressure: int = Field(2, ge=1, le=1000, description="Tournament size for parent selection.")
    inherit: tuple[str, ...] = Field((), description="Formulas to evaluate first; set by `--from`.")


class _SingleDraftSelector(DraftSelector):
    drafts_per_slot = 1


class ModelSearch(Colony):
    Options = ModelSearchOptions
    is_pipelined = True

    def __init__(self, context: SearchContext, options: ModelSearchOptions) -> None:
        budget, has_families = context.settings.budget, context.settings.allocate == "families"
        if (opening_share := options.opening_share) is None:
            opening_share = _FAMILY_OPENING_SHARE if has_families else _OPENING_SHARE
        max_length = budget - min(_MIN_ALLOCATED_TRIALS, budget // 2)
        opening_length = min(round(opening_share * budget), max_length)
        prior = BroadPrior(context.grammar, context.panel)
        inherited = filter(None, map(prior.accept_formula, map(parse, options.inherit)))
        edits = dict.fromkeys(inherited, "inherited")
        opening_length = max(opening_length, len(edits))
        for formula in prior.sample_staples(context.create_stream("staples", 0), budget):
            edits.setdefault(formula, "staple")
        proposals = [Proposal(formula, "explorer", edit) for formula, edit in edits.items()]
        fixed = dict(enumerate(proposals[:opening_length], 1))
        arguments = (context.grammar, context.settings.seed, options.pressure, context.panel)
        islands: dict[str, Island] = {
            "explorer": context.host("explorer", BroadExplorer, *arguments, fixed),
            "exploiter": context.host("exploiter", BroadExploiter, *arguments),
            "connector": context.host("connector", BroadConnector, *arguments),
        }
        self._map = context.host("mental-map", ModelMap, context.calibration, options.radius)
        families = FamilyArms(prior, context.settings, opening_length) if has_families else None
        super().__init__(
            context, self._map, islands, _SingleDraftSelector(), opening_length, families
        )

    def list_strongest_signals(self) -> list[int]:
        return self._map.list_signal_numbers()

    def _get_cell_score(self, elite: Elite) -> float:
        """Report the elite's own score, which is comparable with q* and with other methods."""
        return elite.metrics.score


class RandomPrior(RandomSearch):
    """The same staples, then the broad prior without feedback, to measure the prior alone."""

    def __init__(self, context: SearchContext, options: MethodOptions) -> None:
        super().__init__(context, options)
        prior = BroadPrior(context.grammar, context.panel)
        staples = prior.sample_staples(context.create_stream("staples", 0), context.settings.budget)
        self._sample = lambda rng: staples.pop(0) if staples else prior.sample_formula(rng)
        self._sample_call = OperatorProposer(prior.grammar).sample_proposal
