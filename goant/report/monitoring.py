"""The report of a library's monitoring."""

from importlib.metadata import version
from typing import Any

import numpy as np

from goant.report.series import round_for_json
from goant.runs.factor_library.result import RECENT_DAYS, Monitoring


def build_monitoring_report(result: Monitoring, title: str) -> dict[str, Any]:
    """Return the report data of `result`, with the library's name as `title`."""
    series = {
        str(entry_id): {
            "days": daily["date"].dt.strftime("%Y-%m-%d").tolist(),
            "rank_ic": round_for_json(daily["rank_ic"]),
            "log_evidence": round_for_json(np.maximum(daily["log_evidence"], 0), 2),
        }
        for entry_id, daily in result.daily.groupby("id")
    }
    details = [
        f"The chance that any entry whose IC has not changed is ever flagged is at most "
        f"{100 * result.false_alarm_rate:g}%, however often the library is monitored.",
        "No evidence of decay is not evidence of none: a weak signal can take years to flag.",
    ]
    if not series:
        details.insert(0, "An entry is tested on the dates after its adoption. The data has none.")
    tone = "bad" if result.flagged else "open"
    return result.summary() | {
        "title": title,
        "version": version("goant"),
        "verdict": {"tone": tone, "headline": result.verdict, "details": details},
        "data": {"simulated": result.simulated},
        "log_threshold": result.log_threshold,
        "recent_days": RECENT_DAYS,
        "series": series,
    }
