# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run a group's tiles from the actions of a few: shared by all threads, or as a series."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array
from .. import threads
from ..jit import loader
from ..routines import series
from ..schedule.call import GroupSchedule
from ..schedule.kernels import KernelSchedule
from ..schedule.layout import even_cuts
from ..schedule.tiles import Group, corners_of
from .actions import Action, ByThreads, RunJob
from .jobs import jobs_of
from .slots import Slots


class _Block(NamedTuple):
    """Tiles whose `actions` differ only in their words, which are `[1, *position] @ words`."""

    actions: Sequence[Any]
    words: Array
    tiles: int


def expanded(actions: Sequence[Action], thread_count: int) -> list[Any]:
    return [
        each
        for action in actions
        for each in (action.jobs_for(thread_count) if isinstance(action, ByThreads) else [action])
    ]


def _blocks(group: Group, by_corner: Sequence[Sequence[Action]], thread_count: int) -> list[_Block]:
    planned = {
        position: expanded(actions, thread_count)
        for position, actions in zip(group.corners, by_corner, strict=True)
    }
    blocks = []
    for spans in group.blocks:
        corners = [planned[position] for position in corners_of(spans)]
        words = np.stack([np.concatenate([each.words for each in actions]) for actions in corners])
        words[1:] = (words[1:] - words[0]) // [[max(len(span) - 1, 1)] for span in spans]
        words[0] -= [span[0] for span in spans] @ words[1:]
        blocks.append(_Block(corners[0], words, math.prod(map(len, spans))))
    return blocks


class SharedTiles:
    """An action."""

    def __init__(self, group: Group, by_corner: Sequence[Sequence[Action]]) -> None:
        self._group, self._by_corner = group, by_corner
        self._blocks: dict[int, list[_Block]] = {}  # for each number of threads

    def __call__(self, arrays: list[Any]) -> None:
        count, cuts = threads.state[threads.Word.LIMIT], self._group.edges.values()
        if count not in self._blocks:
            self._blocks[count] = _blocks(self._group, self._by_corner, count)
        order = -1 if self._group.backwards else 1
        for position in itertools.product(*(range(edges[-1])[::order] for edges in cuts)):
            number = 0
            for at, edges in zip(position, cuts, strict=True):
                number = number * (len(edges) - 1) + bisect.bisect(edges, at) - 1
            actions, linear, _ = self._blocks[count][number]
            words = (1, *position) @ linear
            for action in actions:
                action.run(words[: len(action.words)], arrays)
                words = words[len(action.words) :]


def series_jobs(
    schedule: GroupSchedule, by_corner: Sequence[Sequence[Action]], slots: Slots
) -> list[RunJob]:
    group, held = schedule.group, []
    blocks = _blocks(group, by_corner, thread_count=1)

    def table(words: Any) -> int:
        held.append(np.asarray(words, np.int64))
        return held[-1].ctypes.data

    moves = [series.Move(slots.of(each), True, offset, 0) for each, offset in group.scratch or ()]
    moves += [
        series.Move(slots.of(total.buffer, total.copies), False, 0, total.buffer.nbytes)
        for step in schedule.steps
        if isinstance(step, KernelSchedule)
        for total in step.totals.values()
        if total.copies > 1
    ]
    cuts = [
        series.Cut(edges[-1], len(edges) - 1, table(edges[1:])) for edges in group.edges.values()
    ]
    rows = [series.BlockWords(each.words.shape[1], table(each.words)) for each in blocks]
    frame = series.Frame(
        len(slots), len(moves), table(moves), len(cuts), table(cuts[::-1]),
        table(rows), max(each.length for each in rows), 0, 0, 0,
    )  # fmt: skip
    # A strand is the tiles that write the same elements, which one thread must take in order.
    length = group.count(group.tile) // group.count(group.apart)
    frames = [
        frame._replace(task=number, start=strands.start * length, stop=strands.stop * length)
        for number, strands in enumerate(even_cuts(group.count(group.apart), group.tasks, 1))
    ]
    cycles = sum(job.cycles * each.tiles for each in blocks for job in each.actions)
    return [*jobs_of(loader.routine_address(series, "float64"), frames, cycles, True, held=held)]
