# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Steps that run together, for one tile after another.

What a tile's tasks are told is a linear function of its position, as long as its size stays the
same. So only the corners of each block of such tiles are planned, however many tiles there are.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ...locking import cached_property
from ...spec.plan import Step, Triangle, reads
from ..machine import LINE, SCRATCH_BYTES
from .copies import Copy
from .layout import Box, Buffer, Layout, Sizes, Subaxis

FEWEST_STRANDS = 4  # that threads may take at once, for a series to pay
RESERVED_BYTES = 2**20  # of the scratch memory, for a matrix product's panels or a sort's items
_MOST_STRIPS = 16  # of a triangle

Position: TypeAlias = tuple[int, ...]  # of a tile, counted in tiles along each subaxis


class Scope(NamedTuple):
    """What a step must know of the tiles that it runs in, of which there are so many `tiles`."""

    corners: Sequence[Box] = ({},)
    tiles: int = 1
    apart: tuple[Subaxis, ...] = ()
    tasks: int = 0
    ids_repeat: bool = False  # whether scatters must be ready for ids that come back often
    reread: Collection[str] = ()  # the results that a later step of a tile reads

    @property
    def tile(self) -> Sizes:
        return {each: max(len(box[each]) for box in self.corners) for each in self.corners[0]}


class Turns(NamedTuple):
    """The steps of a sweep, which go through a tile one position at a time.

    `carried` says for some local tensors how many positions the next tile reads of this one.
    """

    steps: Sequence[Step]
    along: Subaxis
    backwards: bool
    carried: Mapping[str, int]

    def ends(self, tile: Box) -> list[Box]:
        """The first turn in a tile, and the last."""
        span = tile[self.along][:: -1 if self.backwards else 1]
        return [{self.along: range(at, at + 1)} for at in (span[0], span[-1])]


@dataclass(frozen=True)
class Group:
    """The buffers of the `local` tensors hold one tile.

    Threads share each step of each tile, unless the group is a *series*. Then each of its `tasks`
    takes whole tiles that differ along `apart`, with the local tensors in its scratch memory.
    """

    steps: Sequence[Step | Copy]
    layout: Layout
    tile: Sizes = field(default_factory=dict)
    local: Sequence[str] = ()
    triangle: Triangle | None = None
    apart: tuple[Subaxis, ...] = ()
    tasks: int = 0
    turns: Turns | None = None

    @property
    def backwards(self) -> bool:
        return self.turns is not None and self.turns.backwards

    def is_swept(self, step: Step | Copy) -> bool:
        return self.turns is not None and step in self.turns.steps

    def scope(self, step: Step | Copy, ids_repeat: bool = False) -> Scope:
        corners, count = [*self.corners.values()], self.count(self.tile)
        if self.turns and self.is_swept(step):
            corners = [end for each in corners for end in self.turns.ends(each)]
            count = self.layout.size(self.turns.along)
        reread = reads(*(each for each in self.steps if not isinstance(each, Copy)))
        return Scope(corners, count, self.apart, self.tasks, ids_repeat, reread)

    @cached_property
    def edges(self) -> dict[Subaxis, list[int]]:
        """Where blocks start and end, from the outermost subaxis in.

        The first tile may start a sum, and the last be short.
        """
        found = {}
        for each in sorted(self.tile, key=lambda each: each not in self.apart):
            size, length = self.layout.size(each), self.tile[each]
            count = -(-size // length)
            edges = {0, int(each not in self.apart), size // length, count}
            if self.triangle and each.axis == self.triangle.row:
                edges.update(count * number // _MOST_STRIPS for number in range(_MOST_STRIPS))
            found[each] = sorted(edges)
        return found

    @cached_property
    def arrays(self) -> set[str]:
        """Those that its steps use."""
        buffers = [
            buffer
            for step in self.steps
            for buffer in (
                (step.source, step.target)
                if isinstance(step, Copy)
                else (self.layout.buffers[use.name] for use in step.uses)
            )
        ]
        return {each.array for each in buffers}

    def count(self, subaxes: Sequence[Subaxis] | Sizes) -> int:
        """Of the tiles along some subaxes."""
        return math.prod(self.edges[each][-1] for each in subaxes)

    @cached_property
    def blocks(self) -> list[tuple[range, ...]]:
        return list(itertools.product(*([*map(range, e, e[1:])] for e in self.edges.values())))

    @cached_property
    def corners(self) -> dict[Position, Box]:
        return {each: self._box(each) for block in self.blocks for each in corners_of(block)}

    def _box(self, position: Position) -> Box:
        box = {}
        for (each, edges), number in zip(self.edges.items(), position, strict=True):
            whole, length = range(self.layout.size(each)), self.tile[each]
            box[each] = whole[number * length :][:length]
            if self.triangle and each.axis == self.triangle.row:
                rows = len(whole[: edges[bisect.bisect(edges, number)] * length])
                column = Subaxis(self.triangle.column, 0)
                box[column] = range(self.layout.size(column))[: max(rows + self.triangle.reach, 1)]
        return box

    @cached_property
    def scratch(self) -> list[tuple[Buffer, int]] | None:
        """Where the local buffers of a series lie in a thread's scratch memory, if they fit."""
        buffers = [self.layout.buffers[name] for name in self.local]
        # An odd number of lines apart, so that matching elements fall in other sets of the cache.
        sizes = [(math.ceil(each.nbytes / LINE) + 16 | 1) * LINE for each in buffers]
        *offsets, end = itertools.accumulate(sizes, initial=RESERVED_BYTES)
        return list(zip(buffers, offsets, strict=True)) if end <= SCRATCH_BYTES else None

    def __str__(self) -> str:
        sizes = ", ".join(f"{each!r}={length}" for each, length in self.tile.items())
        takers = (
            f"in a series of {self.tasks} tasks" if self.tasks else "each shared by all threads"
        )
        return f"{self.count(self.tile)} tiles of {sizes}, {takers}"


def corners_of(block: Sequence[range]) -> list[Position]:
    """The first tile, and from there the last along each subaxis."""
    first = tuple(span[0] for span in block)
    return [first, *((*first[:n], span[-1], *first[n + 1 :]) for n, span in enumerate(block))]
