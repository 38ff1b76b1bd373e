# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Let each thread take a small tile through all the steps of a group, within its own cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments import Array
from ..native import launcher, loader, products
from ..simd.caching import LINE
from .actions import Action, RunJob
from .blocking import Product
from .division import USUAL_TASKS
from .jobs import jobs_of
from .layout import Box, Digit, Layout
from .tiles import Group

CORE_BYTES, FEWEST_STRANDS = 2**18, 4  # of a tile; and tiles that threads may take at once
_LONGEST_TASK_CYCLES = 1e7


def scratch_offsets(group: Group, layout: Layout) -> list[int] | None:
    """Where the local buffers lie in a thread's scratch memory, if they fit."""
    buffers = [layout.buffers[name] for name in sorted(group.local)]
    # An odd number of lines apart, so that matching elements fall in different sets of the cache.
    sizes = [(math.ceil(each.nbytes / LINE) + 16 | 1) * LINE for each in buffers]
    *offsets, end = itertools.accumulate(sizes, initial=products.SCRATCH_BYTES)
    return offsets if end <= launcher.SCRATCH_BYTES else None


@dataclass(frozen=True, slots=True)
class _RunSeries:
    jobs: Sequence[RunJob]
    held: Sequence[Array]  # the jobs point into these

    def __call__(self, arrays: list[Any]) -> None:
        for job in self.jobs:
            job(arrays)


def _alone(actions: Sequence[Any]) -> Iterator[RunJob]:
    for action in actions:
        yield from action.jobs_for(1) if isinstance(action, Product) else [action]


class _Strands:
    """The words of the jobs of each strand: the tiles that write the same elements, in order.

    Along most digits, the words of a tile are a linear function of its position. So only the
    first two tiles and the last are planned.
    """

    def __init__(self, group: Group, layout: Layout) -> None:
        self._apart, self._cuts = group.apart, group.cuts(layout)
        steady = set(group.apart) - {group.triangle and group.triangle.row}
        self._planned = {
            digit: [*cuts[:2], cuts[-1]] if digit in steady and len(cuts) > 3 else cuts
            for digit, cuts in self._cuts.items()
        }
        self.tiles = group.tiles(layout, self._planned)
        self.share = len(self.tiles) / math.prod(map(len, self._cuts.values()))
        self._words: dict[tuple[range, ...], list[Array]] = {}

    def add(self, tile: Box, jobs: Sequence[RunJob]) -> None:
        strand = self._words.setdefault(tuple(tile[digit] for digit in self._apart), [])
        strand += [each.job for each in jobs]

    def words(self, place: tuple[range, ...] = ()) -> list[Array]:
        if len(place) == len(self._apart):
            return [np.concatenate(self._words[place])]
        digit: Digit = self._apart[len(place)]
        parts = [self.words((*place, cut)) for cut in self._planned[digit]]
        if len(parts) < len(self._cuts[digit]):
            pairs = [(first, second - first) for first, second in zip(*parts[:2], strict=True)]
            regular = range(len(self._cuts[digit]) - 1)
            parts[:2] = [[first + n * gain for first, gain in pairs] for n in regular]
        return list(itertools.chain(*parts))


def series_actions(group: Group, layout: Layout) -> list[Action]:
    strands, offsets = _Strands(group, layout), scratch_offsets(group, layout)
    assert offsets is not None
    slots = [layout.buffers[name].slot for name in sorted(group.local)]
    for slot in slots:
        layout.empty(slot)
    layout.in_series = True
    before, by_tile, after = group.phases(layout, strands.tiles)
    layout.in_series = False
    cycles = 0.0
    for tile, actions in zip(strands.tiles, by_tile, strict=True):
        jobs = list(_alone(actions))
        strands.add(tile, jobs)
        cycles += sum(job.cycles for job in jobs) / strands.share
    each_strand = strands.words()
    words, places = np.concatenate(each_strand), np.array([*zip(slots, offsets, strict=True)])
    ends = [*itertools.accumulate((each.nbytes for each in each_strand), initial=words.ctypes.data)]
    count = len(each_strand)
    tasks = min(count, max(USUAL_TASKS, math.ceil(cycles / _LONGEST_TASK_CYCLES)))
    edges = [ends[count * number // tasks] for number in range(tasks + 1)]
    frames = [
        [layout.slot_count, len(places), places.ctypes.data, start, stop]
        for start, stop in itertools.pairwise(edges)
    ]
    jobs = list(jobs_of(loader.support_address("series"), frames, cycles, needs_scratch=True))
    return [*before, _RunSeries(jobs, (words, places)), *after]
