"""No function of the API replaces an input or a run's file, or leaves a partial output."""

import resource
import subprocess

import pandas as pd
import pytest

from goant import api
from goant.errors import SettingsError
from tests.markets import GOANT_COMMAND

WRITERS = {
    "values": lambda run, data, side, out: api.evaluate(data, "close", joins=side, values=out),
    "rules": lambda run, data, side, out: api.evolve_rule(data, "any", joins=side, out=out),
    "check": lambda run, data, side, out: api.check(data, joins=side, write=out),
    "export": lambda run, data, side, out: api.export(run, "python", out=out),
    "apply": lambda run, data, side, out: api.apply(run, data, out=out),
}


@pytest.fixture(scope="module")
def project(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    data, side = directory / "prices.parquet", directory / "side.parquet"
    table.to_parquet(data)
    table[["date", "symbol"]].assign(mood=1.0).to_parquet(side)
    api.mine(table, directory / "other", budget=10)
    return api.mine(data, directory / "run", budget=30, joins=side), data, side


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "name",
    [
        "prices.parquet",
        "side.parquet",
        "run/journal.sqlite",
        "run/factors.csv",
        "other/data.parquet",
    ],
)
def test_output_never_replaces_protected_file(project, writer, name):
    path = project[1].parent / name
    content = path.read_bytes()
    with pytest.raises(SettingsError, match=r"would overwrite|must end in"):
        WRITERS[writer](*project, path)
    assert path.read_bytes() == content


def test_output_never_replaces_secondary_input(project, tmp_path):
    run, data, _ = project
    path = tmp_path / "daily.csv"
    path.write_text("symbol,shares\n")
    for write in (
        lambda: api.evaluate(data, file=path, values=path),
        lambda: api.evaluate(data, "close", library=path, values=path),
        lambda: api.apply(run, data, holdings=path, out=path),
        lambda: api.backtest(run, benchmark=path, out=tmp_path),
    ):
        with pytest.raises(SettingsError, match="overwrite an input"):
            write()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(path.name, "symbol,shares\n")]


def test_values_format_follows_suffix(table, tmp_path):
    api.evaluate(table, "close", values=tmp_path / "values.csv")
    assert list(pd.read_csv(tmp_path / "values.csv")) == ["date", "symbol", "f1"]


@pytest.mark.parametrize("max_file_bytes", [1024, 40_000, 150_000])
def test_full_disk_at_creation_leaves_usable_directory(project, tmp_path, max_file_bytes):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    data, out = project[1], tmp_path / "run"
    command = [*GOANT_COMMAND, "mine", data, "--out", out, "--budget", "10"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert (process.returncode, "Traceback" in process.stderr) == (2, False)
    has_journal = (out / "journal.sqlite").exists()
    run = api.resume(out) if has_journal else api.mine(data, out, budget=10)
    assert run.status == "finished"
