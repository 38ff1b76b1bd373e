"""The float types, and how they promote."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FLOATS = ("float16", "bfloat16", "float32", "float64")


def common_float(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """The type of the results: NumPy's promotion of the floats, or float64 if there are none."""
    floats = {dtype.name: dtype for dtype in dtypes if dtype.name in FLOATS}
    if len(floats) == 1:
        (only,) = floats.values()
        return only if only.isnative else only.newbyteorder()
    return np.dtype("float32" if floats and "float64" not in floats else "float64")


def computed_in(floating: np.dtype[Any]) -> np.dtype[Any]:
    """The type of all that lies between the inputs and the visible results."""
    return floating if floating.itemsize > 2 else np.dtype(np.float32)
