"""The one implementation of atomic writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from goant.errors import OutputError

TEMPORARY_PREFIX = ".goant-tmp-"


@contextmanager
def write_atomically(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a unique temporary path, and rename it to `path` if the block succeeds.

    The block creates a file or a directory at the temporary path, which has the name of `path`.
    A replaced file keeps its permissions, and a symbolic link keeps pointing at the new content.
    With `overwrite=False`, which supports files only, an existing `path` is an error.

    Raises:
        OutputError: If an `OSError` occurs. `path` is then unchanged.
    """
    target = Path(path).resolve() if overwrite else Path(path)
    try:
        with TemporaryDirectory(
            prefix=TEMPORARY_PREFIX, dir=target.parent, ignore_cleanup_errors=True
        ) as directory:
            temporary_path = Path(directory, target.name)
            yield temporary_path
            if temporary_path.is_file():
                with temporary_path.open("rb+") as file:
                    os.fsync(file)
                with suppress(FileNotFoundError):
                    shutil.copymode(target, temporary_path)
            if overwrite:
                temporary_path.replace(target)
            else:
                target.hardlink_to(temporary_path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` as UTF-8. See `write_atomically`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")
