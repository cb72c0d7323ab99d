"""Arrays in a temporary file, which has no name and so disappears with its process."""

import tempfile
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.storage.cache import get_cache_directory, translate_cache_errors


class SpillFile:
    """It is in the cache directory, since the temporary one may be in memory."""

    def __init__(self) -> None:
        with translate_cache_errors(_describe_action()):
            (directory := get_cache_directory("sharding")).mkdir(parents=True, exist_ok=True)
            self.file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def write_array(self, array: NDArray[Any]) -> SpilledArray:
        with translate_cache_errors(_describe_action()):
            offset = self.file.seek(0, 2)
            self.file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self.file.flush()
        return SpilledArray(self, offset, array.shape, array.dtype)


@dataclass(frozen=True)
class SpilledArray:
    """A nonempty array. Indexing it returns a copy, and leaves no page mapped."""

    spill: SpillFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> NDArray[Any]:
        return np.array(np.memmap(self.spill.file, self.dtype, "r", self.offset, self.shape)[rows])


def _describe_action() -> str:
    return f"store the data for sharding in {get_cache_directory('sharding')}"
