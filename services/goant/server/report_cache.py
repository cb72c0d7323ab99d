"""Keeps the JSON of recent run reports, each of which takes seconds to build."""

import json
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

_CACHE_SIZE = 8


class ReportCache:
    """Calls `build_report(path, title)` only if a run or its data has changed.

    The ledger's totals change with each other run on the same data, so their sentence is replaced
    in a cached report.
    """

    def __init__(self, build_report: Callable[[Path, str], str]) -> None:
        self._build_report = build_report
        self._locks: dict[Path, threading.Lock] = {}
        self._get_entry = lru_cache(_CACHE_SIZE)(self._build_entry)

    def get_report(self, path: Path, title: str, version: str, usage: str) -> str:
        """Return the report's JSON.

        Args:
            version: Identifies the run's state and its input files.
            usage: The sentence that states the ledger's current totals.
        """
        # A reload waits for the report that is being built, instead of building another.
        with self._locks.setdefault(path, threading.Lock()):
            report_json, built_usage = self._get_entry(path, title, version)
        return report_json.replace(_quote_text(built_usage), _quote_text(usage))

    def _build_entry(self, path: Path, title: str, _version: str) -> tuple[str, str]:
        report_json = self._build_report(path, title)
        return report_json, json.loads(report_json)["ledger"]


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
