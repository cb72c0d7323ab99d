"""Validation of an output path that the user chose."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path

from goant.errors import SettingsError
from goant.storage import names

_DATABASE_NAMES = (names.JOURNAL_NAME, names.LEDGER_NAME, names.LIBRARY_NAME)
# The presence of each key marks a directory in which GoAnt maintains the listed files.
_MAINTAINED_FILES = {
    names.JOURNAL_NAME: (
        names.FACTORS_NAME,
        names.COPIED_DATA_NAME,
        names.COPIED_INTRADAY_NAME,
        names.LOCK_NAME,
        names.SCORES_NAME,
    ),
    names.COMPARISON_NAME: (
        names.COMPARISON_NAME,
        names.COPIED_DATA_NAME,
        names.COPIED_INTRADAY_NAME,
    ),
}
# No reader takes these from an input directory.
_NON_DATA_SUFFIXES = (".html", ".htm", ".py")


def check_output_path(
    path: str | PathLike[str], inputs: Iterable[object] = (), *, allow_new_directory: bool = False
) -> Path:
    """Check that writing a file to `path` destroys no input and no file of a run.

    Call it before the computation, then write with `write_atomically`.

    Args:
        path: The output file.
        inputs: The files and directories that the operation reads, in lists or tuples nested to
            any depth. Other values, such as a DataFrame or None, are ignored.
        allow_new_directory: Whether the caller creates missing parent directories.

    Returns:
        `path` as a `Path`.

    Raises:
        SettingsError: If `path` is an input, a file in an input directory, a file that GoAnt
            maintains, not a regular file, or in a directory that does not exist.
    """
    output_path = Path(path)
    target = output_path.resolve()
    parent = next(filter(Path.exists, target.parents)) if allow_new_directory else target.parent
    if not parent.is_dir() or (target.exists() and not target.is_file()):
        raise SettingsError(
            f"The output {output_path} must be a regular file in an existing directory."
        )
    if _is_maintained(target):
        raise SettingsError(
            f"The output {output_path} would overwrite a file of a run. Choose another path."
        )
    if target.exists() and any(_is_read_from(target, source) for source in _iter_paths(inputs)):
        raise SettingsError(
            f"The output {output_path} would overwrite an input. Choose another path."
        )
    return output_path


def _is_maintained(target: Path) -> bool:
    name = target.name.lower()
    # The prefix also matches SQLite's -wal, -shm and -journal files.
    return name.startswith(_DATABASE_NAMES) or any(
        name in maintained_names and target.with_name(marker).exists()
        for marker, maintained_names in _MAINTAINED_FILES.items()
    )


def _is_read_from(target: Path, source: Path) -> bool:
    if not source.is_dir():
        return source.exists() and source.samefile(target)
    if (source / names.JOURNAL_NAME).exists() or target.suffix.lower() in _NON_DATA_SUFFIXES:
        return False
    return any(file.is_file() and file.samefile(target) for file in source.rglob("*"))


def _iter_paths(inputs: Iterable[object]) -> Iterator[Path]:
    for item in inputs:
        if isinstance(item, str | PathLike):
            yield Path(item).expanduser()
        elif isinstance(item, list | tuple | set):
            yield from _iter_paths(item)
        elif isinstance(item, Mapping):
            yield from _iter_paths(item.values())
