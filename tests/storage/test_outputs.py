import os

import pandas as pd
import pytest

from goant.errors import SettingsError
from goant.storage.outputs import check_output_path


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_link_to_input_is_rejected(tmp_path, create_link):
    (tmp_path / "prices.csv").touch()
    create_link(tmp_path / "prices.csv", tmp_path / "alias.csv")
    with pytest.raises(SettingsError, match="overwrite an input"):
        check_output_path(
            tmp_path / "alias.csv", [None, pd.DataFrame(), [(tmp_path / "prices.csv",)]]
        )


def test_only_data_files_of_input_directory_are_rejected(tmp_path):
    for name in ("AAA.csv", "report.html"):
        (tmp_path / name).touch()
    with pytest.raises(SettingsError, match="overwrite an input"):
        check_output_path(tmp_path / "AAA.csv", [tmp_path])
    assert check_output_path(tmp_path / "report.html", [tmp_path]) == tmp_path / "report.html"


@pytest.mark.parametrize(
    "name",
    ["journal.sqlite", "journal.sqlite-wal", "factors.csv", "data.parquet", "goant-ledger.sqlite"],
)
def test_file_of_any_run_is_rejected(tmp_path, name):
    (tmp_path / "journal.sqlite").touch()
    with pytest.raises(SettingsError, match="file of a run"):
        check_output_path(tmp_path / name)


def test_run_file_name_is_accepted_outside_a_run(tmp_path):
    assert check_output_path(tmp_path / "factors.csv") == tmp_path / "factors.csv"


def test_directory_fifo_and_missing_parent_are_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "missing" / "out.csv"):
        with pytest.raises(SettingsError, match="regular file in an existing directory"):
            check_output_path(path)
