# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tell when copying a tensor's windows out would only repeat it, as for filters of size 1."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .layout import Buffer, Layout


class Window(NamedTuple):
    """For each moved axis of the source: where it starts, and the step along each other axis."""

    source: str
    moves: Mapping[str, tuple[int, Mapping[str, int]]]


def repeats_source(window: Window, copy: Buffer, layout: Layout) -> bool:
    source = layout.buffers[window.source]
    if source.shape is None or (source.dtype, source.size) != (copy.dtype, copy.size):
        return False
    digits = layout.digits(copy.strides)
    strides = {digit: source.stride(digit) * (digit[0] not in window.moves) for digit in digits}
    for axis, (start, steps) in window.moves.items():
        if start or any(len(layout.sizes(each)) > 1 for each in [axis, *steps]):
            return False
        if (
            sum(abs(step) * (digits[each, 0] - 1) for each, step in steps.items())
            >= layout.sizes(axis)[0]
        ):
            return False
        for each, step in steps.items():
            strides[each, 0] += step * source.stride((axis, 0))
    return all(size == 1 or strides[digit] == copy.stride(digit) for digit, size in digits.items())
