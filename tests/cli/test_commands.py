import os
import select
import signal
import subprocess
import sys

import pytest

from goant import api
from goant.api import open_run
from tests.markets import GOANT_COMMAND, run_goant

HEAVY_MODULES = {"numpy", "pandas", "numba", "ray", "torch", "fastapi"}


def list_modules_after(statement):
    script = f"import sys, typer; from goant.cli.main import app; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_root_help_imports_no_heavy_module():
    module_names = list_modules_after("app(['--help'], standalone_mode=False)")
    assert "goant.cli.main" in module_names
    assert not (HEAVY_MODULES | {"pydantic"}) & module_names


def test_command_help_imports_no_heavy_module():
    module_names = list_modules_after(
        "[app([n, '-h'], standalone_mode=False) for n in typer.main.get_command(app).commands]"
    )
    assert "goant.cli.commands.search" in module_names
    assert not HEAVY_MODULES & module_names


def test_eval_does_not_import_numba(market_file):
    arguments = ["eval", str(market_file), "--formula", "rank(ts_mean(returns, 5))"]
    module_names = list_modules_after(f"app({arguments}, standalone_mode=False)")
    assert "goant.evaluation.evaluator" in module_names
    assert not {"numba", "scipy"} & module_names


def test_mine_prints_table_and_ignores_hash_seed(cli, finished_run, market_file, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("budget = 7\nseed = 101\nthreads = 1\n")
    out = tmp_path / "my [bold]run"
    arguments = ("mine", market_file, "--out", out, "--config", config, "--budget", 120)
    output = run_goant(*arguments, PYTHONHASHSEED="123").stdout
    assert "SIMULATED" in output
    assert finished_run.factors["formula"][0][:40] in output
    assert f"Next: goant holdout '{out}'" in output
    summary = cli("show", out, "--json").parse_json()
    assert summary["digest"] == finished_run.digest
    assert summary["queen"]["decisions"] == summary["queen"]["fallbacks"] == 0
    holdout = cli("holdout", out, "--json").parse_json()
    assert {"retention", "yield", "factors", "combined"} <= set(holdout)
    assert {"formula", "rank_ic", "score", "confirmed"} <= set(holdout["factors"][0])


# The command line, paused after 70 trials so that the run cannot finish before the signal.
PAUSING_COMMAND = """
import itertools, time
from goant.cli.main import main
from goant.search.journal import Journal
from goant.search.runtime import LocalRuntime

def evaluate_or_pause(runtime, formulas, evaluate=LocalRuntime.evaluate, rounds=itertools.count(1)):
    time.sleep(300 if next(rounds) == 8 else 0)
    return evaluate(runtime, formulas)

def record_and_announce(journal, trials, record_trials=Journal.record_trials):
    record_trials(journal, trials)
    if trials[-1].number == 70:
        print("paused", flush=True)

Journal.record_trials, LocalRuntime.evaluate = record_and_announce, evaluate_or_pause
main()
"""


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)]
)
def test_resume_after_signal_gives_same_digest(
    cli, finished_run, market_file, tmp_path, signal_number, exit_code
):
    out = tmp_path / "run"
    process = subprocess.Popen(
        [sys.executable, "-c", PAUSING_COMMAND, "mine", market_file, "--out", out, "--budget=120"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    is_paused = select.select([process.stdout], [], [], 300)[0]
    process.send_signal(signal_number)
    error_output = process.communicate(timeout=60)[1]
    assert is_paused
    assert len(open_run(out).trials) == 70
    assert process.returncode == exit_code
    assert "Traceback" not in error_output
    assert ("goant resume" in error_output) == (signal_number == signal.SIGINT)
    assert open_run(out).status == "interrupted"
    resumed = cli("resume", out, "--json").parse_json()
    assert resumed["spent"] == len(resumed["trials"]) == 120
    assert resumed["digest"] == finished_run.digest
    assert api.combine(out) == api.combine(finished_run)


def test_eval_reads_formula_file_and_writes_values(cli, market_file, tmp_path):
    (tmp_path / "formulas.txt").write_text("low_volatility: -ts_std(returns, 20)\nrank(amount)\n")
    arguments = (
        "--file",
        "formulas.txt",
        "--formula",
        "-returns",
        "--values",
        "v.parquet",
        "--json",
    )
    rows = cli("eval", market_file, *arguments).parse_json()
    assert [row["formula"] for row in rows] == ["-ts_std(returns, 20)", "rank(amount)", "-returns"]
    assert len({row["name"] for row in rows}) == 3
    assert rows[0]["rank_ic"] > 0
    assert (tmp_path / "v.parquet").is_file()


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"),
    [
        (("eval", "DATA", "--formula", "ts_men(close, 5)"), "ts_mean"),
        (("eval", "DATA"), "--formula"),
        (("mine", "nowhere.csv", "--out", "run"), "nowhere.csv"),
        (("mine", "DATA", "--out", "run", "--config", "absent.toml"), "absent.toml"),
        (("show", "."), "not a run directory"),
    ],
)
def test_user_error_exits_2_without_traceback(market_file, tmp_path, arguments, expected_fragment):
    result = run_goant(
        *(market_file if item == "DATA" else item for item in arguments), "--json", cwd=tmp_path
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_fragment in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_memory_error_exits_2_with_one_message(cli, monkeypatch):
    def raise_memory_error(*args, **kwargs):
        raise MemoryError

    monkeypatch.setattr(api, "check", raise_memory_error)
    cli("check", "data.csv").assert_error("Out of memory")


@pytest.mark.parametrize("arguments", [(), ("--json",)])
def test_broken_pipe_exits_2_with_one_message(finished_run, arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [*GOANT_COMMAND, "show", finished_run.path, *arguments]
    result = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, text=True)
    os.close(write_end)
    assert result.returncode == 2
    assert result.stderr == "goant: Cannot write the output: Broken pipe.\n"


def test_output_escapes_characters_that_terminal_cannot_encode(finished_run, tmp_path):
    link = tmp_path / "因子"
    link.symlink_to(finished_run.path)
    result = run_goant("show", link, PYTHONIOENCODING="ascii")
    assert result.returncode == 0, result.stderr


def test_check_imports_no_compiler(market_file):
    process = run_goant("check", market_file, PYTHONPROFILEIMPORTTIME="1")
    assert process.returncode == 0
    assert "pandas" in process.stderr
    assert "llvmlite" not in process.stderr
