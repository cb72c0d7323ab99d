"""Starting a search from the best signals of an earlier run."""

from datetime import date
from typing import Any

from goant.errors import RunError, SettingsError
from goant.evaluation.settings import ScoringSettings
from goant.market.loading import DataSource
from goant.runs.library import list_best_signals
from goant.search.context import override_settings
from goant.search.directory import DATA, RunDirectory
from goant.search.settings import RunSettings, validate_settings

_MAX_INHERITED_SHARE = 0.3
_INHERITED_SETTINGS = set(ScoringSettings.model_fields) - {"holdout_from"} | {"library_values"}


def build_warm_start_settings(
    data: DataSource, settings: dict[str, Any], earlier: RunDirectory
) -> dict[str, Any]:
    """Return `settings` with the earlier run's signals, and its scoring settings as defaults."""
    earlier.require_finished()
    if (method := settings.get("method", "goant")) != "goant":
        raise SettingsError(f"from_run requires method='goant'; got method={method!r}.")
    defaults = override_settings(earlier).model_dump(mode="json", include=_INHERITED_SETTINGS)
    if earlier.settings.intraday == earlier.origin.data:
        # The daily bars are derived, so the new data is the new intraday data too.
        defaults["intraday"] = data
    settings = defaults | settings
    max_count = int(_MAX_INHERITED_SHARE * validate_settings(RunSettings, settings).budget)
    options = {"inherit": list_best_signals(earlier)[:max_count], **settings.get("options", {})}
    return settings | {"options": options}


def require_unseen_holdout(holdout_from: date, earlier: RunDirectory) -> None:
    """Raise `RunError` if the earlier run selected its formulas on dates from `holdout_from` on."""
    last_date = earlier.require_fact(DATA).development.last
    if holdout_from <= last_date:
        raise RunError(
            f"The run in {earlier.path} searched dates up to {last_date}, which lie in this run's "
            f"holdout (from {holdout_from}). Set --holdout-from later than {last_date}."
        )
