# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tell whether an id comes up so often that a float32 sum of its terms would drift."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...spec.dtypes import Array
from ..jit import loader
from ..routines import histogram
from .jobs import jobs_of

_HEADROOM = 16  # between the usual count in a bin and the limit


def repeat_test(size: int, repeats: float) -> Callable[[Array], bool]:
    """Whether one of `size` ids may come up more than `repeats` times.

    Ids that share a bin are counted together, which can only err on the safe side.
    """
    bins = min(max(int(size * _HEADROOM / repeats), 2), histogram.MOST_BINS)
    frame = [size, (bins - 1).bit_length()]
    (run,) = jobs_of(
        loader.routine_address(histogram, "float64"), [frame], size, needs_scratch=True
    )
    return lambda ids: run.launch(run.words, ids.ravel(), np.empty(1, np.int64)).item() > repeats
