"""Functions that run in a `JobProcessPool`. The caller has validated every path argument.

A background job passes `output`, which receives the function's files and progress.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goant import api
from goant.api.demo import simulate_demo_market
from goant.api.evaluating import evaluate_lines
from goant.api.reporting import describe_backtest, serialize_report
from goant.api.settings import CombinationName
from goant.server.background.store import JobOutput
from goant.storage.atomic import write_text_atomically
from goant.storage.spreadsheet import write_csv
from goant.storage.tables import write_table

type JsonObject = dict[str, Any]

EXPORT_SUFFIXES = {
    "python": "py",
    "qlib": "qlib.txt",
    "worldquant": "worldquant.txt",
    "json": "json",
    "parquet": "parquet",
    "csv": "csv",
}


def audit_data(
    data: Sequence[Path], *, output: JobOutput | None = None, write: bool = False, **options: Any
) -> JsonObject:
    path = output.files_directory / "clean.parquet" if output and write else None
    return api.check(data, write=path, **options).summary()


def simulate_market_file() -> bytes:
    return simulate_demo_market().to_parquet()


def evaluate_formulas(data: Sequence[Path], **options: Any) -> list[JsonObject]:
    return api.evaluate(data, **options).summary()


def report_formulas(data: Sequence[Path], **options: Any) -> str:
    return serialize_report(api.report(api.evaluate(data, **options)).report_data)


def evaluate_formula_lines(
    data: Sequence[Path], *, output: JobOutput, values: bool, **options: Any
) -> str:
    """Return the `errors` of the invalid lines, and the `report` of the others or null."""
    scores, errors = evaluate_lines(data, **options)
    report_data = None
    if scores is not None:
        report_data = api.report(scores, output.files_directory / "report.html").report_data
        write_csv(scores.table.drop(columns="descriptor"), output.files_directory / "scores.csv")
        if values:
            write_table(scores.values(), output.files_directory / "values.parquet", ".parquet")
    return serialize_report({"report": report_data, "errors": [e._asdict() for e in errors]})


def report_run(run: Path, **options: Any) -> str:
    return serialize_report(api.report(run, **options).report_data)


def write_run_report(run: Path, *, output: JobOutput, **options: Any) -> JsonObject:
    api.report(run, output.files_directory / "report.html", **options)
    return {"warnings": []}


def run_permutation_test(
    run: Path, *, repeats: int, output: JobOutput | None = None, **options: Any
) -> JsonObject:
    if output:
        output.write_progress(0, repeats)
        options["on_progress"] = lambda done: output.write_progress(done, repeats)
    return api.luck(run, repeats=repeats, **options).model_dump()


def open_holdout(run: Path, *, output: JobOutput | None = None, **options: Any) -> JsonObject:
    return api.open_run(run).holdout(**options).summary()


def combine_factors(run: Path, combination: CombinationName, **options: Any) -> JsonObject:
    return api.combine(run, combination, **options).model_dump(
        mode="json", exclude={"rankers", "hybrid"}
    )


def backtest_run(
    run: Path, table_names: Sequence[str], *, output: JobOutput | None = None, **options: Any
) -> JsonObject:
    backtest = api.backtest(run, out=output.files_directory if output else None, **options)
    tables = {
        name: json.loads(getattr(backtest, name).to_json(orient="records", date_format="iso"))
        for name in table_names
    }
    return (describe_backtest(backtest) if output else backtest.summary()) | {"tables": tables}


def export_run(run: Path, to: str, *, output: JobOutput, **options: Any) -> JsonObject:
    """Write the export as the only file of `output`, and return its `warnings`."""
    path = output.files_directory / f"factors.{EXPORT_SUFFIXES[to]}"
    if to == "csv":
        write_text_atomically(path, api.Run(run).get_factors_csv())
        return {"warnings": []}
    return {"warnings": api.export(run, to, out=path, **options).warnings}


def apply_run(run: Path, *, output: JobOutput | None = None, **options: Any) -> JsonObject:
    targets = api.apply(
        run, out=output.files_directory / "targets.csv" if output else None, **options
    )
    if output:
        orders = targets.table.loc[targets.table["order"] != 0, ["symbol", "order", "price"]]
        write_csv(orders, output.files_directory / "orders.csv")
    return targets.summary()
