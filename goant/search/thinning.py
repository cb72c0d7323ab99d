"""Subsamples of sketches, and the thinned arrays that a long finished run stores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.result import SKETCH_MISSING, Sketch

_SUBSAMPLE_CELLS = 4096
_STEPS_PER_IC = 127


class TrialArrays(NamedTuple):
    """The arrays of an `Evaluation`."""

    sketch: Sketch
    daily_ic: NDArray[np.float32]


def subsample_sketch(sketch: Sketch) -> Sketch:
    """Return a strided subsample of about `_SUBSAMPLE_CELLS` cells."""
    return np.ascontiguousarray(sketch[:: _get_stride(len(sketch))])


def thin_arrays(arrays: TrialArrays) -> tuple[int, bytes, bytes]:
    """Return the sketch's length, its subsample, and the daily ICs as one byte each."""
    steps = np.nan_to_num(np.rint(arrays.daily_ic * _STEPS_PER_IC), nan=SKETCH_MISSING)
    subsample = subsample_sketch(arrays.sketch)
    return len(arrays.sketch), subsample.tobytes(), steps.astype(np.int8).tobytes()


def expand_arrays(length: int, subsample: bytes, daily_ic: bytes) -> TrialArrays:
    """Invert `thin_arrays`. The cells outside the subsample are missing."""
    sketch, steps = np.full(length, SKETCH_MISSING, np.int8), np.frombuffer(daily_ic, np.int8)
    sketch[:: _get_stride(length)] = np.frombuffer(subsample, np.int8)
    ics = np.where(steps == SKETCH_MISSING, np.nan, steps / _STEPS_PER_IC)
    return TrialArrays(sketch, ics.astype(np.float32))


def _get_stride(length: int) -> int:
    # An even stride could alias with an even number of members per row, and skip some members.
    return length // _SUBSAMPLE_CELLS | 1
