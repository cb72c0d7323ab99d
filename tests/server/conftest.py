import shutil

import pytest

from goant.api import mine
from tests.server.server import FAULT_INJECTION_COMMAND, MANY_ROUND_SETTINGS, Server


@pytest.fixture(scope="package")
def data_directory(market_file, tmp_path_factory):
    """Its parent contains `secret.parquet`, which no request may read."""
    directory = tmp_path_factory.mktemp("service") / "data"
    (directory / "linked").mkdir(parents=True)
    shutil.copy(market_file, directory / "market.parquet")
    secret_file = shutil.copy(market_file, directory.parent / "secret.parquet")
    (directory / "external.parquet").symlink_to(secret_file)
    (directory / "linked" / "part.parquet").symlink_to(secret_file)
    (directory / "alias.parquet").symlink_to("market.parquet")
    return directory


@pytest.fixture(scope="package")
def server(data_directory, tmp_path_factory):
    """A shared server with Ray and a dashboard. A test that kills a process starts its own."""
    limits = ("--max-queued", 3, "--max-upload-mb", 5, "--max-budget", 50_000)
    arguments = ("--dashboard-port", 0, "--threads", 2, *limits)
    runs = tmp_path_factory.mktemp("served")
    with Server(data_directory, runs, *arguments, command=FAULT_INJECTION_COMMAND) as server:
        yield server


@pytest.fixture(scope="package")
def finished_id(server):
    """The equivalent of `finished_run`, created over REST. Its holdout must stay sealed."""
    run_id = server.submit_run(budget=120, name="<b>第一</b> =1+1")
    assert server.wait_for_end(run_id)["status"] == "finished"
    return run_id


@pytest.fixture(scope="package")
def uninterrupted_run(market_file, tmp_path_factory):
    return mine(market_file, tmp_path_factory.mktemp("local") / "run", **MANY_ROUND_SETTINGS)
