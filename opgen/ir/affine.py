"""Index formulas as sums of terms, and what follows for the order of a recurrence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opgen.ir.build import Gather, Reduce
from opgen.ir.nodes import Const, Node, Position, const, position, walk

ONE = const(1)
Terms = dict[Node, int]


def terms_of(index: Node) -> Terms:
    """An integer formula as multiples of its parts; the constant is the multiple of `ONE`."""
    found: dict[Node, Terms] = {}

    def is_linear(node: Node) -> bool:
        scaled = node.calls("mul") and any(isinstance(arg, Const) for arg in node.args)
        return scaled or node.calls("add", "sub", "neg")

    for node in walk([index], lambda node: node.args if is_linear(node) else ()):
        if not is_linear(node):
            found[node] = {ONE: int(node.value)} if isinstance(node, Const) else {node: 1}
            continue
        if node.calls("mul"):
            factor, other = node.args if isinstance(node.args[0], Const) else node.args[::-1]
            parts = [(other, found[factor][ONE])]
        else:
            signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[node.function]
            parts = list(zip(node.args, signs, strict=True))
        total = found[node] = {}
        for part, weight in parts:
            for term, multiple in found[part].items():
                total[term] = total.get(term, 0) + weight * multiple
    return {term: multiple for term, multiple in found[index].items() if multiple}


def from_terms(terms: Terms) -> Node:
    total = const(0)
    for term, multiple in sorted(terms.items(), key=lambda item: (item[0] is ONE, item[1] < 0)):
        total = total + multiple * term if multiple > 0 else total - -multiple * term
    return total


def shift_along(axis: str, index: Node) -> Terms | None:
    """`index` minus the position along `axis`, if what is left does not involve that axis."""
    terms = terms_of(index)
    if terms.pop(position(axis), 0) != 1 or any(axis in term.axes for term in terms):
        return None
    return terms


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


def state_reads(recurrence: Node) -> list[Node]:
    """The lookups of the state in a step, and the state itself if it is used in place."""
    state, step = recurrence.args
    reads = [state] if step is state else []
    for node in walk([step], lambda node: node.args if state in node.states else ()):
        if state in node.args:
            reads.append(node if isinstance(node, Gather) and node.args[0] is state else state)
    return reads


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


def sweep_of(recurrence: Node, preference: Callable[[str], Any] = str) -> Sweep:
    """Find an order in which each element is computed after all that it reads."""
    state, step = recurrence.args
    pending = state_reads(recurrence)
    inside = [n for n in walk([step], lambda n: n.args if n.states else ()) if n.states]
    summed = {axis for node in inside if isinstance(node, Reduce) for axis in node.over}
    moved = {axis for read in pending for axis in read.keys}
    steps: dict[str, int] = {}
    assumes: list[Node] = []
    while pending:
        for axis in sorted(state.axes - summed - steps.keys(), key=preference):
            lags = [_lag(axis, read) for read in pending]
            directions = {lag[0] for lag in lags if lag} - {0}
            if None not in lags and len(directions) == 1:
                steps[axis] = directions.pop()
                assumes += [lag[1] for lag in lags if lag and lag[1]]
                pending = [r for r, lag in zip(pending, lags, strict=True) if lag == (0, None)]
                break
        else:
            raise UnorderedError
    return Sweep(steps, tuple(dict.fromkeys(assumes)), state.axes & (moved | summed))
