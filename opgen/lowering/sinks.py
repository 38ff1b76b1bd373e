"""Where the values of a kernel end up: in a tensor, or in the accumulator of a reduction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from opgen.ir.build import Reduce, Scatter, reduce
from opgen.ir.combiners import SUM, Combiner
from opgen.ir.demand import Demand
from opgen.ir.nodes import Axes, Node, axes_of, position
from opgen.ir.ranges import Range, ranges_of
from opgen.lowering.loops import Local
from opgen.lowering.scatters import parts_of
from opgen.lowering.tasks import Task


@dataclass(frozen=True, eq=False)
class Write:
    """Combine `term` over those `loops` that the subscripts do not use, and put it in a tensor."""

    tensor: str
    axes: tuple[str, ...]
    subscripts: tuple[Node, ...]
    term: Node
    loops: Axes
    demand: Demand
    adds: bool
    combiner: Combiner = SUM

    @cached_property
    def ranges(self) -> list[Range]:
        """Those outside of which it does nothing. A plain store must fill its whole tensor."""
        found = ranges_of(self.term, self.combiner.identity[self.term.dtype])
        return [each for each in found if self.adds or each.axis not in self.axes]

    def within(self, path: Axes) -> Write:
        """Once its place is known, what is left to combine becomes a reduction."""
        if self.loops == path or not axes_of(self.subscripts) <= path:
            return self
        term = reduce(self.combiner.name, self.term, self.loops - path)
        return replace(self, term=term, loops=path)


@dataclass(frozen=True, eq=False)
class Include:
    accumulator: Local
    loops: Axes
    demand: Demand

    @property
    def term(self) -> Node:
        return self.accumulator.node.args[0]

    @cached_property
    def ranges(self) -> list[Range]:
        assert isinstance(self.accumulator.node, Reduce)
        return ranges_of(self.term, self.accumulator.node.identity)

    def within(self, path: Axes) -> Include:
        return self


Sink: TypeAlias = Write | Include


def writes_for(task: Task, follows: bool) -> Iterator[Write]:
    node, loops, combiner = task.node, task.loops, SUM
    parts: list[tuple[Node, dict[str, Node]]] = [(node, {})]
    if task.defines and isinstance(node, Scatter):
        parts, combiner = parts_of(node), node.combiner
    elif follows:
        assert task.as_sum is not None
        parts, loops = [(task.as_sum.args[0], {})], loops | task.as_sum.bound
    adds = task.repeats or task.is_scatter
    for term, moved in parts:
        at = tuple(moved.get(axis) or position(axis) for axis in task.axes)
        yield Write(task.tensor, task.axes, at, term, loops, task.demand, adds, combiner)
