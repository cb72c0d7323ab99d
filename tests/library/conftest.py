import pytest

from goant import api
from tests.library.markets import DATES, HOLDOUT_FROM, make_market


@pytest.fixture(scope="package")
def source_run(tmp_path_factory):
    """A run on the first 400 days, with a sealed holdout. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("source")
    table = make_market()
    table[table["date"] < DATES[400]].to_parquet(directory / "past.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOANT_LEDGER", str(directory / "ledger.sqlite"))
        return api.mine(
            directory / "past.parquet",
            directory / "run",
            budget=60,
            holdout_from=HOLDOUT_FROM,
            threads=1,
        )


@pytest.fixture
def library(tmp_path):
    return api.Library(tmp_path / "library")
