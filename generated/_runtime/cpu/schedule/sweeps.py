# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Take the steps around a sweep along with it, a stretch of positions at a time.

A backward pass makes many values for each position before its sweep, and as many after it. In
tiles along the sweep, each of them needs the memory of one tile.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...spec.kernel import Use
from ...spec.plan import Contract, Plan, Step, Sweep, Verify, tensors_of
from ..machine import Machine
from .layout import Buffer, Layout, Subaxis
from .tasks import separates
from .tiles import Group, Turns
from .tiling import tileable

# With a shorter stride along the sweep, a vector might reach beyond the tile.
_SHORTEST_ROW = 16


class _Part(NamedTuple):
    """The steps of a sweep, or one other step."""

    sweep: Sweep | None
    steps: Sequence[Step]


class _Sweeper:
    def __init__(self, plan: Plan, part: _Part, layout: Layout, machine: Machine) -> None:
        assert part.sweep is not None
        self.plan, self.part, self.layout, self.machine = plan, part, layout, machine
        self.along, self.backwards = Subaxis(part.sweep.axis, 0), part.sweep.backwards
        self.one_step = plan.of_one_step(part.sweep, part.steps)

    def uses(self, *parts: _Part) -> list[Use]:
        every = (use for part in parts for step in part.steps for use in step.uses)
        return [use for use in every if use.name in self.layout.active]

    def lag(self, use: Use) -> int | None:
        """How many positions back it looks, or None if it may look ahead or any distance."""
        if self.along.axis not in use.moved:
            return 0
        lags = [
            -1 if shift is None else shift if self.backwards else -shift
            for axis, shift in use.shifts
            if axis == self.along.axis
        ]
        return max(lags) if min(lags, default=-1) >= 0 else None

    def finished_by(self, part: _Part) -> set[str]:
        """The results of which each position is final once its tile has been through the part."""
        return {
            use.name
            for use in self.uses(part)
            if use.mode != "read" and not (use.mode == "add" and use.over)
            if part.sweep or separates(use, self.layout.buffers[use.name], self.along)
        }

    def needs(self, later: _Part, earlier: _Part) -> list[Use]:
        results = {use.name for use in self.uses(earlier) if use.mode != "read"}
        return [use for use in self.uses(later) if use.name in results]

    def keeps_up(self, later: _Part, earlier: _Part) -> bool:
        finished = self.finished_by(earlier)
        return all(
            use.mode == "read" and use.name in finished and self.lag(use) is not None
            for use in self.needs(later, earlier)
        )

    def can_cut(self, part: _Part) -> bool:
        return not part.sweep and self.along in tileable(part.steps[0], self.layout, True)

    def divided(self, parts: Sequence[_Part]) -> tuple[list[_Part], list[_Part], list[_Part]]:
        """The parts that run before the tiles, within them, and after them."""
        before, within, after = list[_Part](), [self.part], list[_Part]()
        for part in parts[parts.index(self.part) + 1 :]:
            if any(self.needs(part, each) for each in after):
                after.append(part)
            elif any(self.needs(part, each) for each in within):
                joins = self.can_cut(part) and all(self.keeps_up(part, each) for each in within)
                (within if joins else after).append(part)
        for part in reversed([each for each in parts if each not in (*within, *after)]):
            joins = self.can_cut(part) and all(self.keeps_up(each, part) for each in within)
            joins = joins and not any(self.needs(each, part) for each in before)
            (within if joins else before).append(part)
        return before[::-1], sorted(within, key=parts.index), after

    def lags(self, within: Sequence[_Part]) -> dict[str, int]:
        """The tensors that need only a tile, and how many positions of the last tile besides."""
        steps = [step for part in within for step in part.steps]
        others = tensors_of(*(step for step in self.plan.steps if step not in steps))
        own = {name for part in within for name in self.finished_by(part)}
        own -= {*others, *self.plan.outputs, *self.one_step}
        uses, found = self.uses(*within), {}
        for name in sorted(own):
            lags = [self.lag(use) for use in uses if use.name == name]
            if None not in lags and self.row(name) >= _SHORTEST_ROW:
                found[name] = max(filter(None, lags), default=0)
        return found

    def row(self, name: str) -> int:
        """The elements of one position."""
        return self.layout.buffers[name].size // self.layout.size(self.along)

    def length(self, steps: Sequence[Step], local: Sequence[str]) -> int:
        """Each tile passes over the weights and their gradients again, which must not dwarf it."""
        factors = tensors_of(*(step for step in steps if isinstance(step, Contract)))
        buffers = map(self.layout.buffers.__getitem__, factors)
        reread = sum(each.size for each in buffers if not each.stride(self.along))
        room, size = (
            max(2 * self.machine.shared_elements, reread // 2),
            self.layout.size(self.along),
        )
        longest = max(room // max(sum(map(self.row, local)), 1), 1)
        return math.ceil(size / math.ceil(size / longest))

    def shrunk(self, name: str, length: int, lag: int) -> Buffer:
        """One tile with positions outermost, and room for `lag` more on the side it comes from."""
        whole, axis = self.layout.buffers[name], self.along.axis
        order = sorted(whole.strides, key=lambda each: (each != axis, -whole.strides[each][-1]))
        part = self.layout.dense(name, order, whole.dtype, {self.along: length + lag})
        return replace(
            part,
            strides={each: part.strides[each] for each in whole.strides},
            period=length,
            margin=0 if self.backwards else lag * self.row(name),
        )

    def group(self, parts: Sequence[_Part], length: int, lags: dict[str, int]) -> Group:
        buffers = {name: self.layout.shrunk(name, {self.along: 1}) for name in self.one_step}
        buffers |= {name: self.shrunk(name, length, lag) for name, lag in lags.items()}
        carried = {name: lag for name, lag in lags.items() if lag}
        return Group(
            [step for part in parts for step in part.steps],
            self.layout.with_buffers(buffers),
            {self.along: length},
            [*buffers],
            turns=Turns(self.part.steps, self.along, self.backwards, carried),
        )

    def arranged(self, parts: Sequence[_Part]) -> tuple[Sequence[_Part], Group, Sequence[_Part]]:
        """The sweep's group, with the parts before and after it."""
        place, size = parts.index(self.part), self.layout.size(self.along)
        if not any(isinstance(part.steps[0], Verify) for part in parts[place:]):
            before, within, after = self.divided(parts)
            lags = self.lags(within)
            around = [step for part in within if not part.sweep for step in part.steps]
            if (length := self.length(around, [*lags])) < size:
                return before, self.group(within, length, lags), after
        return parts[:place], self.group([self.part], size, {}), parts[place + 1 :]


def around_sweeps(plan: Plan, layout: Layout, machine: Machine) -> Iterator[Group | list[Step]]:
    """In an order to run them in: a group for each sweep, and the other steps between those."""
    parts: Sequence[_Part] = [
        _Part(sweep, own)
        for sweep, steps in plan.stretches()
        for own in ([steps] if sweep else ([step] for step in steps))
        if not sweep or layout.count([sweep.axis])
    ]
    found: list[Group | list[Step]] = []
    while last := next((part for part in reversed(parts) if part.sweep), None):
        parts, group, after = _Sweeper(plan, last, layout, machine).arranged(parts)
        found[:0] = [group, [part.steps[0] for part in after]]
    yield [part.steps[0] for part in parts]
    yield from found
