"""Fetch the next row during the passes over this one, which would leave memory idle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opgen.codegen.cpu.selection import Invoke
from opgen.ir.nodes import Given, Node, walk
from opgen.lowering.loops import (
    Element,
    For,
    If,
    LoopIndex,
    Statement,
    cost_of,
    flatten,
    operands_of,
)

_COST_OF_FETCH = 4


class _Found(NamedTuple):
    statement: Statement
    flags: tuple[Node, ...]  # the uniform conditions that it is under
    loops: frozenset[str]


def _within(body: Sequence[Statement], around: _Found) -> Iterator[_Found]:
    for statement in body:
        yield (found := around._replace(statement=statement))
        if isinstance(statement, For):
            yield from _within(statement.body, found._replace(loops=found.loops | {statement.axis}))
        elif isinstance(statement, If):
            flags = (*found.flags, statement.condition)
            yield from _within(statement.body, found._replace(flags=flags))


def _inner_loops(body: Sequence[Statement]) -> list[For]:
    return [each for each in flatten(body, into_loops=False) if isinstance(each, For)]


def _is_backward_pass(loop: For) -> bool:
    """The hardware loses track of a stream that turns back at each row."""
    return loop.backwards and not _inner_loops(loop.body)


def add_prefetches(body: Sequence[Statement]) -> set[str]:
    """Change a body in place, and give the tensors that are now fetched."""
    fetched: set[str] = set()
    path: set[str] = set()
    while len(loops := _inner_loops(body)) == 1 and not _is_backward_pass(loops[0]):
        row, body = loops[0], loops[0].body
        path.add(row.axis)
    if not (loops and path):
        return fetched
    everything = list(_within(body, _Found(row, (), frozenset(path))))
    # A pass that only recomputes a saved output seldom runs.
    spare = {
        (each.statement, each.loops | {each.statement.axis}): cost_of(each.statement.body)
        for each in everything
        if isinstance(each.statement, For) and not _inner_loops(each.statement.body)
        if all(not isinstance(node, Given) for node in walk(each.flags))
    }
    accesses: dict[str, tuple[Element, _Found]] = {}
    for each in everything:
        element = next(operands_of(each.statement), None)
        if isinstance(element, Element) and {*element.subscripts} == {*map(LoopIndex, each.loops)}:
            accesses.setdefault(element.tensor, (element, each))
    for element, access in accesses.values():
        if hosts := [key for key in spare if key[1] == access.loops]:
            host = max(reversed(hosts), key=spare.__getitem__)
            spare[host] -= _COST_OF_FETCH
            fetch: Statement = Invoke(None, "fetch_next", (element,), 0)
            for flag in reversed(access.flags):
                fetch = If([fetch], flag)
            host[0].body.insert(0, fetch)
            fetched.add(element.tensor)
    return fetched
