"""`goant-paper`: GoAnt as published, with each of the paper's ablations as a setting."""

from collections.abc import Sequence
from typing import Literal, Self, cast

from pydantic import Field, model_validator

from goant.archive import geometries
from goant.archive.mental_map import NICHE_RADIUS, MentalMap
from goant.archive.projection import Descriptor, Fitness, TrialProjection
from goant.errors import SettingsError
from goant.methods.colony import Colony
from goant.methods.coordination import BordaVote, PrivateMemoryIsland
from goant.queen.allocators import RoundRobin
from goant.search.records import CellRecord
from goant.search.settings import DEFAULT_ALLOCATOR, MethodOptions, RunSettings
from goant.search.strategy import SearchContext
from goant.search.trial import Proposal, Trial
from goant.workers.connector import Connector
from goant.workers.exploiter import Exploiter
from goant.workers.explorer import Explorer
from goant.workers.island import Island

Role = Literal["explorer", "exploiter", "connector"]

_ISLAND_TYPES: dict[Role, type[Island]] = {
    "explorer": Explorer,
    "exploiter": Exploiter,
    "connector": Connector,
}
_MAP_TYPES: dict[str, tuple[type[MentalMap], type[geometries.SitedMap]]] = {
    "fixed": (MentalMap, geometries.StaticMap),
    "moving": (geometries.MovingMap, geometries.MovingSitedMap),
    "redrawn": (geometries.RedrawnMap, geometries.RedrawnSitedMap),
}
# The first radius retains every trial with a distinct descriptor; the second, only the best trial.
_POOL_RADIUS, _SINGLE_NICHE_RADIUS = 0.0, 1e9


class PaperOptions(MethodOptions):
    radius: float = Field(NICHE_RADIUS, gt=0, le=1e9, description="The niche radius.")
    pressure: int = Field(16, ge=1, le=1000, description="Tournament size for parent selection.")
    coordination: Literal["islands", "single", "vote"] = Field(
        "islands",
        description="single: one greedy agent edits the best formula so far. "
        "vote: the islands vote on one shared proposal.",
    )
    memory: Literal["map", "pool", "private"] = Field(
        "map", description="The source of parents: the map, all trials, or each island's trials."
    )
    centres: Literal["fixed", "moving", "redrawn"] = Field(
        "fixed", description="moving: the mean of the cell's trials. redrawn: refitted regularly."
    )
    growth: bool = Field(True, description="false, with fixed centres, gives the static map.")
    cells: int | None = Field(
        None, ge=1, le=100_000, description="The number of cells if growth=false."
    )
    roles: tuple[Role, ...] = Field(
        tuple(_ISLAND_TYPES), min_length=1, description="The enabled islands."
    )
    fitness: Fitness = Field("score", description="The metric that ranks elites.")
    descriptor: Descriptor = Field(
        "label-free", description="contaminated: three axes depend on the labels. A diagnostic."
    )

    @property
    def has_map(self) -> bool:
        return self.memory == "map" and self.coordination != "single"

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.growth != (self.cells is None):
            raise ValueError(
                f"growth=false and cells=N require each other; got growth={self.growth} and "
                f"cells={self.cells}. `goant compare` derives N from the adaptive run"
            )
        if self.coordination == "single" and self.memory != "map":
            raise ValueError(
                f"coordination='single' requires memory='map'; got memory={self.memory!r}"
            )
        if self.coordination == "vote" and self.memory == "private":
            raise ValueError("memory='private' requires coordination='islands'; got 'vote'")
        sets_geometry = self.centres != "fixed" or not self.growth or self.radius != NICHE_RADIUS
        if sets_geometry and not self.has_map:
            raise ValueError(
                f"radius, centres and growth require a map; got memory={self.memory!r} and "
                f"coordination={self.coordination!r}"
            )
        return self


class PaperColony(Colony):
    Options = PaperOptions

    def __init__(self, context: SearchContext, options: PaperOptions) -> None:
        validate_coordination(context.settings, options)
        self._options = options
        arguments = (context.grammar, context.settings.seed, options.pressure)
        islands: dict[str, Island] = {
            role: context.host(role, island_type, *arguments)
            for role, island_type in _ISLAND_TYPES.items()
            if role in options.roles
        }
        if options.memory == "private":
            islands = {role: cast(Island, PrivateMemoryIsland(i)) for role, i in islands.items()}
        super().__init__(context, _create_map(context, options), islands)
        self._vote = BordaVote(islands) if options.coordination == "vote" else None
        if options.coordination == "single":
            self.allocator = RoundRobin()

    def ask(self, numbers: range) -> list[Proposal]:
        if self._vote is None:
            return super().ask(numbers)
        return self._vote.select_proposals(self._view, numbers, self._seen)

    def tell(self, trials: Sequence[Trial]) -> None:
        super().tell(trials)
        if self._vote is not None:
            self._vote.record_trials(trials)

    def list_cells(self) -> list[CellRecord]:
        return super().list_cells() if self._options.has_map else []

    def get_out_of_bounds_trials(self) -> tuple[int, ...]:
        """Return the numbers of the trials with no site within the radius, if growth=false."""
        if self._options.growth:
            return ()
        return cast(geometries.SitedMap, self._archive).get_out_of_bounds_trials()


def validate_coordination(settings: RunSettings, options: PaperOptions) -> None:
    """Raise `SettingsError` if `settings.queen` is set but `options.coordination` ignores it."""
    if options.coordination != "islands" and settings.queen != DEFAULT_ALLOCATOR:
        raise SettingsError(f"coordination={options.coordination} uses no allocator; omit queen.")


def _create_map(context: SearchContext, options: PaperOptions) -> MentalMap:
    radius = options.radius
    if not options.has_map:
        radius = _SINGLE_NICHE_RADIUS if options.coordination == "single" else _POOL_RADIUS
    projection = TrialProjection(context.calibration, options.descriptor, options.fitness)
    arguments = (context.calibration, radius, projection)
    growing_type, sited_type = _MAP_TYPES[options.centres]
    if options.cells is None:
        return context.host("mental-map", growing_type, *arguments)
    return context.host("mental-map", sited_type, *arguments, options.cells)
