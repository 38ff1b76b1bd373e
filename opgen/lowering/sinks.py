"""Where the values of a kernel end up: in a tensor, or in the accumulator of a reduction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from opgen.ir.build import reduce
from opgen.ir.demand import Demand
from opgen.ir.nodes import Axes, Node, axes_of, position
from opgen.lowering.loops import Local
from opgen.lowering.tasks import Task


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
    accumulator: Local
    loops: Axes
    demand: Demand

    @property
    def term(self) -> Node:
        return self.accumulator.node.args[0]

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
