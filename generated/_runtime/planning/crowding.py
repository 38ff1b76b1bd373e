# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tell whether a scatter sends so many terms to one place that float32 would drift there.

Summing every scatter in float64 would triple the cost of an embedding's gradient.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Array
from ..native import histogram, loader
from .jobs import jobs_of

MOST_MEETING = 1024
_HEADROOM = 16  # between the usual count in a bin and the limit


def crowd_test(size: int, repeats: float) -> Callable[[Array], bool]:
    """Whether one of `size` ids may come up more than `repeats` times.

    Ids that share a bin are counted together, which can only err on the safe side.
    """
    bins = min(max(int(size * _HEADROOM / repeats), 2), histogram.MOST_BINS)
    frame = [size, (bins - 1).bit_length()]
    (run,) = jobs_of(loader.support_address("histogram"), [frame], size, needs_scratch=True)
    return lambda ids: run.launch(run.words, ids.ravel(), np.empty(1, np.int64)).item() > repeats
