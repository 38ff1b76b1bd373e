"""A scheduled kernel as jobs: its compiled variant, and a frame of words for each task."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ...locking import cached_property
from ...spec.kernel import Use, base_axis
from ...spec.plan import Number
from ..access.frame import (
    NumberWords,
    ParameterClass,
    Range,
    ScalarClass,
    SpanClass,
    SpanWords,
    SubaxisWords,
    TensorClass,
    TensorWords,
)
from ..access.places import HintWords, Stride
from ..jit import loader
from ..llvm.indexing import IdFilter
from ..llvm.words import flatten
from ..schedule.kernels import KernelSchedule
from ..schedule.layout import Box, Subaxis
from ..schedule.partitions import Partition
from ..schedule.tasks import STEPS_A_BAND, Task
from ..schedule.totals import owned
from ..schedule.traffic import Hints, streams
from ..schedule.variants import Constants
from ..schedule.vectors import crossed
from .actions import Action, ByThreads, Phases, RunJob
from .autotune import FasterOf
from .combining import combine, fill
from .jobs import jobs_of
from .slots import NUMBERS, Slots

_GENERAL = Constants({}, (), {}, {})
_ALL_IDS = range(0, -1)


def _word(value: Any, kind: str) -> int:
    if kind == "float":
        return struct.unpack("q", struct.pack("d", value))[0]  # type: ignore[no-any-return]
    return (int(value) + 2**63) % 2**64 - 2**63


class _Classes:
    """The class of each parameter."""

    def __init__(self, schedule: KernelSchedule) -> None:
        self.schedule, self.kernel = schedule, schedule.step.kernel
        self.layout, self.vectors = schedule.layout, schedule.vectors

    @cached_property
    def _vanishing(self) -> set[str]:
        """An axis of size 1 among the inner loops gets no subaxes, so that its loop vanishes."""
        inner = {
            base_axis(nest[-1].axis)
            for nest in self.kernel.nests
            if self.vectors.lane_of(nest[:-1]) or not self.vectors.along
            if nest[-1].role in ("map", "reduce")
        }
        inner.difference_update(map(base_axis, [*self.vectors.along, *self.kernel.ragged]))
        return {axis for axis in inner if self.layout.sizes(axis) == (1,)}

    def subaxes(self, axis: str) -> list[Subaxis]:
        """Those that a frame has."""
        return [] if base_axis(axis) in self._vanishing else [*self.layout.subaxes([axis])]

    def is_filtered(self, axis: str) -> bool:
        partition = self.schedule.partition
        return partition is not None and partition.axis == axis and bool(self.subaxes(axis))

    def _stride(self, use: Use, subaxis: Subaxis) -> Stride:
        """Whether a tensor is absent must not change its class, or that would compile again."""
        buffer = self.schedule.buffer(use.name)
        stride = buffer.stride(subaxis)
        if use.name in self.layout.active and stride != 1 and self.layout.size(subaxis) > 1:
            return stride if stride in self.schedule.shuffled_steps else "any" if stride else "zero"
        return "either" if buffer.optional and use.mode in ("read", "update") else "unit"

    def _tensor(self, use: Use, constants: Constants) -> TensorClass:
        schedule, buffer = self.schedule, self.schedule.buffer(use.name)
        along = {
            crossed(self.layout, access, lane)
            for nest, access in self.kernel.accesses_of(use.name)
            if (lane := self.vectors.lane_of(nest))
        }
        axes = [*map(self.subaxes, buffer.strides)]
        sizes = tuple(constants.rows.get(each) for axis in axes for each in axis)
        fetches = not constants.even or any(each.lead for each in schedule.hints.values())
        return TensorClass(
            buffer.dtype.name,
            tuple(tuple(self._stride(use, s) if s in along else "any" for s in a) for a in axes),
            use.combiner if use.name in schedule.totals and schedule.totals[use.name].sums else "",
            fetches and streams(self.kernel, self.layout, use),
            use.name in self.layout.inputs,
            sizes if any(sizes) else (),
            constants is not _GENERAL and buffer.default == 1 and buffer.dtype.kind == "f",
        )

    def _span(self, axis: str, constants: Constants) -> SpanClass:
        if self.is_filtered(axis):
            return SpanClass(1, None, is_filtered=True)
        lane, turns = self.vectors.along.get(axis), constants.unrolled.get(axis)
        return SpanClass(
            len(self.subaxes(axis)),
            lane,
            turns,
            axis in constants.even,
            overlaps=axis in constants.overlapped,
            band=STEPS_A_BAND * (axis == constants.banded and not turns),
        )

    def of(self, constants: Constants) -> list[ParameterClass]:
        scalars = enumerate(zip(self.kernel.scalars, self.schedule.step.scalars, strict=True))
        return [
            *(self._tensor(use, constants) for use in self.kernel.tensors),
            *(self._span(axis, constants) for axis in self.kernel.axes),
            *(
                ScalarClass(kind.partition(":")[0], constants.scalars.get(n), type(value) is Number)
                for n, (kind, value) in scalars
            ),
        ]


class _Frames:
    def __init__(self, schedule: KernelSchedule, slots: Slots) -> None:
        self.schedule, self.slots, self.classes = schedule, slots, _Classes(schedule)
        self.kernel, self.layout = schedule.step.kernel, schedule.layout
        general, special = map(self.classes.of, (_GENERAL, schedule.constants or _GENERAL))
        self.address = loader.kernel_address(
            self.kernel.function, self.layout.real, schedule.vectors.lanes, general, special
        )
        self.scalars = flatten(
            NumberWords(slots.named[NUMBERS], each.place)
            if type(each) is Number
            else _word(each, kind)
            for each, kind in zip(schedule.step.scalars, self.kernel.scalars, strict=True)
        )

    def origin(self, name: str, tile: Box, task: Task) -> tuple[int, int]:
        """The slot of a task's copy of a tensor, and the offset of position zero in bytes."""
        buffer, total, copy = self.schedule.buffer(name), self.schedule.totals.get(name), 0
        for each in total.split if total else ():
            copy = copy * self.schedule.division.parts(each) + task.get(each, 0)
        slot = self.slots.of(buffer, total.copies if total else 1)
        return slot, (buffer.origin(tile) + copy * buffer.size) * buffer.dtype.itemsize

    def _step(self, name: str, subaxis: Subaxis) -> SubaxisWords:
        """A subaxis of size 1 is classed as dense, and a window may hang over it."""
        size = self.layout.size(subaxis)
        stride = 1 if size == 1 else self.schedule.buffer(name).stride(subaxis)
        return SubaxisWords(stride * (name in self.layout.active), size)

    def tensors(self, tile: Box, task: Task, hints: Mapping[str, Hints]) -> Iterator[TensorWords]:
        for use in self.kernel.tensors:
            axes = map(self.classes.subaxes, self.schedule.buffer(use.name).strides)
            steps = tuple(tuple(self._step(use.name, each) for each in axis) for axis in axes)
            own = HintWords(*hints.get(use.name, Hints())[:3])
            yield TensorWords(*self.origin(use.name, tile, task), own, steps)

    def spans(self, tile: Box, task: Task, ids: range = _ALL_IDS) -> Iterator[SpanWords]:
        for axis in self.kernel.axes:
            ranges, filters = [], []
            for each in self.classes.subaxes(axis):
                size = self.layout.size(each)
                span = self.schedule.division.share(tile.get(each, range(size)), each, task)
                ranges.append(Range(span.start, span.stop, size))
            if (partition := self.schedule.partition) and self.classes.is_filtered(axis):
                slot = self.slots.of(self.layout.buffers[partition.ids])
                filters.append(IdFilter(slot, ids.start, ids.stop - ids.start))
            yield SpanWords(tuple(ranges), tuple(filters))

    def clearing(self, use: Use, task: Task) -> tuple[int, int, int]:
        """The part of a result that a task zeroes first: the slot, the offset and the bytes."""
        buffer, (slot, start) = self.schedule.buffer(use.name), self.origin(use.name, {}, task)
        first, count, _ = owned(use, buffer, self.layout, self.schedule.division, task)
        return slot, start + first * buffer.dtype.itemsize, count * buffer.dtype.itemsize

    def jobs(self, tile: Box) -> list[Action]:
        if self.schedule.partition and self.schedule.partition.pays:
            return [ByThreads(partial(self.partitioned, self.schedule.partition))]
        hints = self.schedule.hints
        bypasses = {name: Hints(bypass=True) for name, each in hints.items() if each.is_tuned}
        if tile or not bypasses:
            return [*self.divided(tile, hints)]
        return [
            *map(FasterOf, self.divided(tile, hints), self.divided(tile, {**hints, **bypasses}))
        ]

    def divided(self, tile: Box, hints: Mapping[str, Hints]) -> list[RunJob]:
        totals, frames = self.schedule.totals, list[list[int]]()
        cleared = [
            u
            for u in self.kernel.tensors
            if u.name in totals and totals[u.name].clearing == "by task"
        ]
        for task in self.schedule.division.tasks():
            if not frames or any(each.split for each in totals.values()):
                tensors = flatten(self.tensors(tile, task, hints))
            clearings = flatten(self.clearing(use, task) for use in cleared)
            frames.append([*tensors, *flatten(self.spans(tile, task)), *self.scalars, *clearings])
        return [*jobs_of(self.address, frames, self.schedule.cycles, clears=len(cleared))]

    def partitioned(self, partition: Partition, threads: int) -> list[RunJob]:
        parts, (slot, _) = partition.parts(threads), self.origin(partition.result, {}, {})
        row = partition.row * self.schedule.buffer(partition.result).dtype.itemsize
        # What lies ahead of a task's row is mostly other tasks'.
        tensors, frames = (
            flatten(self.tensors({}, {}, {} if parts[1:] else self.schedule.hints)),
            [],
        )
        for ids in parts:
            spans = flatten(self.spans({}, {}, ids if parts[1:] else _ALL_IDS))
            frames.append([*tensors, *spans, *self.scalars, slot, ids.start * row, len(ids) * row])
        return [*jobs_of(self.address, frames, self.schedule.cycles, clears=1)]


def kernel_phases(schedule: KernelSchedule, slots: Slots, tiles: Sequence[Box]) -> Phases:
    written = (use for use in schedule.step.uses if use.mode != "read")
    if not any(schedule.layout.buffers[use.name].size for use in written):
        return Phases([], [[] for _ in tiles], [])  # it need not even be compiled
    frames = _Frames(schedule, slots)
    phases = Phases([], [*map(frames.jobs, tiles)], [])
    for name, total in schedule.totals.items():
        slot, result = slots.of(total.buffer, total.copies), schedule.layout.buffers[name]
        if total.clearing == "before":
            phases.before.append(fill(slot, slots, total.identity))
        if total.combiner:
            phases.after.extend(combine(total.combiner, total.buffer, total.copies, result, slots))
    return phases
