"""Guards for the outputs that successive commands continue: a corpus and an adapter directory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from goant.errors import OutputError
from goant.storage.outputs import check_output_path


def check_creatable_path(path: Path, inputs: Iterable[object] = ()) -> None:
    """Apply `check_output_path` to `path`, or to the first parent directory to be created."""
    while not path.resolve().parent.exists():
        path = path.resolve().parent
    check_output_path(path, inputs)


@contextmanager
def lock_output(path: Path, lock_path: Path) -> Iterator[None]:
    """Create the parents of `lock_path` and lock it. Convert an `OSError` to `OutputError`."""
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock_path, timeout=0):
            yield
    except Timeout:
        raise OutputError(f"Another process is writing to {path}.") from None
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
