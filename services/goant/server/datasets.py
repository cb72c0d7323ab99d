"""The operator's data directory. Every file name in a request is resolved here."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from goant.server.errors import RequestError
from goant.server.responses import Dataset
from goant.server.upload_files import write_single_file
from goant.server.uploads import UploadStore

_LISTING_DEPTH = 2


class DataDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.uploads = UploadStore(root)

    def has_dataset(self, name: str) -> bool:
        parts = PurePosixPath(name).parts
        is_valid = bool(parts) and not any(part.startswith((".", "/")) for part in parts)
        return is_valid and self.contains_path(self.root / name)

    def resolve_names(self, names: str | Iterable[str], field: str = "data") -> list[Path]:
        """Return the paths of the named files or directories.

        Raises:
            RequestError: 422 for `field`, identical for a missing name and one outside the root.
        """
        paths = []
        for name in [names] if isinstance(names, str) else names:
            if not self.has_dataset(name):
                raise RequestError(
                    422,
                    f"'{name}' does not exist in the server's data directory, or links outside "
                    "it. GET /v1/datasets lists the valid names.",
                    field,
                )
            paths.append((self.root / name).resolve())
        return paths

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` and all its descendants resolve to files under the root."""
        try:
            return self._contains_tree(path, set())
        except OSError, ValueError, RuntimeError:
            return False

    def list_datasets(self) -> list[Dataset]:
        return list(self._iter_datasets(self.root, _LISTING_DEPTH))

    def get_dataset(self, name: str) -> Dataset:
        """Describe the file or directory `name`, or raise a 404 error."""
        if not self.has_dataset(name):
            raise RequestError(404, f"There is no dataset '{name}'.", "dataset")
        return self._describe_dataset(self.root / name)

    def store_upload(self, name: str, content: BinaryIO, *, replace: bool = False) -> Dataset:
        """Store a file atomically. With `replace`, it may take the name of an earlier upload."""
        with self.uploads.create_upload(name, replace=replace, field="file") as path:
            write_single_file(path, content)
        return self.get_dataset(name)

    def _contains_tree(self, path: Path, visited: set[Path]) -> bool:
        real_path = path.resolve(strict=True)
        if not real_path.is_relative_to(self.root):
            return False
        if not real_path.is_dir():
            return real_path.is_file()
        if real_path in visited:
            return True
        visited.add(real_path)
        with os.scandir(real_path) as entries:
            children = [
                Path(entry) for entry in entries if not entry.is_file(follow_symlinks=False)
            ]
        return all(self._contains_tree(child, visited) for child in children)

    def _iter_datasets(self, directory: Path, depth: int) -> Iterator[Dataset]:
        for path in sorted(directory.iterdir()):
            if path.name.startswith(".") or not path.name.isprintable():
                continue
            with suppress(OSError):
                if self.contains_path(path):
                    yield self._describe_dataset(path)
                if depth > 1 and path.is_dir(follow_symlinks=False):
                    yield from self._iter_datasets(path, depth - 1)

    def _describe_dataset(self, path: Path) -> Dataset:
        stat, name = path.stat(), path.relative_to(self.root).as_posix()
        return Dataset(
            name=name,
            entries=len(os.listdir(path)) if path.is_dir() else None,  # noqa: PTH208
            uploaded=self.uploads.find_version(name) is not None,
            kind="folder" if path.is_dir() else "file",
            bytes=None if path.is_dir() else stat.st_size,
            modified_at=datetime.fromtimestamp(stat.st_mtime, UTC),
        )
