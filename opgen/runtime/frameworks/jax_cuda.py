"""Run an operator on XLA's buffers on a GPU, in XLA's stream."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..calls.operator import Operator
from ..cuda import backend, staging
from ..cuda.device import DeviceArray, Place
from ..cuda.layout import WORD
from ..spec.strides import dense_strides
from .gpu import on_gpu


def _address(buffer: Any) -> int:
    return buffer.__cuda_array_interface__["data"][0]  # type: ignore[no-any-return]


def run_on_gpu(
    operator: Operator,
    attrs: Sequence[Any],
    stream: int,
    results: Mapping[str, Any],
    inputs: Sequence[Any],
    key: Any,
) -> None:
    driver = backend.gpu(next(iter(results.values())).__dlpack_device__()[1])
    with staging.borrowing(driver, stream) as allocate:

        def empty(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[None, int]:
            is_given = name in results
            return None, _address(results[name]) if is_given else allocate(
                math.prod(shape) * dtype.itemsize
            )

        def described(buffer: Any) -> DeviceArray:
            strides = tuple(step * buffer.dtype.itemsize for step in dense_strides(buffer.shape))
            return DeviceArray(place, _address(buffer), buffer.dtype, buffer.shape, strides)

        place = Place(driver, stream, empty)
        twin = on_gpu(operator, tuple((name, each.dtype) for name, each in results.items()))
        word: Any = None if key is None else DeviceArray(place, _address(key), WORD, (), ())
        twin.run([x if x is None else described(x) for x in inputs], attrs, tuple(results), word)
