# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Turn a kernel into jobs: the class of each parameter, and a frame of words for each task."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..kernel import Kernel, Use
from ..native import loader
from ..native.loader import Variant
from ..simd.frame import ParameterClass, SpanClass, TensorClass
from ..simd.places import Stride
from .actions import Action, ByThreads, RunJob
from .bundling import bundling_of
from .division import TASK_CYCLES, Division, Place, chunks_of
from .jobs import jobs_of
from .layout import Box, Digit, Layout, base_axis
from .racing import FasterOf
from .results import Results
from .sieving import ALL_IDS, Sieve, sieve_of
from .specialising import NOTHING_KNOWN, Known, known_of
from .spreading import spread_of
from .staging import stage_of
from .traffic import (
    BYPASS,
    NO_HINTS,
    hints_of,
    may_bypass,
    reads_in_halves,
    streaming_cycles,
    streams,
)
from .vectorize import SHUFFLED_STEPS, Vectors, choose_vectors, crossed_digit, lane_of
from .widths import lanes_of_map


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
        if self.kernel.is_serial:
            return []
        fixed = {axis for use in self.uses if use.mode != "add" for axis in use.over.split()}
        return list(layout.digits(axis for axis in self.kernel.outer if axis not in fixed))

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        """What to do before the tiles, for each of them, and after them."""
        tasks = _Tasks(self, layout, tiles)
        return tasks.results.before, [list(tasks.jobs(tile)) for tile in tiles], tasks.results.after


def _word(value: Any, dtype: str) -> int:
    if dtype == "float":
        return struct.unpack("q", struct.pack("d", value))[0]  # type: ignore[no-any-return]
    return (int(value) + 2**63) % 2**64 - 2**63


class _Tasks:
    def __init__(self, step: Launch, layout: Layout, tiles: Sequence[Box]) -> None:
        kernel = self.kernel = step.kernel
        tile = {digit: max((each[digit] for each in tiles), key=len) for digit in tiles[0]}
        tile_sizes = {digit: len(part) for digit, part in tile.items()}
        self.vectors, self.cycles = choose_vectors(kernel, layout, tile_sizes, step.vectors)
        is_free = not (tile or layout.in_series or step.vectors)
        spread = spread_of(kernel, layout, self.cycles) if is_free else None
        turned = stage_of(kernel, layout, self.cycles) if is_free and not spread else None
        stage = self.stage = spread or turned
        if stage:
            layout, self.vectors, self.cycles = stage.layout, stage.vectors, stage.cycles
        self.layout, self.bundling = layout, None
        if is_free and not stage:
            self.bundling = bundling_of(kernel, layout, self.vectors, self.cycles)
            self.vectors = self.bundling.vectors if self.bundling else self.vectors
        sizes = {d: tile_sizes.get(d, n) for d, n in layout.digits(kernel.axes).items()}
        self.time = max(
            self.cycles, 0 if tile or layout.in_series else streaming_cycles(kernel, layout)
        )
        self.sieve = None if tile or stage else sieve_of(kernel, layout, self.vectors, self.cycles)
        chunks: dict[Digit, int] = {}
        if not (self.sieve and self.sieve.pays):
            only = turned.digit if turned else None
            chunks = chunks_of(kernel, layout, self.vectors, self.time, sizes, bool(tile), only)
        self.division = Division(sizes, chunks)
        self.results = Results(kernel, layout, self.vectors, self.division, bool(tile))
        self.buffers, self.vanishing = self.results.buffers, self._vanishing()
        whole = [
            use
            for use in step.uses
            if use.name in layout.active - self.results.shared.keys()
            if not (stage and stage.holds(layout.buffers[use.name])) and not self._walked(use)
        ]
        self.hints = {
            use.name: hints_of(kernel, layout, self.vectors, use, self.division) for use in whole
        }
        self.bypasses = {
            use.name: BYPASS
            for use in whole
            if may_bypass(kernel, layout, self.vectors, use, use.name in self.results.summing)
        }
        tensors = [*map(self._tensor_class, step.uses)]
        known = known_of(kernel, layout, self.vectors, self.time, tiles, chunks)
        general = Variant(self.vectors.lanes, [*tensors, *self._other_classes(step, NOTHING_KNOWN)])
        if known.even and not any(lead for _, lead, _ in self.hints.values()):
            tensors = [each._replace(streams=False) for each in tensors]
        tensors = [*map(partial(self._special_class, known), tensors, step.uses)]
        lanes = self.vectors.lanes
        if known.even and is_free and not stage:
            lanes = lanes_of_map(kernel, layout, self.vectors, self.division)
        special = Variant(lanes, [*tensors, *self._other_classes(step, known)])
        self.address = loader.kernel_address(kernel.function, layout.real, general, special)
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

    def _is_sieved(self, axis: str) -> bool:
        return self.sieve is not None and self.sieve.axis == axis and self._depth(axis) > 0

    def _other_classes(self, step: Launch, known: Known) -> Iterator[ParameterClass]:
        kinds = self.kernel.scalars
        yield from (self._span_class(axis, known) for axis in self.kernel.axes)
        yield from map(known.scalar_class, kinds, step.scalars)

    def _span_class(self, axis: str, known: Known) -> SpanClass:
        if self._is_sieved(axis):
            return SpanClass(1, None, is_sieved=True)
        lane, turns = self.vectors.digits.get(axis), known.turns.get(axis)
        return SpanClass(self._depth(axis), lane, turns, axis in known.even)

    def _walked(self, use: Use) -> Digit | None:
        bundling = self.bundling
        return (bundling.axis, 0) if bundling and use.name in bundling.tensors else None

    def _tensor_class(self, use: Use) -> TensorClass:
        sums = use.name in self.results.summing
        crossed = {
            crossed_digit(self.layout, touch, lane)
            for nest in self.kernel.nests
            if (lane := lane_of(nest, self.vectors))
            for touch in nest[-1].touches
            if touch.tensor == use.name
        } | {self._walked(use)}
        buffer = self.buffers[use.name]
        strides = tuple(
            tuple(
                self._stride(use, (axis, number)) if (axis, number) in crossed else "any"
                for number in range(self._depth(axis))
            )
            for axis in buffer.strides
        )
        is_input = use.mode == "read" and self.layout.is_given(buffer)
        is_stream = streams(self.kernel, self.layout, use)
        in_halves = is_stream and reads_in_halves(self.kernel, self.layout)
        return TensorClass(buffer.dtype.name, strides, sums, is_stream, is_input, in_halves)

    def _special_class(self, known: Known, general: TensorClass, use: Use) -> TensorClass:
        buffer = self.buffers[use.name]
        sizes = [known.slid.get((a, n)) for a in buffer.strides for n in range(self._depth(a))]
        return general._replace(
            foresees=use.lookup and self.hints.get(use.name, NO_HINTS)[0] > 0,
            sizes=tuple(sizes) if any(sizes) else (),
            is_one=known.flags and buffer.default == 1 and buffer.dtype.kind == "f",
        )

    def _stride(self, use: Use, digit: Digit) -> Stride:
        """Whether a tensor is absent must not change its class, or that would compile again."""
        if self.bundling and self._walked(use):
            return self.bundling.direction if digit == self._walked(use) else "any"
        buffer = self.buffers[use.name]
        stride, is_present = buffer.stride(digit), use.name in self.layout.active
        if is_present and stride != 1 and self.layout.sizes(digit[0])[digit[1]] > 1:
            # Each step is a compilation, which only a long call repays.
            if stride in SHUFFLED_STEPS and self.cycles > TASK_CYCLES:
                return stride
            return "any" if stride else "zero"
        return "either" if buffer.optional and use.mode in ("read", "update") else "unit"

    def _frame(self, tile: Box, place: Place, hints: Mapping[str, Sequence[int]]) -> list[int]:
        """The words of a task, but for its spans and scalars."""
        words: list[int] = []
        for name, buffer in self.buffers.items():
            words += [*self.results.origin(name, tile, place), *hints.get(name, NO_HINTS)]
            for axis, strides in buffer.strides.items():
                for stride, size in zip(
                    strides[: self._depth(axis)], self.layout.sizes(axis), strict=False
                ):
                    words += [stride * (name in self.layout.active), size]
        return words

    def _spans(self, tile: Box, place: Place, ids: tuple[int, int] = ALL_IDS) -> Iterator[int]:
        for axis in self.kernel.axes:
            for number, size in enumerate(self.layout.sizes(axis)[: self._depth(axis)]):
                span = tile.get((axis, number), range(size))
                span = self.division.share(span, (axis, number), place)
                yield from (span.start, span.stop, size)
            if self.sieve and self._is_sieved(axis):
                yield from (self.sieve.ids_slot, *ids)

    def jobs(self, tile: Box) -> Iterator[Action]:
        if self.sieve and self.sieve.pays:
            return iter([ByThreads(partial(self._sifting_jobs, self.sieve))])
        through = self._jobs(tile, self.hints)
        if not self.bypasses:
            return through
        return map(FasterOf, through, self._jobs(tile, self.hints | self.bypasses))

    def _jobs(self, tile: Box, hints: Mapping[str, Sequence[int]]) -> Iterator[RunJob]:
        frames: list[list[int]] = []
        for place in self.division.places():
            if self.results.shared or not frames:
                tensors = self._frame(tile, place, hints)
            rest = [*self._spans(tile, place), *self.scalars, *self.results.clearings(place)]
            frames.append(tensors + rest)
        clears = len(self.results.cleared)
        if not self.stage:
            return jobs_of(self.address, frames, self.time, clears=clears)
        axis, number = self.stage.digit
        earlier = self.kernel.axes[: self.kernel.axes.index(axis)]
        span = len(tensors) + 3 * (sum(map(self._depth, earlier)) + number)
        head = self.stage.head(self.address, len(frames[0]), span)
        return jobs_of(
            self.stage.address, [head + each for each in frames], self.time, True, clears
        )

    def _sifting_jobs(self, sieve: Sieve, threads: int) -> list[RunJob]:
        (result,) = (self.buffers[use.name] for use in self.kernel.tensors if use.mode != "read")
        row_bytes = sieve.row * result.dtype.itemsize
        parts = sieve.parts(threads, row_bytes)
        # What lies ahead of a task's row is mostly other tasks'.
        own = {name: (row, 0, 0) for name, (row, _, _) in self.hints.items()}
        tensors = self._frame({}, {}, own if parts[1:] else self.hints)
        frames = []
        for ids in parts:
            clearing = result.slot, ids.start * row_bytes, len(ids) * row_bytes
            spans = self._spans({}, {}, (ids.start, len(ids)) if parts[1:] else ALL_IDS)
            frames.append([*tensors, *spans, *self.scalars, *clearing])
        return list(jobs_of(self.address, frames, self.time, clears=1))
