"""A scheduled call, ready to repeat: conversions, allocations and actions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...locking import cached_property
from ...spec.backend import Signature
from ...spec.plan import HIDDEN_INPUTS, Launch, Plan, Verify, tensors_of, writes
from ..machine import Machine
from ..schedule.call import GroupSchedule, StepSchedule, schedule_call
from ..schedule.copies import Copy
from ..schedule.kernels import KernelSchedule
from ..schedule.layout import Box
from ..schedule.ordering import SearchSchedule, SortSchedule
from ..schedule.products import ProductSchedule
from .actions import Action, Phases, RefuseBadIndex, RunJob
from .combining import combine, fill
from .conversions import converter
from .copies import copy_actions
from .kernels import kernel_phases
from .ordering import search_phases, sort_phases
from .products import product_phases
from .repeats import repeat_test
from .script import Script
from .slots import Slots
from .sweeps import swept_actions
from .tiles import SharedTiles, series_jobs

_BEYOND_MEMORY = 2**56  # elements; the words of such a plan could overflow
_BYTES_A_STEP = 2**13  # of Python objects, roughly


class CpuExecutable:
    """An `Executable` of the CPU."""

    def __init__(
        self, plan: Plan, signature: Signature, machine: Machine, ids_repeat: bool = False
    ) -> None:
        shapes: Mapping[str, Any] = plan.shapes.derived
        if any(math.prod(filter(None, shape)) > _BEYOND_MEMORY for shape in shapes.values()):
            raise MemoryError
        self._plan, self._signature, self._machine = plan, signature, machine
        self.schedule = schedule_call(plan, signature, machine, ids_repeat)
        operands = self.schedule.operands
        self._layout, names = operands.layout, [spec.name for spec in signature.inputs]
        absent = [self._layout.buffers[s.name] for s, each in signature.inputs.items() if not each]
        self._slots = Slots(absent, [*names, *HIDDEN_INPUTS * plan.takes_hidden], operands.results)
        self.slots: Mapping[str, int] = {name: self._slots.named[name] for name in operands.results}
        actions = [*self._actions()]
        self._script = Script(self._slots, self._layout, actions)
        words = sum(each.words.nbytes for each in actions if isinstance(each, RunJob))
        self.nbytes = words + _BYTES_A_STEP * (len(actions) + 1)
        checks = [step for step in plan.steps if isinstance(step, Verify)]
        unchecked = plan.steps[: plan.steps.index(checks[-1])] if checks else []
        self.writes_before_checks = any(
            self._layout.buffers[name].array in signature.dtypes for name in writes(*unchecked)
        )
        # These go by the place of an argument, which the table of numbers comes before.
        self._conversions = {
            place: converter(
                plan.shapes.operator, spec, operand.dtype, operands.conversions[spec.name]
            )
            for place, (spec, operand) in enumerate(signature.inputs.items(), 1)
            if operand and spec.name in operands.conversions
        }
        self._repeat_tests = [
            (names.index(use.ids) + 1, repeat_test(self._layout.buffers[use.ids].size, most))
            for kernel in self.schedule.kernels
            for use in kernel.step.uses
            if use.name in kernel.totals and (most := kernel.totals[use.name].most_repeats)
        ]

    def _phases(self, step: StepSchedule, tiles: list[Box]) -> Phases:
        if isinstance(step, KernelSchedule):
            return kernel_phases(step, self._slots, tiles)
        if isinstance(step, ProductSchedule):
            return product_phases(step, self._slots, self._machine)
        if isinstance(step, SortSchedule):
            return sort_phases(step, self._slots)
        if isinstance(step, SearchSchedule):
            return search_phases(step, self._slots)
        if isinstance(step, Copy):
            return Phases([], [copy_actions(step, self._slots, tile) for tile in tiles], [])
        return Phases(
            [],
            [[RefuseBadIndex(self._slots.of(self._layout.buffers[step.name]), step.error)]],
            [],
        )

    def _group_actions(self, schedule: GroupSchedule) -> Iterator[Action]:
        group = schedule.group
        self._slots.in_scratch = {group.layout.buffers[n].array for n in group.local if group.tasks}
        pairs = zip(group.steps, schedule.steps, strict=True)
        before, during, after = zip(
            *(self._phases(own, [*group.scope(step).corners]) for step, own in pairs), strict=True
        )
        by_corner = (
            [*swept_actions(group, during, self._slots)]
            if group.turns
            else [
                [*itertools.chain(*each)] for each in itertools.zip_longest(*during, fillvalue=())
            ]
        )
        yield from itertools.chain(*before)
        if group.tasks:
            yield from series_jobs(schedule, by_corner, self._slots)
        else:
            yield from (
                [SharedTiles(group, by_corner)]
                if group.tile and by_corner
                else itertools.chain(*by_corner)
            )
        yield from itertools.chain(*after)

    def _actions(self) -> Iterator[Action]:
        if not self._plan.steps:
            yield from (fill(slot, self._slots) for slot in self.slots.values())
            return
        last = {array: each for each in self.schedule.groups for array in each.group.arrays}
        drafts = {self._layout.buffers[name].array for name in self.slots}
        for schedule in self.schedule.groups:
            yield from self._group_actions(schedule)
            self._slots.release({a for a in schedule.group.arrays - drafts if last[a] is schedule})
        for name, result in self.schedule.operands.results.items():
            if (draft := self._layout.buffers[name]) != result:
                yield from combine("sum", draft, 1, result, self._slots)

    @cached_property
    def _for_repeated_ids(self) -> CpuExecutable:
        return CpuExecutable(self._plan, self._signature, self._machine, ids_repeat=True)

    def function(self, output: str | None = None) -> Callable[..., Any]:
        native = self._script.function(-1 if output is None else self.slots[output])

        def run(*given: Any) -> Any:
            arguments = [*given]
            for place, convert in self._conversions.items():
                arguments[place] = convert(arguments[place])
            if any(repeats(arguments[place]) for place, repeats in self._repeat_tests):
                return self._for_repeated_ids.function(output)(*given)
            return native(*arguments)

        return run if self._conversions or self._repeat_tests else native

    def may_overwrite(self, source: str, output: str) -> bool:
        """Each element must be read only in the loop that then writes its place."""
        plan, buffers, pair = self._plan, self._layout.buffers, {source, output}
        if not plan.steps:
            return True
        old, new = ((b.shape, b.dtype, b.strides) for b in (buffers[source], buffers[output]))
        steps = [each for each in plan.steps if tensors_of(each) & pair]
        is_lent = sum(each.array in pair for each in buffers.values()) > 2
        if old != new or len(steps) != 1 or is_lent or not isinstance(step := steps[0], Launch):
            return False
        if any(
            k.step is step and k.constants and k.constants.overlapped for k in self.schedule.kernels
        ):
            return False
        if any(u.moved or u.mode not in ("read", "write") for u in step.uses if u.name in pair):
            return False
        nests = [n for n in step.kernel.nests if pair & {a.tensor for a in n[-1].accesses}]
        if len(nests) != 1:  # a scalar is in none
            return False
        (nest,) = nests
        order = [each.tensor for each in nest[-1].accesses if each.tensor in pair]
        is_once = {loop.axis for loop in nest} == buffers[source].strides.keys()
        return is_once and output not in order[:-1] and order[-1] == output
