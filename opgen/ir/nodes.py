"""Immutable, interned expression nodes: equal subexpressions are one object.

A node is a function of its free axes. An axis is a name, and a primed name such as `k'` is a
second index over the same range as `k`. A run of dimensions is one axis, counted in C order.

The leaves are here. `Map` is beside the table of functions, and every other kind of node is beside
its constructor.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

Axes: TypeAlias = frozenset[str]
Term: TypeAlias = "Node | float"

NO_AXES: Axes = frozenset()
LARGEST_INT = 2**63 - 1

_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


class _Interned(type):
    def __call__(cls, args: tuple[Node, ...], *fields: Hashable) -> Any:
        # repr tells 0.0 from -0.0 and makes NaN equal to itself.
        key = cls, tuple(map(id, args)), *(repr(x) if isinstance(x, float) else x for x in fields)
        if (node := _interned.get(key)) is None:
            node = _interned[key] = super().__call__(args, *fields)
            node.payload = fields[2:]
        return node


def _operator(name: str, reflected: bool = False) -> Callable[..., Node]:
    return lambda *operands: Node.apply(name, *(operands[::-1] if reflected else operands))


@dataclass(eq=False, repr=False)
class Node(metaclass=_Interned):
    """One value of a formula. `==` is identity; `apply("eq", a, b)` compares values."""

    args: tuple[Node, ...]
    dtype: type
    axes: Axes

    apply: ClassVar[Callable[..., Node]]  # set by the table of functions, which is written in nodes
    needs_data: ClassVar[bool] = True
    payload = tuple[Hashable, ...]()  # the fields that its class adds
    function = ""  # the name of the scalar function that it applies
    over = tuple[str, ...]()  # the axes that it binds, sorted
    keys = tuple[str, ...]()  # the axes that its last operands index, sorted
    own_states = tuple["Node", ...]()  # the states that it binds

    def __post_init__(self) -> None:
        # Whether it depends on attrs and shapes alone.
        self.uniform: bool = not self.needs_data and all(arg.uniform for arg in self.args)
        # The recurrences whose step this node is part of.
        self.states: frozenset[Node] = frozenset().union(*(arg.states for arg in self.args))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __and__, __or__, __invert__ = _operator("and"), _operator("or"), _operator("not")
    __neg__, __pow__ = _operator("neg"), _operator("power")

    @property
    def kind(self) -> str:
        """The name of the method that handles it, in a stage with a rule for each class."""
        return type(self).__name__.lower().removesuffix("ref")

    @property
    def bound(self) -> Axes:
        return frozenset(self.over)

    @property
    def indices(self) -> dict[str, Node]:
        """The index that a gather reads, or a scatter writes, along each axis."""
        return dict(zip(self.keys, self.args[1:], strict=True))

    def rebuilt(self, args: Sequence[Node]) -> Node:
        """The same operation on other operands."""
        return self

    def calls(self, *names: str) -> bool:
        return self.function in names

    def reduces(self, *combiners: str) -> bool:
        return False

    def equals(self, value: object) -> bool:
        return isinstance(self, Const) and bool(self.value == value)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.payload!r} [{' '.join(sorted(self.axes))}]>"


@dataclass(eq=False, repr=False)
class Const(Node):
    value: float | str
    needs_data = False

    @property
    def number(self) -> float:
        assert not isinstance(self.value, str)
        return self.value


@dataclass(eq=False, repr=False)
class Query(Node):
    """What the host knows, before any kernel runs, of the attr, tensor or axis of this name."""

    name: str
    needs_data = False


@dataclass(eq=False, repr=False)
class AttrRef(Query):
    item: int | None  # the position in a tuple attr


class Given(Query):
    """Whether an optional input or attr was passed."""


class Kept(Given):
    """Whether a grad op was passed a residual. A `where` on it has the same value either way."""

    kind = "given"


class Wanted(Query):
    """Whether a call asks for an output that it may skip."""


class Rank(Query):
    """The number of dimensions of an input."""


class Size(Query):
    """The length of an axis."""


@dataclass(eq=False, repr=False)
class TensorRef(Node):
    name: str


@dataclass(eq=False, repr=False)
class Position(Node):
    axis: str


@dataclass(eq=False, repr=False)
class State(Node):
    """The result of a recurrence, as its own step sees it."""

    identity: Hashable

    def __post_init__(self) -> None:
        self.uniform, self.states = False, frozenset([self])


def const(value: float | str) -> Node:
    return Const((), type(value), NO_AXES, value)


TRUE, FALSE = const(True), const(False)


def as_node(term: Term) -> Node:
    return term if isinstance(term, Node) else const(term)


def base_axis(axis: str) -> str:
    return axis.rstrip("'")


def attr(name: str, dtype: type, item: int | None = None) -> Node:
    return AttrRef((), dtype, NO_AXES, name, item)


def given(name: str) -> Node:
    return Given((), bool, NO_AXES, name)


def kept(name: str) -> Node:
    return Kept((), bool, NO_AXES, name)


def wanted(name: str) -> Node:
    return Wanted((), bool, NO_AXES, name)


def rank(name: str) -> Node:
    return Rank((), int, NO_AXES, name)


def size(axis: str) -> Node:
    return Size((), int, NO_AXES, base_axis(axis))


def tensor(name: str, dtype: type, axes: Iterable[str]) -> TensorRef:
    return TensorRef((), dtype, frozenset(axes), name)


def position(axis: str) -> Node:
    return Position((), int, frozenset([axis]), axis)


def state(identity: Hashable, dtype: type, axes: Iterable[str]) -> Node:
    return State((), dtype, frozenset(axes), identity)


def axes_of(nodes: Iterable[Node]) -> Axes:
    return NO_AXES.union(*(node.axes for node in nodes))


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
