# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Allocation of results and temporaries."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..arguments import Array
from ..native.launcher import DATA_OFFSET

_PAGE = 4096
_WORTH_ALIGNING, _FEW_LINES = 2**17, 2**9  # bytes
_MANY_ELEMENTS = 2**18
# A load waits for a store just before it that has the same offset in its page, which slows a
# plain loop by half. So successive arrays start on cache lines that are far apart.
_starts = itertools.cycle([2048, 512, 3072, 1536, 3584, 1024, 2560])
_word_at = ctypes.c_size_t.from_address


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> Array:
    """NumPy aligns to 16 bytes, so that every other vector store would straddle two lines."""
    raw = np.empty(size + _PAGE, np.uint8)
    return np.ndarray(
        shape, dtype, raw, (next(_starts) - _word_at(id(raw) + DATA_OFFSET).value) % _PAGE
    )


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any], largest: int) -> Callable[[], Array]:
    """Beside a `largest` tensor of many elements, even a small one is gone over many times."""
    size = math.prod(shape) * dtype.itemsize
    if size < (_WORTH_ALIGNING if largest < _MANY_ELEMENTS else _FEW_LINES):
        return partial(np.empty, shape, dtype)
    return partial(_aligned, shape, dtype, size)
