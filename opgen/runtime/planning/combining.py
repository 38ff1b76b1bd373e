"""Cut the combining of partial results into tasks for `native/partials.py`."""

from __future__ import annotations

import math

from ..native import loader, partials
from .actions import Action
from .division import TASK_CYCLES, USUAL_TASKS
from .jobs import jobs_of
from .layout import Buffer

_GRAIN = 256  # elements, so that tasks share no cache line
_BYTES_A_CYCLE = 16


def combine(
    how: str, parts: Buffer, rows: int, result: Buffer, onto_result: bool = False
) -> list[Action]:
    """Reduce so many rows of `parts`. With `onto_result`, the result is a row that comes first."""
    size = result.size
    cycles = (rows + 1) * size * parts.dtype.itemsize / _BYTES_A_CYCLE
    tasks = min(max(cycles // TASK_CYCLES, 1), USUAL_TASKS)
    chunk = max(math.ceil(size / tasks / _GRAIN), 1) * _GRAIN
    first = result.slot if onto_result else parts.slot
    frames = [
        partials.Frame(
            first, parts.slot, int(not onto_result), rows, result.slot,
            size, start, min(start + chunk, size),
        )
        for start in range(0, size, chunk)
    ]  # fmt: skip
    address = loader.routine_address(partials, "float64", how, parts.dtype.name, result.dtype.name)
    return [*jobs_of(address, frames, cycles)]
