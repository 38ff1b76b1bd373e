# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Allocation of results and temporaries."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..arguments import Array

_CACHE_LINE = 64
_WORTH_ALIGNING = 2**17


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> Array:
    """NumPy aligns to 16 bytes, so that every other vector store would straddle two lines."""
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _CACHE_LINE)


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    size = math.prod(shape) * dtype.itemsize
    return (
        partial(np.empty, shape, dtype)
        if size < _WORTH_ALIGNING
        else partial(_aligned, shape, dtype, size)
    )
