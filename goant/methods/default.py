"""`goant` under the objective `yield`, in three stages.

1. Opening (`_plan_opening`). The Explorer samples shaped genes, which train the surrogate, and
   then proposes the staples.
2. Breeding (`Colony`). The allocator divides each round among the islands, which improve single
   signals.
3. Blending (`SignalMap`). The map also lists pairs of those signals, which the Connector sums.
"""

from random import Random

from pydantic import Field

from goant.archive.mental_map import NICHE_RADIUS, MentalMap
from goant.archive.signal_map import BlendSettings, SignalMap
from goant.baselines.random_search import RandomSearch
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.methods.colony import Colony
from goant.methods.families import FamilyArms
from goant.methods.surrogate.selector import Surrogate
from goant.search.settings import MethodOptions
from goant.search.strategy import SearchContext
from goant.search.trial import Proposal
from goant.workers.genes import GeneSampler
from goant.workers.island import Island
from goant.workers.own_operators import OperatorProposer
from goant.workers.prior import BroadPrior
from goant.workers.shaped import ShapedConnector, ShapedExploiter, ShapedExplorer
from goant.workers.staples import sample_staples

_STAPLE_SHARE = 0.4


class GoAntOptions(MethodOptions):
    genes: bool = Field(True, description="Start from shaped genes instead of plain trees.")
    staples: bool = Field(True, description="End the opening with standard factors.")
    competition: bool = Field(
        True, description="Correlated signals compete on the map. Required for blends."
    )
    drafts: int = Field(
        16, ge=1, le=256, description="Drafts that the surrogate ranks per trial; 1 disables it."
    )
    practical: bool = Field(True, description="Prefer stable, short formulas with a net return.")
    blend_share: float = Field(
        0.44, ge=0, lt=1, description="The final fraction of the budget, which allows blends."
    )
    reuse: int = Field(10, ge=1, le=100, description="The maximum number of blends per signal.")
    opening_share: float = Field(
        0.16, ge=0, le=1, description="The initial fraction of the budget, spent on new genes."
    )
    radius: float = Field(NICHE_RADIUS, gt=0, le=1e9, description="The niche radius.")
    pressure: int = Field(4, ge=1, le=1000, description="Tournament size for parent selection.")
    inherit: tuple[str, ...] = Field((), description="Formulas to evaluate first; set by `--from`.")


class GoAnt(Colony):
    Options = GoAntOptions

    def __init__(self, context: SearchContext, options: GoAntOptions) -> None:
        opening_length, fixed = _plan_opening(context, options)
        grammar = connector_grammar = context.grammar
        families = None
        if context.settings.allocate == "families":
            prior = BroadPrior(grammar, context.panel)
            families = FamilyArms(prior, context.settings, opening_length)
            # The Connector must be able to blend formulas with the prior's operators.
            connector_grammar = prior.grammar
        arguments = (context.settings.seed, options.pressure, options.genes)
        opening = (opening_length, fixed)
        islands: dict[str, Island] = {
            "explorer": context.host("explorer", ShapedExplorer, grammar, *arguments, *opening),
            "exploiter": context.host("exploiter", ShapedExploiter, grammar, *arguments),
            "connector": context.host("connector", ShapedConnector, connector_grammar, *arguments),
        }
        quality_floor = context.calibration.quality_floor
        surrogate = Surrogate(quality_floor, options.drafts, practical=options.practical)
        selector = surrogate if options.drafts > 1 else None
        archive = _create_map(context, options)
        super().__init__(context, archive, islands, selector, opening_length, families)


def _plan_opening(context: SearchContext, options: GoAntOptions) -> tuple[int, dict[int, Proposal]]:
    """Return the opening's length, and its fixed proposals by trial number.

    Inherited formulas come first. Staples come last, so that the surrogate first trains on a more
    diverse sample.
    """
    accepted = (context.grammar.accept_formula(parse(text)) for text in options.inherit)
    inherited = list(dict.fromkeys(formula for formula in accepted if formula))
    min_length = round(options.opening_share * context.settings.budget)
    max_staples = int(_STAPLE_SHARE * min_length) if options.genes and options.staples else 0
    staples = sample_staples(context.grammar, context.create_stream("staples", 0), max_staples)
    staples = [formula for formula in staples if formula not in inherited]
    length = max(len(inherited) + len(staples), min_length)
    fixed = {n: Proposal(f, "explorer", "inherited") for n, f in enumerate(inherited, 1)}
    fixed |= {length - n: Proposal(f, "explorer", "staple") for n, f in enumerate(staples)}
    return length, fixed


def _create_map(context: SearchContext, options: GoAntOptions) -> MentalMap:
    calibration, settings = context.calibration, context.settings
    if not options.competition:
        return context.host("mental-map", MentalMap, calibration, options.radius)
    start = round((1 - options.blend_share) * settings.budget)
    max_pairs = settings.effective_round_width
    blending = BlendSettings(start, max_pairs, options.reuse, options.practical)
    return context.host("mental-map", SignalMap, calibration, options.radius, blending)


class RandomGenes(RandomSearch):
    """`random-genes`: staples and shaped genes without feedback, to measure the prior alone."""

    def __init__(self, context: SearchContext, options: MethodOptions) -> None:
        super().__init__(context, options)
        self._genes = GeneSampler(context.grammar)
        _, fixed = _plan_opening(context, GoAntOptions())
        self._staples = [proposal.formula for proposal in fixed.values()]
        self._sample = self._sample_formula
        self._sample_call = OperatorProposer(context.grammar).sample_proposal

    def _sample_formula(self, rng: Random) -> Formula:
        return self._staples.pop() if self._staples else self._genes.sample_gene(rng)
