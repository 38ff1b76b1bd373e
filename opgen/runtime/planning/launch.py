"""Cut a kernel into tasks. The cut follows from shapes alone, so threads never change the bits."""

from __future__ import annotations

import ctypes
import itertools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import threads
from ..kernel import Kernel, Use
from ..native import loader
from ..simd.frame import LANES, ParameterClass, ScalarClass, SpanClass, TensorClass
from .actions import Action, Combine, Fill, RunJob
from .layout import Box, Buffer, Digit, Layout, base_axis
from .vectorize import choose_lanes

_TASK_CYCLES = 25_000  # the least work that is worth handing to another thread
_USUAL_TASKS = 32
_LONGEST_TASK_CYCLES = 4e6
_JOB_CYCLES = 2e8  # Python looks for Ctrl-C between jobs
_SHORTEST_STRETCH = 256  # elements that a task streams through, at least
_EXACT_TERMS = 256  # a total of more terms than this is kept in float64
_REDUCTIONS = {"add": np.add, "sum": np.add, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True, eq=False)
class Launch:
    """A step of a plan: one kernel, with the values of its scalars."""

    kernel: Kernel
    scalars: Sequence[Any]

    @property
    def uses(self) -> tuple[Use, ...]:
        return self.kernel.tensors

    def tileable(self, layout: Layout) -> list[Digit]:
        if any(nest[-1].role == "serial" for nest in self.kernel.nests()):
            return []
        fixed = {axis for use in self.uses if use.mode != "add" for axis in use.over.split()}
        return list(layout.digits(axis for axis in self.kernel.outer if axis not in fixed))

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        """What to do before the tiles, for each of them, and after them."""
        tasks = _Tasks(self, layout, tiles[0])
        return tasks.before, [list(tasks.jobs(tile)) for tile in tiles], tasks.after


def _is_bare(use: Use, buffer: Buffer, digit: Digit) -> bool:
    """Whether tasks that differ along a digit write different elements."""
    return digit[0] not in use.moved.split() and buffer.stride(digit) != 0


class _Tasks:
    def __init__(self, step: Launch, layout: Layout, tile: Box) -> None:
        self.kernel, self.layout, self.tiled = step.kernel, layout, bool(tile)
        tile_sizes = {digit: len(part) for digit, part in tile.items()}
        self.lanes, self.cycles = choose_lanes(self.kernel, layout, tile_sizes)
        self.sizes = {d: tile_sizes.get(d, n) for d, n in layout.digits(self.kernel.axes).items()}
        self.writes = [use for use in step.uses if use.mode != "read" and use.name in layout.active]
        self.chunks = self._chunks()
        self.before: list[Action] = []
        self.after: list[Action] = []
        self.buffers = {use.name: layout.buffers[use.name] for use in step.uses}
        self.shared: dict[str, list[Digit]] = {}  # the digits along which results are partial
        self.depths = self._depths()
        classes: list[ParameterClass] = [*map(self._tensor_class, step.uses)]
        classes += [SpanClass(self._depth(axis), self.lanes.get(axis)) for axis in self.kernel.axes]
        classes += map(ScalarClass, self.kernel.scalars)
        self.address = loader.kernel_address(self.kernel.function, layout.real, classes)
        self.scalars = [
            struct.unpack("q", struct.pack("d", value))[0]
            if dtype == "float"
            else (int(value) + 2**63) % 2**64 - 2**63
            for value, dtype in zip(step.scalars, self.kernel.scalars, strict=True)
        ]

    def _depths(self) -> dict[str, int]:
        """An axis of size 1 inside a vectorised loop gets no digits, so that its loop vanishes."""
        inside = {
            base_axis(nest[-1].axis)
            for nest in self.kernel.nests()
            if any(loop.axis in self.lanes for loop in nest[:-1])
            and nest[-1].role in ("map", "reduce")
        }
        vectorised = set(map(base_axis, self.lanes))
        return {axis: 0 for axis in inside - vectorised if self.layout.sizes(axis) == (1,)}

    def _depth(self, axis: str) -> int:
        return self.depths.get(base_axis(axis), len(self.layout.sizes(axis)))

    def _chunks(self) -> dict[Digit, int]:
        """The length of a task along each digit that is divided."""
        wanted = min(
            self.cycles / _TASK_CYCLES, max(_USUAL_TASKS, self.cycles / _LONGEST_TASK_CYCLES)
        )
        chunks: dict[Digit, int] = {}
        copies = 1
        for digit in self.layout.digits(self.kernel.outer):
            size, parts = self.sizes[digit], int(wanted)
            colliding = [
                use
                for use in self.writes
                if not _is_bare(use, self.layout.buffers[use.name], digit)
            ]
            for use in colliding:
                # Each part needs a copy of the result; all copies stay small beside the work.
                held = max(self.layout.buffers[use.name].size, 1)
                work = math.prod(self.layout.digits(self._domain(use)).values())
                allowed = max(work // (32 * held), 4096 // held) // copies
                # A reduction's result may be read within its tile, before parts could be combined.
                divisible = use.mode == "add" or (use.mode in _REDUCTIONS and not self.tiled)
                parts = min(parts, allowed if divisible else 1)
            if parts < 2 or size < 2:
                continue
            grain = LANES[self.layout.real] if self.lanes.get(digit[0]) == digit[1] else 1
            chunk = math.ceil(size / parts / grain) * grain
            if grain > 1 and self.cycles / size * _SHORTEST_STRETCH < self.cycles / 4:
                chunk = max(chunk, _SHORTEST_STRETCH)
            if chunk < size:
                chunks[digit] = chunk
                wanted /= math.ceil(size / chunk)
                copies *= math.ceil(size / chunk) if colliding else 1
        return chunks

    def _domain(self, use: Use) -> list[str]:
        own = [] if use.mode == "add" else list(self.layout.buffers[use.name].strides)
        return [*own, *use.over.split()]

    def _parts(self, digit: Digit) -> int:
        return math.ceil(self.sizes[digit] / self.chunks[digit])

    def _tensor_class(self, use: Use) -> TensorClass:
        result = buffer = self.buffers[use.name]
        sums = False
        if use.mode in _REDUCTIONS:
            shared = [digit for digit in self.chunks if not _is_bare(use, buffer, digit)]
            copies, dtype = math.prod(map(self._parts, shared)), buffer.dtype
            working = np.dtype(self.layout.real if dtype.kind not in "ib" else dtype)
            domain = self.layout.digits(self._domain(use))
            meeting = math.prod(
                n for digit, n in domain.items() if not _is_bare(use, buffer, digit)
            )
            sums = use.mode == "add" and (bool(use.moved) or meeting != 1)
            terms = meeting if use.lookup else math.prod(domain.values()) / max(buffer.size, 1)
            if sums and working.kind == "f" and terms / copies > _EXACT_TERMS:
                working = np.dtype("float64")
            if use.name not in self.layout.active:
                buffer = replace(buffer, dtype=working if sums else dtype)
            elif copies > 1 or (sums and working != dtype):
                slot = self.layout.allocate((copies, buffer.size), working)
                buffer, self.shared[use.name] = replace(buffer, slot=slot, dtype=working), shared
                self.after.append(Combine(_REDUCTIONS[use.mode], slot, result.slot))
            if sums and use.name in self.layout.active:
                self.before.append(Fill(buffer.slot))
            self.buffers[use.name] = buffer
        return TensorClass(buffer.dtype.name, tuple(map(self._depth, buffer.strides)), sums)

    def _frame(self, tile: Box, parts: Mapping[Digit, int]) -> list[int]:
        words: list[int] = []
        for name, buffer in self.buffers.items():
            copy = 0
            for digit in self.shared.get(name, ()):
                copy = copy * self._parts(digit) + parts[digit]
            words += [
                buffer.slot,
                (buffer.origin(tile) + copy * buffer.size) * buffer.dtype.itemsize,
            ]
            for axis, strides in buffer.strides.items():
                for stride, size in zip(
                    strides[: self._depth(axis)], self.layout.sizes(axis), strict=False
                ):
                    words += [stride * (name in self.layout.active), size]
        for axis in self.kernel.axes:
            for number, size in enumerate(self.layout.sizes(axis)[: self._depth(axis)]):
                span = tile.get((axis, number), range(size))
                if chunk := self.chunks.get((axis, number)):
                    span = span[parts[axis, number] * chunk :][:chunk]
                words += [span.start, span.stop, size]
        return words + self.scalars

    def jobs(self, tile: Box) -> Iterator[Action]:
        numbers = itertools.product(*(range(self._parts(digit)) for digit in self.chunks))
        frames = [self._frame(tile, dict(zip(self.chunks, each, strict=True))) for each in numbers]
        pool = ctypes.addressof(threads.state) if self.cycles > _TASK_CYCLES else 0
        per_job = max(math.ceil(len(frames) * _JOB_CYCLES / max(self.cycles, 1)), _USUAL_TASKS)
        for start in range(0, len(frames), per_job):
            batch = frames[start : start + per_job]
            head = [self.address, len(batch), len(batch[0]), pool, id(None)]
            job = np.array([*head, *itertools.chain(*batch)], np.int64)
            yield RunJob(loader.launch_function(), job)
