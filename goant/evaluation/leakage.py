"""Applies the leak detector to the inputs of a search, and words its findings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from goant.evaluation.purging import bind_label, purge_targets
from goant.evaluation.settings import ScoringSettings
from goant.formula.label import parse_label
from goant.market.gridding import build_panel
from goant.market.leaks import (
    MAX_SAMPLED_BARS,
    Leak,
    find_copies,
    find_leaks,
    select_sampled_symbols,
)
from goant.market.loading import Market
from goant.market.panel import Grid, Panel
from goant.market.rows import is_numeric
from goant.market.targets import get_target_grids


def list_leak_problems(
    panel: Panel, settings: ScoringSettings, library: Mapping[str, Grid]
) -> list[str]:
    """Return a message for each input of the development `panel` that holds the future."""
    inputs = {**panel.fields, **panel.groups, **library}
    inputs = {name: grid for name, grid in inputs.items() if name not in settings.trust_fields}
    problems = [_describe_leak(leak) for leak in find_leaks(panel, inputs)]
    targets, span = get_target_grids(panel), settings.entry_lag + settings.horizon
    for name, target in find_copies(panel, inputs, targets).items():
        problems.append(f"'{name}' ranks like the label's column '{target}'. {_get_remedy(name)}")
    for leak in find_leaks(panel, targets):
        # The end of a long window is estimated within about a tenth.
        if leak.last_offset > span + span // 10 and leak.name not in settings.trust_fields:
            problems.append(
                f"The label's column '{leak.name}' reads prices up to about {leak.last_offset} "
                f"bars ahead, but entry_lag + horizon is {span}, so it would leak the holdout. Set "
                "--horizon to the number of bars that it covers."
            )
    return problems


def audit_leaks(market: Market, settings: ScoringSettings) -> tuple[list[str], list[str]]:
    """Return the problems of the mined columns, and warnings about the others.

    Only the sample of the development rows that the detector reads is pivoted.
    """
    rows, schema = market.rows, market.schema
    members = market.members & rows.mark_before(market.holdout_start)
    is_sampled = np.zeros(len(rows.symbols), bool)
    is_sampled[select_sampled_symbols(rows.count_by_symbol(members))] = True
    stop = int(np.searchsorted(rows.times, market.holdout_start))
    start = max(stop - MAX_SAMPLED_BARS, 0)
    members &= rows.repeat_by_symbol(is_sampled) & (rows.time_codes >= start)
    if not members.any():
        return [], []
    used = {*schema.fields, *schema.trading, *settings.trust_fields}
    used |= set(parse_label(settings.label).fields if settings.label else ())
    others = [
        name for name, column in rows.columns.items() if is_numeric(column) and name not in used
    ]
    panel = build_panel(
        rows, members, replace(schema, fields=(*schema.fields, *others)), start, stop
    )
    if settings.label:
        bind_label(settings, panel.fields, panel.groups, get_target_grids(panel))
    warnings = [
        f"{leak}. It is not mined: keep it out of --field and formulas, or use it as --label."
        for leak in find_leaks(panel, {name: panel.fields[name] for name in others})
    ]
    mined = replace(panel, fields={name: panel.fields[name] for name in schema.fields})
    return list_leak_problems(purge_targets(mined, settings), settings, {}), warnings


def _describe_leak(leak: Leak) -> str:
    return f"{leak}. {_get_remedy(leak.name)}"


def _get_remedy(name: str) -> str:
    return (
        "No result that uses it can be traded. Remove it, or date it by when it was known. If it "
        f"really is known at bar t, pass --trust-field {name}."
    )
