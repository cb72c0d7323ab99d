import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from goant.api import open_run
from goant.errors import RunError
from goant.formula.parser import parse
from goant.search.journal import Journal
from goant.search.trial import Proposal, Trial
from tests.markets import get_small_context


def test_evaluation_round_trips_exactly():
    formula = parse("ts_mean(returns, 5)")
    evaluation = get_small_context().development.evaluate(formula, orient=True)
    journal = Journal(None)
    journal.record_trials([Trial(1, Proposal(formula, "explorer"), evaluation)])
    stored = journal.get_evaluation(1)
    for name in ("formula", "metrics", "descriptor", "rejected_by", "failed_gates"):
        assert getattr(stored, name) == getattr(evaluation, name)
    np.testing.assert_array_equal(stored.daily_ic, evaluation.daily_ic)
    np.testing.assert_array_equal(stored.sketch, evaluation.sketch)


def test_record_proposals_is_idempotent_and_rejects_different_replay():
    journal = Journal(None)
    proposals = [Proposal(parse("returns"), "random"), Proposal(parse("amount"), "random")]
    journal.record_proposals(range(1, 3), proposals)
    journal.record_proposals(range(1, 3), proposals)
    assert (journal.spent, journal.evaluated_count) == (2, 0)
    with pytest.raises(RunError, match="trial 1 was returns"):
        journal.record_proposals(range(1, 3), proposals[::-1])


def test_newer_format_is_rejected(tmp_path):
    path = tmp_path / "journal.sqlite"
    Journal(path, create=True).close()
    with sqlite3.connect(path) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(RunError, match="newer GoAnt"):
        Journal(path)


def test_truncated_journal_is_reported_as_corrupt(finished_run, tmp_path):
    content = (finished_run.path / "journal.sqlite").read_bytes()
    path = tmp_path / "journal.sqlite"
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(RunError, match="corrupt"):
        Journal(path).list_trials()


def test_overflowed_metric_of_format_1_is_read_as_total_loss(finished_run, tmp_path):
    path = shutil.copy(finished_run.path / "journal.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "UPDATE trials SET record = json_set(record, '$.metrics.net_return', NULL)"
        )
    assert {trial["net_return"] for trial in open_run(tmp_path).summary()["trials"]} == {-1}
