# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""All that is decided about one call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from ...spec.backend import Signature
from ...spec.plan import Contract, Launch, Plan, Search, Sort, Step, Sweep, Verify
from ..machine import Machine
from .copies import Copy
from .kernels import KernelSchedule, schedule_kernel
from .layout import Layout, Subaxis
from .operands import Operands, lay_out
from .ordering import SearchSchedule, SortSchedule, schedule_search, schedule_sort
from .packing import pack_call, pack_kernel
from .products import ProductSchedule, schedule_product
from .tiles import Group, Scope
from .tiling import groups

StepSchedule: TypeAlias = (
    KernelSchedule | ProductSchedule | SortSchedule | SearchSchedule | Copy | Verify
)


class GroupSchedule(NamedTuple):
    group: Group
    steps: Sequence[StepSchedule]


@dataclass(frozen=True)
class CallSchedule:
    operands: Operands
    groups: Sequence[GroupSchedule]

    @property
    def kernels(self) -> list[KernelSchedule]:
        return [s for _, steps in self.groups for s in steps if isinstance(s, KernelSchedule)]

    def __str__(self) -> str:
        lines: list[str] = []
        for group, steps in self.groups:
            lines += [f"{group}:"] * bool(group.tile)
            lines += ["  " * bool(group.tile) + str(each) for each in steps]
        return "\n".join(lines)


def _swept(plan: Plan, sweep: Sweep, steps: list[Step], layout: Layout) -> Group:
    tile, local = {Subaxis(sweep.axis, 0): 1}, plan.of_one_step(sweep, steps)
    shrunk = {name: layout.shrunk(name, tile) for name in local}
    return Group(steps, layout.with_buffers(shrunk), tile, local, backwards=sweep.backwards)


def _groups(plan: Plan, operands: Operands, machine: Machine) -> Iterator[Group]:
    layout = operands.layout
    yield from (Group([copy], layout) for copy in operands.copies)
    every, private = operands.steps, plan.needed - set(plan.outputs)
    if not plan.sweeps and (packed := pack_call(every, layout, machine, private)):
        own = {name for name in plan.temporaries if layout.buffers[name].array == name}
        for is_kernel, run in groupby(packed, lambda g: not g.tile and g.steps[0] in every):
            yield from groups(every, own, packed[0].layout, machine, None) if is_kernel else run
        return
    for sweep, planned in plan.stretches():
        steps = [step for step in planned if step in operands.steps]
        if sweep:
            yield from [_swept(plan, sweep, steps, layout)] if layout.count([sweep.axis]) else []
            continue
        own = {name for name in plan.temporaries if layout.buffers[name].array == name}
        own &= plan.private_to(planned) if plan.sweeps else own
        for group in groups(steps, own, layout, machine, plan.triangle):
            step = group.steps[0]
            if isinstance(step, Launch) and not group.tile:
                yield from pack_kernel(step, layout, machine) or [group]
            else:
                yield group


def _scheduled(group: Group, machine: Machine, ids_repeat: bool) -> Iterator[StepSchedule]:
    corners = [*group.corners.values()]
    scope = Scope(corners, group.count(group.tile), group.apart, group.tasks, ids_repeat)
    for step in group.steps:
        if isinstance(step, Launch):
            yield schedule_kernel(step, group.layout, machine, scope)
        elif isinstance(step, Contract):
            yield schedule_product(step, group.layout, machine, corners)
        elif isinstance(step, Sort):
            yield schedule_sort(step, group.layout, machine, scope)
        elif isinstance(step, Search):
            yield schedule_search(step, group.layout, machine, scope)
        else:
            yield step


def schedule_call(
    plan: Plan, signature: Signature, machine: Machine, ids_repeat: bool = False
) -> CallSchedule:
    """With `ids_repeat`, no sum relies on how often an id comes up."""
    operands = lay_out(plan, signature, machine)
    return CallSchedule(
        operands,
        [
            GroupSchedule(g, [*_scheduled(g, machine, ids_repeat)])
            for g in _groups(plan, operands, machine)
        ],
    )
