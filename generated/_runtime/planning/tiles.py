# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Steps that run together, for one tile after another.

The words of a tile's actions are a linear function of its position, as long as its size stays the
same. So only the corners of each block of such tiles are planned, however many tiles there are.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import threads
from ..arguments import Array
from ..kernel import Use
from .actions import Action, ByThreads
from .layout import Box, Digit, Layout

_MOST_STRIPS = 16  # of a triangle

Position = tuple[int, ...]  # of a tile, counted in tiles along each digit


class Step(Protocol):
    @property
    def uses(self) -> tuple[Use, ...]: ...

    def tileable(self, layout: Layout) -> list[Digit]: ...

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]: ...


class Triangle(NamedTuple):
    row: Digit
    column: Digit
    reach: int


@dataclass
class Group:
    """`local` buffers hold one tile. Threads take whole tiles that differ along `apart`, if any."""

    steps: list[Any]
    tile: dict[Digit, int]
    local: set[str]
    triangle: Triangle | None = None
    apart: tuple[Digit, ...] = ()

    def shrink_locals(self, layout: Layout) -> None:
        for name in sorted(self.local):
            whole = layout.buffers[name]
            layout.release(whole)
            layout.buffers[name] = layout.dense(list(whole.strides), whole.dtype, self.tile)

    def phases(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        """What all the steps do before the tiles, for each of them, and after them."""
        before, during, after = zip(*(s.actions(layout, tiles) for s in self.steps), strict=True)
        by_tile = [list(itertools.chain(*tile)) for tile in zip(*during, strict=True)]
        return list(itertools.chain(*before)), by_tile, list(itertools.chain(*after))

    def actions(self, layout: Layout) -> list[Action]:
        """Each step of each tile is shared among the threads."""
        grid = Grid(self, layout)
        before, by_tile, after = self.phases(layout, grid.corners)
        return [*before, *([_RunTiles(grid, by_tile)] if self.tile else by_tile[0]), *after]


class Block(NamedTuple):
    """Tiles whose `actions` differ only in their words, which are `[1, *position] @ words`."""

    actions: Sequence[Any]
    words: Array
    tiles: int


class Grid:
    """A group's tiles in running order. Along each digit, `edges` cut them into blocks."""

    def __init__(self, group: Group, layout: Layout) -> None:
        self._group, self._layout = group, layout
        self._digits = sorted(group.tile, key=lambda digit: digit not in group.apart)
        self.edges = [*map(self._edges, self._digits)]
        self.counts = {
            digit: edges[-1] for digit, edges in zip(self._digits, self.edges, strict=True)
        }
        self._blocks = list(itertools.product(*([*map(range, e, e[1:])] for e in self.edges)))
        self._planned = [*dict.fromkeys(each for b in self._blocks for each in self._corners(b))]
        self.corners = [*map(self._box, self._planned)]

    def _size(self, digit: Digit) -> int:
        return self._layout.sizes(digit[0])[digit[1]]

    def _edges(self, digit: Digit) -> list[int]:
        """The first tile may start a sum, and the last be short."""
        size, length, triangle = self._size(digit), self._group.tile[digit], self._group.triangle
        count = -(-size // length)
        edges = {0, int(digit not in self._group.apart), size // length, count}
        if triangle and digit == triangle.row:
            edges.update(count * number // _MOST_STRIPS for number in range(_MOST_STRIPS))
        return sorted(edges)

    @staticmethod
    def _corners(block: Sequence[range]) -> list[Position]:
        """The first tile, and from there the last along each digit."""
        first = tuple(span[0] for span in block)
        return [first, *((*first[:n], span[-1], *first[n + 1 :]) for n, span in enumerate(block))]

    def _box(self, position: Position) -> Box:
        box, triangle = {}, self._group.triangle
        for digit, number, edges in zip(self._digits, position, self.edges, strict=True):
            length = self._group.tile[digit]
            box[digit] = range(self._size(digit))[number * length :][:length]
            if triangle and digit == triangle.row:
                rows = min(edges[bisect.bisect(edges, number)] * length, self._size(digit))
                columns = range(self._size(triangle.column))
                box[triangle.column] = columns[: max(rows + triangle.reach, 1)]
        return box

    def blocks(self, by_corner: Sequence[Sequence[Action]], thread_count: int) -> list[Block]:
        planned = {
            position: [
                each
                for action in actions
                for each in (
                    action.jobs_for(thread_count) if isinstance(action, ByThreads) else [action]
                )
            ]
            for position, actions in zip(self._planned, by_corner, strict=True)
        }
        return [
            self._block(block, [*map(planned.__getitem__, self._corners(block))])
            for block in self._blocks
        ]

    @staticmethod
    def _block(spans: Sequence[range], corners: Sequence[Sequence[Any]]) -> Block:
        words = np.array([[word for each in c for word in each.words] for c in corners], np.int64)
        for gain, span in zip(words[1:], spans, strict=True):
            gain[:] = (gain - words[0]) // max(len(span) - 1, 1)
        words[0] -= [span[0] for span in spans] @ words[1:]
        return Block(corners[0], words, math.prod(map(len, spans)))

    def positions(self) -> Iterator[tuple[int, Position]]:
        """Each tile's, after the number of its block."""
        for position in np.ndindex(*self.counts.values()):
            number = 0
            for at, edges in zip(position, self.edges, strict=True):
                number = number * (len(edges) - 1) + bisect.bisect(edges, at) - 1
            yield number, position


class _RunTiles:
    def __init__(self, grid: Grid, by_corner: Sequence[Sequence[Action]]) -> None:
        self._grid, self._by_corner = grid, by_corner
        self._blocks: dict[int, list[Block]] = {}  # for each number of threads

    def __call__(self, arrays: list[Any]) -> None:
        count = threads.state[threads.Word.LIMIT]
        if count not in self._blocks:
            self._blocks[count] = self._grid.blocks(self._by_corner, count)
        for number, position in self._grid.positions():
            actions, linear, _ = self._blocks[count][number]
            words = (1, *position) @ linear
            for action in actions:
                action.run(words[: len(action.words)], arrays)
                words = words[len(action.words) :]
