"""The terminal view of a walk-forward."""

from collections.abc import Mapping
from typing import Any

from goant import api
from goant.cli.output import (
    format_command,
    print_json,
    print_result,
    print_simulation_notice,
    print_table,
    print_warnings,
)

# Each metric's header and format.
_METRICS = {
    "days": ("days", ","),
    "rank_ic": ("IC", ".3f"),
    "icir": ("ICIR", ".2f"),
    "neutral_rank_ic": ("neutral IC", ".3f"),
    "t_stat": ("t", ".1f"),
}


def print_walk_forward(walk_forward: api.Run, *, as_json: bool) -> None:
    summary, path = walk_forward.summary(), walk_forward.path
    print_warnings(summary["data"]["warnings"] if summary["data"] else ())
    if as_json:
        print_json(summary)
        return
    settings, steps = summary["settings"], summary["steps"]
    print_result(
        f"{path}: {summary['status']}, a walk-forward of {len(steps)} steps with "
        f"{settings['budget']} evaluations each (method {summary['method']}, seed "
        f"{settings['seed']})",
        "bold",
    )
    for text, style in ((summary["verdict"], "bold"), (summary["error"], "red")):
        if text:
            print_result(text, style)
    print_simulation_notice(bool(summary["data"] and summary["data"]["simulated"]))
    if summary["status"] == "finished":
        _print_results(summary)
        if not summary["holdout"] and (holdout_from := summary["data"]["holdout_from"]):
            command = format_command("holdout", path)
            print_result(
                f"The holdout, from {holdout_from}, is sealed. `{command}` continues there."
            )
        command = format_command("show", path / steps[-1]["run"])
        print_result(f"The newest model and its themes: {command}")
        print_result(f"Next: {format_command('backtest', path)}", "bold")
        return
    rows = ([*_format_step(step), step["status"], f"{step['spent']:,}"] for step in steps)
    headers = ("step", "trained on", "tested on", "status", "evaluations")
    print_table(headers, rows, text_columns=headers[:4])
    if summary["status"] != "running":
        print_result(f"Next: {format_command('resume', path)}", "bold")


def _print_results(summary: Mapping[str, Any]) -> None:
    rows = [[*_format_step(step), *_format_metrics(step)] for step in summary["steps"]]
    totals = {"all": summary["combined"]}
    if summary["holdout"] and summary["development"]["days"]:
        totals = {name: summary[name] for name in ("development", "holdout")} | totals
    rows += [["", "", name, *_format_metrics(metrics)] for name, metrics in totals.items()]
    headers = ("step", "trained on", "tested on", *(header for header, _ in _METRICS.values()))
    print_table(headers, rows, text_columns=headers[:3])
    print_result(
        "\nEach step is mined and fitted before its test period, so every figure is out of sample. "
        "IC is the mean rank IC; neutral IC is what remains after size, volatility and reversal.",
        "dim",
    )


def _format_step(step: Mapping[str, Any]) -> list[str]:
    windows = (f"{step[name]['first']} to {step[name]['last']}" for name in ("train", "test"))
    return [str(step["number"]), *windows]


def _format_metrics(metrics: Mapping[str, Any]) -> list[str]:
    return [
        "" if metrics[name] is None else format(metrics[name], spec)
        for name, (_, spec) in _METRICS.items()
    ]
