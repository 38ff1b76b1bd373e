"""Steps that run together, for one tile after another."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..kernel import Use
from .actions import Action
from .layout import Box, Digit, Layout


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

    def cuts(self, layout: Layout) -> dict[Digit, list[range]]:
        sizes = layout.digits(axis for axis, _ in self.tile)
        return {
            digit: [range(sizes[digit])[s : s + length] for s in range(0, sizes[digit], length)]
            for digit, length in self.tile.items()
        }

    def tiles(self, layout: Layout, cuts: Mapping[Digit, Sequence[range]]) -> list[Box]:
        tiles = [dict(zip(cuts, each, strict=True)) for each in itertools.product(*cuts.values())]
        if self.triangle is None:
            return [*tiles]
        row, column, reach = self.triangle
        columns = range(layout.sizes(column[0])[0])
        return [tile | {column: columns[: max(tile[row].stop + reach, 1)]} for tile in tiles]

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
        before, by_tile, after = self.phases(layout, self.tiles(layout, self.cuts(layout)))
        return list(itertools.chain(before, *by_tile, after))
