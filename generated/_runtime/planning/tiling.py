# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Bound the temporaries that dwarf the operands, such as window buffers, by working in tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..kernel import Use
from .actions import Action
from .contraction import Contract
from .layout import Box, Buffer, Digit, Layout

_TILE_ELEMENTS = 2**20
_STRIPS, _THINNEST_STRIP = 4, 64  # of a triangle; thinner ones would slow BLAS down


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
    """Steps that run together for one tile after another; `local` buffers hold one tile."""

    steps: list[Any]
    tile: dict[Digit, int]
    local: set[str]
    triangle: Triangle | None = None

    def tiles(self, layout: Layout) -> list[Box]:
        sizes = layout.digits(axis for axis, _ in self.tile)
        cuts = [
            [range(sizes[d])[s : s + n] for s in range(0, sizes[d], n)]
            for d, n in self.tile.items()
        ]
        tiles = [dict(zip(self.tile, each, strict=True)) for each in itertools.product(*cuts)]
        if self.triangle is None:
            return [*tiles]
        row, column, reach = self.triangle
        columns = range(layout.sizes(column[0])[0])
        return [tile | {column: columns[: max(tile[row].stop + reach, 1)]} for tile in tiles]


def _names(step: Step, writes: bool | None = None) -> set[str]:
    return {use.name for use in step.uses if writes is None or writes == (use.mode != "read")}


def _cheapest_cuts(steps: list[Step], buffer: Buffer, layout: Layout) -> list[tuple[Digit, int]]:
    """A buffer's digits, in the order in which cutting them harms matrix products least."""
    digits = layout.digits(buffer.strides)
    products = [step for step in steps if isinstance(step, Contract)]
    operands = [layout.buffers[use.name] for step in products for use in step.uses]
    # Tiles along a summed digit each add to the whole result, which costs if that is large.
    bulky = [result for result in operands[2::3] if result.size > _TILE_ELEMENTS / 4]
    roles = {digit: [bool(each.stride(digit)) for each in operands] for digit in digits}

    def harm(digit: Digit) -> tuple[bool, bool, int]:
        is_batch = all(roles[digit]) or digit[0] == next(iter(buffer.strides))
        side = math.prod(size for other, size in digits.items() if roles[other] == roles[digit])
        return any(not each.stride(digit) for each in bulky), not is_batch, 0 if is_batch else -side

    return [(digit, digits[digit]) for digit in sorted(digits, key=harm)]


def _can_cut(steps: list[Step], digit: Digit, layout: Layout) -> bool:
    """Whether each tile has all that its steps pass to each other."""
    written = set().union(*(_names(step, True) for step in steps)) & layout.active
    passed = written & set().union(*(_names(step, False) for step in steps))
    return all(digit in step.tileable(layout) for step in steps) and all(
        layout.buffers[use.name].stride(digit)
        and digit[0] not in use.moved.split()
        and not (use.mode == "add" and use.over)  # its terms are combined only after the last tile
        for step in steps
        for use in step.uses
        if use.name in passed
    )


def _tile_for(steps: list[Step], large: set[str], layout: Layout) -> dict[Digit, int]:
    largest = layout.buffers[max(sorted(large), key=lambda name: layout.buffers[name].size)]
    tile: dict[Digit, int] = {}
    excess = largest.size / _TILE_ELEMENTS
    for digit, size in _cheapest_cuts(steps, largest, layout):
        if excess > 1 and size > 1 and _can_cut(steps, digit, layout):
            tile[digit] = math.ceil(size / min(size, math.ceil(excess)))
            excess *= tile[digit] / size
            if tile[digit] > 1:
                break
    return tile


def _in_strips(group: Group, triangle: Triangle, layout: Layout) -> Group:
    """Cut the rows into strips that stop at the diagonal, if nothing is then left unwritten."""
    row, column, _ = triangle
    (rows, *more), columns = layout.sizes(row[0]), layout.sizes(column[0])
    if more or columns[1:] or column in group.tile or not _can_cut(group.steps, row, layout):
        return group
    for use in (use for step in group.steps for use in step.uses if use.mode != "read"):
        axes = layout.buffers[use.name].strides
        is_total = use.mode == "add" and row[0] not in axes
        if column[0] in axes and use.name in layout.active - group.local and not is_total:
            return group
    height = min(max(math.ceil(rows / _STRIPS), _THINNEST_STRIP), group.tile.get(row, rows))
    return (
        Group(group.steps, group.tile | {row: height}, group.local, triangle)
        if height < rows
        else group
    )


def _depends(step: Step, earlier: Step) -> bool:
    return bool(_names(step) & _names(earlier, True) or _names(step, True) & _names(earlier))


def _joined_to_first(steps: list[Step], large: set[str]) -> tuple[list[Step], list[Step]]:
    """The steps that must share the first one's tiles, and those among them that can go before."""
    joined, earlier, shared = steps[:1], list[Step](), set[str]()
    while shared != (touched := large & set().union(*map(_names, joined))):
        joined, earlier, shared = steps[:1], [], touched
        last = max(number for number, step in enumerate(steps) if _names(step) & shared)
        for step in steps[1 : last + 1]:
            is_tied = _names(step) & shared or any(_depends(step, each) for each in joined)
            (joined if is_tied else earlier).append(step)
    return joined, earlier


def groups(
    steps: list[Step],
    temporaries: Mapping[str, int],
    operand_size: int,
    layout: Layout,
    triangle: Triangle | None,
) -> Iterator[Group]:
    """The steps in an order to run them in. `temporaries` gives the size of each."""
    large = {
        name for name, size in temporaries.items() if size > max(_TILE_ELEMENTS, 2 * operand_size)
    }
    pending, postponed = list(steps), []
    while pending:
        joined, earlier = _joined_to_first(pending, large)
        local = large & set().union(*map(_names, joined))
        tile = _tile_for(joined, local, layout) if _names(pending[0]) & large else {}
        if tile and earlier and pending[0] not in postponed:
            postponed.append(pending[0])
            pending = earlier + [step for step in pending if step not in earlier]
            continue
        group = (
            Group(joined, tile, local) if tile and not earlier else Group(pending[:1], {}, set())
        )
        yield _in_strips(group, triangle, layout) if triangle and group.tile else group
        pending = pending[len(group.steps) :]
        # What a step has written whole cannot shrink to a tile any more.
        large.difference_update(*map(_names, group.steps))
