"""Where each tensor of a call lies, in terms of axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..spec.backend import Signature
from ..spec.dtypes import computed_in
from ..spec.kernel import base_axis
from ..spec.plan import HIDDEN_INPUTS, Plan
from ..spec.strides import Strides, by_axis, dense_strides, merged_subaxes, with_subaxes

Tile: TypeAlias = Mapping[str, range]  # the axes that a launch does not cover whole
WORD = np.dtype(np.int64)


@dataclass(frozen=True)
class View:
    """A tensor in the array of this name, or without one `fill` everywhere.

    Its elements count as `kind`. Strides and `origin` are in elements.
    """

    array: str | None
    kind: type
    dtype: np.dtype[Any]
    strides: Strides = field(default_factory=dict)
    size: int = 1
    origin: int = 0
    fill: float = 0
    part_stride: int = 0  # between the partial results of the blocks that share a reduction
    booleans: tuple[float, float] | None = None  # what False and True stand for

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Dim(NamedTuple):
    size: int
    strides: tuple[int, ...]  # in each of some views


@dataclass(frozen=True)
class Space:
    """The sizes of all subaxes, and the part of them that is being worked on."""

    extents: Strides
    tile: Tile = field(default_factory=dict)

    def sizes(self, axis: str) -> tuple[int, ...]:
        return self.extents.get(base_axis(axis)) or (1,)

    def span(self, axis: str) -> range:
        return self.tile.get(axis, range(math.prod(self.sizes(axis))))

    def count(self, axes: Iterable[str]) -> int:
        return math.prod(len(self.span(axis)) for axis in axes)

    def dense(self, array: str, kind: type, dtype: np.dtype[Any], axes: Iterable[str]) -> View:
        """In C order, with room for the tile only."""
        own = {a: (len(self.tile[a]),) if a in self.tile else self.sizes(a) for a in axes}
        sizes = [size for each in own.values() for size in each]
        steps = iter(dense_strides(sizes))
        strides = {axis: tuple(next(steps) for _ in each) for axis, each in own.items()}
        origin = -sum(self.tile[a].start * strides[a][0] for a in own if a in self.tile)
        return View(array, kind, dtype, strides, math.prod(sizes), origin)

    def dims(self, axes: Iterable[str], views: Sequence[View]) -> list[Dim]:
        """The subaxes of the tile, which `at_corner` counts from."""
        return [
            Dim(size, tuple(v.strides[axis][n] if axis in v.strides else 0 for v in views))
            for axis in axes
            for n, size in enumerate(
                [len(self.tile[axis])] if axis in self.tile else self.sizes(axis)
            )
        ]

    def at_corner(self, view: View) -> View:
        moves = (span.start * view.strides.get(axis, [0])[0] for axis, span in self.tile.items())
        return replace(view, origin=view.origin + sum(moves))


def regrouped(
    views: Sequence[View], groups: Mapping[str, Sequence[Dim]]
) -> tuple[Space, list[View]]:
    """The same elements under new axes, each made of some dimensions."""
    extents, strides = {}, [dict[str, tuple[int, ...]]() for _ in views]
    for axis, dims in groups.items():
        each_view = [[dim.strides[n] for dim in dims] for n in range(len(views))]
        kept = merged_subaxes([dim.size for dim in dims], each_view)
        extents[axis] = tuple(kept.values())
        for own, steps in zip(strides, each_view, strict=True):
            own[axis] = tuple(steps[number] for number in kept) or (0,)
    return Space(extents), [replace(v, strides=s) for v, s in zip(views, strides, strict=True)]


def flat(view: View) -> View:
    """A dense view as one row."""
    return replace(view, strides={"all": (1,)})


def stored_as(kind: type, real: np.dtype[Any]) -> np.dtype[Any]:
    return real if kind is float else WORD if kind is int else np.dtype(bool)


def lay_out(plan: Plan, signature: Signature) -> tuple[Space, dict[str, View], dict[str, View]]:
    """The space, the view that steps have of each tensor, and the results as the caller gets them.

    An output that later steps read is worked on elsewhere, unless it has the type that they need.
    """
    shapes, real = plan.shapes, computed_in(signature.floating)
    views = {name: View(name, int, WORD) for name in HIDDEN_INPUTS}
    for spec, operand in signature.inputs.items():
        if operand is None:
            dtype, strides = stored_as(spec.dtype, real), by_axis(shapes, spec.name, (), ())
            views[spec.name] = View(None, spec.dtype, dtype, strides, fill=spec.default)
        else:
            steps = [stride // operand.dtype.itemsize for stride in operand.strides]
            strides, size = (
                by_axis(shapes, spec.name, operand.shape, steps),
                math.prod(operand.shape),
            )
            views[spec.name] = View(
                spec.name, spec.dtype, operand.dtype, strides, size, booleans=spec.booleans
            )
    for name, dtype in signature.dtypes.items():
        shape: Any = shapes.derived.get(name) or ()
        strides = by_axis(shapes, name, shape, dense_strides(shape))
        views[name] = View(
            name, {"b": bool, "i": int}.get(dtype.kind, float), dtype, strides, math.prod(shape)
        )
    extents, strides_of = with_subaxes(shapes, {name: v.strides for name, v in views.items()})
    views = {name: replace(view, strides=strides_of[name]) for name, view in views.items()}
    space, results = Space(extents), {n: views[n] for n in signature.dtypes if plan.wanted(n)}
    uses = (use for step in plan.steps for use in step.uses)
    read = {use.name for use in uses if use.mode in ("read", "update")}
    for name in signature.dtypes:
        dtype = stored_as(views[name].kind, real) if name in read else views[name].dtype
        if not plan.wanted(name) or dtype != views[name].dtype:
            array = f"draft of {name}" if name in plan.needed else None
            views[name] = replace(views[name], array=array, dtype=dtype)
    for name, (kind, axes, _) in plan.temporaries.items():
        view = space.dense(name, kind, stored_as(kind, real), axes)
        views[name] = view if name in plan.needed else replace(view, array=None)
    return space, views, results
