"""Bundle tasks into jobs for the launcher."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .. import threads
from ..jit import loader
from ..machine import host
from ..schedule.tasks import USUAL_TASKS
from .actions import RunJob

_JOB_CYCLES = 2e8  # Python looks for Ctrl-C between jobs


def jobs_of(
    address: int,
    frames: Sequence[Sequence[int]],
    cycles: float,
    needs_scratch: bool = False,
    clears: int = 0,
    held: object = None,
) -> Iterator[RunJob]:
    """A task for each frame. `cycles` is the work of them all."""
    state = ctypes.addressof(threads.state)
    pool = state if cycles > host().task_cycles else 0
    spare = state + 8 * threads.Word.SPARE_SCRATCH if needs_scratch else 0
    per_job = max(math.ceil(len(frames) * _JOB_CYCLES / max(cycles, 1)), USUAL_TASKS)
    for start in range(0, len(frames), per_job):
        batch = frames[start : start + per_job]
        head = [address, len(batch), len(batch[0]), pool, id(None), spare, clears]
        job = np.array([*head, *itertools.chain(*batch)], np.int64)
        yield RunJob(loader.launch_function(), job, cycles * len(batch) / len(frames), held)
