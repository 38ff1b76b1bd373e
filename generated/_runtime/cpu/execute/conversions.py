# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Make an input what the kernels were planned for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.schema import TensorSpec
from ..schedule.operands import Conversion


@np.errstate(all="ignore")
def _copy(label: str, dtype: np.dtype[Any], array: Array) -> Array:
    if array.dtype.name == "uint64" and dtype.kind == "i":
        array = np.minimum(array, np.uint64(2**63 - 1))
    copy = array.astype(dtype, order="C")
    # Integers beyond 2**53 are ids or times, which rounding would make equal.
    is_widest = array.dtype.kind in "iu" and dtype == np.float64 and array.size
    if is_widest and max(copy.max(), -copy.min()) >= 2**53:
        for number in array[copy.astype(array.dtype) != array][:1]:
            raise ValueError(
                f"{label} holds {number}, which float64 would round; subtract an offset first,"
                " or convert it with .astype(float) to accept that"
            )
    return copy


def converter(
    operator: str, spec: TensorSpec, given: np.dtype[Any], conversion: Conversion
) -> Callable[[Array], Array]:
    if conversion.order:
        return methodcaller("transpose", conversion.order)
    if spec.booleans and given.kind == "b":
        no, yes = np.array(spec.booleans, conversion.dtype)
        return lambda flags: np.asarray(np.where(flags, yes, no), order="C")
    return partial(_copy, f"{operator}: {spec.name}", conversion.dtype)
