"""Plausible values for attrs and inputs, guided by the constants that a declaration mentions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from opgen.checking.inference import Sizes, uniform_value
from opgen.dsl.formula import Formula
from opgen.ir import nodes
from opgen.ir.build import Gather, Scatter
from opgen.ir.functions import Map
from opgen.ir.nodes import AttrRef, Const, Node, Position, Size, walk
from opgen.ir.operator import Operator, Tensor
from opgen.runtime.spec.dtypes import Array
from opgen.runtime.spec.schema import AttrSpec, Axes
from opgen.runtime.spec.shapes import Shapes

T = TypeVar("T")
Spread = Callable[[Generator, Sizes], Array]

SPREADS: dict[str, Spread] = {
    "normal": lambda rng, shape: rng.normal(0, 1.5, shape),
    "wide": lambda rng, shape: rng.normal(0, 1, shape) * 10 ** rng.uniform(-1.5, 1.7, shape),
    "positive": lambda rng, shape: rng.uniform(0.1, 3, shape),
    "fraction": lambda rng, shape: rng.uniform(0.05, 0.95, shape),
    "above one": lambda rng, shape: rng.uniform(1.1, 4, shape),
    "negative": lambda rng, shape: rng.uniform(-3, -0.1, shape),
    "small": lambda rng, shape: rng.normal(0, 0.05, shape),
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "within")


class NoSampleError(Exception):
    """The search for a call that the operator accepts has failed."""


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def constants_in(roots: Iterable[Node]) -> list[Any]:
    found = (n.value for n in walk(roots) if isinstance(n, Const) and n.dtype is not bool)
    return [each for each in found if isinstance(each, str) or math.isfinite(each)]


def _depending_on(leaf: Callable[[Node], bool], order: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in order:
        if leaf(node) or not found.isdisjoint(node.args):
            found.add(node)
    return found


def attr_landmarks(spec: AttrSpec, roots: Iterable[Node]) -> list[Any]:
    """The constants in the comparisons that an attr takes part in."""
    order = list(walk(roots))
    uses = _depending_on(lambda n: isinstance(n, AttrRef) and n.name == spec.name, order)
    tests = (n for n in order if n in uses and n.uniform and n.calls(*_COMPARISONS))
    return [each for each in constants_in(tests) if isinstance(each, str) == (spec.type is str)]


def draw_attr(rng: Generator, spec: AttrSpec, landmarks: Sequence[Any]) -> Any:
    if not spec.required and rng.random() < 0.2:
        return spec.default
    if spec.type is Axes:
        several = tuple(rng.choice(range(-2, 3), rng.integers(1, 3), replace=False).tolist())
        return pick(rng, [None, several[0], several, several])
    defaults = spec.default if isinstance(spec.default, tuple) else [spec.default]
    items = [_item(rng, spec.type, pick(rng, defaults), landmarks) for _ in range(spec.length or 1)]
    return tuple(items) if spec.length else items[0]


def _item(rng: Generator, dtype: type, default: Any, landmarks: Sequence[Any]) -> Any:
    if dtype is bool:
        return rng.random() < 0.5
    if dtype is str:
        return pick(rng, [default or "", *landmarks])
    if landmarks and rng.random() < 0.5:
        return dtype(_around(rng, landmarks, dtype, ()))
    if dtype is float:
        return float(f"{(default or 0.7) * 2 ** rng.uniform(-1.5, 1.5):.3g}")
    if default is not None and rng.random() < 0.5:
        return default + int(rng.integers(-1, 3))
    return int(rng.integers(-3 if default is not None and default <= 0 else 1, 5))


def _around(rng: Generator, landmarks: Sequence[float], dtype: type, shape: Sizes) -> Array:
    """Numbers at, between and beside some landmarks."""
    first, second = (rng.choice(np.array(landmarks, float), shape) for _ in range(2))
    between = first + (second - first) * rng.uniform(0.05, 0.95, shape)
    beside = first + rng.choice([-1, 1], shape) * rng.uniform(0.1, 3, shape)
    way = rng.choice(3, shape, p=[0.2, 0.4, 0.4])
    chosen = np.choose(way, [first, between, beside])
    return np.clip(np.rint(chosen), -(2**62), 2**62) if dtype is int else np.asarray(chosen)


class InputDrawer:
    """Draws the values of one input."""

    def __init__(self, operator: Operator, tensor: Tensor) -> None:
        self._tensor, self._checker = tensor, operator.samples.get(tensor.name)
        required = [check.reached for check in operator.index_checks if check.axis is None]
        order = list(walk([*operator.formulas.values(), *required]))
        uses = _depending_on(lambda node: node is tensor.leaf, order)
        tests = [node for node in order if node in uses and node.calls(*_COMPARISONS)]
        indexed = [
            axis
            for node in order
            if isinstance(node, Gather | Scatter)
            for axis, index in node.indices.items()
            if index in uses
        ]
        sides = walk((side for test in tests for side in test.args), _arithmetic)
        counted = [
            node.axis if isinstance(node, Position) else node.name
            for node in sides
            if isinstance(node, Position | Size)
        ]
        # An integer input is taken for an index into these axes, or else for a length along them.
        self._axes = [nodes.base_axis(axis) for axis in indexed or counted]
        self._may_be_offsets = bool(tensor.spec.offsets_of) or not uses.isdisjoint(required)
        self._markers = [
            side
            for test in tests
            if test.calls("eq", "ne") and tensor.leaf in test.args
            for side in test.args
            if side.uniform
        ]

    def draw(
        self, rng: Generator, shapes: Shapes, shape: Sizes, spread: str, caution: int
    ) -> Array:
        """The more `caution`, the narrower the range of integers."""
        dtype = self._tensor.spec.dtype
        if dtype is float:
            values = SPREADS[spread](rng, shape)
        elif dtype is bool:
            values = np.asarray(rng.random(shape) < 0.6 + 0.1 * caution)
        else:
            values = self._integers(rng, shapes, shape, caution)
        # Rounding first keeps the checker true of the values in either float type.
        values = np.array(values, np.float32).astype(dtype) if dtype is float else np.array(values)
        return values if self._checker is None else self._narrowed(rng, shapes, values)

    def _integers(self, rng: Generator, shapes: Shapes, shape: Sizes, caution: int) -> Array:
        limit = min(map(shapes.size, self._axes), default=5)
        ranges = [(-1, limit + 1), (0, limit), (0, limit - 1), (1, limit - 1), (0, limit // 2)]
        low, high = [*ranges, (0, 1), (1, 1), (0, 0)][min(caution, len(ranges) + 2)]
        values = rng.integers(low, max(low, high), shape, endpoint=True)
        if self._may_be_offsets and caution % 2 and math.prod(shape) and shape:
            values = np.sort(rng.integers(0, limit, shape, endpoint=True))
            if caution > 1:
                values[..., -1], values[..., 0] = limit, 0
            return values
        for marker in self._markers if caution < 3 else ():
            values = np.where(rng.random(shape) < 0.25, uniform_value(marker, shapes), values)
        return values

    def _narrowed(self, rng: Generator, shapes: Shapes, values: Array) -> Array:
        """Replace the elements that `sample=` rules out."""
        assert self._checker is not None
        leaf = self._tensor.leaf
        condition = self._checker.holds(Formula(leaf)).node

        def allowed(candidates: Array) -> Array:
            holds = uniform_value(condition, shapes, {leaf: candidates})
            return np.broadcast_to(holds, candidates.shape)

        limits = (n for n in walk([condition]) if n.uniform and n.dtype in (int, float))
        landmarks = [x for n in limits if math.isfinite(x := uniform_value(n, shapes))] or [0]
        pool = _around(rng, landmarks, leaf.dtype, (2048,))
        pool = np.concatenate([pool, pool.astype(np.float32)]).astype(leaf.dtype)
        pool = pool[allowed(pool)]
        if leaf.dtype is float:
            # A bound is often the edge of a domain, and so a poor place for a difference.
            inner = pool[(pool == pool.astype(np.float32)) & ~np.isin(pool, landmarks)]
            pool = inner if inner.size else pool
        if not pool.size:
            raise NoSampleError(f"found no value of {self._tensor.name} that its sample= allows")
        return np.where(allowed(values), values, rng.choice(pool, values.shape))


def _arithmetic(node: Node) -> Sequence[Node]:
    return node.args if isinstance(node, Map) and node.dtype is int else ()


def attr_conditions(operator: Operator) -> Mapping[str, Node]:
    """What `sample=` asks of each attr."""
    conditions = {}
    for spec in operator.attrs:
        if (checker := operator.samples.get(spec.name)) is not None:
            holds = nodes.TRUE
            for item in range(spec.length) if spec.length else [None]:
                holds &= checker.holds(Formula(nodes.attr(spec.name, spec.type, item))).node
            conditions[spec.name] = ~nodes.given(spec.name) | holds
    return conditions
