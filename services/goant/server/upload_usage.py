"""Finds the runs and libraries that read an upload."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from goant.api.libraries import Library
from goant.api.serving import PATH_SETTINGS, RunDirectory
from goant.errors import GoAntError
from goant.server.runs import RunStore


class InputUser(NamedTuple):
    """A run or a library. `paths` are its inputs, or None if it cannot be read."""

    kind: Literal["runs", "libraries"]
    name: str
    paths: set[Path] | None


def iter_input_users(runs: RunStore) -> Iterator[InputUser]:
    for path in sorted(runs.root.iterdir()):
        if runs.has_run(path.name):
            try:
                yield InputUser("runs", path.name, set(RunDirectory(path).input_paths))
            except GoAntError:
                yield InputUser("runs", path.name, None)
    for name in runs.list_library_names():
        try:
            yield InputUser("libraries", name, _list_library_inputs(runs.get_library_path(name)))
        except GoAntError:
            yield InputUser("libraries", name, None)


def _list_library_inputs(library_path: Path) -> set[Path]:
    paths: set[Path] = set()
    for entry in Library(library_path).list_entries():
        settings = entry.run_settings
        tables = (table for name in PATH_SETTINGS for table in getattr(settings, name))
        paths.update(map(Path, (*entry.provenance.data, *tables)))
    return paths
