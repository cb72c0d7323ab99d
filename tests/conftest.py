import gc
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True)
settings.load_profile("quick")

# Idle OpenMP and OpenBLAS threads sleep instead of spinning on the cores of other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Give each directory to one xdist worker, so that its fixtures are created once.

    The explicit groups start servers and are the slowest, so they are scheduled first.
    """
    if not hasattr(config, "workerinput"):
        return
    groups = {item: item.get_closest_marker("xdist_group") for item in items}
    sizes = Counter(marker.args for marker in groups.values() if marker)
    items.sort(key=lambda item: -sizes[groups[item].args] if groups[item] else 0)
    for item in items:
        if not groups[item]:
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def pytest_collection_finish():
    """Exclude the imported libraries' objects from every later garbage collection."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolated_user_directories(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOANT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GOANT_LEDGER", str(tmp_path_factory.mktemp("ledger") / "ledger.sqlite"))
        yield


@pytest.fixture(autouse=True)
def isolated_ledger(tmp_path_factory, monkeypatch):
    """Each test has its own user ledger, so that no test inherits another's seals."""
    monkeypatch.setenv("GOANT_LEDGER", str(tmp_path_factory.mktemp("ledger") / "ledger.sqlite"))


@pytest.fixture(scope="session")
def real_data():
    """The directory of real market data and peers' values, which cannot be redistributed."""
    directory = os.environ.get("GOANT_TEST_DATA")
    if not directory:
        pytest.skip("GOANT_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def market_file(tmp_path_factory):
    from tests.markets import get_small_market

    path = tmp_path_factory.mktemp("data") / "market.parquet"
    get_small_market().to_parquet(path)
    return path


@pytest.fixture(scope="session")
def finished_run(market_file, tmp_path_factory):
    """A run with a sealed holdout. Copy it before changing it."""
    from goant.api import mine

    return mine(market_file, tmp_path_factory.mktemp("runs") / "finished", budget=120)


@pytest.fixture(scope="session")
def opened_run(finished_run, tmp_path_factory):
    """A copy of `finished_run` whose holdout is opened."""
    from goant.api import open_run

    run = open_run(shutil.copytree(finished_run.path, tmp_path_factory.mktemp("opened") / "run"))
    run.holdout(threads=1)
    return run


@pytest.fixture(scope="session")
def yield_run(market_file, tmp_path_factory):
    """Like `finished_run`, under the objective `yield`: it has blends, and a ridge by default."""
    from goant.api import mine

    directory = tmp_path_factory.mktemp("runs") / "yield"
    return mine(market_file, directory, budget=120, objective="yield")
