"""Score a library's entries on the dates after their adoption, and flag those that have decayed.

Nothing is stored: every call tests each entry's whole history, so a missed day loses no alarm, and
an alarm lasts until its entry is retired.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from goant.errors import DataError, SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.formula.parser import parse
from goant.market.findings import format_count, format_examples
from goant.market.loading import DataSource, Market
from goant.market.sample_size import count_overlap_days
from goant.models.combination import Combination
from goant.runs.factor_library.decay import compute_log_evidence
from goant.runs.factor_library.records import Entry
from goant.runs.factor_library.result import RECENT_DAYS, EntryStatus, Monitoring
from goant.runs.factor_library.scoring import Signal, compute_daily_ics, create_evaluator
from goant.runs.factor_library.settings import MonitorSettings
from goant.runs.factor_library.store import LibraryStore, select_entries
from goant.runs.scoring import list_columns
from goant.search.context import EvaluationContext, InputOverrides, validate_overrides
from goant.search.directory import PATH_SETTINGS
from goant.search.fingerprint import compute_fingerprint
from goant.search.ledger import find_runs_directory
from goant.search.records import Window
from goant.search.seal import Seal
from goant.search.settings import RunSettings

# An entry has no values if none of this many latest days with labels has an IC.
_MAX_DAYS_WITHOUT_IC = 20


def select_monitored_entries(entries: Sequence[Entry], settings: MonitorSettings) -> list[Entry]:
    """Return the entries that `settings` names, which may be retired, or else the active ones."""
    if settings.entries:
        return select_entries(entries, settings.entries)
    if not (active := [entry for entry in entries if entry.is_active]):
        raise SettingsError("The library has no active entry to monitor.")
    return active


def resolve_inputs(
    entry: Entry, **overrides: Unpack[InputOverrides]
) -> tuple[DataSource, RunSettings]:
    """Return the data and the settings that score `entry`, given `overrides`."""
    data, settings = overrides.get("data"), entry.run_settings
    if data is None:
        data = list(entry.provenance.data)
        if not data or not all(Path(path).exists() for path in data):
            raise DataError(
                f"The data of entry {entry.id} has moved or was a DataFrame. Give the data."
            )
    elif settings.intraday and settings.intraday == entry.provenance.data:
        # The daily bars are derived, so the new data is the new intraday data too.
        settings = settings.model_copy(update=validate_overrides({"intraday": data}))
    return data, settings.model_copy(update=validate_overrides(overrides))


def list_input_paths(entry: Entry, **overrides: Unpack[InputOverrides]) -> list[Any]:
    """Return the data, side tables and other files that scoring `entry` reads."""
    data, settings = resolve_inputs(entry, **overrides)
    tables = [path for name in PATH_SETTINGS for path in getattr(settings, name)]
    return [*(data if isinstance(data, list | tuple) else [data]), *tables]


def monitor_library(
    store: LibraryStore,
    settings: MonitorSettings,
    *,
    open_holdout: bool,
    runs_directory: Path | None,
    threads: int | None,
    **overrides: Unpack[InputOverrides],
) -> Monitoring:
    """Test the selected entries. See `goant.api.monitor`."""
    stored = store.list_entries()
    entries = select_monitored_entries(stored, settings)
    # The rate is shared by the whole library, even if its entries are inspected a few at a time.
    tested_count = len({e.id for e in stored if e.is_active} | {e.id for e in entries})
    log_threshold = float(np.log(tested_count / settings.false_alarm_rate))
    groups = defaultdict(list)
    for entry in entries:
        data = entry.provenance.data if overrides.get("data") is None else ()
        groups[data, json.dumps(entry.settings | {"holdout_from": None})].append(entry)

    statuses, tables, last_dates, warnings = [], [], [], []
    for group in groups.values():
        signals = [_load_signal(store, entry) for entry in group]
        context = _create_context(group, signals, **overrides)
        market = context.market
        last_dates.append(min(settings.until or date.max, market.last_date))
        window = Window(first=market.holdout_from, last=last_dates[-1])
        if window.last < market.first_date:
            raise SettingsError(f"until={settings.until} is before the first date of the data.")
        _require_recent_data(market, settings)
        warnings += _check_window(market, group, window, open_holdout, runs_directory)
        evaluator = create_evaluator(market.build_full_panel(), context.settings, window.last)
        labelled_days = _list_labelled_days(market, evaluator, window.last)
        for entry, signal in zip(group, signals, strict=True):
            ics = compute_daily_ics(signal, evaluator, entry.adopted_on, threads or context.threads)
            log_evidence = compute_log_evidence(ics.to_numpy(), entry.reference)
            daily = pd.DataFrame(
                {
                    "id": entry.id,
                    "date": ics.index,
                    "rank_ic": ics.to_numpy(),
                    "log_evidence": log_evidence,
                }
            )
            statuses.append(_build_status(entry, daily, labelled_days, log_threshold, tested_count))
            tables.append(daily)
    return Monitoring(
        entries=sorted(statuses, key=lambda status: status.id),
        daily=pd.concat(tables, ignore_index=True),
        false_alarm_rate=settings.false_alarm_rate,
        log_threshold=log_threshold,
        last_date=min(last_dates),
        simulated=any(entry.provenance.simulated for entry in entries),
        warnings=list(dict.fromkeys(warnings)),
    )


def _load_signal(store: LibraryStore, entry: Entry) -> Signal:
    if entry.model_hash:
        return Combination.model_validate_json(store.read_model(entry.model_hash))
    return parse(entry.formulas[0])


def _create_context(
    entries: Sequence[Entry], signals: Sequence[Signal], **overrides: Unpack[InputOverrides]
) -> EvaluationContext:
    """Split the data after the first adoption, so that its "holdout" is the monitored window."""
    data, settings = resolve_inputs(entries[0], **overrides)
    adopted_on = min(entry.adopted_on for entry in entries)
    first_date = adopted_on + timedelta(days=1)
    formulas = [f for s in signals for f in (s.formulas if isinstance(s, Combination) else [s])]
    context = EvaluationContext(
        data,
        settings.model_copy(update={"holdout_from": first_date}),
        extra_columns=list_columns(formulas),
    )
    try:
        _ = context.market
    except DataError as error:
        if "holdout_from=" not in str(error):
            raise
        raise DataError(
            f"The data must start before {adopted_on}, since the test covers every date after an "
            "entry's adoption, and formulas need earlier bars."
        ) from None
    return context


def _require_recent_data(market: Market, settings: MonitorSettings) -> None:
    age = (date.today() - market.last_date).days
    if settings.max_age is not None and age > settings.max_age:
        raise DataError(
            f"The data ends on {market.last_date}, {format_count(age, 'day')} ago, and "
            f"max_age={settings.max_age}."
        )


def _check_window(
    market: Market,
    entries: Sequence[Entry],
    window: Window,
    open_holdout: bool,
    runs_directory: Path | None,
) -> list[str]:
    """Enforce the seal and the audit on the monitored `window`, and return warnings."""
    fingerprint = compute_fingerprint(market)
    run_directories = (
        find_runs_directory(Path(e.provenance.run)) for e in entries if e.provenance.run
    )
    seal = Seal(
        market, runs_directory or next(filter(Path.is_dir, run_directories), None), fingerprint
    )
    if not open_holdout:
        seal.require_unsealed_window(window)
    warnings = seal.log_window_overlap("monitor", window)
    # Dates before and after `window` may be sealed, so their findings are named only by kind.
    if window.last == market.last_date and (problems := market.get_problems("holdout")):
        raise DataError(f"The monitored dates fail the audit. {' '.join(problems)}")
    findings = (*market.audit.findings, *market.holdout_findings)
    if kinds := sorted({finding.kind for finding in findings if finding.blocked_window}):
        raise DataError(
            f"The data fails the audit ({', '.join(kinds)}). `goant check` gives the details."
        )
    if (join := market.intraday_join) and join.last_daily_date > market.last_date:
        warnings.append(
            f"The intraday data ends on {market.last_date}, so later daily bars are not monitored. "
            "Give newer files with --intraday."
        )
    tokens = {entry.provenance.fingerprint.tokens for entry in entries}
    unrelated = {t for t in tokens if t and not fingerprint.matches_tokens(t)}
    if names := [e.name for e in entries if e.provenance.fingerprint.tokens in unrelated]:
        warnings.append(
            f"The data shares no history with that of {format_examples(names)}, so a difference "
            "from the reference may be one between data sets."
        )
    return warnings


def _list_labelled_days(market: Market, evaluator: Evaluator, last_date: date) -> pd.DatetimeIndex:
    """Return the days whose labels end by `last_date`, even those without members or inputs."""
    times, settings = market.rows.times, evaluator.settings
    span = settings.entry_lag + settings.label_overlap
    pending_count = count_overlap_days(times, evaluator.panel.closes_overnight, span)
    days = pd.DatetimeIndex(times).normalize().unique()
    return days[days.date <= last_date][:-pending_count]


def _build_status(
    entry: Entry,
    daily: pd.DataFrame,
    labelled_days: pd.DatetimeIndex,
    log_threshold: float,
    tested_count: int,
) -> EntryStatus:
    ics, alarm_dates = daily["rank_ic"], daily["date"][daily["log_evidence"] >= log_threshold]
    last_scored = daily["date"].iloc[-1] if len(daily) else pd.Timestamp(entry.adopted_on)
    has_no_values = (labelled_days > last_scored).sum() >= _MAX_DAYS_WITHOUT_IC
    status = "no_values" if has_no_values else "ok" if len(daily) else "waiting"
    peak = np.max(daily["log_evidence"].to_numpy(), initial=0)
    return EntryStatus(
        **entry.model_dump(include={"id", "kind", "name", "adopted_on"}),
        formula=entry.formula,
        status="decayed" if len(alarm_dates) else status,
        days=len(daily),
        reference_rank_ic=entry.reference.rank_ic,
        reference_basis=entry.reference.basis,
        rank_ic=ics.mean() if len(daily) else None,
        recent_rank_ic=ics.tail(RECENT_DAYS).mean() if len(daily) else None,
        p_value=min(1.0, tested_count * np.exp(-peak)),
        flagged_on=alarm_dates.iloc[0].date() if len(alarm_dates) else None,
    )
