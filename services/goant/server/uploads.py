"""Uploaded datasets, which can be replaced and deleted without affecting the runs that read them.

An upload's content is an immutable version, `.upload-ID/NAME`, and `NAME` is a symbolic link to it.
A run records the resolved path. Replacing or deleting `NAME` only retires its version, which is
removed once nothing refers to it.
"""

import re
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from goant.errors import OutputError
from goant.server.errors import RequestError
from goant.storage.atomic import write_atomically

VERSION_PATTERN = re.compile(r"\.upload-[0-9a-f]{16}")
MAX_NAME_BYTES = 200
_RETIRED_MARKER_NAME = ".retired"


def is_valid_name(name: str) -> bool:
    """Return whether `name` can be the name of one visible file or directory."""
    is_visible = bool(name) and name.isprintable() and not name.startswith(".")
    return is_visible and not set(name) & set("/\\") and len(name.encode()) <= MAX_NAME_BYTES


class UploadStore:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._lock = threading.Lock()

    def find_version(self, name: str) -> Path | None:
        """Return the directory of the current version of `name`, or None if it is no upload."""
        path = self.root / name
        if not (is_valid_name(name) and path.is_symlink()):
            return None
        version = path.resolve().parent
        is_version = version.parent == self.root and VERSION_PATTERN.fullmatch(version.name)
        return version if is_version and path.resolve().name == name else None

    @contextmanager
    def create_upload(self, name: str, *, replace: bool, field: str) -> Iterator[Path]:
        """Yield a path for a file or a directory, and publish it as `name` if the block succeeds.

        Raises:
            RequestError: 422 for `field` if `name` is invalid, and 409 if it exists, unless it
                is an upload and `replace` is true.
        """
        if not is_valid_name(name):
            rule = f"1 to {MAX_NAME_BYTES} bytes, with no slash and no leading dot"
            raise RequestError(422, f"The name must be {rule}.", field)
        self._require_available_name(name, replace, field)
        version = self.root / f".upload-{secrets.token_hex(8)}"
        with write_atomically(version) as temporary_path:
            temporary_path.mkdir()
            yield temporary_path / name
        try:
            self._link_version(name, version, replace)
        except OSError as error:
            shutil.rmtree(version, ignore_errors=True)
            raise OutputError(f"Cannot write {name}: {error.strerror}.") from error

    def delete_upload(self, name: str) -> None:
        """Remove `name`, and retire its version. Raises a 409 error if it is no upload."""
        with self._lock:
            version = self._require_version(name, "dataset")
            (self.root / name).unlink()
            (version / _RETIRED_MARKER_NAME).touch()

    def is_retired(self, path: Path) -> bool:
        """Return whether `path` is in a version that was replaced or deleted."""
        versions = (parent for parent in path.parents if VERSION_PATTERN.fullmatch(parent.name))
        return any((version / _RETIRED_MARKER_NAME).exists() for version in versions)

    def list_retired_versions(self) -> list[Path]:
        return [marker.parent for marker in self.root.glob(f".upload-*/{_RETIRED_MARKER_NAME}")]

    def remove_retired_versions(self, versions: Iterable[Path], used_paths: set[Path]) -> None:
        """Remove each of the retired `versions` that contains none of `used_paths`."""
        for version in versions:
            if not any(path.is_relative_to(version) for path in used_paths):
                shutil.rmtree(version, ignore_errors=True)

    def _require_available_name(self, name: str, replace: bool, field: str) -> None:
        if (self.root / name).exists(follow_symlinks=False):
            if not replace:
                raise RequestError(409, f"'{name}' already exists. Rename the upload.", field)
            self._require_version(name, field)

    def _require_version(self, name: str, field: str) -> Path:
        if (version := self.find_version(name)) is None:
            message = f"'{name}' was not uploaded, so only the server's operator can change it."
            raise RequestError(409, message, field)
        return version

    def _link_version(self, name: str, version: Path, replace: bool) -> None:
        target = Path(version.name, name)
        with self._lock:
            if previous_version := replace and self.find_version(name):
                temporary_link = version / ".link"
                temporary_link.symlink_to(target)
                temporary_link.replace(self.root / name)
                (previous_version / _RETIRED_MARKER_NAME).touch()
            else:
                (self.root / name).symlink_to(target)
