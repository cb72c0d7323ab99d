import shutil

import pytest

from goant.api import open_run


@pytest.fixture
def run(finished_run, tmp_path):
    """A private copy of a finished run."""
    return open_run(shutil.copytree(finished_run.path, tmp_path / "run"))
