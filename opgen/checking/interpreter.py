"""A NumPy interpreter of the IR, in float64: the reference that kernels are held against.

It shares nothing with the lowering. The value of a node is an array with one dimension for each
of its axes, in sorted order, where a dimension of size 1 stands for any size.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from opgen.checking.inference import element_numbers, infer, known_value, sizes_of, uniform_value
from opgen.ir.build import Reduce, Scatter
from opgen.ir.declared import WithGradient
from opgen.ir.functions import numpy_form
from opgen.ir.nodes import (
    RANDOM_KEY,
    RANDOM_OFFSET,
    Node,
    Position,
    TensorRef,
    axes_of,
    base_axis,
    walk,
)
from opgen.ir.operator import IndexCheck, Operator, Tensor
from opgen.ir.ordering import Sorted, Sorting
from opgen.ir.recurrences import Recur, sweep_of
from opgen.runtime.spec.dtypes import Array
from opgen.runtime.spec.shapes import Shapes

Arrays: TypeAlias = dict[str, Array]
# May swap the value of a node for another. It also gets the position within a recurrence.
Hook: TypeAlias = Callable[[Node, tuple[int, ...], Array], Array]


@dataclass(frozen=True)
class Call:
    """The inputs that are passed, every attr, and the key of the random draws."""

    inputs: Arrays
    attrs: Mapping[str, Any]
    key: int = 0

    def with_inputs(self, inputs: Mapping[str, Array]) -> Call:
        return replace(self, inputs={**self.inputs, **inputs})

    def shapes(self, operator: Operator) -> Shapes:
        return infer(operator, {name: x.shape for name, x in self.inputs.items()}, self.attrs)


def interpret(operator: Operator, call: Call, hook: Hook | None = None) -> Arrays:
    """Every output of a call, apart from the gradients of absent inputs."""
    evaluator = _Evaluator(operator, call, hook)
    with np.errstate(all="ignore"):
        for check in operator.index_checks:
            evaluator.check(check)
        return {
            output.name: evaluator.output(output, operator.formulas[output.name])
            for output in operator.outputs
            if output.name in evaluator.shapes.derived
        }


def check_indices(operator: Operator, call: Call) -> None:
    """Raise IndexError if the call would be refused for its data."""
    interpret(replace(operator, outputs=(), index_checks=operator.gradient_checks), call)


def _is_less(a: Array, b: Array) -> Array:
    """NaN is the largest. Python compares an integer with a float exactly, and NumPy does not."""
    if a.dtype != b.dtype:
        a, b = a.astype(object), b.astype(object)
    return np.asarray(~(a >= b) & (a == a))


class _Evaluator:
    def __init__(self, operator: Operator, call: Call, hook: Hook | None) -> None:
        self.shapes: Shapes = call.shapes(operator)
        self._call, self._hook = call, hook
        self._tensors = {tensor.name: tensor for tensor in (*operator.inputs, *operator.saved)}
        self._values: dict[Node, Array] = {
            RANDOM_KEY: np.asarray(call.key),
            RANDOM_OFFSET: np.asarray(0),
        }
        self._choices: dict[Node, bool] = {}
        self._here: dict[str, int] = {}  # within a recurrence, the element being computed

    def check(self, check: IndexCheck) -> None:
        self._evaluate([check.index, check.reached])
        axes = sorted(check.index.axes | check.reached.axes)
        index, reached = (self._spread(node, axes) for node in (check.index, check.reached))
        limit = uniform_value(check.limit, self.shapes)
        if (outside := index[reached & ((index < 0) | (index >= limit))]).size:
            problem = f"{outside[0]} is outside {check.axis}" if check.axis else check.description
            raise IndexError(f"{self.shapes.operator}: {problem}")

    def output(self, tensor: Tensor, formula: Node) -> Array:
        self._evaluate([formula])
        values = self._spread(formula, sorted(tensor.axes))
        result: Array = np.zeros(sizes_of(self.shapes.derived[tensor.name]), tensor.spec.dtype)
        numbers = element_numbers(tensor, self.shapes)
        # Adding is what sums a gradient back to the shape of an input that was broadcast.
        terms = np.broadcast_to(values[..., None], numbers.shape)
        np.add.at(result.reshape(-1), numbers.ravel(), terms.ravel())
        return result

    def _evaluate(self, roots: Iterable[Node]) -> None:
        for node in walk(roots, lambda n: () if n in self._values else self._operands(n)):
            if node not in self._values and not node.states:
                self._compute(node)

    def _operands(self, node: Node) -> Sequence[Node]:
        """A `where` on attrs and shapes has only the operand that it takes."""
        if isinstance(node, WithGradient):
            return node.args[:1]
        if not (node.calls("where") and node.args[0].uniform):
            return node.args
        condition = node.args[0]
        if condition not in self._choices:
            self._choices[condition] = bool(uniform_value(condition, self.shapes))
        return [node.args[1 if self._choices[condition] else 2]]

    def _compute(self, node: Node) -> None:
        if node.uniform and not node.args:
            value = known_value(node, self.shapes)
        else:
            value = getattr(self, f"_{node.kind}")(node)
        value = np.asarray(value, node.dtype)
        self._values[node] = (
            self._hook(node, tuple(self._here.values()), value) if self._hook else value
        )

    def _size(self, axis: str) -> int:
        return self.shapes.size(base_axis(axis))

    def _extent(self, axes: Iterable[str]) -> tuple[int, ...]:
        return tuple(1 if axis in self._here else self._size(axis) for axis in axes)

    def _window(self, axis: str) -> slice:
        return slice(self._here[axis], self._here[axis] + 1) if axis in self._here else slice(None)

    def _aligned(self, node: Node, axes: Sequence[str]) -> Array:
        """A node's value with a dimension for each of some sorted axes, which include its own."""
        value = self._values[node]
        lengths = dict(zip(sorted(node.axes), value.shape, strict=True))
        index = [
            (self._window(axis) if lengths[axis] > 1 else slice(None)) if axis in lengths else None
            for axis in axes
        ]
        return value[(*index, ...)]

    def _spread(self, node: Node, axes: Sequence[str]) -> Array:
        return np.broadcast_to(self._aligned(node, axes), self._extent(axes))

    def _ramp(self, axis: str, axes: Sequence[str]) -> Array:
        positions = [self._here[axis]] if axis in self._here else np.arange(self._size(axis))
        return np.expand_dims(positions, [n for n, each in enumerate(axes) if each != axis])

    def _tensor(self, node: TensorRef) -> Array:
        tensor = self._tensors[node.name]
        if node.name not in self._call.inputs:
            return np.full((1,) * len(node.axes), tensor.spec.default)
        return self._call.inputs[node.name].ravel()[element_numbers(tensor, self.shapes)[..., 0]]

    def _position(self, node: Position) -> Array:
        return np.arange(self._size(node.axis))

    def _map(self, node: Node) -> Any:
        operands = [self._aligned(arg, sorted(node.axes)) for arg in self._operands(node)]
        return (
            numpy_form(node.function)(*operands) if len(operands) == len(node.args) else operands[0]
        )

    def _withgradient(self, node: Node) -> Array:
        return self._aligned(node.args[0], sorted(node.axes))

    def _reduce(self, node: Reduce) -> Any:
        axes = sorted(node.axes | node.bound)
        terms = self._spread(node.args[0], axes)
        over = tuple(map(axes.index, node.bound))
        return node.combiner.numpy.reduce(terms, over, initial=node.identity)

    def _places(
        self, node: Node, among: Iterable[str], axes: Sequence[str]
    ) -> tuple[tuple[Array, ...], Array]:
        """Where a gather reads or a scatter writes along each axis, and whether that is inside."""
        indices = {key: self._aligned(index, axes) for key, index in node.indices.items()}
        inside = np.asarray(True)
        for key, index in indices.items():
            inside = inside & (index >= 0) & (index < self._size(key))
        places = (
            np.where(inside, indices[axis], 0) if axis in indices else self._ramp(axis, axes)
            for axis in sorted(among)
        )
        return tuple(places), inside

    def _gather(self, node: Node) -> Array:
        source, axes = node.args[0], sorted(node.axes)
        shape = tuple(map(self._size, sorted(source.axes)))
        if 0 in shape:
            return np.zeros((1,) * len(axes))
        places, inside = self._places(node, source.axes, axes)
        return np.where(inside, np.broadcast_to(self._values[source], shape)[places], False)

    def _scatter(self, node: Scatter) -> Array:
        axes = sorted(axes_of(node.args) | node.bound)
        places, inside = self._places(node, node.axes, axes)
        terms = self._spread(node.args[0], axes)
        kept = np.broadcast_to(inside, terms.shape)
        result: Array = np.full(self._extent(sorted(node.axes)), node.identity, node.dtype)
        node.combiner.numpy.at(
            result, tuple(np.broadcast_to(p, kept.shape)[kept] for p in places), terms[kept]
        )
        return result

    def _order(self, node: Sorting) -> Array:
        others = sorted(node.axes - {node.to})
        terms = self._rows(node.args[0], others, node.over[0])
        if self._values[node.args[1]]:  # sorting the reversed row backwards keeps ties in order
            places = terms.shape[-1] - 1 - np.argsort(terms[..., ::-1], kind="stable")[..., ::-1]
        else:
            places = np.argsort(terms, kind="stable")
        places = places[..., : self._size(node.to)]
        result = np.take_along_axis(terms, places, -1) if isinstance(node, Sorted) else places
        return np.moveaxis(result, -1, sorted(node.axes).index(node.to))

    _sorted = _order

    def _rows(self, node: Node, others: Sequence[str], along: str) -> Array:
        """A node's whole value, with one axis behind the others."""
        axes = sorted([*others, along])
        return np.moveaxis(self._spread(node, axes), axes.index(along), -1)

    def _searchsorted(self, node: Node) -> Array:
        """It bisects as the back ends do, so that they agree even on edges that are not sorted."""
        (along,), axes = node.over, sorted(node.axes)
        edges = self._rows(node.args[0], [axis for axis in axes if axis != along], along)
        edges = np.expand_dims(edges, axes.index(along)) if along in axes else edges
        values, right = self._spread(node.args[1], axes)[..., None], self._values[node.args[2]]
        passed, candidates = np.zeros(values.shape, int), self._size(along) + 1
        while half := candidates // 2:
            edge = np.take_along_axis(edges, passed + half - 1, -1)
            passed += half * (~_is_less(values, edge) if right else _is_less(edge, values))
            candidates -= half
        return passed[..., 0]

    def _recur(self, node: Recur) -> Array:
        members, steps = node.siblings, sweep_of(node).steps
        body = walk(node.steps, lambda each: self._operands(each) if each.states else ())
        varying = [each for each in body if each.states and each not in node.own_states]
        for member in members:
            # NaN shows up any read of an element that is not yet written.
            unwritten = math.nan if member.dtype is float else 0
            result: Any = np.full(self._extent(sorted(member.axes)), unwritten, member.dtype)
            self._values[member.state] = self._values[member] = result
        for here in itertools.product(*(range(self._size(a))[::way] for a, way in steps.items())):
            self._here = dict(zip(steps, here, strict=True))
            for each in varying:
                self._compute(each)
            for member in members:
                axes = sorted(member.axes)
                self._values[member][*map(self._window, axes)] = self._aligned(member.step, axes)
        self._here = {}
        return self._values[node]
