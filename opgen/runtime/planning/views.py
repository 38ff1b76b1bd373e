"""Large inputs in another order than C's: when to read them as they lie, and how to copy them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arguments import Array
from .copies import as_transposes
from .launch import Launch
from .layout import Buffer, Layout, dense_strides, strides_by_axis
from .plan import Plan
from .script import Runner
from .vectorize import SHUFFLED_STEPS

_CHEAP_STEPS = (0, 1, *SHUFFLED_STEPS[:3])
_REALS = {4: "float32", 8: "float64"}


def _has_free_lanes(plan: Plan) -> bool:
    """Whether all steps are kernels that could put their lanes along any dimension."""
    return all(
        isinstance(step, Launch)
        and not any(use.moved for use in step.uses)
        and all(nest[-1].role in ("map", "reduce") for nest in step.kernel.nests)
        for step in plan.steps
    )


def suits_kernels(plan: Plan, name: str, strides: Sequence[int]) -> bool:
    """Whether lanes can run along some dimension without crossing the grain of any tensor."""
    if strides[-1] in (0, 1):
        return True
    if not _has_free_lanes(plan):
        return False
    shapes: dict[str, Any] = {**plan.shapes.shapes, **plan.shapes.derived}
    if strides[-1] in _CHEAP_STEPS and shapes[name][-1] > 1:
        return True
    own = strides_by_axis(plan.shapes, name, shapes.pop(name), strides)
    others = [strides_by_axis(plan.shapes, n, s, dense_strides(s)) for n, s in shapes.items()]
    return any(
        stride == 1 and all(each[axis][number] in _CHEAP_STEPS for each in others if axis in each)
        for axis, steps in own.items()
        for number, stride in enumerate(steps)
    )


def transposer(array: Array) -> Callable[[Array], Array] | None:
    """What copies such arrays into C order a square at a time. NumPy goes element by element."""
    real, shape = _REALS.get(array.itemsize), array.shape
    own = tuple(stride // array.itemsize for stride in array.strides)
    if real is None or any(size > 1 and not step for size, step in zip(shape, own, strict=True)):
        return None
    layout = Layout({"dims": shape}, real, 1)
    slot, dense = layout.allocate(shape, array.dtype), tuple(dense_strides(shape))
    layout.buffers = {
        "source": Buffer(0, np.dtype(real), {"dims": own}, array.size),
        "copy": Buffer(slot, np.dtype(real), {"dims": dense}, array.size),
    }
    actions = as_transposes(layout, layout.buffers["source"], layout.buffers["copy"], {})
    return Runner([], 1, layout, actions).function(slot) if actions else None
