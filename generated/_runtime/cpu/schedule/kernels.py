# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""All that is decided about one run of a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...spec.plan import Launch, Number
from ..machine import Machine
from .layout import Buffer, Layout
from .partitions import Partition, partition_of
from .tasks import REDUCTIONS, Division, divide
from .tiles import Scope
from .totals import Total, total_of
from .traffic import Hints, hints_of, streaming_cycles
from .variants import Constants, constants_of
from .vectors import Vectors, choose_vectors, shuffled_steps


@dataclass(frozen=True)
class KernelSchedule:
    """`cycles` is the time of one tile on one core. `constants` are those of a faster variant."""

    step: Launch
    layout: Layout
    vectors: Vectors
    cycles: float
    division: Division
    partition: Partition | None
    totals: Mapping[str, Total]
    hints: Mapping[str, Hints]
    constants: Constants | None
    shuffled_steps: range  # the strides that are compiled in

    def buffer(self, name: str) -> Buffer:
        """A tensor as the tasks see it."""
        return self.totals[name].buffer if name in self.totals else self.layout.buffers[name]

    def __str__(self) -> str:
        by_ids = self.partition and self.partition.pays
        parts = [
            str(self.vectors),
            "a task for each thread's rows" if by_ids else str(self.division),
        ]
        if self.constants and self.constants.unrolled:
            parts.append(
                f"unrolled {', '.join(f'{a}={n}' for a, n in self.constants.unrolled.items())}"
            )
        if self.constants and self.constants.overlapped:
            parts.append(f"the last vector overlaps along {', '.join(self.constants.overlapped)}")
        if self.constants and self.constants.banded:
            parts.append(f"in bands along {self.constants.banded}")
        parts += [f"{name} {total}" for name, total in self.totals.items() if total.combiner]
        parts += [f"{name} {hints}" for name, hints in self.hints.items() if any(hints)]
        return f"{self.step.kernel.function.__name__}: {'; '.join(parts)}"


def schedule_kernel(step: Launch, layout: Layout, machine: Machine, scope: Scope) -> KernelSchedule:
    kernel, tile = step.kernel, scope.tile
    vectors, work = choose_vectors(kernel, layout, machine, tile, scope.tiles)
    cycles = work if tile else max(work, streaming_cycles(kernel, layout))
    partition = None if tile else partition_of(kernel, layout, machine, vectors, work)
    is_whole = scope.tasks or (partition and partition.pays)
    division = divide(kernel, layout, machine, vectors, 0 if is_whole else cycles, tile)
    totals = {
        use.name: total_of(step, use, layout, division, scope)
        for use in kernel.tensors
        if use.mode in REDUCTIONS
    }
    hints = {
        use.name: hints_of(kernel, use, layout, machine, vectors, division, scope.reread)
        for use in kernel.tensors
        if use.name in layout.active and not (use.name in totals and totals[use.name].combiner)
        if layout.buffers[use.name].nbytes > machine.near_bytes
    }
    constants = None
    if cycles * scope.tiles >= 2.5 * machine.variant_cycles:
        scalars = [each.value if isinstance(each, Number) else each for each in step.scalars]
        constants = constants_of(
            kernel, scalars, layout, machine, vectors, scope.corners, division.chunks
        )
    steps = shuffled_steps(machine) if work * scope.tiles > machine.task_cycles else range(0)
    return KernelSchedule(
        step, layout, vectors, cycles, division, partition, totals, hints, constants, steps
    )
