"""Array layouts that the kernels require."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64

Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Uint32s = NDArray[np.uint32]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Mask = NDArray[np.bool_]
# A number, or a 0-d array from which a traced kernel reads it when it runs.
Scalar = int | Float64s


def allocate_aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return a flat, cache-line-aligned array, padded so that a vector may overrun `size`."""
    itemsize = np.dtype(dtype).itemsize
    buffer = np.zeros(size + 3 * CACHE_LINE // itemsize, dtype)
    return buffer[-buffer.ctypes.data % CACHE_LINE // itemsize :]


def copy_with_padding(array: NDArray[Any], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return a flat copy of `array`, allocated by `allocate_aligned_zeros`."""
    copy = allocate_aligned_zeros(array.size, dtype)
    copy[: array.size].reshape(array.shape)[...] = array
    return copy


def as_read_only(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a contiguous read-only view, so that a Numba kernel compiles for one input type."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
