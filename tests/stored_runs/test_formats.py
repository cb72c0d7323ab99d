"""A run stored in any released format opens completely and stays usable."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from goant import api
from goant.api.settings import EXPORT_FORMATS

FIXTURES = Path(__file__).parent
DIGESTS = {1: "734c62223298f99f0d144ad707a570813c3566156ce9d577040b947e53a48e08"}
RESUMED_DIGESTS = {1: "3d5fb6800894ebc2c0758d853f6da6d2ccdb589fe00412540d6eb56f383b18e2"}


@pytest.fixture(params=DIGESTS)
def version(request):
    return request.param


@pytest.fixture
def run(version, tmp_path):
    return api.open_run(shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "run"))


def test_stored_run_opens_with_all_records(run, version):
    summary, table = run.summary(), pd.read_csv(run.path / "factors.csv")
    assert (summary["status"], summary["digest"]) == ("finished", DIGESTS[version])
    assert len(summary["trials"]) == summary["spent"] == summary["budget"]
    assert list(run.factors["score"]) == pytest.approx(list(table["score"]))
    assert len(run.cells) == summary["cells"] > 0
    assert summary["holdout_openings"] == 1
    assert len(summary["luck"]["shuffled_scores"]) == 2


def test_stored_data_reproduces_stored_metrics(run):
    verdict, factors = run.summary()["verdict"], run.factors
    scores = api.evaluate(run.path / "data.parquet", factors["formula"]).table
    assert list(scores["rank_ic"]) == pytest.approx(list(factors["rank_ic"]), abs=1e-4)
    assert verdict.startswith(run.holdout().verdict)


def test_stored_run_is_reported_and_exported(run, tmp_path):
    api.report(run, tmp_path / "report.html")
    assert "ts_" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert api.combine(run).terms
    for to in EXPORT_FORMATS:
        export = api.export(run, to, out=tmp_path / f"export.{to}")
        assert set(run.factors["formula"]) <= set(export.factors.values())
        assert (tmp_path / f"export.{to}").stat().st_size
    assert pd.read_parquet(tmp_path / "export.parquet")["score"].notna().any()


def test_stored_run_accepts_equivalent_data_after_reading_original(run, tmp_path):
    expected = run.holdout()
    table = pd.read_parquet(run.path / "data.parquet")
    holdout = run.holdout(data=table.assign(adj_factor=0.99 * table.get("adj_factor", 1)))
    assert holdout.retention == pytest.approx(expected.retention, abs=0.01)
    assert holdout.usage.holdout_openings == 3


def test_interrupted_run_resumes_to_original_digest(version, tmp_path):
    path = shutil.copytree(FIXTURES / f"format-{version}-interrupted", tmp_path / "run")
    shutil.copy(FIXTURES / f"format-{version}" / "data.parquet", path)
    run = api.open_run(path)
    assert (run.status, len(run.trials)) == ("interrupted", 20)
    assert api.resume(path).digest == RESUMED_DIGESTS[version]
    assert (run.status, len(run.trials)) == ("finished", 40)
    assert len(run.holdout().factors) == len(run.factors)


def edit_data_record(run, key, value):
    with closing(sqlite3.connect(run.path / "journal.sqlite")) as journal, journal:
        query = "UPDATE facts SET value = json_set(value, ?, json(?)) WHERE name = 'data'"
        journal.execute(query, (f"$.{key}", json.dumps(value)))
        journal.execute("DELETE FROM openings")


def test_stored_holdout_after_end_of_data_is_reported_as_empty(run):
    assert run.summary()["data"]["holdout_from"]
    edit_data_record(run, "holdout_from", "2099-01-01")
    assert run.summary()["data"]["holdout_from"] is None


def test_stored_warning_about_holdout_is_withheld_until_opening(run):
    record = run.directory.data
    warnings = [f"A B on {record.development.last}", f"A B on {record.holdout_from} (+78%)"]
    edit_data_record(run, "warnings", warnings)
    shown = run.summary()["data"]["warnings"]
    assert (shown[0], "+78%" in shown[1]) == (warnings[0], False)
    run.holdout()
    assert run.summary()["data"]["warnings"] == warnings
