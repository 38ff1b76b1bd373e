"""Loop nests as data. They compute one element at a time, and know no target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from opgen.ir.combiners import Combiner
from opgen.ir.costs import own_cost
from opgen.ir.nodes import Node
from opgen.runtime.spec.kernel import Ragged, Role, Use


@dataclass(frozen=True, eq=False)
class Local:
    """A variable that is assigned once, with the value of `node` at the loops' positions."""

    node: Node
    name: str | None = None  # the declaration's

    @property
    def dtype(self) -> type:
        return self.node.dtype


@dataclass(frozen=True)
class LoopIndex:
    axis: str


# A node here is uniform: a literal, or a scalar that the host computes.
Scalar: TypeAlias = Local | Node


@dataclass(frozen=True, eq=False)
class Element:
    """Outside the tensor, it reads as zero and is never written.

    `moves` is as in `Access`, or None if each loop moves along its own axis.
    """

    tensor: str
    subscripts: tuple[Scalar | LoopIndex, ...]
    moves: Mapping[str, str | None] | None


class Statement:
    result: Local | None  # what it assigns
    instructions = 1  # roughly

    @property
    def cost(self) -> int:
        return self.instructions


@dataclass(frozen=True, eq=False)
class Compute(Statement):
    """Apply a row of the table of scalar functions."""

    result: Local
    function: str
    operands: tuple[Scalar, ...]

    @property
    def cost(self) -> int:
        return own_cost(self.result.node)


@dataclass(frozen=True, eq=False)
class TakePosition(Statement):
    """Take a loop's position as an integer."""

    result: Local
    index: LoopIndex


@dataclass(frozen=True, eq=False)
class Load(Statement):
    result: Local
    element: Element
    instructions = 0


@dataclass(frozen=True, eq=False)
class Store(Statement):
    element: Element
    value: Scalar
    result, instructions = None, 0


@dataclass(frozen=True, eq=False)
class AddTo(Statement):
    """Add a term to a tensor that starts as the identity of the `combiner`.

    Turns of the `loops` may meet in one element.
    """

    element: Element
    value: Scalar
    loops: tuple[str, ...]
    combiner: Combiner
    result, instructions = None, 0


@dataclass(frozen=True, eq=False)
class StartReduction(Statement):
    """Make the accumulator of the result's node, inside the `loops` that the reduction keeps."""

    result: Local
    loops: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Accumulate(Statement):
    accumulator: Local
    term: Scalar
    result = None


@dataclass(frozen=True, eq=False)
class EndReduction(Statement):
    result: Local
    accumulator: Local


@dataclass(frozen=True, eq=False)
class StartScan(Statement):
    """Make the carry of a scan, inside these `loops`."""

    result: Local
    loops: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ScanStep(Statement):
    """`operands` are as `recurrences.scan_operands` gives them."""

    result: Local
    carry: Local
    operands: tuple[Scalar, ...]
    index: LoopIndex


@dataclass(frozen=True, eq=False)
class Compound(Statement):
    body: list[Statement]
    result, instructions = None, 0


@dataclass(frozen=True, eq=False)
class For(Compound):
    """A serial loop has a lag for each read of its recurrence's state, in the same order in all
    loops: how many turns back that looks along this axis, or None if it varies.

    A ragged loop goes only between its two `bounds`. A loop over the rows of such a one may have
    `weights`: a tensor with the work of all rows so far.
    """

    axis: str
    role: Role
    backwards: bool = False
    lags: tuple[Node | None, ...] = ()
    bounds: tuple[Scalar, ...] = ()
    ragged: Ragged | None = None
    weights: str | None = None


@dataclass(frozen=True, eq=False)
class If(Compound):
    """The condition is uniform, so all elements of a call take the same way."""

    condition: Node


@dataclass(frozen=True, eq=False)
class Skippable(Compound):
    """Work without effects, whose results matter only where `mask` holds. A target that takes
    many elements at once may run it for all of them."""

    mask: Scalar


@dataclass(frozen=True, eq=False)
class LoopNest:
    """A kernel. Tasks may divide the axes in `outer` among themselves."""

    body: list[Statement]
    uses: tuple[Use, ...]
    outer: tuple[str, ...]


def flatten(body: Iterable[Statement], into_loops: bool = True) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Compound) and (into_loops or not isinstance(statement, For)):
            yield from flatten(statement.body, into_loops)


def operands_of(statement: Statement) -> Iterator[Scalar | LoopIndex | Element]:
    """What its own fields mention, the result aside."""
    for name, field in vars(statement).items():
        for each in field if isinstance(field, tuple) else [field]:
            if isinstance(each, Local | Node | LoopIndex | Element) and name != "result":
                yield each
                yield from each.subscripts if isinstance(each, Element) else ()


def transformed(
    body: Iterable[Statement], rule: Callable[[Statement], Statement | None]
) -> list[Statement]:
    """Each statement as a rule replaces or drops it, after those within it."""
    rebuilt = (
        replace(each, body=transformed(each.body, rule)) if isinstance(each, Compound) else each
        for each in body
    )
    return list(filter(None, map(rule, rebuilt)))


def cost_of(body: Iterable[Statement]) -> int:
    """The instructions of one turn, inner loops aside."""
    return sum(each.cost for each in flatten(body, into_loops=False))


def has_whole_rows(nest: LoopNest) -> bool:
    """Whether one task must finish a whole reduction."""
    loops = (each for each in flatten(nest.body) if isinstance(each, For))
    roles = {loop.role for loop in loops if loop.axis not in nest.outer}
    return "reduce" in roles and roles <= {"reduce", "map"}
