"""The location of caches, which may be deleted at any time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from goant.errors import DataError


def get_cache_directory(name: str) -> Path:
    """Return the directory `name` under `GOANT_CACHE`, or under the user's cache directory."""
    return Path(os.environ.get("GOANT_CACHE") or user_cache_path("goant")).absolute() / name


@contextmanager
def translate_cache_errors(action: str) -> Iterator[None]:
    """Convert an `OSError` to a `DataError` that says that `action` failed."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot {action}: {error.strerror}. Set GOANT_CACHE to a directory with free space."
        ) from error
