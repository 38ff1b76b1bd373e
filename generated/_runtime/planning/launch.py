# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Turn a kernel into jobs: its compiled variant, and a frame of words for each task."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..kernel import Kernel, Use
from ..native import loader
from ..native.loader import Variant
from .actions import Action, ByThreads, RunJob
from .bundling import bundling_of
from .classes import Classes
from .division import Division, Place, chunks_of
from .jobs import jobs_of
from .layout import Box, Digit, Layout
from .racing import FasterOf
from .results import Results
from .sieving import ALL_IDS, Sieve, sieve_of
from .specialising import known_of
from .spreading import spread_of
from .staging import stage_of
from .traffic import BYPASS, NO_HINTS, hints_of, may_bypass, streaming_cycles
from .vectorize import Vectors, choose_vectors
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
        is_plain = is_free and not stage
        bundling = bundling_of(kernel, layout, self.vectors, self.cycles) if is_plain else None
        self.layout, self.vectors = layout, bundling.vectors if bundling else self.vectors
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
        self.results = Results(
            kernel, step.scalars, layout, self.vectors, self.division, bool(tile)
        )
        self.buffers = self.results.buffers
        self.classes = Classes(
            kernel, layout, self.vectors, self.cycles, self.results, self.sieve, bundling
        )
        whole = [
            use
            for use in step.uses
            if use.name in layout.active - self.results.shared.keys()
            if not (stage and stage.holds(layout.buffers[use.name]))
            if not (bundling and use.name in bundling.tensors)
        ]
        self.hints = {
            use.name: hints_of(kernel, layout, self.vectors, use, self.division) for use in whole
        }
        self.bypasses = {
            use.name: BYPASS
            for use in whole
            if not tile
            if may_bypass(kernel, layout, self.vectors, use, use.name in self.results.summing)
        }
        self.address = self._kernel_address(step, tiles, is_plain)
        self.scalars = list(map(_word, step.scalars, kernel.scalars))

    def _kernel_address(self, step: Launch, tiles: Sequence[Box], is_plain: bool) -> int:
        kernel, layout, vectors, division = self.kernel, self.layout, self.vectors, self.division
        known = known_of(kernel, layout, vectors, self.time, tiles, division.chunks)
        lanes = vectors.lanes
        if known.even and is_plain:
            lanes = lanes_of_map(kernel, layout, vectors, division)
        general = Variant(vectors.lanes, self.classes.general(step.scalars))
        special = Variant(lanes, self.classes.special(step.scalars, known, self.hints))
        return loader.kernel_address(kernel.function, layout.real, general, special)

    def _frame(self, tile: Box, place: Place, hints: Mapping[str, Sequence[int]]) -> list[int]:
        """The words of a task, but for its spans and scalars."""
        words: list[int] = []
        for name, buffer in self.buffers.items():
            words += [*self.results.origin(name, tile, place), *hints.get(name, NO_HINTS)]
            for axis, strides in buffer.strides.items():
                for stride, size in zip(
                    strides[: self.classes.depth(axis)], self.layout.sizes(axis), strict=False
                ):
                    words += [stride * (name in self.layout.active), size]
        return words

    def _spans(self, tile: Box, place: Place, ids: tuple[int, int] = ALL_IDS) -> Iterator[int]:
        for axis in self.kernel.axes:
            for number, size in enumerate(self.layout.sizes(axis)[: self.classes.depth(axis)]):
                span = tile.get((axis, number), range(size))
                span = self.division.share(span, (axis, number), place)
                yield from (span.start, span.stop, size)
            if self.sieve and self.classes.is_sieved(axis):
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
        span = len(tensors) + 3 * (sum(map(self.classes.depth, earlier)) + number)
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
