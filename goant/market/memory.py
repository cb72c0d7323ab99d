"""Refuse an operation that exceeds the available memory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from goant.errors import DataError

_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
_REMEDY = (
    "Use fewer symbols or dates, a narrower --universe or a longer --bar. On a cluster, mine and "
    "holdout shard the data with --ray."
)


def get_available_bytes() -> int:
    """Return the free memory, bounded by the cgroup limit and by RLIMIT_AS (`ulimit -v`)."""
    process = psutil.Process()
    usage, available = process.memory_info(), psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(available, int(_CGROUP_LIMIT_PATH.read_text()) - usage.rss)
    if hasattr(process, "rlimit"):
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - usage.vms)
    return max(available, 0)


def find_memory_problem(required_bytes: float, operation: str) -> str | None:
    """Return an error message with the subject `operation`, or None if enough memory is free."""
    available = get_available_bytes()
    if required_bytes <= available:
        return None
    return (
        f"{operation} needs about {required_bytes / 1e9:,.1f} GB of memory, and "
        f"{available / 1e9:,.1f} GB is free. {_REMEDY}"
    )


def require_memory(required_bytes: float, operation: str) -> None:
    """Raise `DataError` unless `required_bytes` are free. See `find_memory_problem`."""
    if problem := find_memory_problem(required_bytes, operation):
        raise DataError(problem)


@contextmanager
def translate_memory_errors(operation: str) -> Iterator[None]:
    """Convert a `MemoryError` in the block to a `DataError` with the subject `operation`."""
    try:
        yield
    except MemoryError:
        raise DataError(f"{operation} ran out of memory. {_REMEDY}") from None
