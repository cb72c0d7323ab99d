"""Divides a calendar into the steps of a walk-forward."""

from datetime import date
from itertools import count, pairwise, takewhile
from math import ceil

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.market.loading import Market
from goant.market.rows import Times, floor_to_days
from goant.search.records import Window
from goant.search.walk_forward import Step
from goant.search.walk_forward_settings import WalkForwardSettings

MAX_STEP_COUNT = 500
_DEFAULT_STEP_COUNT = 4
_MONTHS_PER_UNIT = {"m": 1, "y": 12}


def resolve_schedule(settings: WalkForwardSettings, market: Market) -> WalkForwardSettings:
    """Make `test_from` and `step` explicit, so that appended dates move no step.

    Raises:
        SettingsError: If `test_from` leaves no training date or no test date.
    """
    days, rows = _list_days(market), market.rows
    holdout_index = _find_index(days, market.holdout_from)
    # Earlier days have no member, and serve only as warm-up.
    first_member_day = floor_to_days(rows.times[rows.time_codes[market.members].min()])
    middle_index = (_find_index(days, first_member_day.item()) + holdout_index) // 2
    test_from = settings.test_from or days[middle_index].item()
    first_index = _find_index(days, test_from)
    stop_index = len(days) if settings.holdout else holdout_index
    if not 0 < first_index < stop_index:
        hint = " The dates from there on are sealed: --holdout tests them, and logs an opening."
        raise SettingsError(
            f"test_from={test_from} must be after the first date, {days[0]}, and no later than "
            f"{days[stop_index - 1]}.{hint * (stop_index <= first_index < len(days))}"
        )
    tested_day_count = (holdout_index if first_index < holdout_index else len(days)) - first_index
    step = settings.step or f"{ceil(tested_day_count / _DEFAULT_STEP_COUNT)}d"
    return settings.model_copy(update={"test_from": test_from, "step": step})


def plan_steps(
    settings: WalkForwardSettings,
    market: Market,
    *,
    holdout: bool,
    max_step_count: int = MAX_STEP_COUNT,
) -> tuple[Step, ...]:
    """Return the steps of resolved `settings`. No step spans the start of the holdout.

    Raises:
        SettingsError: If there would be more than `max_step_count` or `MAX_STEP_COUNT` steps.
    """
    assert settings.test_from
    assert settings.step
    days = _list_days(market)
    holdout_index = _find_index(days, market.holdout_from)
    bounds = _split_days(days[:holdout_index], settings.test_from, settings.step)
    if holdout:
        bounds += _split_days(days, max(settings.test_from, market.holdout_from), settings.step)
    if len(bounds) > (limit := min(max_step_count, MAX_STEP_COUNT)):
        raise SettingsError(
            f"step={settings.step} gives {len(bounds):,} steps, and the limit is {limit}. "
            "Use a longer --step or a later --test-from."
        )
    steps = []
    for number, (start, stop) in enumerate(bounds, 1):
        train_start = 0
        if settings.train:
            train_start = max(_shift_index(days, days[start].item(), settings.train, -1), 0)
        train, test = _get_window(days[train_start:start]), _get_window(days[start:stop])
        steps.append(Step(number=number, train=train, test=test, in_holdout=start >= holdout_index))
    return tuple(steps)


def _split_days(days: Times, first_date: date, period: str) -> list[tuple[int, int]]:
    """Return the index ranges of the periods from `first_date` on that contain a day."""
    indices = (_shift_index(days, first_date, period, multiple) for multiple in count())
    starts = dict.fromkeys(takewhile(lambda index: index < len(days), indices))
    return list(pairwise([*starts, len(days)]))


def _shift_index(days: Times, origin: date, period: str, multiple: int) -> int:
    """Return the index of the first day that is at least `multiple` periods after `origin`."""
    length, unit = int(period[:-1]) * multiple, period[-1]
    if unit == "d":
        return _find_index(days, origin) + length
    # A thousand years exceed any data, and keep the date valid.
    months = int(np.clip(length * _MONTHS_PER_UNIT[unit], -12_000, 12_000))
    return _find_index(days, (pd.Timestamp(origin) + pd.DateOffset(months=months)).date())


def _list_days(market: Market) -> Times:
    return np.unique(floor_to_days(market.rows.times))


def _find_index(days: Times, day: date) -> int:
    return int(np.searchsorted(days, np.datetime64(day)))


def _get_window(days: Times) -> Window:
    if not len(days):
        raise SettingsError("A step has no training date. Use a longer --train.")
    return Window(first=days[0].item(), last=days[-1].item())
