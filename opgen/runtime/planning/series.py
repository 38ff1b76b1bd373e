"""Let each thread take a small tile through all the steps of a group, within its own cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments import Array
from ..native import launcher, loader, products, series
from ..simd.caching import LINE
from .actions import Action, RunJob
from .division import MOST_TASKS, USUAL_TASKS
from .jobs import jobs_of
from .layout import Layout
from .tiles import Grid, Group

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


def series_actions(group: Group, layout: Layout) -> list[Action]:
    grid, offsets = Grid(group, layout), scratch_offsets(group, layout)
    assert offsets is not None
    slots = [layout.buffers[name].slot for name in sorted(group.local)]
    for slot in slots:
        layout.empty(slot)
    layout.in_series = True
    before, by_corner, after = group.phases(layout, grid.corners)
    layout.in_series = False
    blocks, held = grid.blocks(by_corner, thread_count=1), []

    def table(words: Any) -> int:
        held.append(np.asarray(words, np.int64))
        return held[-1].ctypes.data

    cuts = [series.Cut(edges[-1], len(edges) - 1, table(edges[1:])) for edges in grid.edges]
    rows = [series.Block(each.words.shape[1], table(each.words)) for each in blocks]
    frame = series.Frame(
        layout.slot_count, len(slots), table([*map(series.Local, slots, offsets)]),
        len(cuts), table(cuts[::-1]), table(rows), max(each.length for each in rows), 0, 0,
    )  # fmt: skip
    # A strand is the tiles that write the same elements, which one thread must take in order.
    strands = math.prod(grid.counts[digit] for digit in group.apart)
    length = math.prod(grid.counts.values()) // strands
    cycles = sum(job.cycles * each.tiles for each in blocks for job in each.actions)
    tasks = min(strands, max(USUAL_TASKS, math.ceil(cycles / _LONGEST_TASK_CYCLES)), MOST_TASKS)
    edges = [strands * number // tasks * length for number in range(tasks + 1)]
    frames = [frame._replace(start=start, stop=stop) for start, stop in itertools.pairwise(edges)]
    jobs = list(jobs_of(loader.routine_address(series, "float64"), frames, cycles, True))
    return [*before, _RunSeries(jobs, held), *after]
