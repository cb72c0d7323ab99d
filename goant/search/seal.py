"""Enforces the seal on a data set's holdout dates, whichever command reads them.

The ledger never changes a result: it can only refuse a command or record an opening.
"""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from goant.errors import RunError, SettingsError
from goant.market.loading import Market
from goant.search.fingerprint import Fingerprint, compute_fingerprint
from goant.search.ledger import Ledger, RunHoldout
from goant.search.records import Opening, Window


class Seal:
    """The holdouts of all runs on the data of `market`, relative to its development window.

    Args:
        market: The data, with the split of the current command.
        runs_directory: The directory of a second ledger to use.
        fingerprint: The fingerprint of `market`, if the caller has computed it.
    """

    def __init__(
        self,
        market: Market,
        runs_directory: Path | None = None,
        fingerprint: Fingerprint | None = None,
    ) -> None:
        self._ledger = Ledger(fingerprint or compute_fingerprint(market), runs_directory)
        self._is_split_explicit = market.settings.holdout_from is not None
        self._holdout = Window(first=market.holdout_from, last=market.last_date)
        last_date = min(market.holdout_from - timedelta(days=1), market.last_date)
        self._development = Window(first=market.first_date, last=last_date)
        self._holdouts = self._ledger.list_holdouts()

    @property
    def sealed_from(self) -> date | None:
        """The first date of the development window that is still sealed."""
        holdout = self.find_sealed_holdout(self._development)
        return holdout.sealed_from if holdout else None

    def check_default_split(self) -> None:
        """Raise `SettingsError` if `holdout_from` is unset and its default scores sealed dates."""
        if not self._is_split_explicit and (holdout := self.find_sealed_holdout(self._development)):
            raise SettingsError(
                f"The run '{holdout.run_name}' sealed this data from {holdout.sealed_from}, but "
                f"the default split would score dates through {self._development.last}. Set "
                f"--holdout-from {holdout.sealed_from} to keep them sealed. A later --holdout-from "
                "scores them, and is logged as a holdout opening."
            )

    def require_unsealed_window(self, window: Window) -> None:
        """Raise `SettingsError` if `window` has a sealed date."""
        if holdout := self.find_sealed_holdout(window):
            raise SettingsError(
                f"The run '{holdout.run_name}' sealed this data from {holdout.sealed_from} to "
                f"{holdout.window.last}, and {window} would be scored. Open that run's holdout "
                "first, or pass --holdout, which is logged as an opening."
            )

    def log_development_overlap(self, purpose: str) -> list[str]:
        """Log an opening if the development window overlaps a run's holdout. Return warnings."""
        return self.log_window_overlap(purpose, self._development)

    def log_window_overlap(self, purpose: str, window: Window) -> list[str]:
        """Log an opening if the scored `window` overlaps a run's holdout. Return warnings."""
        firsts = [h.window.first for h in self._holdouts if h.window.overlaps(window)]
        if not firsts:
            return []
        window = Window(first=max(min(firsts), window.first), last=window.last)
        self._log_opening(purpose, window)
        return [f"The dates {window} are in an earlier run's holdout, so an opening was logged."]

    def log_holdout_opening(self, purpose: str) -> list[str]:
        """Log that the holdout window is opened outside a run. Return warnings."""
        self._log_opening(purpose, self._holdout)
        return [f"The opening of the holdout, {self._holdout}, was logged."]

    def find_sealed_holdout(self, window: Window) -> RunHoldout | None:
        """Return the holdout with the earliest sealed date, among those sealed in `window`."""
        sealed = [
            holdout
            for holdout in self._holdouts
            if window.overlaps(Window(first=holdout.sealed_from, last=holdout.window.last))
        ]
        return min(sealed, key=lambda holdout: holdout.sealed_from, default=None)

    def _log_opening(self, purpose: str, window: Window) -> None:
        opening = Opening(opened_at=datetime.now(UTC), purpose=purpose)
        if not self._ledger.record_opening(opening, window):
            raise RunError(
                f"The opening of {window} cannot be logged. {self._ledger.problem} Set "
                "GOANT_LEDGER to a writable path."
            )
