"""Constructors for the nodes that bind or move axes, and rewriting on top of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce as fold

from opgen.ir.functions import apply, cast, where, zero
from opgen.ir.nodes import (
    LARGEST_INT,
    TRUE,
    Node,
    axes_of,
    bound_axes,
    const,
    indices_of,
    intern,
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
        (index >= 0) & (index < size(axis)) if index.kind != "position" else index < size(axis)
        for axis, index in indices.items()
        if not (index.kind == "position" and size(index.data) is size(axis))
    )


def reduce(how: str, operand: Node, axes: Iterable[str]) -> Node:
    """The sum, max or min over axes. The operand repeats along those that it lacks."""
    over = frozenset(axes)
    if not over:
        return operand
    if how == "sum" and operand.dtype is bool:
        operand = cast(operand, int)
    data = (how, tuple(sorted(over)))
    return intern("reduce", data, (operand,), operand.dtype, operand.axes - over)


def any_over(condition: Node, axes: Iterable[str]) -> Node:
    return reduce("max", condition, condition.axes.intersection(axes))


def first_where(condition: Node, axes: Sequence[str]) -> Node:
    """The flat position among `axes` where a condition first holds."""
    return reduce("min", where(condition, flat_position(axes), LARGEST_INT), axes)


def first_extreme(extreme: Node, axes: Sequence[str], among: Node = TRUE) -> Node:
    """Where a max or min is first reached. As in NumPy, NaN beats every number."""
    operand = extreme.args[0]
    reached = apply("eq", operand, extreme)
    if operand.dtype is float:
        reached |= apply("isnan", operand)
    return first_where(reached & among, axes)


def gather(source: Node, indices: Mapping[str, Node]) -> Node:
    """`source` at other positions along some axes, and zero where one is out of range."""
    lacking = {axis: index for axis, index in indices.items() if axis not in source.axes}
    keys = sorted(k for k in indices if k not in lacking and indices[k] is not position(k))
    if keys:
        args = tuple(indices[key] for key in keys)
        axes = source.axes.difference(keys) | axes_of(args)
        source = intern("gather", tuple(keys), (source, *args), source.dtype, axes)
    return where(in_range(lacking), source, zero(source.dtype))


def scatter(source: Node, over: Iterable[str], indices: Mapping[str, Node]) -> Node:
    """Sum `source` over some axes, each term going to the position that `indices` gives."""
    keys, summed = sorted(indices), frozenset(over)
    args = (source, *(indices[key] for key in keys))
    axes = (axes_of(args) - summed).union(keys)
    return intern("scatter", (tuple(keys), tuple(sorted(summed))), args, source.dtype, axes)


def recur(state: Node, step: Node) -> Node:
    return intern("recur", None, (state, step), state.dtype, state.axes)


def with_args(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other operands."""
    if all(map(operator.is_, node.args, args)):
        return node
    if node.kind == "map":
        return apply(node.data, *args)
    if node.kind == "reduce":
        return reduce(node.data[0], args[0], node.data[1])
    if node.kind == "recur":
        return recur(*args)
    if node.kind == "checked":
        return intern("checked", node.data, tuple(args), int, args[0].axes)
    indices = dict(zip(indices_of(node), args[1:], strict=True))
    if node.kind == "gather":
        return gather(args[0], indices)
    return scatter(args[0], bound_axes(node), indices)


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
        closed = node.kind == "recur" and node.args[0] in replacements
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
        if node.kind == "gather":
            return node.args[1:]
        return node.args if node.kind == "map" and opens(node) else ()

    new: dict[Node, Node] = {}
    for node in walk([root], operands):
        moved = {axis: index for axis, index in indices.items() if axis in node.axes}
        if not moved:
            new[node] = node
        elif node.kind == "position":
            new[node] = moved[node.data]
        elif node.kind == "gather":
            own = {axis: new[index] for axis, index in indices_of(node).items()}
            inherited = {axis: i for axis, i in moved.items() if axis in node.args[0].axes}
            new[node] = gather(node.args[0], inherited | own)
        elif node.kind == "reduce" and opens(node):
            renamed = rename_bound(node, axes_of(moved.values()))
            new[node] = with_args(renamed, [substitute(renamed.args[0], moved, opens)])
        elif operands(node):
            new[node] = with_args(node, [new[arg] for arg in node.args])
        else:
            new[node] = gather(node, moved)
    return new[root]


def rename_bound(reduction: Node, avoid: frozenset[str]) -> Node:
    """The same reduction, with primes on those of its own axes that are in `avoid`."""
    operand, over = reduction.args[0], bound_axes(reduction)
    fresh: dict[str, str] = {}
    for axis in sorted(over & avoid):
        fresh[axis] = unused_prime(axis, [*avoid, *operand.axes, *over, *fresh.values()])
    if not fresh:
        return reduction
    operand = substitute(operand, {axis: position(name) for axis, name in fresh.items()})
    return reduce(reduction.data[0], operand, (fresh.get(axis, axis) for axis in over))
