# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Choose what `vjp` keeps for its pullback, and so whether it runs an operator or its twin."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..cpu.machine import host
from .operator import KEPT_PRODUCT, Operator

_WORTH_KEEPING, _ELEMENTS_A_SUMMARY = 2**14, 32
_MOST_COSTLY_BYTES = 2**24  # about what stays in the cache


class Keeping(NamedTuple):
    """`has_costly` says that the last of the `outputs` is a costly value for each element."""

    operator: Operator
    outputs: tuple[str, ...]
    has_costly: bool = False


def everything_of(operator: Operator) -> Keeping:
    return Keeping(operator, operator.everything._fields)


def _functions_are_dear() -> bool:
    """Keeping them is measured to pay on AVX2. AVX-512 computes twice the lanes at a time."""
    return host().vector_bytes < 64


def keeping_for(operator: Operator, inputs: Sequence[Any], attrs: Sequence[Any]) -> Keeping:
    twin, plain = operator.lean, everything_of(operator)
    if twin is operator:
        return plain
    floats = [s for s in twin.schema.outputs if s.dtype is float and s.name not in plain.outputs]
    outputs = twin.everything._fields
    least = plain
    if not {*plain.outputs} <= {*outputs}:  # it has conditions in place of intermediates
        least = Keeping(twin, outputs[: len(outputs) - len(floats)])
    size = max((each.size for each in inputs if each is not None), default=0)
    if size < _WORTH_KEEPING or not floats:
        return least
    width = operator.float_type(operator.arrays(inputs)).itemsize
    shapes = [None if each is None else each.shape for each in inputs]
    derived: Mapping[str, Any] = twin.infer(shapes, operator.checked_attrs(attrs)).derived
    summaries = sum(math.prod(derived[spec.name]) for spec in floats if spec.intermediate)
    if _ELEMENTS_A_SUMMARY * summaries > size:
        return least
    last = floats[-1]
    if last.intermediate:
        return Keeping(twin, outputs)
    is_dear = _functions_are_dear() or last.name.startswith(KEPT_PRODUCT)
    # Summaries are float32 at least, as intermediates are. Half precision would round this value.
    if is_dear and width >= 4 and math.prod(derived[last.name]) * width <= _MOST_COSTLY_BYTES:
        return Keeping(twin, outputs, has_costly=True)
    return Keeping(twin, outputs[:-1]) if floats[1:] else least
