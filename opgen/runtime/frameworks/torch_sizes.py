"""Shape inference on sizes that a compiler has made symbolic."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..spec.patterns import Item
from ..spec.shapes import Dim, Shape, Shapes
from .binding import Binding, Result, shapes_of
from .torch_tensors import NUMPY_TYPES


def example_shapes(inputs: Sequence[Tensor | None]) -> tuple[Shape | None, ...] | None:
    """The shapes that are being traced, without tying the graph to them. None if data sets one."""
    shapes = shapes_of(inputs, _example)
    return None if any(None in shape for shape in shapes if shape) else shapes


def _example(size: Any) -> Any:
    return size.node.hint if isinstance(size, torch.SymInt) else int(size)


def named_results(
    binding: Binding, inputs: Sequence[Tensor | None], attrs: Sequence[Any]
) -> dict[str, Result]:
    """Check a call and say what it gives. A symbolic size is its name, and one derived is None."""
    dtypes = [None if each is None else NUMPY_TYPES[each.dtype] for each in inputs]
    return binding.results(shapes_of(inputs, _name), dtypes, attrs)


def _name(size: Any) -> Dim:
    return size if isinstance(size, int) else str(size)


def results_of(
    binding: Binding, inputs: Sequence[Tensor | None], attrs: Sequence[Any]
) -> dict[str, Result]:
    """Check a call and say what it gives, keeping sizes symbolic."""
    results = named_results(binding, inputs, attrs)
    symbols = {str(size): size for each in inputs if each is not None for size in each.shape}
    shapes: Mapping[str, Shape] = {name: result.shape for name, result in results.items()}
    # Names suffice for most operators, and unlike arithmetic they add no guards to the graph.
    if any(None in shape for shape in shapes.values()):
        shapes = _computed_shapes(binding, shapes_of(inputs, _name), attrs, symbols)
    return {
        name: Result(tuple(symbols[d] if isinstance(d, str) else d for d in shapes[name]), dtype)
        for name, (_, dtype) in results.items()
    }


def _computed_shapes(
    binding: Binding, shapes: Sequence[Shape | None], attrs: Sequence[Any], symbols: dict[str, Any]
) -> Mapping[str, Shape]:
    operator = binding.operator
    known = _SymbolicShapes(
        operator.name,
        {spec.name: shape for spec, shape in zip(operator.tensors, shapes, strict=True)},
        {spec.name: value for spec, value in zip(operator.schema.attrs, attrs, strict=True)},
    )
    known.symbols = symbols
    try:
        operator._infer(known, *operator._filled(attrs))
        if all(None not in shape for shape in known.derived.values()):
            return known.derived
    except (TypeError, ValueError):
        pass
    # Either the call is bad, or NumPy cannot apply a rule's function to a symbol.
    fixed = [shape and tuple(int(known.value(d)) for d in shape) for shape in shapes]
    return operator.infer(fixed, attrs).derived


class _SymbolicShapes(Shapes):
    """Each name stands for an expression in `symbols`, with which the shape rules compute."""

    symbols: dict[str, Any]

    def value(self, dim: Dim) -> Any:
        return self.symbols[dim] if isinstance(dim, str) else dim

    def _named(self, size: Any) -> Dim:
        if not isinstance(size, torch.SymInt):
            return int(size)
        self.symbols[str(size)] = size
        return str(size)

    def size(self, axis: str) -> Any:
        return math.prod(map(self.value, self.extents.get(axis, ())))

    def _size(self, axis: str) -> Dim:
        return self._named(self.size(axis))

    def _all_known(self, uses: Sequence[str]) -> bool:
        return True

    def require(self, holds: Any, message: str, uses: Sequence[str] = ()) -> None:
        # A guard would narrow the graph's range of sizes, and each call is checked when it runs.
        if isinstance(holds, torch.SymBool):
            holds = holds.node.hint is not False
        super().require(holds, message, uses)

    def declare(
        self, axis: str, size: Any, uses: Sequence[str] = (), like: str | None = None
    ) -> None:
        if isinstance(size, torch.SymInt):
            self._claim("its declared size", Item(axis, (axis,)), (self._named(size),))
        else:
            super().declare(axis, size, uses, like)

    def _divide(self, name: str, item: Item, dimension: int) -> None:
        whole = self.value(self.shapes[name][dimension])
        part = math.prod(map(self.size, item.axes))
        for axis in item.axes:
            if axis not in self.extents:
                self._claim(name, Item(axis, (axis,)), (self._named(part and whole // part),))
        self.require(whole == math.prod(map(self.size, item.axes)), f"{item.text} does not fit")
        self._wholes[frozenset(item.axes)] = self.shapes[name][dimension]

    def _dims_of(self, item: Item, own: tuple[str, ...]) -> Shape:
        if not item.group:
            return super()._dims_of(item, own)
        members = [axis for axis in item.axes if axis in own]
        whole = self._wholes.get(frozenset(members))
        return (whole or self._named(math.prod(map(self.size, members))),)

    def _claim(self, owner: str, item: Item, dims: Shape) -> None:
        # Sizes of different names broadcast only if they are equal, which becomes a guard.
        known, named = self.extents.get(item.axes[0], ()), list(dims)
        for place in range(-min(len(known), len(dims)), 0):
            pair = known[place], dims[place]
            if all(isinstance(d, str) for d in pair) and self.value(pair[0]) == self.value(pair[1]):
                named[place] = known[place]
        super()._claim(owner, item, tuple(named))
