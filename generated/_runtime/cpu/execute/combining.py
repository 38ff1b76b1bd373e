# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Jobs that start results off, and that combine their parts at the end."""

from __future__ import annotations

import math

import numpy as np

from ..jit import loader
from ..machine import host
from ..routines import filling, partials
from ..schedule.layout import Buffer, even_cuts
from ..schedule.tasks import USUAL_TASKS
from .actions import Action
from .jobs import jobs_of
from .slots import Slots

_STEP = 256  # elements, so that tasks share no cache line
_BYTES_A_CYCLE = 16


def fill(slot: int, slots: Slots, value: float = 0) -> Action:
    shape, dtype = slots.allocations[slot - slots.first_new]
    pattern = np.full(8 // dtype.itemsize, value, dtype).view(np.int64).item()
    frame = filling.Frame(slot, min(math.prod(shape) * dtype.itemsize, 2**62), pattern)
    address = loader.routine_address(filling, "float64")
    return next(jobs_of(address, [frame], frame.nbytes / _BYTES_A_CYCLE))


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
