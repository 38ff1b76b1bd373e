"""The nodes that bind or move axes, their constructors, and rewriting on top of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce as fold

from opgen.ir.combiners import COMBINERS, SUM, Combiner
from opgen.ir.functions import Map, apply, cast, where, zero
from opgen.ir.nodes import (
    LARGEST_INT,
    TRUE,
    Node,
    Position,
    axes_of,
    const,
    position,
    size,
    walk,
)


def product(factors: Iterable[Node]) -> Node:
    return fold(operator.mul, factors, const(1))


def all_of(conditions: Iterable[Node]) -> Node:
    return fold(operator.and_, conditions, TRUE)


def count(axes: Iterable[str]) -> Node:
    return product(size(axis) for axis in sorted(axes))


def flat_position(axes: Sequence[str]) -> Node:
    """The C-order position of an element among these axes."""
    return (
        fold(lambda total, axis: total * size(axis) + position(axis), axes[1:], position(axes[0]))
        if axes
        else const(0)
    )


def in_range(indices: Mapping[str, Node]) -> Node:
    return all_of(
        (index >= 0) & (index < size(axis))
        if not isinstance(index, Position)
        else index < size(axis)
        for axis, index in indices.items()
        if not (isinstance(index, Position) and size(index.axis) is size(axis))
    )


@dataclass(eq=False, repr=False)
class Reduce(Node):
    combiner: Combiner
    over: tuple[str, ...]

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return reduce(self.combiner.name, args[0], self.over)

    def reduces(self, *combiners: str) -> bool:
        return self.combiner.name in combiners

    @property
    def identity(self) -> float:
        return self.combiner.identity[self.dtype]


def reduce(how: str, operand: Node, axes: Iterable[str]) -> Node:
    """The sum, product, max or min over axes. The operand repeats along those that it lacks."""
    over = frozenset(axes)
    if not over:
        return operand
    if how in ("sum", "prod") and operand.dtype is bool:
        operand = cast(operand, int)
    free = operand.axes - over
    return Reduce((operand,), operand.dtype, free, COMBINERS[how], tuple(sorted(over)))


def any_over(condition: Node, axes: Iterable[str]) -> Node:
    return reduce("max", condition, condition.axes.intersection(axes))


def first_where(condition: Node, axes: Sequence[str]) -> Node:
    """The flat position among `axes` where a condition first holds."""
    return reduce("min", where(condition, flat_position(axes), LARGEST_INT), axes)


def reaches(term: Node, extreme: Node) -> Node:
    """Whether a term is the max or min that it is part of. As in NumPy, NaN beats every number."""
    reached = apply("eq", term, extreme)
    return reached | apply("isnan", term) if term.dtype is float else reached


def first_extreme(extreme: Node, axes: Sequence[str], among: Node = TRUE) -> Node:
    return first_where(reaches(extreme.args[0], extreme) & among, axes)


@dataclass(eq=False, repr=False)
class Gather(Node):
    keys: tuple[str, ...]

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return gather(args[0], dict(zip(self.keys, args[1:], strict=True)))


def gather(source: Node, indices: Mapping[str, Node]) -> Node:
    """`source` at other positions along some axes, and zero where one is out of range."""
    lacking = {axis: index for axis, index in indices.items() if axis not in source.axes}
    keys = sorted(k for k in indices if k not in lacking and indices[k] is not position(k))
    if keys:
        args = tuple(indices[key] for key in keys)
        axes = source.axes.difference(keys) | axes_of(args)
        source = Gather((source, *args), source.dtype, axes, tuple(keys))
    return where(in_range(lacking), source, zero(source.dtype))


@dataclass(eq=False, repr=False)
class Scatter(Node):
    """A term whose position is out of range is dropped."""

    combiner: Combiner
    over: tuple[str, ...]
    keys: tuple[str, ...]

    def rebuilt(self, args: Sequence[Node]) -> Node:
        indices = dict(zip(self.keys, args[1:], strict=True))
        return scatter(args[0], self.over, indices, self.combiner)

    @property
    def identity(self) -> float:
        return self.combiner.identity[self.dtype]


def scatter(
    source: Node, over: Iterable[str], indices: Mapping[str, Node], combiner: Combiner = SUM
) -> Node:
    """Combine `source` over some axes, each term going to the position that `indices` gives."""
    keys, summed = sorted(indices), frozenset(over)
    args = (source, *(indices[key] for key in keys))
    axes = (axes_of(args) - summed).union(keys)
    return Scatter(args, source.dtype, axes, combiner, tuple(sorted(summed)), tuple(keys))


def with_args(node: Node, args: Sequence[Node]) -> Node:
    return node if all(map(operator.is_, node.args, args)) else node.rebuilt(args)


def rewrite(
    roots: Iterable[Node],
    rule: Callable[[Node, Node], Node],
    names: dict[Node, str] | None = None,
) -> dict[Node, Node]:
    """Rebuild formulas from the leaves up, and map each old node to its new one.

    `rule(old, rebuilt)` has the last word on each node. A name in `names` follows its node.
    """
    new: dict[Node, Node] = {}
    for node in walk(roots):
        new[node] = rule(node, with_args(node, [new[arg] for arg in node.args]))
        if names is not None and node in names:
            names.setdefault(new[node], names[node])
    return new


def replace(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Swap nodes for others, without looking inside them or inside finished recurrences."""
    new: dict[Node, Node] = {}

    def operands(node: Node) -> Sequence[Node]:
        closed = any(state in replacements for state in node.own_states)
        return () if closed or node in replacements else node.args

    for node in walk([root], operands):
        args = operands(node)
        new[node] = (
            with_args(node, [new[a] for a in args]) if args else replacements.get(node, node)
        )
    return new[root]


def unused_prime(axis: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while axis in names:
        axis += "'"
    return axis


def substitute(
    root: Node, indices: Mapping[str, Node], opens: Callable[[Node], bool] = lambda node: True
) -> Node:
    """Evaluate a formula at other positions, by moving the lookup down towards its leaves.

    It stops at a node for which `opens` is false. The result is meaningless out of range.
    """

    def operands(node: Node) -> Sequence[Node]:
        if node.axes.isdisjoint(indices):
            return ()
        if isinstance(node, Gather):
            return node.args[1:]
        return node.args if isinstance(node, Map) and opens(node) else ()

    new: dict[Node, Node] = {}
    for node in walk([root], operands):
        moved = {axis: index for axis, index in indices.items() if axis in node.axes}
        if not moved:
            new[node] = node
        elif isinstance(node, Position):
            new[node] = moved[node.axis]
        elif isinstance(node, Gather):
            own = {axis: new[index] for axis, index in node.indices.items()}
            inherited = {axis: i for axis, i in moved.items() if axis in node.args[0].axes}
            new[node] = gather(node.args[0], inherited | own)
        elif isinstance(node, Reduce) and opens(node):
            renamed = rename_bound(node, axes_of(moved.values()), opens)
            new[node] = with_args(renamed, [substitute(renamed.args[0], moved, opens)])
        elif operands(node):
            new[node] = with_args(node, [new[arg] for arg in node.args])
        else:
            new[node] = gather(node, moved)
    return new[root]


def rename_bound(
    reduction: Reduce, avoid: frozenset[str], opens: Callable[[Node], bool] = lambda node: True
) -> Reduce:
    """The same reduction, with primes on those of its own axes that are in `avoid`."""
    operand, over = reduction.args[0], reduction.bound
    fresh: dict[str, str] = {}
    for axis in sorted(over & avoid):
        fresh[axis] = unused_prime(axis, [*avoid, *operand.axes, *over, *fresh.values()])
    if not fresh:
        return reduction
    operand = substitute(operand, {axis: position(name) for axis, name in fresh.items()}, opens)
    renamed = tuple(sorted(fresh.get(axis, axis) for axis in over))
    return Reduce((operand,), reduction.dtype, reduction.axes, reduction.combiner, renamed)
