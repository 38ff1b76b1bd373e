"""Where the values of a kernel end up: in a tensor, or in the accumulator of a reduction."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from opgen.ir.build import Reduce, flat_position, reduce
from opgen.ir.demand import Demand
from opgen.ir.nodes import (
    LARGEST_INT,
    Axes,
    Node,
    Size,
    axes_of,
    const,
    position,
)
from opgen.lowering.leaders import contest_of
from opgen.lowering.loops import Do, If, Index, Statement, Variable
from opgen.lowering.tasks import Task

_MOST_ORDERED_AXES = 5


@dataclass(frozen=True, eq=False)
class Write:
    """Sum `term` over those `loops` that the subscripts do not use, and put it in a tensor."""

    tensor: str
    axes: tuple[str, ...]
    subscripts: tuple[Node, ...]
    term: Node
    loops: Axes
    demand: Demand
    adds: bool

    def within(self, path: Axes) -> Write:
        """Once its place is known, what is left to sum becomes a reduction."""
        if self.loops == path or not axes_of(self.subscripts) <= path:
            return self
        return replace(self, term=reduce("sum", self.term, self.loops - path), loops=path)


@dataclass(frozen=True, eq=False)
class Include:
    reduction: Node
    accumulator: Variable
    loops: Axes
    demand: Demand

    @property
    def needs(self) -> tuple[Node, ...]:
        return accumulation_of(self.reduction).operands

    def within(self, path: Axes) -> Include:
        return self


Sink: TypeAlias = Write | Include


def write_for(task: Task, follows: bool) -> Write:
    term, loops = task.node, task.loops
    moved = term.indices if task.is_scatter else {}
    if task.is_scatter:
        term = term.args[0]
    elif follows:
        assert task.as_sum is not None
        term, loops = task.as_sum.args[0], loops | task.as_sum.bound
    subscripts = tuple(moved.get(axis) or position(axis) for axis in task.axes)
    adds = task.repeats or task.is_scatter
    return Write(task.tensor, task.axes, subscripts, term, loops, task.demand, adds)


def identity_of(reduction: Node) -> float:
    assert isinstance(reduction, Reduce)
    return reduction.identity


class Accumulation(NamedTuple):
    """The words of the kernel vocabulary that work out a reduction."""

    start: str
    include: str
    operands: tuple[Node, ...]
    result: str = "result"


def _range_test(test: Node) -> tuple[Node, ...] | None:
    """The index and the size, if this is 0 <= index < size."""
    if not (test.calls("and") and test.args[1].calls("lt")):
        return None
    index, size = test.args[1].args
    is_plain = index.dtype is int and not index.uniform and isinstance(size, Size)
    return (index, size) if is_plain and test.args[0] is (index >= 0) else None


def accumulation_of(reduction: Node) -> Accumulation:
    """Searches, for a first place or for a bad index, do nothing until they find something."""
    assert isinstance(reduction, Reduce)
    how, over, term = reduction.combiner.name, reduction.over, reduction.args[0]
    if contest := contest_of(reduction):
        return Accumulation(
            f"start_arg{contest[0]}", "include_leader", contest[1:], "leading_place"
        )
    if how == "min" and term.calls("where") and term.args[2].equals(LARGEST_INT):
        orders = itertools.permutations(over) if len(over) <= _MOST_ORDERED_AXES else ()
        if any(term.args[1] is flat_position(order) for order in orders):
            return Accumulation("start_first", "include_first", term.args[:2])
    if how == "max" and term.calls("where") and term.args[1] is const(-LARGEST_INT - 1):
        if tested := _range_test(term.args[0]):
            return Accumulation("start_max", "include_outside", (*tested, term.args[2]))
        return Accumulation("start_max", "include_unless", term.args[::2])
    return Accumulation(f"start_{how}", "include", (term,))


def early_exit(axis: str, sinks: Sequence[Sink]) -> list[Statement]:
    """The end of a loop's body, which leaves a loop that only searches along this axis."""
    search, *others = sinks
    if others or not isinstance(search, Include) or search.reduction.over != (axis,):
        return []
    if accumulation_of(search.reduction).include != "include_first":
        return []
    is_done = Variable()
    test = Do("is_past_first", (search.accumulator, Index(axis)), is_done)
    return [test, If(is_done, [Do("break", (), cost=0)])]
