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
_SAMPLE_STEP = 13  # a prime, so that it seldom falls in step with the data


def crowd_test(size: int, repeats: float) -> Callable[[Array], bool]:
    """Whether one of `size` ids may come up more than `repeats` times, judged on a sample."""
    count = -(-size // _SAMPLE_STEP)
    frame = [count, _SAMPLE_STEP, min(1 << count.bit_length(), histogram.MOST_BINS)]
    (run,) = jobs_of(loader.support_address("histogram"), [frame], count, needs_scratch=True)
    most = repeats / (2 * _SAMPLE_STEP)
    return lambda ids: run.launch(run.job, ids.ravel(), np.empty(1, np.int64)).item() > most
