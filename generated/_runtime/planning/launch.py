# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Turn a kernel into jobs: the class of each parameter, and a frame of words for each task."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kernel import Kernel, Use
from ..native import loader
from ..simd.frame import ParameterClass, ScalarClass, SpanClass, TensorClass
from ..simd.places import Stride
from .actions import Action, Combine, Fill
from .crowding import MOST_MEETING
from .division import REDUCTIONS, TASK_CYCLES, chunks_of, domain_of, is_bare
from .jobs import jobs_of
from .layout import Box, Digit, Layout, base_axis
from .traffic import FasterOf, lead_of, may_bypass, streams
from .vectorize import SHUFFLED_STEPS, Vectors, choose_vectors, crossed_digit, lane_of

_EXACT_TERMS = 256  # a total of more terms than this is kept in float64
_ROWS_A_TASK = 24  # with fewer, a row of memory for each task would not be small beside the result
_ROW_GAP = 16  # elements, so that no two tasks share a cache line
_LONGEST_FETCHED_ROW = 2**16  # elements; a longer row would push the present one out of the cache


@dataclass(frozen=True, eq=False)
class Launch:
    """A step of a plan: one kernel, with the values of its scalars."""

    kernel: Kernel
    scalars: Sequence[Any]
    vectors: Vectors | None = None  # where the count of cycles is not to choose

    @property
    def uses(self) -> tuple[Use, ...]:
        return self.kernel.tensors

    def tileable(self, layout: Layout) -> list[Digit]:
        if any(nest[-1].role == "serial" for nest in self.kernel.nests):
            return []
        fixed = {axis for use in self.uses if use.mode != "add" for axis in use.over.split()}
        return list(layout.digits(axis for axis in self.kernel.outer if axis not in fixed))

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        """What to do before the tiles, for each of them, and after them."""
        largest = {digit: max((tile[digit] for tile in tiles), key=len) for digit in tiles[0]}
        tasks = _Tasks(self, layout, largest)
        return tasks.before, [list(tasks.jobs(tile)) for tile in tiles], tasks.after


def _word(value: Any, dtype: str) -> int:
    if dtype == "float":
        return struct.unpack("q", struct.pack("d", value))[0]  # type: ignore[no-any-return]
    return (int(value) + 2**63) % 2**64 - 2**63


class _Tasks:
    def __init__(self, step: Launch, layout: Layout, tile: Box) -> None:
        kernel = self.kernel = step.kernel
        self.layout, tile_sizes = layout, {digit: len(part) for digit, part in tile.items()}
        self.vectors, self.cycles = choose_vectors(kernel, layout, tile_sizes, step.vectors)
        self.sizes = {d: tile_sizes.get(d, n) for d, n in layout.digits(kernel.axes).items()}
        self.chunks = chunks_of(kernel, layout, self.vectors, self.cycles, self.sizes, bool(tile))
        self.is_tiled = bool(tile)
        self.cleared: list[Use] = []
        self.before: list[Action] = []
        self.after: list[Action] = []
        self.buffers = {use.name: layout.buffers[use.name] for use in step.uses}
        self.shared: dict[str, list[Digit]] = {}  # the digits along which results are partial
        self.vanishing = self._vanishing()
        for name in sorted(() if layout.in_series else layout.stashes & self.buffers.keys()):
            self._keep_row_by_row(name)
        tensors = [*map(self._tensor_class, step.uses)]
        self.bypassing = {
            use.name
            for use, kind in zip(step.uses, tensors, strict=True)
            if use.name not in self.shared
            and may_bypass(use, layout, self.buffers[use.name], kind.sums)
        }
        self.hints = {use.name: self._hints(use) for use in step.uses}
        classes: list[ParameterClass] = [*tensors]
        classes += [SpanClass(self._depth(a), self.vectors.digits.get(a)) for a in kernel.axes]
        classes += map(ScalarClass, kernel.scalars)
        self.address = loader.kernel_address(
            kernel.function, layout.real, self.vectors.lanes, classes
        )
        self.scalars = list(map(_word, step.scalars, kernel.scalars))

    def _vanishing(self) -> set[str]:
        """An axis of size 1 among the inner loops gets no digits, so that its loop vanishes."""
        inner = {
            base_axis(nest[-1].axis)
            for nest in self.kernel.nests
            if lane_of(nest[:-1], self.vectors) or not self.vectors.digits
            if nest[-1].role in ("map", "reduce")
        }
        inner.difference_update(map(base_axis, self.vectors.digits))
        return {axis for axis in inner if self.layout.sizes(axis) == (1,)}

    def _depth(self, axis: str) -> int:
        return 0 if base_axis(axis) in self.vanishing else len(self.layout.sizes(axis))

    def _parts(self, digit: Digit) -> int:
        return math.ceil(self.sizes[digit] / self.chunks[digit])

    def _keep_row_by_row(self, name: str) -> None:
        """Give each task one row to use again and again, which stays in the cache."""
        whole, outer = self.buffers[name], self.kernel.outer
        tasks = math.prod(map(self._parts, self.chunks))
        inner = [axis for axis in whole.strides if axis not in outer]
        size = math.prod(self.layout.digits(inner).values()) + _ROW_GAP
        if (
            self.vectors.digits.keys().isdisjoint(outer)
            and tasks * size * _ROWS_A_TASK <= whole.size
        ):
            size -= size % _ROW_GAP
            row = self.layout.dense(inner, whole.dtype, {})
            strides = {a: row.strides.get(a, (0,) * len(own)) for a, own in whole.strides.items()}
            self.layout.release(row)
            slot = self.layout.allocate((tasks, size), whole.dtype)
            self.buffers[name] = replace(row, slot=slot, strides=strides, size=size)
            self.shared[name] = list(self.chunks)

    def _tensor_class(self, use: Use) -> TensorClass:
        sums = use.mode in REDUCTIONS and self._prepare_totals(use)
        crossed = {
            crossed_digit(self.layout, touch, lane)
            for nest in self.kernel.nests
            if (lane := lane_of(nest, self.vectors))
            for touch in nest[-1].touches
            if touch.tensor == use.name
        }
        buffer = self.buffers[use.name]
        strides = tuple(
            tuple(
                self._stride(use, (axis, number)) if (axis, number) in crossed else "any"
                for number in range(self._depth(axis))
            )
            for axis in buffer.strides
        )
        return TensorClass(
            buffer.dtype.name, strides, sums, streams(self.kernel, self.layout, use.name)
        )

    def _stride(self, use: Use, digit: Digit) -> Stride:
        """Whether a tensor is absent must not change its class, or that would compile again."""
        buffer = self.buffers[use.name]
        stride, is_present = buffer.stride(digit), use.name in self.layout.active
        if is_present and stride != 1 and self.layout.sizes(digit[0])[digit[1]] > 1:
            # Each step is a compilation, which only a long call repays.
            if stride in SHUFFLED_STEPS and self.cycles > TASK_CYCLES:
                return stride
            return "any" if stride else "zero"
        return "either" if buffer.optional and use.mode in ("read", "update") else "unit"

    def _prepare_totals(self, use: Use) -> bool:
        """See to partial and widened results. Says whether several terms meet in one element."""
        layout, result = self.layout, self.buffers[use.name]
        shared = [digit for digit in self.chunks if not is_bare(use, result, digit)]
        copies, domain = math.prod(map(self._parts, shared)), domain_of(use, layout)
        meeting = math.prod(n for digit, n in domain.items() if not is_bare(use, result, digit))
        sums = use.mode == "add" and (bool(use.moved) or meeting != 1)
        terms = math.prod(domain.values()) / max(result.size, 1) / copies
        if use.lookup and meeting > MOST_MEETING * copies:
            if use.ids and not layout.is_crowded:
                layout.watched[use.ids] = min(copies, layout.watched.get(use.ids, copies))
            else:
                terms = meeting
        working = result.dtype
        if working.kind not in "ib":
            working = np.dtype("float64" if sums and terms > _EXACT_TERMS else layout.real)
        if use.name not in layout.active:
            self.buffers[use.name] = replace(result, dtype=working if sums else result.dtype)
            return sums
        if copies > 1 or (sums and working != result.dtype):
            slot = layout.allocate((copies, result.size), working)
            self.buffers[use.name] = replace(result, slot=slot, dtype=working)
            self.shared[use.name] = shared
            self.after.append(Combine(REDUCTIONS[use.mode], slot, result.slot))
        if sums and self._owns_one_stretch(use):
            self.cleared.append(use)
        elif sums:
            self.before.append(Fill(self.buffers[use.name].slot))
        return sums

    def _owned(self, use: Use, parts: Mapping[Digit, int]) -> tuple[int, int, int]:
        """A task's first element of a result, how many it has, and how far they reach."""
        buffer, first, count, reach = self.buffers[use.name], 0, 1, 1
        for digit, size in self.layout.digits(buffer.strides).items():
            if stride := buffer.stride(digit):
                span = range(size)
                if digit in self.chunks and is_bare(use, buffer, digit):
                    span = span[parts[digit] * self.chunks[digit] :][: self.chunks[digit]]
                first, count = first + span.start * stride, count * len(span)
                reach += (len(span) - 1) * stride
        return first, count, reach

    def _owns_one_stretch(self, use: Use) -> bool:
        """Whether each task can zero its own part, which is then in the cache for its terms."""
        buffer = self.buffers[use.name]
        _, count, reach = self._owned(use, dict.fromkeys(self.chunks, 0))
        digits = self.layout.digits(buffer.strides)
        is_dense = buffer.size == math.prod(n for d, n in digits.items() if buffer.stride(d))
        return not self.is_tiled and is_dense and 0 < count == reach

    def _start(self, name: str, tile: Box, parts: Mapping[Digit, int]) -> int:
        """The offset of position zero in a task's copy of a tensor."""
        copy = 0
        for digit in self.shared.get(name, ()):
            copy = copy * self._parts(digit) + parts[digit]
        return self.buffers[name].origin(tile) + copy * self.buffers[name].size

    def _clearings(self, parts: Mapping[Digit, int]) -> Iterator[int]:
        for use in self.cleared:
            buffer, (first, count, _) = self.buffers[use.name], self._owned(use, parts)
            start, width = self._start(use.name, {}, parts) + first, buffer.dtype.itemsize
            yield from (buffer.slot, start * width, count * width)

    def _row_distance(self, name: str) -> int:
        """From an element to its match in the next row that a task takes."""
        outer = [d for d, size in self.layout.digits(self.kernel.outer).items() if size > 1]
        row = math.prod(size for digit, size in self.sizes.items() if digit not in outer)
        if not outer or row > _LONGEST_FETCHED_ROW:
            return 0
        axis, number = outer[-1]
        rows = self.vectors.lanes if self.vectors.digits.get(axis) == number else 1
        return rows * self.buffers[name].stride((base_axis(axis), number))

    def _hints(self, use: Use) -> list[int]:
        """The words of `Hints`, for stores through the cache."""
        buffer = self.buffers[use.name]
        if use.name not in self.layout.active or use.name in self.shared:
            return [0, 0, 0]
        if use.fetched and (distance := self._row_distance(use.name)):
            return [distance * buffer.dtype.itemsize, 0, 0]
        return [
            0,
            lead_of(self.kernel, self.layout, self.vectors, use, self.sizes | self.chunks),
            0,
        ]

    def _frame(
        self, tile: Box, parts: Mapping[Digit, int], bypassing: Collection[str]
    ) -> list[int]:
        """The words of a task, but for its spans and scalars."""
        words: list[int] = []
        for name, buffer in self.buffers.items():
            start, width = self._start(name, tile, parts), buffer.dtype.itemsize
            words += [
                buffer.slot,
                start * width,
                *([0, 0, 1] if name in bypassing else self.hints[name]),
            ]
            for axis, strides in buffer.strides.items():
                for stride, size in zip(
                    strides[: self._depth(axis)], self.layout.sizes(axis), strict=False
                ):
                    words += [stride * (name in self.layout.active), size]
        return words

    def _spans(self, tile: Box, parts: Mapping[Digit, int]) -> Iterator[int]:
        for axis in self.kernel.axes:
            for number, size in enumerate(self.layout.sizes(axis)[: self._depth(axis)]):
                span = tile.get((axis, number), range(size))
                if chunk := self.chunks.get((axis, number)):
                    span = span[parts[axis, number] * chunk :][:chunk]
                yield from (span.start, span.stop, size)

    def jobs(self, tile: Box) -> Iterator[Action]:
        through = self._jobs(tile, ())
        return (
            map(FasterOf, through, self._jobs(tile, self.bypassing)) if self.bypassing else through
        )

    def _jobs(self, tile: Box, bypassing: Collection[str]) -> Iterator[Action]:
        frames: list[list[int]] = []
        for numbers in itertools.product(*(range(self._parts(digit)) for digit in self.chunks)):
            parts = dict(zip(self.chunks, numbers, strict=True))
            if self.shared or not frames:
                tensors = self._frame(tile, parts, bypassing)
            frames.append(
                [*tensors, *self._spans(tile, parts), *self.scalars, *self._clearings(parts)]
            )
        return jobs_of(self.address, frames, self.cycles, clears=len(self.cleared))
