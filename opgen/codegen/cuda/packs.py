"""Find the loads and stores that a thread can make for several positions at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from opgen.ir.nodes import Node
from opgen.lowering.loops import (
    AddTo,
    Compound,
    For,
    If,
    Load,
    LoopIndex,
    Statement,
    Store,
    cost_of,
    flatten,
)

_MOST_INSTRUCTIONS = 250  # a longer turn waits for arithmetic, and its copies would spill registers


class Packed(NamedTuple):
    statement: Load | Store | AddTo
    conditions: tuple[Node, ...]  # the flags that it stands under


def _accesses(body: Sequence[Statement], conditions: tuple[Node, ...]) -> Iterator[Packed]:
    for each in body:
        if isinstance(each, Compound):
            yield from _accesses(
                each.body, (*conditions, each.condition) if isinstance(each, If) else conditions
            )
        elif isinstance(each, Load | Store | AddTo):
            yield Packed(each, conditions)


def packed_accesses(loop: For, scattered: Collection[str]) -> list[Packed]:
    """Those of an innermost loop that go along its axis, and that nothing else in it moves."""
    inside = list(flatten(loop.body))
    if (
        loop.role not in ("map", "reduce")
        or any(isinstance(each, For) for each in inside)
        or cost_of(loop.body) > _MOST_INSTRUCTIONS
    ):
        return []
    varying = {each.result for each in inside}
    return [
        access
        for access in _accesses(loop.body, ())
        if (element := access.statement.element).tensor not in scattered
        if Counter(element.subscripts)[LoopIndex(loop.axis)] == 1
        if varying.isdisjoint(element.subscripts)
    ]
