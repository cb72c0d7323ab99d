import shutil

import numpy as np
import pytest

from goant import api
from goant.runs import execution
from goant.search.records import Status
from goant.search.thinning import subsample_sketch
from tests.markets import get_small_market

SETTINGS = {"budget": 300, "objective": "yield", "threads": 1}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same run, whole and thinned."""
    directory = tmp_path_factory.mktemp("thinning")
    whole = api.mine(get_small_market(), directory / "whole", **SETTINGS)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(execution, "_MAX_UNTHINNED_BUDGET", 100)
        monkeypatch.setattr(execution, "_MAX_UNTHINNED_FACTORS", 5)
        return whole, api.mine(get_small_market(), directory / "thinned", **SETTINGS)


def test_thinned_run_is_smaller_and_keeps_its_results(runs):
    whole, thinned = runs
    whole_size, thinned_size = ((run.path / "journal.sqlite").stat().st_size for run in runs)
    assert thinned_size < 0.5 * whole_size
    assert thinned.trials.equals(whole.trials)
    assert thinned.factors.equals(whole.factors)
    with whole.directory.open_journal() as expected, thinned.directory.open_journal() as actual:
        best = whole.directory.snapshot.factors[0]
        np.testing.assert_array_equal(actual.get_sketch(best), expected.get_sketch(best))
        for number in range(1, 301):
            before, after = expected.get_arrays(number), actual.get_arrays(number)
            np.testing.assert_array_equal(*(subsample_sketch(a.sketch) for a in (before, after)))
            np.testing.assert_allclose(after.daily_ic, before.daily_ic, atol=0.004)


def test_combination_fitted_after_thinning_is_unchanged(runs):
    whole, thinned = runs
    assert api.combine(thinned, "static") == api.combine(whole, "static")


def test_run_interrupted_after_thinning_resumes(runs, tmp_path):
    run = api.open_run(shutil.copytree(runs[1].path, tmp_path / "run"))
    run.directory.set_status(Status.INTERRUPTED)
    resumed = api.resume(run.path)
    assert (resumed.status, resumed.digest) == ("finished", runs[0].digest)
    api.report(resumed, tmp_path / "report.html")
    assert "ts_" in (tmp_path / "report.html").read_text(encoding="utf-8")
