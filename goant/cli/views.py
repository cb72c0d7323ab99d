"""Terminal views of runs, holdouts and metrics."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from goant import api
from goant.cli.model_view import print_linear_model, print_model
from goant.cli.output import (
    format_command,
    print_json,
    print_result,
    print_simulation_notice,
    print_table,
    print_warnings,
)
from goant.cli.walk_forward_view import print_walk_forward

METRIC_HEADERS = ("IC", "t", "score", "turn", "gross", "net")


def format_legend(unit: api.types.ReturnUnit) -> str:
    return (
        "IC is the mean rank IC, score is its t scaled by how often it is positive, and turn is "
        "the part of the portfolio replaced each bar. Gross and net are the "
        f"factor's return before and after costs, in {unit.name}."
    )


def format_metrics(row: Mapping[str, Any], unit: api.types.ReturnUnit) -> list[str]:
    return [
        f"{row['rank_ic']:.3f}",
        f"{row['t_stat']:.1f}",
        f"{row['score']:.2f}",
        f"{row['turnover']:.0%}",
        unit.format_return(row["gross_return"]),
        unit.format_return(row["net_return"]),
    ]


def print_scored_formulas(
    label_header: str,
    rows_by_label: Mapping[str, Mapping[str, Any]],
    unit: api.types.ReturnUnit,
    notes: list[str],
) -> None:
    rows = (
        [label, row["formula"], *format_metrics(row, unit), _format_gates(row)]
        for label, row in rows_by_label.items()
    )
    headers = (label_header, "formula", *METRIC_HEADERS, "gates")
    print_table(headers, rows, text_columns=("name", "formula", "gates"))
    legend = "All figures are on the development window.", format_legend(unit), *notes
    print_result("\n" + " ".join(legend), "dim")


def _format_gates(row: Mapping[str, Any]) -> str:
    if row["tradable"]:
        return "tradable"
    first_gate, *other_gates = [row["rejected_by"]] if row["rejected_by"] else row["failed_gates"]
    return f"fails {first_gate}" + (f" +{len(other_gates)}" if other_gates else "")


def format_run_header(path: Path, summary: Mapping[str, Any]) -> str:
    return (
        f"{path}: {summary['status']}, {summary['spent']} of {summary['budget']} evaluations "
        f"(method {summary['method']}, seed {summary['settings']['seed']})"
    )


def print_run(run: api.Run, row_count: int, *, as_json: bool, show_linear: bool = False) -> None:
    if isinstance(run, api.WalkForward):
        print_walk_forward(run, as_json=as_json)
        return
    summary = run.summary(trials=as_json)
    print_warnings(summary["data"]["warnings"] if summary["data"] else ())
    if as_json:
        print_json(summary)
        return
    print_result(format_run_header(run.path, summary), "bold")
    if summary["verdict"]:
        print_result(summary["verdict"], "bold")
    if summary["error"]:
        print_result(summary["error"], "red")
    if summary["data"]:
        _print_window(summary)
        if model := summary["model"]:
            print_model(summary, intraday=summary["data"]["intraday"])
            if model["linear"] and show_linear:
                print_linear_model(model["linear"])
            elif model["linear"]:
                show_command = format_command("show", run.path, "--linear")
                print_result(f"Its linear version: {show_command}")
            print_result()
        _print_search_results(summary, row_count)
    if summary["status"] == "finished":
        print_result(f"All {len(summary['factors'])} factors: {run.path / api.types.FACTORS_NAME}")
    if command := _suggest_next_command(summary):
        print_result(f"Next: {format_command(command, run.path)}", "bold")
        if command == "holdout" and not summary["luck"]:
            luck_command = format_command("luck", run.path)
            print_result(f"Or first, with the holdout still sealed: {luck_command}")


def _get_holdout_status(summary: Mapping[str, Any]) -> str:
    if summary["data"]["holdout_from"] is None:
        return "empty"
    return "opened" if summary["holdout_openings"] else "sealed"


def _suggest_next_command(summary: Mapping[str, Any]) -> str | None:
    if summary["status"] == "finished":
        can_open = (summary["model"] or summary["factors"]) and _get_holdout_status(
            summary
        ) == "sealed"
        return "holdout" if can_open else "report"
    return None if summary["status"] == "running" else "resume"


def _print_window(summary: Mapping[str, Any]) -> None:
    data, label = summary["data"], summary["settings"]["label"]
    print_simulation_notice(data["simulated"])
    print_result(
        f"Development window {data['development']['first']} to {data['development']['last']}, "
        f"{data['symbols']} symbols; the holdout is {_get_holdout_status(summary)}."
        + (f" The label is {label}." if label else "")
    )


def _print_search_results(summary: Mapping[str, Any], row_count: int) -> None:
    data, factors = summary["data"], summary["factors"]
    tradable_count = sum(factor["tradable"] for factor in factors)
    print_result(
        f"{len(factors)} distinct factors reach the quality floor of "
        f"{summary['quality_floor']:.2f}, for a yield of {summary['yield']:.1f}. "
        f"{tradable_count} {'is' if tradable_count == 1 else 'are'} tradable on the development "
        "window."
    )
    if blends := [factor for factor in factors if factor["edit"] == api.types.BLEND]:
        parent_count = len({number for blend in blends for number in blend["parents"]})
        print_result(
            f"{len(blends)} of them are blends of two signals, drawn from {parent_count} signals."
        )
    if factors:
        unit = api.types.ReturnUnit(data["intraday"], data["days_a_year"])
        rows = {str(factor["number"]): factor for factor in factors[: row_count or None]}
        print_scored_formulas("trial", rows, unit, data["notes"])
    for label, counts in {
        "Trials by origin": summary["allocation"],
        "Rejected at admission": summary["gates"]["admission"],
        "Failed at verification": summary["gates"]["verification"],
    }.items():
        text = ", ".join(f"{name} {count}" for name, count in counts.items())
        print_result(f"{label}: {text or 'none'}.", "dim")
    if summary["queen"]["decisions"]:
        print_result(summary["queen"]["verdict"])


def print_holdout(holdout: api.types.Holdout, row_count: int) -> None:
    record = holdout.record
    unit = api.types.ReturnUnit(holdout.intraday, record.days_a_year)
    print_result(holdout.verdict, "bold")
    print_simulation_notice(holdout.simulated)
    print_result(f"Holdout {record.window}.")
    if holdout.overview["model"]:
        print_model(holdout.overview, intraday=holdout.intraday)
    if record.factors:
        print_result(
            f"\nSingle factors on the holdout: retention {record.retention:.2f} of their "
            f"development IC, yield {record.total_yield:.1f} above the quality floor of "
            f"{record.quality_floor:.2f}, and a positive net return for "
            f"{sum(factor.net_return > 0 for factor in record.factors)} of {len(record.factors)}."
        )
        rows = [
            [
                str(factor.number),
                factor.formula,
                f"{factor.development_rank_ic:.3f}",
                f"{factor.rank_ic:.3f}",
                f"{factor.decay:.0%}",
                f"{factor.t_stat:.1f}",
                unit.format_return(factor.gross_return),
                unit.format_return(factor.net_return),
                "yes" if factor.confirmed else "no",
            ]
            for factor in record.factors[: row_count or None]
        ]
        headers = ("trial", "formula", "dev IC", "IC", "decay", "t", "gross", "net", "confirmed")
        print_table(headers, rows, text_columns=("formula",))
        print_result(
            f"\n{len(rows)} of {len(record.factors)} factors, by development score. All metrics "
            "except dev IC are the holdout's; decay is the share of dev IC lost. Returns are in "
            f"{unit.name}.",
            "dim",
        )
    print_result(str(holdout.usage))
