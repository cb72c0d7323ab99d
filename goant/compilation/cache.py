"""The disk cache of compiled kernels. A stale or corrupt entry causes one recompilation.

Numba's own store checks only the file that defines a kernel, although the machine code also embeds
imported functions and constants. It has no checksums, and processes can race on its index file.

Here an entry is one file: a checksum, a manifest and the machine code. Like a C compiler's
dependency file, the manifest lists the source digest of every module that the kernel depends on.
Saving parses those modules to find their imports; loading only hashes the listed files.
"""

import ast
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec, resolve_name
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

from goant.errors import OutputError
from goant.storage.atomic import write_atomically

_CHECKSUM_BYTES = 32
_IMPORT_TIME_NS = time.time_ns()
_compilation_callbacks: dict[object, Callable[[], object]] = {}


class KernelStore:
    """The entries of one kernel, which depends on `root_modules` and their transitive imports."""

    def __init__(self, root_modules: tuple[str, ...], path_prefix: Path) -> None:
        self._root_modules, self._path_prefix = root_modules, path_prefix

    def read_entry(self, variant: str) -> bytes | None:
        """Return the machine code of `variant`, or None if it is absent, corrupt or stale."""
        with suppress(OSError, ImportError):
            content = self._get_path(variant).read_bytes()
            checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == sha256(body).digest():
                header, _, code = body.partition(b"\n")
                manifest = json.loads(header)
                if manifest == _build_manifest({*manifest, *self._root_modules}):
                    return code
        return None

    def write_entry(self, variant: str, code: bytes) -> None:
        """Replace the entry of `variant`. Errors are ignored: a cache miss recompiles."""
        with suppress(OSError, ImportError, SyntaxError, OutputError):
            manifest = _build_manifest(_find_dependencies(self._root_modules))
            body = json.dumps(manifest).encode() + b"\n" + code
            with write_atomically(self._get_path(variant)) as temporary_path:
                temporary_path.write_bytes(sha256(body).digest() + body)

    def _get_path(self, variant: str) -> Path:
        return Path(f"{self._path_prefix}.{sha256(variant.encode()).hexdigest()[:16]}.nbc")


@cache
def find_cache_directory(module_name: str) -> Path | None:
    """Return the first writable directory for a module's kernels, in Numba's order of choices."""
    if (filename := getattr(sys.modules.get(module_name), "__file__", None)) is None:
        return None
    parent = Path(filename).absolute().parent
    subdirectory = f"{parent.name}_{sha256(bytes(parent)).hexdigest()[:16]}"
    directories = [parent / "__pycache__", user_cache_path("numba", appauthor=False) / subdirectory]
    if root := os.environ.get("NUMBA_CACHE_DIR"):
        directories.insert(0, Path(root, subdirectory).absolute())
    for directory in directories:
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=directory).close()
            return directory
    return None


@contextmanager
def on_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` once if any thread compiles a kernel during the block."""
    _compilation_callbacks[key := object()] = callback
    try:
        yield
    finally:
        _compilation_callbacks.pop(key, None)


def notify_compilation() -> None:
    """Call the pending callbacks of `on_compile`."""
    for key in list(_compilation_callbacks):
        if callback := _compilation_callbacks.pop(key, None):
            callback()


def _build_manifest(module_names: Iterable[str]) -> dict[str, str]:
    return {name: _hash_source(name) for name in module_names}


@cache
def _hash_source(module_name: str) -> str:
    return sha256(_read_source(module_name)).hexdigest()


def _read_source(module_name: str) -> bytes:
    """Read a module's file. Raise ImportError if it may differ from the code in memory."""
    filename = getattr(sys.modules.get(module_name), "__file__", None)
    if filename is None and module_name != "__main__" and (spec := find_spec(module_name)):
        filename = spec.origin
    if filename is None:
        raise ImportError(f"Module {module_name!r} has no source file.")
    source, status = Path(filename).read_bytes(), Path(filename).stat()
    if any(_IMPORT_TIME_NS < t <= time.time_ns() for t in (status.st_mtime_ns, status.st_ctime_ns)):
        raise ImportError(f"{filename} changed while this process was running.")
    return source


def _find_dependencies(root_modules: tuple[str, ...]) -> set[str]:
    """Follow imports within `goant` and the top-level packages of `root_modules`."""
    packages = {"goant", *(name.partition(".")[0] for name in root_modules)}
    dependencies, pending = set(), list(root_modules)
    while pending:
        module_name = pending.pop()
        # This module's imports perform file I/O only, and cannot affect machine code.
        if module_name not in dependencies and module_name != __name__:
            pending += (
                name
                for name in _list_imported_names(module_name)
                # A module that this process never loaded cannot have affected the compilation.
                if name.partition(".")[0] in packages
                and getattr(sys.modules.get(name), "__file__", None)
            )
        dependencies.add(module_name)
    return dependencies


@cache
def _list_imported_names(module_name: str) -> frozenset[str]:
    """List every dotted name that an import statement of the module loads, with its parents."""
    package = getattr(sys.modules.get(module_name), "__package__", None)
    names = set()
    nodes: list[ast.AST] = [ast.parse(_read_source(module_name))]
    while nodes:
        node = nodes.pop()
        nodes += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{base}.{alias.name}" for alias in node.names}
    return frozenset(name.rsplit(".", n)[0] for name in names for n in range(name.count(".") + 1))
