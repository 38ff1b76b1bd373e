"""Shape inference: match shapes against patterns, and derive those of the outputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NoReturn, TypeAlias

from .dimensions import Dim, Shape, broadcast, broadcast_to, conflict, product, unify
from .patterns import Item, Pattern, axes_in, parse

__all__ = ["Cut", "Dim", "Shape", "Shapes"]

Cut: TypeAlias = list[tuple[Item, list[int]]]  # each item of a pattern, and the dimensions it takes


class _MisfitError(ValueError):
    """A shape's rank, or a fixed size, rules a pattern out."""


class Shapes:
    """What is known of one call's shapes. An operator's `infer` function drives it.

    A rule's `uses` names what it depends on: attrs, inputs, and `#axis` for a size. They word its
    error, and the rule is skipped if one of those sizes is unknown.
    """

    def __init__(
        self, operator: str, shapes: Mapping[str, Shape | None], attrs: Mapping[str, Any]
    ) -> None:
        self.operator, self.attrs = operator, attrs
        self.shapes = {name: shape for name, shape in shapes.items() if shape is not None}
        self.extents: dict[str, Shape] = {}  # the dimensions of each axis
        self.axes: dict[str, tuple[str, ...]] = {}  # the axes of each tensor, present or not
        self.cuts: dict[str, Cut] = {}
        self.derived: dict[str, Shape] = {}  # the shapes that follow from those of the inputs
        self._owners: dict[str, str] = {}  # what first gave each axis its extent
        self._exact: set[str] = set()  # the axes that can no longer broadcast
        self._scattered: dict[str, list[int]] = {}  # the dimensions that `dims=` gave a run
        self._wholes: dict[frozenset[str], Dim] = {}  # the dimension that a group was cut from
        self._rows: dict[str, tuple[str, str]] = {}  # for errors: a tensor's pattern, and a remark

    def given(self, name: str) -> bool:
        return name in self.shapes or self.attrs.get(name) is not None

    def rank(self, name: str) -> int:
        return len(self.shapes.get(name, ()))

    def size(self, axis: str) -> int:
        """The size of an axis, or 1 if it is unknown."""
        size = self._size(axis)
        return size if isinstance(size, int) else 1

    @staticmethod
    def quotient(a: int, b: int) -> int:
        return a // b if b else 0

    @staticmethod
    def remainder(a: int, b: int) -> int:
        return a % b if b else 0

    def _size(self, axis: str) -> Dim:
        return product(self.extents.get(axis, ()))

    def require(self, holds: object, message: str, uses: Sequence[str] = ()) -> None:
        if not holds and self._all_known(uses):
            self._fail(f"{message}, but {self._values(uses)}" if uses else message)

    def declare(
        self, axis: str, size: int, uses: Sequence[str] = (), like: str | None = None
    ) -> None:
        """Give an axis its size. `like` is an axis whose size, or name, it takes."""
        dim = self._size(like) if like else int(size) if self._all_known(uses) else None
        if isinstance(dim, int) and not 0 <= dim < 2**63:
            self._fail(f"the axis {axis} would have the size {dim}, as {self._values(uses)}")
        owner = f"its declared size ({self._values(uses)})" if uses else "its declared size"
        self._claim(owner, Item(axis, (axis,)), (dim,))

    def bind(
        self,
        name: str,
        pattern: str,
        at: Mapping[str, int] | None = None,
        dims: Mapping[str, Any] | None = None,
        uses: Sequence[str] = (),
    ) -> None:
        """Match an input. `at` says where axes start, and `dims` which dimensions a run takes."""
        self.axes[name] = axes_in(*parse(pattern))
        if name not in self.shapes:
            return
        source = f"from {self._values(uses)}" if uses else ""
        before = self.extents, self._owners, self._exact
        failures = []
        for items in parse(pattern):
            self.extents, self._owners, self._exact = dict(before[0]), dict(before[1]), {*before[2]}
            self._rows[name] = pattern, source
            try:
                return self._match(name, self._cut(name, items, at or {}, dims or {}, source))
            except ValueError as failure:
                failures.append(failure)
        nearest = min(failures, key=lambda failure: isinstance(failure, _MisfitError))
        if isinstance(nearest, _MisfitError) and len(failures) > 1:
            self._fail(f"{name} has the shape {self.shapes[name]}, which fits none of its patterns")
        raise ValueError(str(nearest))

    def _match(self, name: str, cut: Cut) -> None:
        self.cuts[name] = cut
        blocks = [(item, tuple(self.shapes[name][d] for d in taken)) for item, taken in cut]
        pattern, source = self._rows[name]
        if source:
            runs = " ".join(f"{item.axes[0]}={block}" for item, block in blocks if item.run)
            self._rows[name] = pattern, f"{runs}, {source}"
        for item, block in blocks:
            if item.axes and not item.group:
                self._claim(name, item, block)

    def divide(self, name: str) -> None:
        """Settle the axes that share one dimension of an input."""
        for item, taken in self.cuts.get(name, ()):
            if item.group:
                self._divide(name, item, taken[0])

    def _divide(self, name: str, item: Item, dimension: int) -> None:
        whole, has = self.shapes[name][dimension], self._has(name, dimension)
        if whole is not None:
            self._wholes[frozenset(item.axes)] = whole
        known = [axis for axis in item.axes if axis in self.extents]
        part = product(self._size(axis) for axis in known)
        if len(known) == len(item.axes):
            if conflict(whole, part):
                self._fail(f"{has}, but {self._needs(item, part)}")
            return
        rest: Dim = whole if part == 1 else None
        if isinstance(whole, int) and isinstance(part, int):
            rest = whole // part if part else 0
            if rest * part != whole:
                self._fail(f"{has}, which {self._sizes(known)} does not divide")
        axis = next(axis for axis in item.axes if axis not in known)
        self._claim(name, Item(axis, (axis,)), (rest,))

    def derive(self, name: str, pattern: str, axes: str) -> None:
        """Work out a shape from its pattern, and hold a tensor that was passed against it.

        An axis that is not in `axes` has size 1.
        """
        (items,) = parse(str(pattern))
        own = self.axes[name] = tuple(axes.split())
        blocks = [self._dims_of(item, own) for item in items]
        cut = self._arrange(items, [len(block) for block in blocks])
        sizes: dict[int, Dim] = {}
        for (_, taken), block in zip(cut, blocks, strict=True):
            sizes.update(zip(taken, block, strict=True))
        self._settle(name, tuple(sizes[d] for d in range(len(sizes))), cut, str(pattern))

    def copy(self, name: str, like: str) -> None:
        """The shape of an input, for its gradient."""
        self.axes[name] = self.axes[like]
        if like in self.shapes:
            self._settle(name, self.shapes[like], self.cuts[like], self._rows[like][0])
        elif name in self.shapes:
            self._fail(f"{name} was passed, but {like} was not")

    def _settle(self, name: str, shape: Shape, cut: Cut, pattern: str) -> None:
        passed = self.shapes.get(name)
        if passed is not None:
            self._rows[name] = pattern, ""
            if unify(passed, shape) is None:
                self._fail(f"{name} must have the shape {shape}, but has {passed}")
        self.derived[name], self.cuts[name] = shape, cut

    def _dims_of(self, item: Item, own: tuple[str, ...]) -> Shape:
        if item.size is not None:
            return (item.size,)
        if item.group:
            members = frozenset(item.axes).intersection(own)
            size = product(map(self._size, members))
            return (size if isinstance(size, int) else self._wholes.get(members, size),)
        extent = self.extents.get(item.axes[0], () if item.run else (1,))
        return extent if item.axes[0] in own else (1,) * len(extent)

    def _arrange(self, items: Pattern, lengths: list[int]) -> Cut:
        """Deal out dimensions: a scattered run takes its own, and the others follow in order."""
        rank = sum(lengths)
        runs = [item for item in items if item.run]
        scattered = {item: self._scattered.get(item.axes[0], []) for item in runs if runs[1:]}
        fixed = {item: taken for item, taken in scattered.items() if taken and taken[-1] < rank}
        free = (d for d in range(rank) if all(d not in taken for taken in fixed.values()))
        return [
            (item, fixed.get(item) or [next(free) for _ in range(length)])
            for item, length in zip(items, lengths, strict=True)
        ]

    def _cut(
        self, name: str, items: Pattern, at: Mapping[str, int], dims: Mapping[str, Any], source: str
    ) -> Cut:
        """Find the dimensions of an input that each item of its pattern takes."""
        rank = self.rank(name)
        lengths = {number: 1 for number, item in enumerate(items) if not item.run}
        has_runs = len(lengths) < len(items)
        if rank < len(lengths) or (rank > len(lengths) and not has_runs):
            self._misfit(name, f"but its pattern needs {len(lengths)}{' or more' * has_runs}")
        marks = [(0, 0), (len(items), rank)]  # an item, and the dimension where it starts
        for number, item in enumerate(items):
            axis = item.axes[0] if item.axes and not item.group else ""
            if axis in at:
                marks.insert(-1, (number, self._place(name, at[axis], rank + item.run, source)))
            elif axis in dims:
                self._scattered[axis] = self._places(name, dims[axis], source)
                lengths[number] = len(self._scattered[axis])
        for (first, start), (last, stop) in pairwise(marks):
            runs = [number for number in range(first, last) if number not in lengths]
            # Ranks that are already known go first; a run that may broadcast takes what is left.
            runs.sort(key=lambda n: (items[n].axes[0] not in self.extents, items[n].broadcasts))
            for number in runs[:-1]:
                lengths[number] = len(self.extents.get(items[number].axes[0], ()))
            left = stop - start - sum(lengths.get(number, 0) for number in range(first, last))
            if left < 0 or (left and not runs):
                self._misfit(name, f"which does not fit its pattern {_bracketed(source)}")
            if runs:
                lengths[runs[-1]] = left
        cut = self._arrange(items, [lengths[number] for number in range(len(items))])
        for item, taken in cut:
            if item.size is not None and conflict(item.size, self.shapes[name][taken[0]]):
                has = self._has(name, taken[0])
                self._fail(f"{has}, but its pattern needs {item.size}", _MisfitError)
        return cut

    def _place(self, name: str, place: int, end: int, source: str) -> int:
        rank = self.rank(name)
        if not -rank <= place < end:
            self._misfit(name, f"so it has no dimension {place} {_bracketed(source)}")
        return int(place + rank if place < 0 else place)

    def _places(self, name: str, places: int | Iterable[int] | None, source: str) -> list[int]:
        rank = self.rank(name)
        if places is None:
            return list(range(rank))
        several = places if isinstance(places, Iterable) else [places]
        chosen = sorted(self._place(name, place, rank, source) for place in several)
        if len(set(chosen)) < len(chosen):
            self._fail(f"a dimension of {name} is named twice {_bracketed(source)}")
        return chosen

    def _claim(self, owner: str, item: Item, dims: Shape) -> None:
        """Give an axis the dimensions that one tensor has for it."""
        axis = item.axes[0]
        self._owners.setdefault(axis, owner)
        known, exact = self.extents.get(axis, dims), axis in self._exact
        if item.broadcasts:
            merged = broadcast_to(dims, known) if exact else broadcast(dims, known)
        else:
            merged = unify(known, dims) if exact else broadcast_to(known, dims)
        if merged is None:
            self._fail(self._disagreement(owner, item, dims))
        if len(merged) > len(known) or any(map(conflict, merged[::-1], known[::-1])):
            self._owners[axis] += f" and {owner}"
        self.extents[axis] = merged
        if not item.broadcasts:
            self._exact.add(axis)

    def _disagreement(self, owner: str, item: Item, dims: Shape) -> str:
        axis = item.axes[0]
        known, exact = self.extents[axis], axis in self._exact
        ours, theirs = (dims, known) if item.run else (dims[0], known[0])
        if item.broadcasts:
            verb = "does not broadcast to" if exact else "does not broadcast with"
        else:
            verb = "differs from" if exact else "cannot be broadcast from"
        return f"{axis} is {ours} in {owner}, which {verb} {theirs} in {self._owners[axis]}"

    def _has(self, name: str, dimension: int) -> str:
        size = self.shapes[name][dimension]
        if self.rank(name) == 2:
            return f"{name} has {size} {('row', 'column')[dimension]}{'s' * (size != 1)}"
        return f"{name} has {size} in dimension {dimension}"

    def _needs(self, item: Item, size: Dim) -> str:
        owner = self._owners[item.axes[0]]
        if len(item.axes) > 1 or owner not in self.cuts:
            return f"{item.text} is {size}, as {self._sizes(item.axes)}"
        last = self.cuts[owner][-1][0].axes == item.axes
        return f"{owner} flattens to {size} {'columns' if last else f'along {item.axes[0]}'}"

    def _all_known(self, uses: Sequence[str]) -> bool:
        return all(isinstance(self._size(use[1:]), int) for use in uses if use.startswith("#"))

    def _sizes(self, axes: Iterable[str]) -> str:
        return ", ".join(a if a.isdecimal() else f"{a}={self._size(a)}" for a in axes)

    def _values(self, uses: Sequence[str]) -> str:
        return ", ".join(map(self._value, uses))

    def _value(self, use: str) -> str:
        if use.startswith("#"):
            return self._sizes([use[1:]])
        if use in self.attrs:
            return f"{use}={self.attrs[use]!r}"
        return f"{use} has the shape {self.shapes[use]}" if self.given(use) else f"{use} is None"

    def too_large(self, wanted: Iterable[str]) -> MemoryError:
        results = [
            f"{name} has the shape {self.derived[name]}" for name in wanted if name in self.derived
        ]
        return MemoryError(
            f"{self.operator}: the call does not fit in memory; {', '.join(results)},"
            f" and the axes are {self._sizes(self.extents)}"
        )

    def _misfit(self, name: str, problem: str) -> NoReturn:
        self._fail(f"{name} has rank {self.rank(name)}, {problem}", _MisfitError)

    def _fail(self, problem: str, error: type[ValueError] = ValueError) -> NoReturn:
        """Raise the problem, above a table of the tensors that have been matched so far."""
        rows = [
            (name, self._rows[name][0], str(shape), self._rows[name][1])
            for name, shape in self.shapes.items()
            if name in self._rows
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            f"  {name:{widths[0]}}  {pattern:{widths[1]}}  {shape:{widths[2]}}   {remark}"
            for name, pattern, shape, remark in rows
        ]
        raise error("\n".join(line.rstrip() for line in [f"{self.operator}: {problem}", *table]))


def _bracketed(remark: str) -> str:
    return f"({remark})" if remark else ""
