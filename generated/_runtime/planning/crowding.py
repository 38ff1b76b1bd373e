# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tell whether a scatter sends so many terms to one place that float32 would drift there.

Summing every scatter in float64 would triple the cost of an embedding's gradient.
"""

from __future__ import annotations

import numpy as np

from ..arguments import Array

MOST_MEETING = 1024
_SAMPLE_STEP = 13  # a prime, so that it seldom falls in step with the data


def is_crowded(ids: Array, copies: int) -> bool:
    """Judged on a sample. The terms are spread over `copies` partial results."""
    sample = ids.reshape(-1)[::_SAMPLE_STEP]
    counts = np.bincount(sample & ((1 << len(sample).bit_length()) - 1), minlength=1)
    return bool(counts.max() * _SAMPLE_STEP * 2 > MOST_MEETING * copies)
