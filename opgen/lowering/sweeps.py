"""Open a recurrence with a matrix product in its step into ordinary steps, run in turn.

Within one kernel, such a product could use neither register tiles nor all threads.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from opgen.ir import build
from opgen.ir.build import Reduce
from opgen.ir.nodes import Axes, Node, TensorRef, walk
from opgen.ir.recurrences import Recur, sweep_of
from opgen.rewrite.contractions import is_contraction
from opgen.rewrite.simplify import simplify


@dataclass(eq=False, repr=False)
class Swept(Node):
    """One state of an opened recurrence. Its operands are the states as tensors, then the steps."""

    which: int
    along: str
    backwards: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        count = len(self.args) // 2
        self.tensors, self.step = self.args[:count], self.args[count + self.which]

    @property
    def siblings(self) -> list[Swept]:
        return _results(self.args, self.along, self.backwards)

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return _results(tuple(args), self.along, self.backwards)[self.which]


def _results(args: tuple[Node, ...], along: str, backwards: bool) -> list[Swept]:
    tensors = args[: len(args) // 2]
    return [Swept(args, t.dtype, t.axes, n, along, backwards) for n, t in enumerate(tensors)]


def _within(tensors: Iterable[Node], steps: Iterable[Node]) -> list[Node]:
    """The nodes that depend on the states."""
    found = dict.fromkeys(tensors)
    for node in walk(steps):
        found |= {node: None} if any(arg in found for arg in node.args) else {}
    return list(found)


def _opened(node: Recur, number: int, names: dict[Node, str]) -> Node:
    sweep = sweep_of(node)
    if len(sweep.steps) != 1 or node.states or not any(isinstance(n, Reduce) for n in node.body()):
        return node
    tensors = {
        state: TensorRef((), state.dtype, state.axes, f"_state_{number}_{which}")
        for which, state in enumerate(node.own_states)
    }
    steps = [build.replace(step, tensors) for step in node.steps]
    simple = simplify(steps, names)
    steps, ((axis, direction),) = [simple[each] for each in steps], sweep.steps.items()
    inside = _within(tensors.values(), steps)
    if not any(map(is_contraction, inside)) or any(axis not in each.axes for each in inside):
        return node
    return _results((*tensors.values(), *steps), axis, direction < 0)[node.which]


def opened(roots: Iterable[Node], names: dict[Node, str]) -> dict[Node, Node]:
    numbers: dict[object, int] = {}

    def rule(_: Node, node: Node) -> Node:
        if not isinstance(node, Recur):
            return node
        return _opened(node, numbers.setdefault(node.args, len(numbers)), names)

    return build.rewrite(roots, rule, names)


def members(nodes: Iterable[Node]) -> dict[Node, Swept]:
    """For each node that is worked out step by step, the first state of its recurrence."""
    return {
        each: node.siblings[0]
        for node in nodes
        if isinstance(node, Swept)
        for each in [*_within(node.tensors, node.args), *node.siblings]
    }


def gathered(nodes: Sequence[Node], sweeps: Mapping[Node, Swept]) -> list[Node]:
    """The nodes in their order, but with all of a sweep in the place of its first state."""
    order: list[Node] = []
    for node in nodes:
        if isinstance(node, Swept):
            order += [n for n in nodes if sweeps.get(n) is sweeps[node] and n.args != node.args]
            order += node.siblings
        elif node not in sweeps:
            order.append(node)
    return list(dict.fromkeys(order))


def products_of(roots: Iterable[Node]) -> list[tuple[str, Axes]]:
    """For each product in a sweep: the axis of the steps, and its other axes."""
    return [
        (first.along, node.args[0].axes - {first.along})
        for node, first in members(walk(roots)).items()
        if is_contraction(node)
    ]
