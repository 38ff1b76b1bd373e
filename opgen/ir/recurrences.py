"""Recurrences, and the order in which their elements can be computed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opgen.ir.affine import ONE, from_terms, shift_along
from opgen.ir.build import Gather, Reduce, replace, with_args
from opgen.ir.nodes import Axes, Const, Node, Position, walk


@dataclass(eq=False, repr=False)
class Recur(Node):
    """One of some states that depend on each other. Its operands are those, then their steps."""

    which: int

    def __post_init__(self) -> None:
        super().__post_init__()
        count = len(self.args) // 2
        self.own_states, self.steps = self.args[:count], self.args[count:]
        self.state, self.step = self.own_states[self.which], self.steps[self.which]
        self.states = self.states.difference(self.own_states)

    @property
    def siblings(self) -> list[Recur]:
        """The result of each state, this one included."""
        return _results(self.own_states, self.steps)

    @property
    def shared_axes(self) -> Axes:
        return frozenset.intersection(*(state.axes for state in self.own_states))

    def rebuilt(self, args: Sequence[Node]) -> Node:
        count = len(self.steps)
        return recur(dict(zip(args[:count], args[count:], strict=True)))[args[self.which]]

    def body(self) -> Iterator[Node]:
        """The nodes of its steps that depend on a state."""
        return (n for n in walk(self.steps, lambda n: n.args if n.states else ()) if n.states)


def _results(states: Sequence[Node], steps: Sequence[Node]) -> list[Recur]:
    args = (*states, *steps)
    return [Recur(args, state.dtype, state.axes, which) for which, state in enumerate(states)]


def recur(steps: Mapping[Node, Node]) -> dict[Node, Node]:
    """The value of each state, from the step of each.

    Only states that need each other share a recurrence. Where a step uses another state without a
    lookup, it gets that one's new value, so no step waits for another.
    """
    pending, finished = dict(steps), dict[Node, Node]()
    while pending:
        needs = {state: _needed_by(state, pending) for state in pending}
        first = min(pending, key=lambda state: len(needs[state] | {state}))
        group = {s: pending.pop(s) for s in list(pending) if s is first or s in needs[first]}
        if not needs[first]:
            values: Mapping[Node, Node] = group
        elif (independent := _with_new_values(group)) != group:
            values = recur(independent)
        else:
            values = dict(zip(group, _results([*group], [*group.values()]), strict=True))
        finished |= values
        pending = {state: replace(step, values) for state, step in pending.items()}
    return finished


def _needed_by(state: Node, steps: Mapping[Node, Node]) -> set[Node]:
    def read(each: Node) -> Iterable[Node]:
        return steps.keys() & steps[each].states

    return set(walk(read(state), read))


def _with_new_values(steps: Mapping[Node, Node]) -> dict[Node, Node]:
    found = dict(steps)
    for state in steps:
        if state not in _reads([found[state]], {state}):  # or else there is no order
            found |= {s: _in_place(found[s], state, found[state]) for s in steps if s is not state}
    return found


def _in_place(step: Node, state: Node, value: Node) -> Node:
    """The step with a value for a state, wherever that is not looked up."""
    new = {state: value}
    for node in walk([step], lambda each: each.args if state in each.states else ()):
        if state in node.states and node is not state:
            kept = isinstance(node, Gather)
            args = [*node.args[:kept], *(new.get(arg, arg) for arg in node.args[kept:])]
            new[node] = with_args(node, args)
    return new.get(step, step)


def _reads(steps: Sequence[Node], states: set[Node]) -> list[Node]:
    reads = [step for step in steps if step in states]
    for node in walk(steps, lambda node: () if states.isdisjoint(node.states) else node.args):
        for number, arg in enumerate(() if states.isdisjoint(node.states) else node.args):
            if arg in states:
                reads.append(node if isinstance(node, Gather) and not number else arg)
    return list(dict.fromkeys(reads))


def state_reads(recurrence: Recur) -> list[Node]:
    """The lookups of the states in the steps, and any state that is used in place."""
    return _reads(recurrence.steps, set(recurrence.own_states))


def with_siblings(nodes: Iterable[Node]) -> list[Node]:
    """The nodes in their order, with all states of a recurrence in the place of the first."""
    groups = (node.siblings if isinstance(node, Recur) else [node] for node in nodes)
    return list(dict.fromkeys(node for each in groups for node in each))


class UnorderedError(Exception):
    """No order of evaluation has every read of the state come after its write."""


@dataclass(frozen=True)
class Sweep:
    """The order of a recurrence: `steps` from the outermost axis in, each +1 or -1.

    The order holds only if the uniform conditions in `assumes` do.
    """

    steps: dict[str, int]
    assumes: tuple[Node, ...]
    coupled: frozenset[str]  # the axes along which elements are not independent


def _lag(axis: str, read: Node) -> tuple[int, Node | None] | None:
    """The direction in which a read looks back along an axis, and what that assumes.

    The direction is 0 for a read in place, and the result None for one that may go either way.
    """
    index = read.indices.get(axis) if isinstance(read, Gather) else None
    shift = {} if index is None else shift_along(axis, index)
    if not shift:
        return None if shift is None else (0, None)
    varying = {term: multiple for term, multiple in shift.items() if not term.uniform}
    fixed = {term: multiple for term, multiple in shift.items() if term.uniform}
    leading = next((m for term, m in fixed.items() if term is not ONE), fixed.get(ONE, 0))
    step = -1 if leading > 0 else 1
    if not leading or any(not _never_negative(t) or m * step > 0 for t, m in varying.items()):
        return None
    condition = from_terms({term: -step * multiple for term, multiple in fixed.items()}) > 0
    return step, None if isinstance(condition, Const) else condition


def _never_negative(term: Node) -> bool:
    return isinstance(term, Position)


def sweep_of(recurrence: Recur, preference: Callable[[str], Any] = str) -> Sweep:
    """Find an order in which each element is computed after all that it reads."""
    pending, axes = state_reads(recurrence), recurrence.shared_axes
    summed = {axis for node in recurrence.body() if isinstance(node, Reduce) for axis in node.over}
    moved = {axis for read in pending for axis in read.keys}
    steps: dict[str, int] = {}
    assumes: list[Node] = []
    while pending:
        for axis in sorted(axes - summed - steps.keys(), key=preference):
            lags = [_lag(axis, read) for read in pending]
            directions = {lag[0] for lag in lags if lag} - {0}
            if None not in lags and len(directions) == 1:
                steps[axis] = directions.pop()
                assumes += [lag[1] for lag in lags if lag and lag[1]]
                pending = [r for r, lag in zip(pending, lags, strict=True) if lag == (0, None)]
                break
        else:
            raise UnorderedError
    return Sweep(steps, tuple(dict.fromkeys(assumes)), axes & (moved | summed))
