import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from goant import api
from goant.errors import RunError, SettingsError
from goant.runs.factor_library.store import LibraryStore
from goant.storage.names import LIBRARY_NAME
from tests.library.markets import SIGNAL, add_formulas, make_market

# The small cache makes SQLite write to the file before the commit that never comes.
CRASHING_WRITER = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.execute("UPDATE entries SET record = zeroblob(1000000)")
os._exit(9)
"""


def test_adding_again_keeps_original_entry_until_it_is_retired(library):
    [entry] = add_formulas(library).added
    repeated = add_formulas(library, adopted_on="2030-01-01")
    assert (repeated.added, repeated.existing) == ([], [entry])
    assert [e.id for e in add_formulas(library, horizon=2).added] == [2]
    [retired] = library.retire(1, "crowded")
    assert library.retire([1], "again") == [retired]
    assert [e.id for e in add_formulas(library).added] == [3]
    assert [e.id for e in library.list_entries()] == [2, 3]
    assert library.table["retirement_reason"][0] == "crowded"


def test_unknown_id_retires_nothing(library):
    add_formulas(library)
    with pytest.raises(SettingsError, match="no entry 7"):
        library.retire([1, 7])
    assert len(library.list_entries()) == 1


def test_concurrent_writers_create_one_library_and_lose_nothing(library, tmp_path):
    [entry] = add_formulas(library).added

    def add_entry(number):
        formulas = (f"ts_mean(close, {2 + number % 12})",)
        LibraryStore(tmp_path / "new").add_entries(
            [entry.model_copy(update={"formulas": formulas})], {}
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_entry, range(24)))
    entries = api.Library(tmp_path / "new").list_entries()
    assert [e.id for e in entries] == list(range(1, 13))
    assert len({e.formula for e in entries}) == 12


def test_crash_during_write_leaves_earlier_state(library):
    added = add_formulas(library).added
    subprocess.run(
        [sys.executable, "-c", CRASHING_WRITER, library.path / LIBRARY_NAME], check=False
    )
    assert (library.path / f"{LIBRARY_NAME}-journal").exists()
    assert library.list_entries() == added


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "Upgrade GoAnt"),
        ("UPDATE entries SET record = '{}'", "damaged"),
    ],
)
def test_unreadable_library_is_reported(library, statement, message):
    add_formulas(library)
    with closing(sqlite3.connect(library.path / LIBRARY_NAME)) as database, database:
        database.execute(statement)
    with pytest.raises(RunError, match=message):
        library.list_entries()


def test_library_is_not_created_in_occupied_directory_or_by_reading(library, tmp_path):
    (tmp_path / "notes.txt").write_text("x")
    with pytest.raises(RunError, match="must be a library"):
        add_formulas(api.Library(tmp_path))
    with pytest.raises(RunError, match="is not a library"):
        library.list_entries()
    assert not library.path.exists()


def test_library_option_uses_active_entries(library):
    add_formulas(library, [SIGNAL, "ts_std(returns, 10)"])
    library.retire(2)
    scores = api.evaluate(make_market(), "-ts_pct(close, 3)", library=library)
    assert scores.context.settings.library_formulas == (SIGNAL,)
