# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Cut sorts and searches into tasks. Their results are unique, so no cut changes a bit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...spec.plan import Search, Sort
from ..machine import SCRATCH_BYTES, Machine
from .layout import NOWHERE, Box, Buffer, Layout, Sizes, Subaxis, even_cuts
from .matrices import UNIT, Dim, merged
from .tasks import MOST_TASKS, USUAL_TASKS
from .tiles import Scope

BLOCK = 32  # items that are ranked by counting, and terms that are tested at once
ABREAST, STRETCH = 8, 256  # values that are sought side by side, and that make a unit of work
_FEWEST_ROWS = 8  # to keep threads busy without cutting any
_CYCLES_A_LEVEL, _CYCLES_A_ROW = 5, 60
_LONGEST_TASK_CYCLES = 4e6
_ABSENT = Buffer(NOWHERE, np.dtype(np.int64), {})


def scratch_items(room: Any) -> Any:
    """Of each of the two buffers. A block is added past the room, and read past its last item."""
    return room + 2 * BLOCK


class Lines(NamedTuple):
    """One tile of three tensors, as lines `along` one dimension. Strides count elements."""

    buffers: Sequence[Buffer]
    starts: Sequence[int]
    along: Dim
    across: Sequence[Dim]

    @property
    def number(self) -> int:
        return math.prod(dim.size for dim in self.across)


def independent_subaxes(step: Sort | Search, layout: Layout) -> Sizes:
    """Those along which a step may be cut."""
    whole = {step.along, step.to} if isinstance(step, Sort) else {step.along}
    axes = (axis for use in step.uses for axis in layout.buffers[use.name].strides)
    return layout.subaxes(axis for axis in axes if axis not in whole)


def _dims(buffers: Sequence[Buffer], sizes: Sizes, tile: Box) -> list[Dim]:
    spans = {each: len(tile.get(each, range(size))) for each, size in sizes.items()}
    return merged([Dim(n, *(b.stride(s) for b in buffers)) for s, n in spans.items() if n != 1])


def _tasks(units: int, cycles: float, machine: Machine, is_alone: bool) -> list[range]:
    most = min(max(USUAL_TASKS, cycles / _LONGEST_TASK_CYCLES), MOST_TASKS)
    wanted = 1 if is_alone else min(cycles // machine.task_cycles, most)
    return even_cuts(units, wanted, 1) if units else []


class Round(NamedTuple):
    """Tasks that may run at once, each with a range of the pieces or stretches of all lines."""

    tasks: list[range]
    cycles: float


@dataclass(frozen=True)
class SortSchedule:
    """Rows are cut into 2**`levels` pieces, which `routines/sorting.py` describes."""

    step: Sort
    machine: Machine
    tiles: Sequence[Lines]  # of terms, values and positions
    wanted: int
    in_series: bool
    levels: int = 0

    @property
    def length(self) -> int:
        return self.tiles[0].along.size

    @property
    def rows(self) -> int:
        return max(lines.number for lines in self.tiles)

    @property
    def is_packed(self) -> bool:
        return self.tiles[0].buffers[0].dtype.itemsize <= 4 and self.length <= 2**32

    @property
    def item_words(self) -> int:
        return 1 if self.is_packed else 2

    @property
    def piece(self) -> int:
        return -(-self.length >> self.levels)

    @property
    def kept(self) -> int:
        return min(self.wanted, self.piece)

    @property
    def room(self) -> int:
        return min(max(2 * self.kept, BLOCK), self.piece)

    @property
    def scratch_bytes(self) -> int:
        return 2 * int(scratch_items(self.room)) * 8 * self.item_words

    @property
    def workspace(self) -> Buffer:
        words = 2 * (self.rows << self.levels) * self.kept * self.item_words
        name = f"runs of {self.step.terms}" if self.levels else NOWHERE
        return replace(_ABSENT, array=name, size=words)

    @property
    def piece_cycles(self) -> float:
        """The terms that pass the bar grow fewer and fewer, if they come in no order."""
        passing = self.room * (1 + math.log(self.piece / self.room))
        return _CYCLES_A_ROW + self.piece / 2 + passing * _CYCLES_A_LEVEL * self.room.bit_length()

    def rounds(self, lines: Lines) -> list[Round]:
        """One for each level."""
        pieces = lines.number << self.levels
        if not (pieces and self.wanted):
            return []
        merge_cycles = _CYCLES_A_ROW + 2 * _CYCLES_A_LEVEL * self.kept
        return [
            Round(_tasks(pieces, pieces * each, self.machine, self.in_series), pieces * each)
            for each in [self.piece_cycles, *[merge_cycles] * self.levels]
        ]

    def __str__(self) -> str:
        pieces = f", each in {1 << self.levels} pieces" * bool(self.levels)
        return f"sort {self.step.terms}: {self.wanted} of {self.length} in {self.rows} rows{pieces}"


def schedule_sort(step: Sort, layout: Layout, machine: Machine, scope: Scope) -> SortSchedule:
    buffers = [
        layout.buffers[name] if name and name in layout.active | {step.terms} else _ABSENT
        for name in (step.terms, step.values, step.positions)
    ]
    (along, length), (to, wanted) = (_sole_subaxis(layout, each) for each in (step.along, step.to))
    line = Dim(length, buffers[0].stride(along), *(each.stride(to) for each in buffers[1:]))
    sizes = independent_subaxes(step, layout)
    tiles = [
        Lines(buffers, [each.start(tile) for each in buffers], line, _dims(buffers, sizes, tile))
        for tile in scope.corners
    ]
    schedule = SortSchedule(step, machine, tiles, wanted, bool(scope.tasks))
    while wanted and schedule.rows and not scope.tasks and _gains_by_halving(schedule):
        schedule = replace(schedule, levels=schedule.levels + 1)
    return schedule


def _sole_subaxis(layout: Layout, axis: str) -> tuple[Subaxis, int]:
    (found,) = layout.subaxes([axis]).items()
    return found


def _gains_by_halving(schedule: SortSchedule) -> bool:
    """Pieces must fit in the scratch memory, and should be many and stay in the second cache."""
    machine, is_cut = schedule.machine, bool(schedule.levels)
    if schedule.piece <= 2 * BLOCK:
        return False
    if schedule.scratch_bytes > (4 * machine.core_bytes if is_cut else SCRATCH_BYTES):
        return True
    are_few = schedule.rows << schedule.levels < _FEWEST_ROWS
    return are_few and schedule.piece_cycles > 8 * machine.task_cycles


@dataclass(frozen=True)
class SearchSchedule:
    step: Search
    machine: Machine
    tiles: Sequence[Lines]  # of edges, values and results
    edges: int
    edge_stride: int
    in_series: bool

    def round(self, lines: Lines) -> Round:
        cycles = lines.number * lines.along.size * _CYCLES_A_LEVEL * (self.edges + 1).bit_length()
        stretches = lines.number * -(-lines.along.size // STRETCH)
        return Round(_tasks(stretches, cycles, self.machine, self.in_series), cycles)

    def __str__(self) -> str:
        step = self.step
        return f"{step.result} = search of {step.values} in {self.edges} {step.edges}"


def schedule_search(step: Search, layout: Layout, machine: Machine, scope: Scope) -> SearchSchedule:
    edges, values, result = (layout.buffers[use.name] for use in step.uses)
    along, count = _sole_subaxis(layout, step.along)
    # The values may have the axis of the edges too, and each still meets all edges.
    buffers = [edges.with_strides({along: 0}), values, result]

    def lines(tile: Box) -> Lines:
        dims = _dims(buffers, layout.subaxes(result.strides), tile)
        dims.remove(line := max(reversed(dims), key=lambda dim: min(dim.size, ABREAST)))
        return Lines(buffers, [each.start(tile) for each in buffers], line, dims or [UNIT])

    tiles = [*map(lines, scope.corners)]
    return SearchSchedule(step, machine, tiles, count, edges.stride(along), bool(scope.tasks))
