# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""All that is decided about one call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from ...spec.backend import Signature
from ...spec.plan import Contract, Launch, Plan, Search, Sort, Verify
from ..machine import Machine
from .copies import Copy
from .kernels import KernelSchedule, schedule_kernel
from .operands import Operands, lay_out
from .ordering import SearchSchedule, SortSchedule, schedule_search, schedule_sort
from .packing import pack_call, pack_kernel
from .products import ProductSchedule, schedule_product
from .sweeps import around_sweeps
from .tiles import Group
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
            depth = int(group.count(group.tile) > 1 if group.turns else bool(group.tile))
            lines += [f"{group}:"] * depth
            for step, schedule in zip(group.steps, steps, strict=True):
                if group.turns and step is group.turns.steps[0]:
                    lines.append("  " * depth + f"for each {group.turns.along!r} in turn:")
                lines.append("  " * (depth + group.is_swept(step)) + str(schedule))
        return "\n".join(lines)


def _groups(plan: Plan, operands: Operands, machine: Machine) -> Iterator[Group]:
    layout = operands.layout
    yield from (Group([copy], layout) for copy in operands.copies)
    every, private = operands.steps, plan.needed - set(plan.outputs)
    if not plan.sweeps and (packed := pack_call(every, layout, machine, private)):
        own = {name for name in plan.temporaries if layout.buffers[name].array == name}
        for is_kernel, run in groupby(packed, lambda g: not g.tile and g.steps[0] in every):
            yield from groups(every, own, packed[0].layout, machine, None) if is_kernel else run
        return
    for steps in around_sweeps(plan, layout, machine) if plan.sweeps else [every]:
        if isinstance(steps, Group):
            yield steps
            continue
        own = {name for name in plan.temporaries if layout.buffers[name].array == name}
        own &= plan.private_to(steps) if plan.sweeps else own
        for group in groups(steps, own, layout, machine, plan.triangle):
            step = group.steps[0]
            if isinstance(step, Launch) and not group.tile:
                yield from pack_kernel(step, layout, machine) or [group]
            else:
                yield group


def _scheduled(group: Group, machine: Machine, ids_repeat: bool) -> Iterator[StepSchedule]:
    for step in group.steps:
        scope = group.scope(step, ids_repeat)
        if isinstance(step, Launch):
            yield schedule_kernel(step, group.layout, machine, scope)
        elif isinstance(step, Contract):
            yield schedule_product(step, group.layout, machine, scope.corners, group.backwards)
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
