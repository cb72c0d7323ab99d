"""The checks of the data that precede a search. They import no kernel, so `check` starts fast."""

from goant.evaluation.footprint import estimate_scoring_bytes
from goant.evaluation.settings import ScoringSettings
from goant.market.loading import Market


def list_search_problems(market: Market, settings: ScoringSettings) -> list[str]:
    """Return every reason for which a new search refuses `market`."""
    return market.get_search_problems(
        horizon=settings.horizon,
        entry_lag=settings.entry_lag,
        entry_price=settings.entry_price,
        estimate_scoring_bytes=estimate_scoring_bytes,
    )
