"""Lay the axes of one operator onto those of another that calls it.

A signature such as "b t d, d -> b t d" gives the dimensions of each argument and result. The called
operator's own shape rules then say which of them each of its axes takes.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from opgen.dsl.formula import Formula
from opgen.dsl.op import Op, parse_pattern
from opgen.errors import DeclarationError
from opgen.ir import build
from opgen.ir.functions import apply, where, zero
from opgen.ir.nodes import Node, State, base_axis, size
from opgen.runtime.spec.patterns import Item
from opgen.runtime.spec.shapes import Shapes

Dim: TypeAlias = tuple[str, ...]  # the caller's axes that share one dimension; none for a 1
_Pair: TypeAlias = tuple[Dim, Dim]  # as the signature has a dimension, and as the callee does


def parse_signature(text: str) -> tuple[list[list[Dim]], list[list[Dim]]]:
    """The dimensions of each argument, and of each result."""
    sides = text.split("->")
    if len(sides) != 2 or "|" in text:
        raise DeclarationError(
            f"cannot read the signature {text!r}",
            "Write the arguments' patterns, an arrow, and the results': \"b d, d -> b d\".",
        )
    arguments, results = (
        [[item.axes for item in parse_pattern(each)[0]] for each in side.split(",")]
        for side in sides
    )
    return arguments, results


def shape_of(dims: Sequence[Dim]) -> tuple[str | int, ...]:
    return tuple(" ".join(dim) or 1 for dim in dims)


def look_up(node: Node, places: Mapping[str, Node]) -> Node:
    """The order of a recurrence follows from lookups of the state itself, so these move down."""
    if not node.states or isinstance(node, State):
        return build.gather(node, places)
    moved = build.substitute(node, places, lambda each: bool(each.states))
    return where(build.in_range(places), moved, zero(node.dtype))


class AxisMap:
    """Which of the caller's axes stand for each axis of the callee. No two share one.

    An axis that is `indexed` gets exactly one, of one dimension. Where the signature offers none
    that will do, the caller gains an axis, and values are looked up along it.
    """

    def __init__(
        self,
        op: Op,
        shapes: Shapes,
        dims: Mapping[str, Sequence[Dim]],
        indexed: Collection[str],
        declared: Collection[str],
    ) -> None:
        self._op, self._shapes, self._dims = op, shapes, dims
        self._runs, self._stands_for = op._record.runs, dict[str, list[Dim]]()
        wishes = self._wishes()
        for axis in dict.fromkeys([*wishes, *itertools.chain(*shapes.axes.values()), *declared]):
            self._stands_for[axis] = found = []
            for wish in wishes.get(axis, [None]):
                found.append(self._granted(axis, wish, axis in indexed, axis in declared))
            if axis in indexed and len(found) != 1:
                raise DeclarationError(
                    f"{shapes.operator} looks up along {axis}, which must be one dimension here",
                    'Join its axes in the signature, as in "(h w)".',
                )
        for name in dims:
            self._divide(name, declared)

    def __call__(self, axis: str) -> tuple[str, ...]:
        base = base_axis(axis)
        return tuple(a + axis[len(base) :] for dim in self._stands_for.get(base, ()) for a in dim)

    def _blocks(self, name: str) -> Iterator[tuple[Item, list[str], list[Dim]]]:
        """Each item of a tensor's pattern, with the axes that the tensor has there."""
        for item, taken in self._shapes.cuts[name]:
            own = [axis for axis in item.axes if axis in self._shapes.axes[name]]
            yield item, own, [self._dims[name][number] for number in taken]

    def _wishes(self) -> dict[str, list[Dim | None]]:
        """For each dimension of an axis, the first of the signature that is not 1."""
        wishes: dict[str, list[Dim | None]] = {}
        blocks = [each for name in self._dims for each in self._blocks(name)]
        for item, own, block in sorted(blocks, key=lambda each: each[0].group):
            shares = [block]
            if own[1:]:
                pairs_up = len(block[0]) == len(own)
                shares = [[(each,)] for each in block[0]] if pairs_up else []
            for axis, share in zip(own, shares, strict=False):
                if not (item.group and axis in wishes):
                    known = wishes.setdefault(axis, [()] * len(self._shapes.extents[axis]))
                    for place, dim in enumerate(share, len(known) - len(share)):
                        known[place] = known[place] or dim
        return wishes

    def _granted(self, axis: str, wish: Dim | None, is_indexed: bool, is_declared: bool) -> Dim:
        if wish is None and (is_declared or axis in self._shapes.extents):
            return (self._new_axis(axis),)
        wish = wish or ()  # an axis that only absent inputs have is of size 1
        taken = {each for dims in self._stands_for.values() for dim in dims for each in dim}
        is_plain = len(wish) == 1 and not self._runs.get(wish[0])
        if is_declared and is_plain and wish[0] not in self._runs and wish[0] not in taken:
            return wish
        if taken.isdisjoint(wish) and (is_plain or not is_indexed) and self._are_known(wish):
            return wish
        fresh = self._new_axis(axis)
        if not is_declared or self._are_known(wish):
            self._op.axis(fresh, size=self._count(wish))
        return (fresh,)

    def _are_known(self, dim: Dim) -> bool:
        return all(each in self._runs for each in dim)

    def _new_axis(self, axis: str) -> str:
        taken = {each for dims in self._stands_for.values() for dim in dims for each in dim}
        stem = f"{self._shapes.operator}_{axis}"
        names = (stem + f"_{number}" * (number > 1) for number in itertools.count(1))
        return next(name for name in names if name not in self._runs and name not in taken)

    def _count(self, dim: Sequence[str]) -> Formula:
        for axis in dim:
            self._op._record.check_axis(axis)
        return Formula(build.count(dim))

    def _divide(self, name: str, declared: Collection[str]) -> None:
        """Size the part of a split dimension that nothing else does."""
        for _, own, block in (each for each in self._blocks(name) if each[0].group):
            for axis in own:
                if axis not in declared and not self._are_known(self(axis)):
                    others = build.count(a for each in own if each != axis for a in self(each))
                    self.settle(self(axis), (self._count(block[0]) // Formula(others)).node, axis)

    def settle(self, dim: Dim, length: Node, subject: str) -> None:
        """Declare an axis that is new, or else require its size."""
        if len(dim) == 1 and not self._are_known(dim):
            self._op.axis(dim[0], size=Formula(length))
        elif (own := self._count(dim).node) is not length:
            message = f"{self._shapes.operator}: {' '.join(dim) or 1} must be as long as {subject}"
            self._op.require(Formula(apply("eq", own, length)), message)

    def _pairs(self, name: str) -> Iterator[_Pair]:
        for item, own, block in self._blocks(name):
            if item.group or not own:
                yield from ((dim, tuple(a for axis in own for a in self(axis))) for dim in block)
            else:
                yield from zip(block[::-1], self._stands_for[own[0]][::-1], strict=False)

    def argument(self, name: str, node: Node) -> Node:
        pairs = [(theirs, ours) for theirs, ours in self._pairs(name) if theirs]
        return self._moved(node, pairs, pairs)

    def result(self, name: str, node: Node) -> Formula:
        pairs = [(theirs, ours) for theirs, ours in self._pairs(name) if ours]
        moved = self._moved(node, pairs, [pair[::-1] for pair in pairs])
        return Formula(moved, frozenset(axis for theirs, _ in pairs for axis in theirs))

    def _moved(self, node: Node, pairs: Sequence[_Pair], moves: Sequence[_Pair]) -> Node:
        for theirs, ours in (pair for pair in pairs if pair[0] != pair[1]):
            self.settle(theirs, build.count(ours), " ".join(ours) or "1")
        places: dict[str, Node] = {}
        for source, target in (move for move in moves if move[0] != move[1]):
            place = build.flat_position(target)
            for axis in reversed(source[1:]):
                places[axis] = apply("remainder", place, size(axis))
                place = apply("floor_divide", place, size(axis))
            places[source[0]] = place
        return look_up(node, {axis: each for axis, each in places.items() if axis in node.axes})
