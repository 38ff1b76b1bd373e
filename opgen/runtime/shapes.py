"""Shape inference: match shapes against patterns, and derive those of the outputs.

A dimension is a size, a name, or None for unknown. Only sizes can disagree.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from .patterns import Item, Pattern, axes_in, parse

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]
Cut: TypeAlias = list[tuple[Item, list[int]]]  # each item of a pattern, and the dimensions it takes


class _MisfitError(ValueError):
    """A shape's rank, or a fixed size, rules a pattern out."""


def _known(dim: Dim) -> bool:
    return isinstance(dim, int)


def _conflict(a: Dim, b: Dim) -> bool:
    return _known(a) and _known(b) and a != b


def _clearer(a: Dim, b: Dim) -> Dim:
    return b if a is None or (_known(b) and not _known(a)) else a


def _product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if dim != 1]
    if 0 in factors or all(map(_known, factors)):
        return math.prod(dim for dim in factors if isinstance(dim, int))
    return factors[0] if len(factors) == 1 else None


def _broadcast(a: Shape, b: Shape, a_is_exact: bool) -> Shape | None:
    if a_is_exact and len(b) > len(a):
        return None
    result = []
    for p, q in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if q == 1 or (p == 1 and not a_is_exact):
            result.append(p if q == 1 else q)
        elif _conflict(p, q):
            return None
        else:
            result.append(
                p if _known(p) else q if _known(q) else p if a_is_exact or p == q else None
            )
    return tuple(result)


class Shapes:
    """What is known of one call's shapes. An operator's `infer` function drives it."""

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
        self._exact: set[str] = set()
        self._scattered: dict[str, list[int]] = {}
        self._rows: dict[str, tuple[str, str]] = {}  # for errors: a tensor's pattern, and a remark

    def given(self, name: str) -> bool:
        return name in self.shapes or self.attrs.get(name) is not None

    def rank(self, name: str) -> int:
        return len(self.shapes.get(name, ()))

    def size(self, axis: str) -> int:
        """The size of an axis. Rules name the axes that they use, and are skipped if one is unknown."""
        size = self._size(axis)
        return size if isinstance(size, int) else 1

    def _size(self, axis: str) -> Dim:
        return _product(self.extents.get(axis, ()))

    def require(self, holds: object, message: str, uses: Sequence[str] = ()) -> None:
        if not holds and self._all_known(uses):
            self._fail(f"{message}, but {self._values(uses)}" if uses else message)

    def declare(
        self, axis: str, size: int, uses: Sequence[str] = (), like: str | None = None
    ) -> None:
        """Give an axis its size. `like` is an axis whose size, or name, it takes."""
        dim = self._size(like) if like else int(size) if self._all_known(uses) else None
        if isinstance(dim, int) and dim < 0:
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
        shape, errors = self.shapes[name], []
        source = f"from {self._values(uses)}" if uses else ""
        before = dict(self.extents), dict(self._owners), set(self._exact)
        for alternative in parse(pattern):
            self.extents, self._owners, self._exact = (part.copy() for part in before)  # type: ignore[assignment]
            self._rows[name] = pattern, source
            try:
                cut = self.cuts[name] = self._cut(name, alternative, at or {}, dims or {}, source)
                runs = [f"{i.axes[0]}={tuple(shape[d] for d in ds)}" for i, ds in cut if i.run]
                if source:
                    self._rows[name] = pattern, f"{' '.join(runs)}, {source}"
                for item, taken in cut:
                    if item.axes and not item.group:
                        self._claim(name, item, tuple(shape[d] for d in taken))
                return
            except ValueError as error:
                errors.append(error)
        raise ValueError(
            str(min(errors, key=lambda error: isinstance(error, _MisfitError)))
        ) from None

    def divide(self, name: str) -> None:
        """Settle the axes that share one dimension of an input."""
        for item, (number,) in ((i, taken) for i, taken in self.cuts.get(name, ()) if i.group):
            dim = self.shapes[name][number]
            known = [axis for axis in item.axes if axis in self.extents]
            part = _product(self._size(axis) for axis in known)
            has = self._has(name, [number])
            if len(known) == len(item.axes):
                if _conflict(dim, part):
                    self._fail(f"{has}, but {self._needs(item, part)}")
                continue
            rest: Dim = dim if part == 1 else None
            if isinstance(dim, int) and isinstance(part, int):
                if dim % part if part else dim:
                    self._fail(
                        f"{has}, which {self._values([f'#{a}' for a in known])} does not divide"
                    )
                rest = dim // part if part else 0
            axis = next(axis for axis in item.axes if axis not in known)
            self._claim(name, Item(axis, (axis,)), (rest,))

    def derive(self, name: str, pattern: str, axes: str) -> None:
        """The shape that a pattern gives; axes not in `axes` have size 1. Checks a tensor that was passed."""
        (items,) = parse(str(pattern))
        own = self.axes[name] = tuple(axes.split())
        blocks = [self._dims_of(item, own) for item in items]
        cut = self._arrange(items, [len(block) for block in blocks])
        sizes = {
            d: dim
            for (_, taken), block in zip(cut, blocks, strict=True)
            for d, dim in zip(taken, block, strict=True)
        }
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
            if len(passed) != len(shape) or any(map(_conflict, passed, shape)):
                self._fail(f"{name} must have the shape {shape}, but has {passed}")
        self.derived[name], self.cuts[name] = shape, cut

    def _dims_of(self, item: Item, own: tuple[str, ...]) -> Shape:
        if item.size is not None:
            return (item.size,)
        if item.group:
            return (_product(self._size(axis) for axis in item.axes if axis in own),)
        extent = self.extents.get(item.axes[0], () if item.run else (1,))
        return extent if item.axes[0] in own else (1,) * len(extent)

    def _arrange(self, items: Pattern, lengths: list[int]) -> Cut:
        """Deal out dimensions: a scattered run takes its own, and the others follow in order."""
        fixed = {
            item: self._scattered[item.axes[0]]
            for item in items
            if item.run and max(self._scattered.get(item.axes[0]) or [math.inf]) < sum(lengths)
            and sum(each.run for each in items) > 1
        }  # fmt: skip
        free = (d for d in range(sum(lengths)) if all(d not in taken for taken in fixed.values()))
        return [
            (item, fixed.get(item) or [next(free) for _ in range(length)])
            for item, length in zip(items, lengths, strict=True)
        ]

    def _dimension(self, name: str, place: int, end: int, source: str) -> int:
        rank = self.rank(name)
        if not -rank <= place < end:
            self._fail(
                f"{name} has rank {rank}, so it has no dimension {place} {source}".strip(),
                _MisfitError,
            )
        return int(place + rank if place < 0 else place)

    def _cut(
        self, name: str, items: Pattern, at: Mapping[str, int], dims: Mapping[str, Any], source: str
    ) -> Cut:
        rank = self.rank(name)
        lengths: dict[int, int] = {n: 1 for n, item in enumerate(items) if not item.run}
        if rank < len(lengths) or (rank > len(lengths) == len(items)):
            least = "" if len(lengths) == len(items) else " or more"
            self._fail(
                f"{name} has rank {rank}, but its pattern needs {len(lengths)}{least}", _MisfitError
            )
        marks = [(0, 0), (len(items), rank)]
        for number, item in enumerate(items):
            axis = item.axes[0] if item.axes and not item.group else None
            if axis in at:
                marks.insert(-1, (number, self._dimension(name, at[axis], rank + item.run, source)))
            elif axis in dims:
                places = range(rank) if dims[axis] is None else dims[axis]
                places = places if isinstance(places, Iterable) else [places]
                chosen = sorted(self._dimension(name, place, rank, source) for place in places)
                if len(set(chosen)) < len(chosen):
                    self._fail(f"a dimension of {name} is named twice {source}".strip())
                self._scattered[axis], lengths[number] = chosen, len(chosen)
        for (first, start), (last, stop) in zip(marks, marks[1:], strict=False):
            unknown = [n for n in range(first, last) if n not in lengths]
            # Ranks that are already known go first; a run that may broadcast takes what is left.
            unknown.sort(key=lambda n: (items[n].axes[0] not in self.extents, items[n].broadcasts))
            for number in unknown[:-1]:
                lengths[number] = len(self.extents.get(items[number].axes[0], ()))
            left = stop - start - sum(lengths.get(n, 0) for n in range(first, last))
            if left < 0 or (left and not unknown):
                self._fail(
                    f"{name} has rank {rank}, which does not fit its pattern {source}".strip(),
                    _MisfitError,
                )
            lengths.update(dict.fromkeys(unknown[-1:], left))
        cut = self._arrange(items, [lengths[number] for number in range(len(items))])
        for item, taken in cut:
            if item.size is not None and _conflict(item.size, self.shapes[name][taken[0]]):
                self._fail(
                    f"{self._has(name, taken)}, but its pattern needs {item.size}", _MisfitError
                )
        return cut

    def _claim(self, owner: str, item: Item, dims: Shape) -> None:
        axis = item.axes[0]
        known, exact = self.extents.get(axis), axis in self._exact
        merged: Shape | None
        if known is None:
            merged, self._owners[axis] = dims, owner
        elif item.broadcasts:
            merged = _broadcast(known, dims, exact)
        elif not exact:
            merged = _broadcast(dims, known, True)
        else:
            agree = len(known) == len(dims) and not any(map(_conflict, known, dims))
            merged = tuple(map(_clearer, known, dims)) if agree else None
        if merged is None:
            assert known is not None
            ours, theirs = (dims, known) if item.run else (dims[0], known[0])
            verb = "does not broadcast with" if item.broadcasts or not exact else "differs from"
            self._fail(
                f"{item.text} is {ours} in {owner}, which {verb} {theirs} in {self._owners[axis]}"
            )
        self.extents[axis] = merged
        if not item.broadcasts:
            self._exact.add(axis)

    def _has(self, name: str, taken: list[int]) -> str:
        size = self.shapes[name][taken[0]]
        if self.rank(name) == 2:
            return f"{name} has {size} {('rows', 'columns')[taken[0]]}"
        return f"{name} has {size} in dimension {taken[0]}"

    def _needs(self, item: Item, size: Dim) -> str:
        owner = self._owners[item.axes[0]]
        if len(item.axes) > 1 or owner not in self.cuts:
            return f"{item.text} is {size}, as {self._values([f'#{axis}' for axis in item.axes])}"
        last = self.cuts[owner][-1][0].axes == item.axes
        return f"{owner} flattens to {size} {'columns' if last else f'along {item.axes[0]}'}"

    def _all_known(self, uses: Sequence[str]) -> bool:
        return all(_known(self._size(use[1:])) for use in uses if use.startswith("#"))

    def _values(self, uses: Sequence[str]) -> str:
        """Words for what a rule depends on: attrs, inputs, and `#axis` for a size."""

        def describe(use: str) -> str:
            if use.startswith("#"):
                return f"{use[1:]}={self._size(use[1:])}"
            if use in self.attrs:
                return f"{use}={self.attrs[use]!r}"
            return (
                f"{use} has the shape {self.shapes[use]}"
                if use in self.shapes
                else f"{use} is None"
            )

        return ", ".join(map(describe, uses))

    def _fail(self, problem: str, error: type[ValueError] = ValueError) -> NoReturn:
        rows = [
            (name, *self._rows[name], str(shape))
            for name, shape in self.shapes.items()
            if name in self._rows
        ]
        widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1, 3)]
        table = [
            f"  {name:{widths[0]}}  {pattern:{widths[1]}}  {shape:{widths[2]}}   {remark}".rstrip()
            for name, pattern, remark, shape in rows
        ]
        raise error("\n".join([f"{self.operator}: {problem}", *table]))
