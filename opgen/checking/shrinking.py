"""Cut a failing call down to a small one that still fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opgen.checking.findings import Mismatch
from opgen.checking.inference import sizes_of
from opgen.checking.interpreter import Call, check_indices
from opgen.ir.operator import Operator
from opgen.runtime.spec.dtypes import Array
from opgen.runtime.spec.shapes import Shapes

_MOST_TRIALS = 60


def shrunk(
    operator: Operator, call: Call, trial: Callable[[Call], None], fault: Mismatch
) -> Mismatch:
    """The fault on the smallest call found. `trial` raised `fault` on `call`."""
    trials = 0
    while True:
        for smaller in _simpler_calls(operator, call):
            try:
                check_indices(operator, smaller)
            except (ValueError, IndexError):
                continue
            if (trials := trials + 1) > _MOST_TRIALS:
                return fault
            try:
                trial(smaller)
            except Mismatch as found:
                call, fault = smaller, found
                break
        else:
            return fault


def _simpler_calls(operator: Operator, call: Call) -> Iterator[Call]:
    shapes = call.shapes(operator)
    dimensions = [
        (length, axis, place - len(extent))
        for axis, extent in shapes.extents.items()
        for place, length in enumerate(sizes_of(extent))
        if length > 1
    ]
    for length, axis, place in sorted(dimensions, reverse=True):
        for kept in (slice(length // 2), slice(length // 2, None)):
            inputs = {n: _cropped(n, x, shapes, axis, place, kept) for n, x in call.inputs.items()}
            if any(x.shape != call.inputs[name].shape for name, x in inputs.items()):
                yield replace(call, inputs=inputs)
    # Rounding could leave what `sample=` allows.
    floats = {n: x for n, x in call.inputs.items() if x.dtype.kind == "f"}
    for name in sorted(floats.keys() - operator.samples.keys()):
        rounded = np.asarray(np.where(abs(floats[name]) > 0.1, floats[name].round(2), floats[name]))
        if not np.array_equal(rounded, floats[name]):
            yield call.with_inputs({name: rounded})


def _cropped(name: str, values: Array, shapes: Shapes, axis: str, place: int, kept: slice) -> Array:
    """An input cut along one dimension of an axis. `place` counts from the axis's end."""
    for item, taken in shapes.cuts[name]:
        if axis not in item.axes:
            continue
        if item.group:
            numbers = np.arange(values.shape[taken[0]])
            extents = [sizes_of(shapes.extents[each]) for each in item.axes]
            after = sum(map(len, extents[item.axes.index(axis) + 1 :]))
            numbers = numbers.reshape([length for extent in extents for length in extent])
            numbers = numbers.take(range(numbers.shape[place - after])[kept], place - after)
            return values.take(numbers.ravel(), taken[0])
        if -place <= len(taken) and (length := values.shape[taken[place]]) > 1:
            return values.take(range(length)[kept], taken[place])
    return values
