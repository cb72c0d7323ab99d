from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from goant.compilation.batches import KernelBatch, RecordedBatch
from goant.engine.kernels.tracing import allocate_scratch, build_kernel, loop


def trace_scaling(out, x, factor, scratch_count):
    with allocate_scratch(scratch_count, factor) as scratch, loop(0, out.size) as index:
        scratch[index] = x[index] * factor
        out[index] = scratch[index // 2 * 2]


SCALING_KERNEL = build_kernel("test_scaling", trace_scaling)


def test_kernel_compiles_for_each_array_type():
    for dtype in np.float32, np.int16:
        out = np.zeros(3, dtype)
        SCALING_KERNEL(out, np.array([1, 0, -3], dtype), 2.0, 3)
        assert out.tolist() == [2, 2, -6]


def test_batch_runs_in_order_at_its_end_and_only_for_its_thread():
    a, b, other = np.zeros((3, 1), np.float32)
    with KernelBatch(), ThreadPoolExecutor(1) as pool:
        SCALING_KERNEL(a, np.ones(1, np.float32), 2.0, 1)  # Only the batch refers to this input.
        SCALING_KERNEL(b, a, 3.0, 1)
        pool.submit(SCALING_KERNEL, other, np.full(1, 5, np.float32), 1.0, 1).result()
        assert (a[0], b[0], other[0]) == (0, 0, 5)
    assert (a[0], b[0]) == (2, 6)


def test_recorded_batch_reads_its_substitute_and_current_scalars():
    (middle, out), placeholder = np.zeros((2, 1), np.float32), np.empty(0, np.float32)
    batch, factor = RecordedBatch(placeholder), np.array(2.0)
    with batch:
        SCALING_KERNEL(middle, placeholder, factor, 1)
        SCALING_KERNEL(out, middle, 10.0, 1)
    for value, factor[...] in (1, 2), (3, 5):
        batch.replay_calls(np.full(1, value, np.float32))
        assert out[0] == 10 * value * factor
    with pytest.raises(TypeError, match="dtype=float64"):
        batch.replay_calls(np.ones(1))


def test_error_discards_the_batch():
    out = np.zeros(1, np.float32)
    with suppress(KeyError), KernelBatch():
        SCALING_KERNEL(out, out + 1, 2.0, 1)
        raise KeyError
    assert out[0] == 0
    SCALING_KERNEL(out, out + 3, 2.0, 1)
    assert out[0] == 6


def test_failed_allocation_raises_memory_error():
    out = np.zeros(4, np.float32)
    with pytest.raises(MemoryError):
        SCALING_KERNEL(out, out, 2.0, 2**59)


@pytest.mark.parametrize(
    "x", [np.ones(8, np.float32)[::2], np.ones(4, np.float16), np.ones(4, ">f4"), [1.0] * 4]
)
def test_unsupported_argument_raises_type_error(x):
    out = np.zeros(4, np.float32)
    with pytest.raises(TypeError, match="A kernel's"):
        SCALING_KERNEL(out, x, 2.0, 4)
    assert not out.any()
