# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A plan laid out for one signature: conversions, allocations and actions, ready to repeat."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..arguments import Array, computed_in
from ..schema import Schema, TensorSpec
from .actions import Action, Fill, RefuseBadIndex, quietly
from .blas import Multiply
from .combining import combine
from .contraction import Contract
from .crowding import crowd_test
from .launch import Launch
from .layout import (
    Buffer,
    Layout,
    Strides,
    dense_strides,
    extent_of,
    merge_dimensions,
    strides_by_axis,
)
from .overwriting import heir_of, is_one_pass
from .placing import place_steps
from .plan import Plan, Verify
from .script import Runner
from .vectorize import MOST_LANES
from .views import suits_kernels, transposer

HIDDEN_INPUTS = ("_key", "_offset")
# A smaller view is copied, which costs less than compiling for its layout.
_LARGE_VIEW = 2**16
_BEYOND_MEMORY = 2**56  # elements; the words of such a plan could overflow


@np.errstate(all="ignore")
def _clean_copy(dtype: np.dtype[Any], array: Array) -> Array:
    if array.dtype.name == "uint64" and dtype.kind == "i":
        array = np.minimum(array, np.uint64(2**63 - 1))
    return array.astype(dtype, order="C")


@np.errstate(all="ignore")
def _exact_copy(label: str, array: Array) -> Array:
    """Integers beyond 2**53 are ids or times, which rounding would make equal."""
    copy = array.astype(np.float64, order="C")
    if array.size and max(copy.max(), -copy.min()) >= 2**53:
        for number in array[copy.astype(array.dtype) != array][:1]:
            raise ValueError(
                f"{label} holds {number}, which float64 would round; subtract an offset first,"
                " or convert it with .astype(float) to accept that"
            )
    return copy


def _hollow(array: Array) -> Array:
    """The same layout on no memory of the caller's. Its elements must not be read."""
    return np.lib.stride_tricks.as_strided(np.empty(0, array.dtype), array.shape, array.strides)


class Program:
    """Its arrays are the constants, the inputs, the hidden inputs if it draws, then new ones."""

    def __init__(
        self,
        schema: Schema,
        plan: Plan,
        inputs: Sequence[Array | None],
        dtypes: Mapping[str, np.dtype[Any]],
        floating: np.dtype[Any],
        crowded: bool = False,
    ) -> None:
        self._plan, self._floating = plan, floating
        derived: Mapping[str, Any] = plan.shapes.derived
        if any(math.prod(filter(None, shape)) > _BEYOND_MEMORY for shape in derived.values()):
            raise MemoryError
        self._real = computed_in(floating)
        uses = [(step, use) for step in plan.steps for use in step.uses]
        self._read = {use.name for _, use in uses if use.mode in ("read", "update")}
        self._in_products = {use.name for step, use in uses if isinstance(step, Contract)}
        self._in_kernels = {use.name for step, use in uses if isinstance(step, Launch)}
        self.draws = plan.draws
        self.takes_hidden = not self._read.isdisjoint(HIDDEN_INPUTS)
        specs = [*schema.inputs, *schema.saved]
        absent = [spec for spec, array in zip(specs, inputs, strict=True) if array is None]
        self._constants = [
            np.zeros(MOST_LANES),
            *(np.full(MOST_LANES, s.default, self._default_dtype(s)) for s in absent),
        ]
        self._conversions: list[tuple[int, Callable[[Array], Array]]] = []
        tensors = {
            spec.name: self._input(spec, array, slot, absent)
            for slot, (spec, array) in enumerate(
                zip(specs, inputs, strict=True), len(self._constants)
            )
        }
        first = len(self._constants) + len(inputs)
        if self.takes_hidden:
            tensors |= {
                n: Buffer(s, np.dtype(np.int64), {}) for s, n in enumerate(HIDDEN_INPUTS, first)
            }
        self._first_new = first + len(HIDDEN_INPUTS) * self.takes_hidden
        self.shapes: dict[str, Any] = {spec.name: derived.get(spec.name) for spec in schema.outputs}
        for name, shape in self.shapes.items():
            strides = strides_by_axis(plan.shapes, name, shape or (), dense_strides(shape or ()))
            tensors[name] = Buffer(0, dtypes[name], strides, math.prod(shape or ()), shape=shape)
        layout = self._layout(tensors, {spec.name for spec in absent})
        layout.is_crowded, self.dtypes = crowded, dtypes
        self.slots: dict[str, int] = {}
        finishing = self._place_outputs(layout)
        layout.final = self.slots.keys() - self._read
        layout.saved = {spec.name for spec in schema.outputs if spec.intermediate or spec.extra}
        self._actions = [*place_steps(plan, layout), *finishing]
        if not plan.steps:
            self._actions = [Fill(slot) for slot in self.slots.values()]
        self._new_slots = range(self._first_new, layout.slot_count)
        count = self._first_new - len(self._constants)
        self._runner = Runner(self._constants, count, layout, self._actions)
        self._run = self._runner.function()
        checks = any(isinstance(action, RefuseBadIndex) for action in self._actions)
        ends_in_check = checks and isinstance(plan.steps[-1], Verify)
        self.checks_late = ends_in_check or (checks and not self._read.isdisjoint(self.shapes))
        self.is_one_pass = len(self.slots) == 1 and is_one_pass(plan)
        self.strides = {name: buffer.strides for name, buffer in layout.buffers.items()}
        self._heir = heir_of(schema.saved[-1].name, plan, layout) if schema.saved else None
        self._watched = [
            (tensors[name].slot, crowd_test(tensors[name].size, repeats))
            for name, repeats in layout.watched.items()
        ]
        if self._watched:
            shaped = [None if each is None else _hollow(each) for each in inputs]
            self._for_crowds = cache(partial(Program, schema, plan, shaped, dtypes, floating, True))
        del self._plan

    def _dtype(self, kind: type, name: str) -> np.dtype[Any]:
        if kind is float:
            return self._real if name in self._in_products else self._floating
        return np.dtype(np.int64 if kind is int else np.bool_)

    def _default_dtype(self, spec: TensorSpec) -> np.dtype[Any]:
        """That of a given input, so that both share a kernel, unless the default would round."""
        is_rounded = spec.dtype is float and spec.default not in (0, 1)
        return self._real if is_rounded else self._dtype(spec.dtype, spec.name)

    def _input(
        self, spec: TensorSpec, array: Array | None, slot: int, absent: list[TensorSpec]
    ) -> Buffer:
        """How an input is read: as it is, through a view, or from a clean copy."""
        name, dtype = spec.name, self._dtype(spec.dtype, spec.name)
        if array is None:
            nowhere = strides_by_axis(self._plan.shapes, name, (), ())
            return Buffer(
                1 + absent.index(spec), self._default_dtype(spec), nowhere, default=spec.default
            )
        strides = dense_strides(array.shape)
        if array.dtype != dtype:
            dtype = self._real if spec.dtype is float else dtype
        usable = array.dtype == dtype and all(
            stride % dtype.itemsize == 0 for stride in array.strides
        )
        if name in self._read and not (usable and array.flags.c_contiguous):
            order = tuple(np.argsort([-stride for stride in array.strides], kind="stable").tolist())
            own = [stride // dtype.itemsize for stride in array.strides]
            if spec.booleans and array.dtype == bool:
                no, yes = np.array(spec.booleans, dtype)
                self._conversions.append(
                    (slot, lambda x: np.asarray(np.where(x, yes, no), order="C"))
                )
            elif array.dtype.kind in "iu" and array.itemsize == 8 and dtype == np.float64:
                label = f"{self._plan.shapes.operator}: {name}"
                self._conversions.append((slot, partial(_exact_copy, label)))
            elif not usable or array.size < _LARGE_VIEW:
                self._conversions.append((slot, partial(_clean_copy, dtype)))
            elif name not in self._in_kernels and array.transpose(order).flags.c_contiguous:
                strides = own
                self._conversions.append((slot, lambda each: each.transpose(order)))
            elif name not in self._in_products and suits_kernels(self._plan, name, own):
                strides = own
            else:
                self._conversions.append((slot, transposer(array) or partial(_clean_copy, dtype)))
        by_axis = strides_by_axis(self._plan.shapes, name, array.shape, strides)
        shape = array.shape if strides == dense_strides(array.shape) else None
        return Buffer(slot, dtype, by_axis, array.size, optional=spec.optional, shape=shape)

    def _layout(self, tensors: dict[str, Buffer], absent: set[str]) -> Layout:
        shapes = self._plan.shapes
        merged = {
            axis: merge_dimensions(
                extent_of(shapes, axis),
                (t.strides[axis] for t in tensors.values() if axis in t.strides),
            )
            for axis in shapes.extents
        }

        def by_digit(strides: Strides) -> Strides:
            return {
                a: tuple(s[d] for d in merged.get(a, ((), ()))[1]) or (0,)
                for a, s in strides.items()
            }

        layout = Layout(
            {axis: each[0] for axis, each in merged.items()}, self._real.name, self._first_new
        )
        layout.buffers = {
            name: replace(t, strides=by_digit(t.strides)) for name, t in tensors.items()
        }
        layout.active = (self._plan.needed | (tensors.keys() - self.shapes.keys())) - absent
        return layout

    def _place_outputs(self, layout: Layout) -> list[Action]:
        """Give each output an array. One worked on in another type is converted at the end."""
        finishing: list[Action] = []
        for name in self.shapes:
            buffer = layout.buffers[name]
            if self._plan.wanted(name):
                buffer.slot = self.slots[name] = layout.allocate(self.shapes[name], buffer.dtype)
            worked_on = name in self._read or name in self._in_products
            working = self._real if worked_on and buffer.dtype.kind not in "ib" else buffer.dtype
            if name in layout.active and (working != buffer.dtype or name not in self.slots):
                buffer.slot, buffer.shape = layout.allocate((1, buffer.size), working), None
                if name in self.slots:
                    result = replace(buffer, slot=self.slots[name])
                    finishing += combine("sum", replace(buffer, dtype=working), 1, result)
            buffer.dtype = working
        return finishing

    def run(self, inputs: Sequence[Any], destinations: Mapping[int, Array]) -> list[Any]:
        """All the arrays of a call, and then None. `destinations` replace new ones."""
        arrays = [*self._constants, *inputs]
        for slot, convert in self._conversions:
            arrays[slot] = convert(arrays[slot])
        for slot, is_crowded in self._watched:
            if is_crowded(arrays[slot]):
                return self._for_crowds().run(inputs, destinations)
        given = map(destinations.get, self._new_slots) if destinations else ()
        return self._run(*arrays[len(self._constants) :], *given)  # type: ignore[no-any-return]

    def function(self) -> Callable[..., list[Any]]:
        """`run` without destinations, as a function of the inputs with the least Python."""
        if self._conversions or self._watched:
            return lambda *inputs: self.run(inputs, {})
        return self._run

    def spending(self, last: int) -> Callable[..., list[Any]]:
        """As `function`, but it may write a result over the last saved output, at this place."""
        if self._heir is None or self._conversions or self._watched:
            return self.function()
        run, others = self._run, [None] * self._new_slots.index(self.slots[self._heir])
        return lambda *inputs: run(*inputs, *others, inputs[last])

    def filling(self) -> Callable[..., Array]:
        """As `shortcut`, with a destination as its last argument."""
        (slot,) = self.slots.values()
        if self._conversions or self._watched or slot != self._first_new:
            return lambda *arrays: self.run(arrays[:-1], {slot: arrays[-1]})[slot]
        return self._runner.function(slot)

    def shortcut(self) -> Callable[..., Array]:
        """As `function`, for the only output."""
        (slot,) = self.slots.values()
        if self._conversions or self._watched:
            return lambda *inputs: self.run(inputs, {})[slot]
        if len(self._actions) == len(self._new_slots) == 1:
            (action,) = self._actions
            if isinstance(action, Multiply) and action.takes_whole_arrays:
                left, right = (view.slot - len(self._constants) for view in action.views[:2])
                return lambda *inputs: quietly(np.matmul, inputs[left], inputs[right])
        return self._runner.function(slot)
