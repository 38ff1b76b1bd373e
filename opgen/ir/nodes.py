"""Immutable, interned expression nodes: equal subexpressions are one object.

A node is a function of its free axes. An axis is a name, and a primed name such as `k'` is a
second index over the same range as `k`. A run of dimensions is one axis, counted in C order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias
from weakref import WeakValueDictionary

Kind: TypeAlias = Literal[
    "const",  # data: the value
    "attr",  # data: (name, position in a tuple attr or None)
    "given",  # data: name of an optional input or attr
    "wanted",  # data: name of an output that a call may skip
    "rank",  # data: name of an input
    "size",  # data: axis
    "tensor",  # data: name
    "position",  # data: axis
    "state",  # data: identity of the enclosing recurrence
    "map",  # data: name in the table of scalar functions
    "reduce",  # data: ("sum" | "max" | "min", axes)
    "gather",  # data: axes looked up; args: source, then one index for each. Outside is zero.
    "scatter",  # data: (axes written, axes summed); args as for gather. Outside is dropped.
    "recur",  # args: state, step
    "checked",  # data: (axis, description); an index that must be in range. Only in the DSL.
]
Axes: TypeAlias = frozenset[str]
Term: TypeAlias = "Node | float"

NO_AXES: Axes = frozenset()
LARGEST_INT = 2**63 - 1
_KNOWN_BEFORE_THE_CALL = {"const", "attr", "given", "wanted", "rank", "size", "map"}


def _operator(name: str, reflected: bool = False) -> Callable[..., Node]:
    def method(*operands: Term) -> Node:
        from opgen.ir.functions import apply  # the table is itself written in nodes

        return apply(name, *(operands[::-1] if reflected else operands))

    return method


class Node:
    """One value of a formula. `==` is identity; `apply("eq", a, b)` compares values."""

    __slots__ = ("__weakref__", "args", "axes", "data", "dtype", "kind", "states", "uniform")
    kind: Kind
    data: Any
    args: tuple[Node, ...]
    dtype: type
    axes: Axes
    states: frozenset[Node]  # the recurrences whose step this node is part of
    uniform: bool  # depends on attrs and shapes alone

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __and__, __or__, __invert__ = _operator("and"), _operator("or"), _operator("not")
    __neg__, __pow__ = _operator("neg"), _operator("power")

    def calls(self, *names: str) -> bool:
        return self.kind == "map" and self.data in names

    def equals(self, value: object) -> bool:
        return self.kind == "const" and bool(self.data == value)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.data!r} [{' '.join(sorted(self.axes))}]>"


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def intern(kind: Kind, data: Any, args: tuple[Node, ...], dtype: type, axes: Axes) -> Node:
    # repr tells 0.0 from -0.0 and makes NaN equal to itself.
    key = (kind, repr(data) if kind == "const" else data, tuple(map(id, args)), dtype, axes)
    node = _interned.get(key)
    if node is None:
        node = _interned[key] = Node()
        node.kind, node.data, node.args, node.dtype, node.axes = kind, data, args, dtype, axes
        node.uniform = kind in _KNOWN_BEFORE_THE_CALL and all(arg.uniform for arg in args)
        node.states = frozenset[Node]().union(*(arg.states for arg in args))
        if kind == "state":
            node.states = frozenset([node])
        elif kind == "recur":
            node.states -= {args[0]}
    return node


def const(value: float | str) -> Node:
    return intern("const", value, (), type(value), NO_AXES)


TRUE, FALSE = const(True), const(False)


def as_node(term: Term) -> Node:
    return term if isinstance(term, Node) else const(term)


def base_axis(axis: str) -> str:
    return axis.rstrip("'")


def attr(name: str, dtype: type, item: int | None = None) -> Node:
    return intern("attr", (name, item), (), dtype, NO_AXES)


def given(name: str) -> Node:
    return intern("given", name, (), bool, NO_AXES)


def wanted(name: str) -> Node:
    return intern("wanted", name, (), bool, NO_AXES)


def rank(name: str) -> Node:
    return intern("rank", name, (), int, NO_AXES)


def size(axis: str) -> Node:
    return intern("size", base_axis(axis), (), int, NO_AXES)


def tensor(name: str, dtype: type, axes: Iterable[str]) -> Node:
    return intern("tensor", name, (), dtype, frozenset(axes))


def position(axis: str) -> Node:
    return intern("position", axis, (), int, frozenset([axis]))


def state(identity: object, dtype: type, axes: Iterable[str]) -> Node:
    return intern("state", identity, (), dtype, frozenset(axes))


def axes_of(nodes: Iterable[Node]) -> Axes:
    return NO_AXES.union(*(node.axes for node in nodes))


def indices_of(node: Node) -> dict[str, Node]:
    """The index that a gather reads, or a scatter writes, along each axis."""
    keys = node.data if node.kind == "gather" else node.data[0]
    return dict(zip(keys, node.args[1:], strict=True))


def bound_axes(node: Node) -> Axes:
    """The axes that a reduction or a scatter sums away."""
    return frozenset(node.data[1]) if node.kind in ("reduce", "scatter") else NO_AXES


def walk(
    roots: Iterable[Node], operands: Callable[[Node], Iterable[Node]] = lambda node: node.args
) -> Iterator[Node]:
    """Each node once, after its operands. A loop, because formulas can be deeper than the stack."""
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        parent, pending = stack[-1]
        for node in pending:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(operands(node))))
                break
        else:
            stack.pop()
            if parent is not None:
                yield parent


# A call's random key and the position of its first element reach the kernels as hidden inputs.
RANDOM_KEY = tensor("_key", int, ())
RANDOM_OFFSET = tensor("_offset", int, ())

Names: TypeAlias = Mapping[Node, str]
