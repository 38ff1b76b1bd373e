# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Lay a call's tensors out: how each input is read, and where outputs and temporaries lie."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...spec.backend import Operand, Signature
from ...spec.dtypes import computed_in
from ...spec.plan import HIDDEN_INPUTS, Contract, Launch, Plan, Step, Window, tensors_of, writes
from ...spec.schema import TensorSpec
from ...spec.strides import by_axis, dense_strides, with_subaxes
from ..machine import Machine
from .copies import Copy
from .layout import NOWHERE, Buffer, Layout, Subaxis
from .vectors import shuffled_steps

_LARGE_VIEW = 2**16  # a smaller one is copied, which costs less than compiling for its layout


class Conversion(NamedTuple):
    """An input is replaced by a copy of this type in C order, or else by a view in this `order`."""

    dtype: np.dtype[Any]
    order: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Operands:
    """`copies` come before the `steps`. `results` are the outputs as the caller gets them."""

    layout: Layout
    conversions: Mapping[str, Conversion]
    copies: Sequence[Copy]
    steps: Sequence[Step]
    results: Mapping[str, Buffer]


def _is_dense(shape: Sequence[int], strides: Sequence[int], width: int) -> bool:
    steps = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or own == dense * width for size, own, dense in steps)


def _suits_kernels(plan: Plan, name: str, strides: Sequence[int], machine: Machine) -> bool:
    """Whether lanes can run along some dimension without a long stride in any tensor."""
    if strides[-1] in (0, 1):
        return True
    if not all(
        isinstance(step, Launch)
        and not any(use.moved for use in step.uses)
        and all(nest[-1].role in ("map", "reduce") for nest in step.kernel.nests)
        for step in plan.steps
    ):
        return False
    cheap = (0, 1, *shuffled_steps(machine)[:3])
    shapes: dict[str, Any] = {**plan.shapes.shapes, **plan.shapes.derived}
    if strides[-1] in cheap and shapes[name][-1] > 1:
        return True
    own = by_axis(plan.shapes, name, shapes.pop(name), strides)
    others = [by_axis(plan.shapes, n, s, dense_strides(s)) for n, s in shapes.items()]
    return any(
        stride == 1 and all(each[axis][number] in cheap for each in others if axis in each)
        for axis, steps in own.items()
        for number, stride in enumerate(steps)
    )


def _repeats_source(window: Window, copy: Buffer, layout: Layout) -> bool:
    """Whether copying a tensor's windows out would only repeat it, as for filters of size 1."""
    source = layout.buffers[window.source]
    if source.shape is None or (source.dtype, source.size) != (copy.dtype, copy.size):
        return False
    sizes = layout.subaxes(copy.strides)
    strides = {each: source.stride(each) * (each.axis not in window.moves) for each in sizes}
    for axis, (start, steps) in window.moves.items():
        if start or any(len(layout.sizes(each)) > 1 for each in [axis, *steps]):
            return False
        reach = sum(abs(step) * (layout.count([each]) - 1) for each, step in steps.items())
        if reach >= layout.count([axis]):
            return False
        for each, step in steps.items():
            strides[Subaxis(each, 0)] += step * source.stride(Subaxis(axis, 0))
    return all(size == 1 or strides[each] == copy.stride(each) for each, size in sizes.items())


class _Placer:
    def __init__(self, plan: Plan, signature: Signature, machine: Machine) -> None:
        self.plan, self.signature, self.machine = plan, signature, machine
        self.real = computed_in(signature.floating)
        uses = [use for step in plan.steps for use in step.uses]
        self.read = {use.name for use in uses if use.mode in ("read", "update")}
        self.in_products = tensors_of(*(s for s in plan.steps if isinstance(s, Contract)))
        self.in_kernels = tensors_of(*(s for s in plan.steps if isinstance(s, Launch)))
        self.conversions: dict[str, Conversion] = {}
        self.copies: list[Copy] = []

    def dtype(self, kind: type, may_be_half: bool = False) -> np.dtype[Any]:
        if kind is float:
            return self.signature.floating if may_be_half else self.real
        return np.dtype(np.int64 if kind is int else np.bool_)

    def input(self, spec: TensorSpec, operand: Operand | None) -> Buffer:
        name, shapes = spec.name, self.plan.shapes
        is_exact = operand is not None or spec.default in (0, 1)
        dtype = self.dtype(spec.dtype, is_exact and name not in self.in_products)
        if operand is None:
            return Buffer(
                f"default of {name}", dtype, by_axis(shapes, name, (), ()), default=spec.default
            )
        dtype = dtype if operand.dtype == dtype else self.dtype(spec.dtype)
        array, shape, strides = name, operand.shape, dense_strides(operand.shape)
        if name in self.read:
            array, strides = self.reading(name, operand, dtype)
        whole = shape if array == name and strides == dense_strides(shape) else None
        own = by_axis(shapes, name, shape, strides)
        return Buffer(array, dtype, own, math.prod(shape), optional=spec.optional, shape=whole)

    def reading(self, name: str, operand: Operand, dtype: np.dtype[Any]) -> tuple[str, list[int]]:
        """The array and the strides by which an input is read: as it lies, or from a copy."""
        shape, dense, size = operand.shape, dense_strides(operand.shape), math.prod(operand.shape)
        is_usable = operand.dtype == dtype and not any(s % dtype.itemsize for s in operand.strides)
        if is_usable and _is_dense(shape, operand.strides, dtype.itemsize):
            return name, dense
        if is_usable and size >= _LARGE_VIEW:
            own = [stride // dtype.itemsize for stride in operand.strides]
            order = tuple(sorted(range(len(own)), key=lambda d: -own[d]))
            is_permuted = _is_dense([shape[d] for d in order], [own[d] for d in order], 1)
            if name not in self.in_kernels and is_permuted:
                self.conversions[name] = Conversion(dtype, order)
                return name, own
            if name not in self.in_products and _suits_kernels(self.plan, name, own, self.machine):
                return name, own
            source, target = (
                Buffer(array, dtype, {"dims": tuple(strides)}, size)
                for array, strides in [(name, own), (f"copy of {name}", dense)]
            )
            sizes = {Subaxis("dims", n): length for n, length in enumerate(shape)}
            self.copies.append(Copy.of(source, target, sizes, self.machine))
            return target.array, dense
        self.conversions[name] = Conversion(dtype)
        return name, dense

    def output(self, name: str) -> Buffer:
        shape: Any = self.plan.shapes.derived.get(name)
        strides = by_axis(self.plan.shapes, name, shape or (), dense_strides(shape or ()))
        dtype = self.signature.dtypes[name]
        return Buffer(name, dtype, strides, math.prod(shape or ()), shape=shape)

    def working(self, name: str, result: Buffer) -> Buffer:
        """Where steps put an output: elsewhere if it is unwanted, or read in another type."""
        is_worked_on = name in self.read | self.in_products and result.dtype.kind not in "ib"
        dtype = self.real if is_worked_on else result.dtype
        if self.plan.wanted(name) and dtype == result.dtype:
            return result
        array = f"draft of {name}" if name in self.plan.needed else NOWHERE
        return replace(result, array=array, dtype=dtype, shape=None)

    def temporary(self, name: str, layout: Layout) -> Buffer:
        kind, axes, host = self.plan.temporaries[name]
        own = layout.dense(
            name if name in self.plan.needed else NOWHERE, axes, self.dtype(kind), {}
        )
        if own.array and host in layout.active:
            lender = layout.buffers[host]
            if (lender.dtype, lender.size) == (own.dtype, own.size):
                return replace(lender, strides={axis: lender.strides[axis] for axis in axes})
        return own


def lay_out(plan: Plan, signature: Signature, machine: Machine) -> Operands:
    placer = _Placer(plan, signature, machine)
    tensors = {spec.name: placer.input(spec, each) for spec, each in signature.inputs.items()}
    tensors |= {name: Buffer(name, np.dtype(np.int64), {}) for name in HIDDEN_INPUTS}
    inputs = frozenset(tensors)
    given = frozenset(name for name in inputs if tensors[name].default is None)
    tensors |= {name: placer.output(name) for name in signature.dtypes}
    extents, strides = with_subaxes(plan.shapes, {name: t.strides for name, t in tensors.items()})
    buffers = {name: replace(each, strides=strides[name]) for name, each in tensors.items()}
    results = {name: buffers[name] for name in signature.dtypes if plan.wanted(name)}
    buffers |= {name: placer.working(name, buffers[name]) for name in signature.dtypes}
    stashes = frozenset(
        name
        for name in plan.temporaries
        if [use.mode for step in plan.steps for use in step.uses if use.name == name] == ["update"]
    )
    final = frozenset(signature.visible) - placer.read
    layout = Layout(extents, placer.real.name, buffers, given | plan.needed, inputs, stashes, final)
    temporaries, steps = {n: placer.temporary(n, layout) for n in plan.temporaries}, [*plan.steps]
    for name, window in plan.windows.items():
        copier = next((step for step in steps if writes(step) == {name}), None)
        if (
            copier
            and not plan.sweeps
            and temporaries[name].array == name
            and _repeats_source(window, temporaries[name], layout)
        ):
            temporaries[name] = replace(temporaries[name], array=buffers[window.source].array)
            steps.remove(copier)
    return Operands(
        layout.with_buffers(temporaries), placer.conversions, placer.copies, steps, results
    )
