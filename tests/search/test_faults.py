"""A full disk or a truncated file gives a clear error, and loses no committed trial."""

import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from goant.api import mine, open_run, resume
from goant.errors import RunError
from goant.runs.execution import CancelledError
from goant.storage.names import JOURNAL_NAME
from tests.markets import GOANT_COMMAND, run_goant


def test_run_resumes_after_full_disk(finished_run, market_file, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    out = tmp_path / "run"
    command = [*GOANT_COMMAND, "mine", market_file, "--out", out, "--budget", "120"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert process.returncode == 2
    assert "disk's space" in process.stderr
    assert "Traceback" not in process.stderr
    assert 0 < len(open_run(out).trials) < 120
    assert resume(out).digest == finished_run.digest


@pytest.mark.parametrize("size_ratio", [0, 0.001, 0.5, 0.98])
def test_truncated_journal_raises_and_is_unchanged(finished_run, tmp_path, size_ratio):
    journal = shutil.copytree(finished_run.path, tmp_path / "run") / JOURNAL_NAME
    os.truncate(journal, int(size_ratio * journal.stat().st_size))
    before = journal.read_bytes()
    with pytest.raises(RunError, match=r"corrupt|incomplete"):
        resume(journal.parent)
    assert journal.read_bytes() == before


def test_resume_replays_rounds_lost_from_truncated_wal(finished_run, market_file, tmp_path):
    def copy_and_stop(progress):
        if progress.stage == "searching" and progress.done >= 40:
            shutil.copytree(tmp_path / "run", tmp_path / "copy")
            raise CancelledError

    mine(market_file, tmp_path / "run", budget=120, on_progress=copy_and_stop)
    wal_path = tmp_path / "copy" / f"{JOURNAL_NAME}-wal"
    os.truncate(wal_path, wal_path.stat().st_size // 2)
    assert len(open_run(tmp_path / "copy").trials) < 40
    assert resume(tmp_path / "copy").digest == finished_run.digest


def test_finished_journal_is_not_in_wal_mode(finished_run):
    with closing(sqlite3.connect(finished_run.path / JOURNAL_NAME)) as journal:
        assert journal.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_show_rejects_journal_of_newer_format(finished_run, tmp_path):
    copy = shutil.copytree(finished_run.path, tmp_path / "run")
    with closing(sqlite3.connect(copy / JOURNAL_NAME)) as journal:
        journal.execute("PRAGMA user_version = 999")
    process = run_goant("show", copy)
    assert process.returncode == 2
    assert "upgrade" in process.stderr
