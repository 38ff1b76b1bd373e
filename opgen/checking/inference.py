"""An operator's shape rules, run straight from the IR."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from opgen.ir.functions import numpy_form
from opgen.ir.nodes import AttrRef, Const, Given, Node, Rank, Size, walk
from opgen.ir.operator import Bind, Declare, Divide, Operator, ShapeRule, Tensor
from opgen.runtime.spec.dtypes import Array
from opgen.runtime.spec.schema import Axes
from opgen.runtime.spec.shapes import Shapes

Sizes = tuple[int, ...]


def known_value(node: Node, shapes: Shapes) -> Any:
    """The value of a uniform leaf."""
    if isinstance(node, AttrRef):
        name, item = node.name, node.item
        value = shapes.attrs[name]
        if value is None:
            return None if node.dtype is Axes else node.dtype()
        return value if item is None else value[item]
    if isinstance(node, Given | Rank | Size):
        return getattr(shapes, node.kind)(node.name)
    return node.value if isinstance(node, Const) else True


def uniform_value(root: Node, shapes: Shapes, bound: Mapping[Node, Any] | None = None) -> Any:
    """Evaluate a formula of attrs and shapes. `bound` gives values to other leaves."""
    values = dict(bound or {})
    with np.errstate(all="ignore"):
        for node in walk([root]):
            if node.args:
                values[node] = numpy_form(node.function)(*(values[arg] for arg in node.args))
            elif node not in values:
                values[node] = known_value(node, shapes)
    return values[root]


def apply_rule(rule: ShapeRule, operator: Operator, shapes: Shapes) -> None:
    if isinstance(rule, Bind):
        at, dims = (
            {
                each.axis: uniform_value(each.place, shapes)
                for each in rule.located
                if each.scattered == scattered
            }
            for scattered in (False, True)
        )
        pattern = next(t.spec.pattern for t in operator.inputs if t.name == rule.input)
        shapes.bind(rule.input, pattern, at, dims)
    elif isinstance(rule, Divide):
        shapes.divide(rule.input)
    elif isinstance(rule, Declare):
        shapes.declare(rule.axis, uniform_value(rule.size, shapes))
    else:
        shapes.require(uniform_value(rule.condition, shapes), rule.message)


def infer(operator: Operator, passed: Mapping[str, Sizes], attrs: Mapping[str, Any]) -> Shapes:
    """All the shapes of a call, or ValueError if the operator refuses it."""
    shapes = Shapes(operator.name, passed, attrs)
    for rule in operator.shape_rules:
        apply_rule(rule, operator, shapes)
    bound = {rule.input for rule in operator.shape_rules if isinstance(rule, Bind)}
    for tensor in (*operator.inputs, *operator.saved, *operator.outputs):
        if tensor.like:
            shapes.copy(tensor.name, tensor.like)
        elif tensor.name not in bound:
            shapes.derive(tensor.name, uniform_value(tensor.pattern, shapes), " ".join(tensor.axes))
    return shapes


def sizes_of(shape: tuple[Any, ...]) -> Sizes:
    return tuple(map(int, shape))


def element_numbers(tensor: Tensor, shapes: Shapes) -> Array:
    """Which element of the array each position reads or writes, counted in C order.

    The result has a dimension for each of the tensor's axes in sorted order, and a last one for
    the dimensions of fixed size, along which the tensor repeats.
    """
    shape = sizes_of(shapes.shapes.get(tensor.name, shapes.derived.get(tensor.name, ())))
    strides = [math.prod(shape[number + 1 :]) for number in range(len(shape))]

    def grid(dimensions: list[int]) -> Array:
        ramps = np.ix_(*(np.arange(shape[d]) * strides[d] for d in dimensions))
        return np.asarray(sum(ramps))

    steps = {axis: np.zeros(shapes.size(axis), int) for axis in sorted(tensor.axes)}
    fixed: list[int] = []
    for item, taken in shapes.cuts[tensor.name]:
        own = [axis for axis in item.axes if axis in steps]
        if item.group:
            stride = strides[taken[0]]
            for axis in reversed(own):
                steps[axis] = np.arange(shapes.size(axis)) * stride
                stride *= shapes.size(axis)
        elif own:
            extent = sizes_of(shapes.extents.get(own[0], ()))
            steps[own[0]] = np.broadcast_to(grid(taken), extent or (1,)).ravel()
        else:
            fixed += taken
    return np.asarray(sum(np.ix_(*steps.values(), grid(fixed).ravel())))
