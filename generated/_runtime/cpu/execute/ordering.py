# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A scheduled sort or search as jobs for its routine."""

from __future__ import annotations

from ..jit import loader
from ..llvm.words import flatten
from ..routines import searching, sorting
from ..routines.lines import Origin
from ..schedule.ordering import Lines, SearchSchedule, SortSchedule
from .actions import Action, Phases
from .jobs import jobs_of
from .slots import Slots


def _table(lines: Lines, slots: Slots) -> list[int]:
    """As `lines_at` reads it."""
    widths = [each.dtype.itemsize for each in lines.buffers]
    origins = [
        Origin(slots.of(buffer), start * width, step * width)
        for buffer, start, step, width in zip(
            lines.buffers, lines.starts, lines.along[1:], widths, strict=True
        )
    ]
    dims = [
        (size, *(stride * width for stride, width in zip(strides, widths, strict=True)))
        for size, *strides in reversed(lines.across)
    ]
    return flatten([*origins, len(dims), *dims])


def sort_phases(schedule: SortSchedule, slots: Slots) -> Phases:
    terms, values, positions = schedule.tiles[0].buffers
    types = terms.dtype.name, (values if values.array else terms).dtype.name
    form, workspace = "packed" if schedule.is_packed else "pairs", schedule.workspace

    def actions(lines: Lines) -> list[Action]:
        jobs, table = list[Action](), _table(lines, slots)
        for level, (tasks, cycles) in enumerate(schedule.rounds(lines)):
            frame = sorting.Frame(
                schedule.length, schedule.wanted, schedule.step.descending,
                bool(values.array), bool(positions.array),
                schedule.piece, schedule.kept, schedule.room, schedule.levels,
                slots.of(workspace), workspace.nbytes // 2, level, 0, 0,
            )  # fmt: skip
            frames = [[*frame._replace(start=each.start, stop=each.stop), *table] for each in tasks]
            address = loader.routine_address(sorting, "float32", *types, form)
            jobs += jobs_of(address, frames, cycles, needs_scratch=True)
        return jobs

    return Phases([], [*map(actions, schedule.tiles)], [])


def search_phases(schedule: SearchSchedule, slots: Slots) -> Phases:
    edges, values, _ = schedule.tiles[0].buffers
    side = "right" if schedule.step.right else "left"
    address = loader.routine_address(
        searching, "float32", edges.dtype.name, values.dtype.name, side
    )

    def actions(lines: Lines) -> list[Action]:
        (tasks, cycles), table = schedule.round(lines), _table(lines, slots)
        head = schedule.edges, schedule.edge_stride * edges.dtype.itemsize, lines.along.size
        frames = [[*searching.Frame(*head, each.start, each.stop), *table] for each in tasks]
        return [*jobs_of(address, frames, cycles)]

    return Phases([], [*map(actions, schedule.tiles)], [])
