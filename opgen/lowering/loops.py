"""Loop nests as data, which a printer turns into source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from opgen.ir.nodes import Node
from opgen.runtime.spec.kernel import Use


@dataclass(frozen=True, eq=False)
class Variable:
    """It is assigned once. `name` is the declaration's name for it, if there is one."""

    name: str | None = None


@dataclass(frozen=True)
class Index:
    """The variable of the loop over an axis."""

    axis: str


@dataclass(frozen=True)
class Spans:
    """The ranges of some loops."""

    axes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Element:
    """`moves` is as in `Loop.accesses`, or None if each loop moves along its own axis."""

    tensor: str
    subscripts: tuple[Operand, ...]
    moves: Mapping[str, str | None] | None


# A node here is uniform: a literal, or a scalar that the host computes.
Operand: TypeAlias = Variable | Node | Index | Spans | Element


@dataclass(frozen=True, eq=False)
class Do:
    """`word` is a scalar function, "load", "store", or a word of the kernel vocabulary."""

    word: str
    operands: tuple[Operand, ...]
    result: Variable | None = None
    cost: int = 1


@dataclass(frozen=True, eq=False)
class For:
    axis: str
    role: str
    backwards: bool
    body: list[Statement]


@dataclass(frozen=True, eq=False)
class If:
    """The body runs if the condition holds in any lane."""

    condition: Operand
    body: list[Statement]


Statement: TypeAlias = Do | For | If


@dataclass(frozen=True, eq=False)
class Nest:
    """A kernel. Tasks may divide the axes in `outer` among themselves."""

    body: list[Statement]
    uses: tuple[Use, ...]
    outer: tuple[str, ...]


def flatten(body: Iterable[Statement], into_loops: bool = True) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, If) or (into_loops and isinstance(statement, For)):
            yield from flatten(statement.body, into_loops)


def operands_of(statement: Statement) -> Iterator[Operand]:
    if isinstance(statement, If):
        yield statement.condition
    elif isinstance(statement, Do):
        for operand in statement.operands:
            yield operand
            if isinstance(operand, Element):
                yield from operand.subscripts


def cost_of(body: Iterable[Statement]) -> int:
    """The instructions of one turn, inner loops aside."""
    return sum(each.cost for each in flatten(body, into_loops=False) if isinstance(each, Do))
