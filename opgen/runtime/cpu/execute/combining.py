"""Cut the combining of partial results into tasks for `routines/partials.py`."""

from __future__ import annotations

from ..jit import loader
from ..machine import host
from ..routines import partials
from ..schedule.layout import Buffer, even_cuts
from ..schedule.tasks import USUAL_TASKS
from .actions import Action
from .jobs import jobs_of
from .slots import Slots

_STEP = 256  # elements, so that tasks share no cache line
_BYTES_A_CYCLE = 16


def combine(how: str, parts: Buffer, rows: int, result: Buffer, slots: Slots) -> list[Action]:
    """Reduce so many rows of `parts`."""
    size = result.size
    cycles = (rows + 1) * size * parts.dtype.itemsize / _BYTES_A_CYCLE
    tasks = min(max(cycles // host().task_cycles, 1), USUAL_TASKS)
    both = slots.of(parts, rows), slots.of(result)
    frames = [
        partials.Frame(*both, rows, size, each.start, each.stop)
        for each in even_cuts(size or 1, tasks, _STEP)
        if size
    ]
    address = loader.routine_address(partials, "float64", how, parts.dtype.name, result.dtype.name)
    return [*jobs_of(address, frames, cycles)]
