"""Terminal views of a run's model: its themes and its linear version."""

from collections.abc import Mapping, Sequence
from typing import Any

from goant.cli.output import print_result, print_table

type _Values = Mapping[str, Any]

_MODEL_NAMES = {"model": "boosted trees and a ridge", "ridge": "a ridge"}


def print_model(overview: _Values, *, intraday: bool) -> None:
    """Print the `model` and the `themes` of a run's summary or of its holdout's."""
    model, themes = overview["model"], overview["themes"]
    name = _MODEL_NAMES.get(model["name"], model["name"])
    print_result(f"\nThe model is {name} on {model['formulas']} formulas.", "bold")
    if model["holdout"]:
        print_result(f"On the holdout: {_format_metrics(model['holdout'])}.")
    if model["linear_holdout"]:
        label = f"Its linear version, of {len(model['linear'])} formulas"
        print_result(f"{label}: {_format_metrics(model['linear_holdout'])}.")
    _print_themes(themes, intraday)


def _print_themes(themes: Sequence[_Values], intraday: bool) -> None:
    """Print each theme's numbers, sentence and formula. A table would wrap the text narrowly."""
    headers = ["share", "turnover", "dev IC", *("holdout IC", "t") * bool(themes[0]["holdout"])]
    name_width = max(len(theme["name"]) for theme in themes)

    def print_row(name: str, cells: Sequence[str], style: str) -> None:
        columns = (c.rjust(max(len(h), 5) + 2) for h, c in zip(headers, cells, strict=True))
        print_result(name.ljust(name_width) + "".join(columns), style)

    print_result()
    print_row("theme", headers, "underline")
    for theme in themes:
        cells = [f"{theme['share']:.0%}", f"{theme['turnover']:.0%}", f"{theme['rank_ic']:.3f}"]
        if holdout := theme["holdout"]:
            cells += [f"{holdout['rank_ic']:.3f}", f"{holdout['t_stat']:.1f}"]
        print_row(theme["name"], cells, "bold")
        print_result(f"  {theme['description']}")
        print_result(f"  Best formula: {theme['formula']}", "dim")
    print_result(
        "\nShare is the theme's part of the model. Turnover is the part of a portfolio that its "
        f"formulas replace each {'bar' if intraday else 'day'} of the development window. IC is "
        "the rank IC of the theme alone; dev IC is in sample.",
        "dim",
    )


def print_linear_model(terms: Sequence[_Values]) -> None:
    print_result(
        f"\nThe linear model: a weighted sum of the ranks of {len(terms)} formulas.", "bold"
    )
    rows = ([f"{t['weight']:.1%}", t["formula"], t["description"] or ""] for t in terms)
    headers = ("weight", "formula", "favours")
    print_table(headers, rows, text_columns=headers[1:])


def _format_metrics(metrics: _Values) -> str:
    neutral_ic = metrics["neutral_rank_ic"]
    neutral = "" if neutral_ic is None else f", style-neutral IC {neutral_ic:.3f}"
    return f"rank IC {metrics['rank_ic']:.3f}, ICIR {metrics['icir']:.2f}{neutral}"
