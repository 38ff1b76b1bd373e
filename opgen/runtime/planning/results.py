"""Where the tasks of a kernel write: in a result, in partial copies, or in a row of their own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..kernel import Kernel, Use
from .actions import Action, Fill
from .combining import combine
from .crowding import MOST_MEETING
from .division import REDUCTIONS, Division, Place, domain_of, is_bare, is_summed, meeting_terms
from .layout import Box, Digit, Layout
from .vectorize import Vectors

_EXACT_TERMS = 256  # a total of more terms than this is kept in float64
_ROWS_A_TASK = 24  # with fewer, a row of memory for each task would not be small beside the result
_SHORTEST_STASH = 256
_ROW_GRAIN = 16  # elements, so that a row fills whole cache lines


class Results:
    """`buffers` are the kernel's tensors as its tasks see them."""

    def __init__(
        self,
        kernel: Kernel,
        scalars: Sequence[Any],
        layout: Layout,
        vectors: Vectors,
        division: Division,
        is_tiled: bool,
    ) -> None:
        self._kernel = kernel
        self._may_stand_still = ("step", 0) in zip(kernel.scalars, scalars, strict=True)
        self._layout, self._division, self._is_tiled = layout, division, is_tiled
        self.buffers = {use.name: layout.buffers[use.name] for use in kernel.tensors}
        self.shared: dict[str, list[Digit]] = {}  # the digits along which there are copies
        self.summing: set[str] = set()  # the results in whose elements several terms meet
        self.cleared: list[Use] = []  # those that each task zeroes its part of
        self.before: list[Action] = []
        self.after: list[Action] = []
        self._first_copies: dict[str, int] = {}  # the slots of results that serve as one
        has_rows = not layout.in_series and vectors.digits.keys().isdisjoint(kernel.outer)
        for use in kernel.tensors:
            if use.name in layout.stashes and has_rows:
                self._keep_row_by_row(use.name, kernel.outer)
            elif use.mode in REDUCTIONS:
                self._prepare_totals(use)

    def _keep_row_by_row(self, name: str, outer: tuple[str, ...]) -> None:
        """Give each task one row to use again and again, which stays in the cache."""
        layout, whole = self._layout, self.buffers[name]
        tasks = math.prod(map(self._division.parts, self._division.chunks))
        inner = [axis for axis in whole.strides if axis not in outer]
        size = math.ceil(math.prod(layout.digits(inner).values()) / _ROW_GRAIN) * _ROW_GRAIN
        if size >= _SHORTEST_STASH and tasks * size * _ROWS_A_TASK <= whole.size:
            row = layout.dense(inner, whole.dtype, {})
            layout.release(row)
            strides = {a: row.strides.get(a, (0,) * len(own)) for a, own in whole.strides.items()}
            slot = layout.allocate((tasks, size), whole.dtype)
            self.buffers[name] = replace(row, slot=slot, strides=strides, size=size)
            self.shared[name] = list(self._division.chunks)
            layout.release(whole)

    def _prepare_totals(self, use: Use) -> None:
        """See to partial and widened results."""
        layout, result = self._layout, self.buffers[use.name]
        shared = [digit for digit in self._division.chunks if not is_bare(use, result, digit)]
        copies, domain = math.prod(map(self._division.parts, shared)), domain_of(use, layout)
        meeting, sums = meeting_terms(use, layout), is_summed(use, layout)
        terms = math.prod(domain.values()) / max(result.size, 1) / copies
        at_worst = meeting / max(copies, self._spread(use))
        if at_worst > MOST_MEETING and terms <= _EXACT_TERMS:
            if use.ids and not layout.is_crowded:
                ids = layout.buffers[use.ids]
                unseen = (d for d in domain if not is_bare(use, result, d) and not ids.stride(d))
                most = MOST_MEETING / math.prod(domain[digit] for digit in unseen)
                layout.watched[use.ids] = min(most, layout.watched.get(use.ids, most))
            else:
                terms = at_worst
        working = result.dtype
        if working.kind not in "ib":
            working = np.dtype("float64" if sums and terms > _EXACT_TERMS else layout.real)
        if sums:
            self.summing.add(use.name)
        if use.name not in layout.active:
            self.buffers[use.name] = replace(result, dtype=working if sums else result.dtype)
            return
        clears_itself = sums and self._owns_one_stretch(use)
        if copies > 1 or (sums and working != result.dtype):
            is_pair = copies == 2 and clears_itself and working == result.dtype
            slot = layout.allocate((copies - is_pair, result.size), working)
            self.buffers[use.name] = replace(result, slot=slot, dtype=working)
            self.shared[use.name] = shared
            if is_pair:
                self._first_copies[use.name] = result.slot
            how = "sum" if use.mode == "add" else use.mode
            self.after += combine(how, self.buffers[use.name], copies - is_pair, result, is_pair)
        if clears_itself:
            self.cleared.append(use)
        elif sums:
            self.before.append(Fill(self.buffers[use.name].slot))

    def _spread(self, use: Use) -> int:
        """Over how many places the positions that move evenly deal out the terms, at least."""
        widest = dict.fromkeys(use.moved.split(), 1)
        for touch in (t for nest in self._kernel.nests for t in nest[-1].touches):
            for loop, axis in (touch.moves or {}).items():
                if touch.tensor == use.name and axis in widest and not self._may_stand_still:
                    widest[axis] = max(widest[axis], math.prod(self._layout.sizes(loop)))
        return math.prod(widest.values())

    def _owned(self, use: Use, place: Place) -> tuple[int, int, int]:
        """A task's first element of a result, how many it has, and how far they reach."""
        buffer, first, count, reach = self.buffers[use.name], 0, 1, 1
        for digit, size in self._layout.digits(buffer.strides).items():
            if stride := buffer.stride(digit):
                span = range(size)
                if is_bare(use, buffer, digit):
                    span = self._division.share(span, digit, place)
                first, count = first + span.start * stride, count * len(span)
                reach += (len(span) - 1) * stride
        return first, count, reach

    def _owns_one_stretch(self, use: Use) -> bool:
        """Whether each task can zero its own part, which is then in the cache for its terms."""
        buffer = self.buffers[use.name]
        _, count, reach = self._owned(use, next(self._division.places()))
        is_dense = buffer.size == math.prod(self._layout.spanned(buffer).values())
        return not self._is_tiled and is_dense and 0 < count == reach

    def origin(self, name: str, tile: Box, place: Place) -> tuple[int, int]:
        """The slot of a task's copy of a tensor, and the offset of position zero in bytes."""
        buffer, copy = self.buffers[name], 0
        for digit in self.shared.get(name, ()):
            copy = copy * self._division.parts(digit) + place[digit]
        if name in self._first_copies:
            return buffer.slot if copy else self._first_copies[name], 0
        return buffer.slot, (buffer.origin(tile) + copy * buffer.size) * buffer.dtype.itemsize

    def clearings(self, place: Place) -> Iterator[int]:
        """For each result that a task zeroes a part of: the slot, the offset and the bytes."""
        for use in self.cleared:
            (slot, start), (first, count, _) = (
                self.origin(use.name, {}, place),
                self._owned(use, place),
            )
            width = self.buffers[use.name].dtype.itemsize
            yield from (slot, start + first * width, count * width)
