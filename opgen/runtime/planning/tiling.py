"""Bound the temporaries that dwarf the operands, such as window buffers, by working in tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..kernel import Use
from .actions import Action
from .contraction import Contract
from .layout import Box, Buffer, Digit, Layout

_TILE_ELEMENTS = 2**20


class Step(Protocol):
    @property
    def uses(self) -> tuple[Use, ...]: ...
    def tileable(self, layout: Layout) -> list[Digit]: ...
    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]: ...


@dataclass
class Group:
    """Steps that run together for one tile after another; `local` buffers hold one tile."""

    steps: list[Any]
    tile: dict[Digit, int]
    local: set[str]

    def tiles(self, layout: Layout) -> list[Box]:
        sizes = layout.digits(axis for axis, _ in self.tile)
        cuts = [
            [range(sizes[d])[s : s + n] for s in range(0, sizes[d], n)]
            for d, n in self.tile.items()
        ]
        return [dict(zip(self.tile, each, strict=True)) for each in itertools.product(*cuts)]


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


def _tile_for(steps: list[Step], large: set[str], layout: Layout) -> dict[Digit, int]:
    written = set().union(*(_names(step, True) for step in steps)) & layout.active
    passed = written & set().union(*(_names(step, False) for step in steps))
    uses = [use for step in steps for use in step.uses if use.name in passed]
    if any(use.mode == "add" and use.over for use in uses):
        return {}  # its terms are combined only after the last tile
    largest = layout.buffers[max(sorted(large), key=lambda name: layout.buffers[name].size)]
    tile: dict[Digit, int] = {}
    excess = largest.size / _TILE_ELEMENTS
    for digit, size in _cheapest_cuts(steps, largest, layout):
        inside = all(
            layout.buffers[u.name].stride(digit) and digit[0] not in u.moved.split() for u in uses
        )
        if (
            excess > 1
            and size > 1
            and inside
            and all(digit in step.tileable(layout) for step in steps)
        ):
            tile[digit] = math.ceil(size / min(size, math.ceil(excess)))
            excess *= tile[digit] / size
            if tile[digit] > 1:
                break
    return tile


def groups(
    steps: list[Step], temporaries: Mapping[str, int], operand_size: int, layout: Layout
) -> Iterator[Group]:
    """The steps in an order to run them in. `temporaries` gives the size of each."""
    large = {
        name for name, size in temporaries.items() if size > max(_TILE_ELEMENTS, 2 * operand_size)
    }
    pending = list(steps)
    while pending:
        members, local = [pending[0]], _names(pending[0], True) & large
        while (found := [step for step in pending if _names(step) & local]) and found != members:
            members, local = (
                found,
                local | large & set().union(*(_names(step, True) for step in found)),
            )
        # A step between the members either needs their results and joins them, or can go first.
        earlier: list[Step] = []
        joined = [pending[0]]
        for step in pending[1 : pending.index(members[-1]) + 1]:
            needs = any(_names(step) & _names(other, True) for other in joined)
            (joined if step in members or needs else earlier).append(step)
        tile = _tile_for(joined, local, layout) if local else {}
        if not tile:
            yield Group([pending.pop(0)], {}, set())
        elif earlier:
            pending = earlier + [step for step in pending if step not in earlier]
        else:
            yield Group(joined, tile, local)
            pending = pending[len(joined) :]
