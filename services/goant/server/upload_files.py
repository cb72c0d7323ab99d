"""Writes the files of an upload: one file, or a directory of many files and extracted archives."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from compression import lzma, zlib, zstd
from pathlib import Path, PurePosixPath
from typing import IO

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File

from goant.server.configuration import Limits
from goant.server.errors import RequestError
from goant.server.uploads import is_valid_name

UPLOAD_SUFFIXES = (
    *(".parquet", ".pq", ".feather", ".arrow", ".ftr", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm"),
    *(".day", ".bin", ".toml", ".json", ".gz", ".bz2", ".xz", ".zst", ".zip"),
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
MAX_DIRECTORY_DEPTH = 8
_CHUNK_BYTES = 1 << 20
_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(RuntimeError, UnicodeError),  # An encrypted member, an unknown method or an invalid name.
)


def write_single_file(path: Path, content: IO[bytes]) -> None:
    """Copy `content` to `path`. Raises a 422 error if it is empty or its suffix is unsupported."""
    if not path.name.lower().endswith(UPLOAD_SUFFIXES):
        suffixes = ", ".join(UPLOAD_SUFFIXES)
        raise RequestError(422, f"The name must end in {suffixes}; got '{path.name}'.", "file")
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
        if not file.tell():
            raise RequestError(422, f"'{path.name}' is empty.", "file")
        file.flush()
        os.fsync(file)
    path.chmod(0o644)


class DirectoryWriter:
    """Writes files under the new directory `root`, within `limits`.

    Attributes:
        skipped: The names of the files that are hidden, links or of an unsupported type.
    """

    def __init__(self, root: Path, limits: Limits) -> None:
        self.skipped: list[str] = []
        self._root = root
        self._limits = limits
        self._file_count = self._byte_count = 0
        root.mkdir()

    def add_multipart_body(self, headers: Mapping[str, str], chunks: Iterable[bytes]) -> None:
        """Add each file of a multipart body. Only one is buffered at a time."""

        def add_part(part: File) -> None:
            part.file_object.seek(0)
            self._add_upload((part.file_name or b"").decode(errors="replace"), part.file_object)
            part.close()

        content_type = headers.get("content-type", "")
        if not content_type.startswith("multipart/form-data"):
            raise RequestError(422, "Send the files as multipart/form-data.", "body")
        try:
            parser = create_form_parser(
                {"Content-Type": content_type.encode("latin-1")},
                None,
                add_part,
                {"UPLOAD_DIR": str(self._root.parent), "MAX_FIELD_SIZE": _CHUNK_BYTES},
            )
            is_complete: list[bool] = []
            parser.on_end = lambda: is_complete.append(True)
            for chunk in chunks:
                parser.write(chunk)
        except FormParserError as error:
            raise RequestError(422, f"Invalid multipart body: {error}", "body") from None
        if not is_complete:
            raise RequestError(422, "The multipart body is truncated.", "body")
        self._remove_common_directories()

    def _add_upload(self, name: str, content: IO[bytes]) -> None:
        if not name.lower().endswith(ARCHIVE_SUFFIXES):
            self._add_file(name, content)
            return
        try:
            for member_name, member in self._iter_members(name, content):
                self._add_file(f"{PurePosixPath(name).parent}/{member_name}", member)
        except (*_ARCHIVE_ERRORS, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # The disk failed, not a decompressor.
                raise
            raise RequestError(422, f"'{name}' cannot be extracted: {error}.", "files") from None

    def _iter_members(self, name: str, content: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        if name.lower().endswith(".zip"):
            with zipfile.ZipFile(content) as zip_archive:
                for entry in zip_archive.infolist():
                    if not entry.is_dir():
                        with zip_archive.open(entry) as zip_member:
                            yield entry.filename, zip_member
            return
        with tarfile.open(fileobj=content) as tar_archive:
            for index, member in enumerate(tar_archive):
                # Skipping a member decompresses it too. Up to half of them may be directories.
                self._require_within_limits(index // 2, member.offset_data + member.size)
                if member.isfile() and (tar_member := tar_archive.extractfile(member)):
                    yield member.name, tar_member
                elif not member.isdir():
                    self.skipped.append(member.name)

    def _add_file(self, name: str, content: IO[bytes]) -> None:
        self._file_count += 1
        self._require_within_limits(self._file_count, self._byte_count)
        relative_path = PurePosixPath(name.replace("\\", "/"))
        parts = relative_path.parts
        if relative_path.is_absolute() or ".." in parts or len(parts) > MAX_DIRECTORY_DEPTH:
            rule = f"relative, without '..', and at most {MAX_DIRECTORY_DEPTH} levels deep"
            raise RequestError(422, f"A file's path must be {rule}; got '{name}'.", "files")
        is_visible = all(map(is_valid_name, parts)) and "__MACOSX" not in parts
        if not (is_visible and name.lower().endswith(UPLOAD_SUFFIXES)):
            self.skipped.append(str(relative_path))
            return
        path = self._root / relative_path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("xb")
        except FileExistsError, NotADirectoryError:
            raise RequestError(422, f"Two files are named '{relative_path}'.", "files") from None
        with file:
            while chunk := content.read(_CHUNK_BYTES):
                self._byte_count += len(chunk)
                self._require_within_limits(self._file_count, self._byte_count)
                file.write(chunk)

    def _require_within_limits(self, file_count: int, byte_count: int) -> None:
        if file_count > (max_files := self._limits.upload_files):
            raise RequestError(413, f"The limit is {max_files:,} files.", "files")
        if byte_count > (max_bytes := self._limits.extracted_bytes):
            raise RequestError(413, f"The limit is {max_bytes:,} bytes after extraction.", "files")

    def _remove_common_directories(self) -> None:
        """Make the files' common parent the root, which a reader may require of a layout."""
        parent = self._root
        while len(children := list(parent.iterdir())) == 1 and children[0].is_dir():
            if "=" in children[0].name:  # A partition's name is part of its data.
                break
            parent = children[0]
        if not children:
            suffixes = ", ".join(UPLOAD_SUFFIXES)
            raise RequestError(422, f"No file's name ends in {suffixes}.", "files")
        if parent != self._root:
            content = parent.rename(self._root.with_name(".content"))
            shutil.rmtree(self._root)
            content.rename(self._root)
