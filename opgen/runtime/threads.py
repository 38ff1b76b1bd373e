"""The state that the native thread pool shares with Python."""

from __future__ import annotations

import ctypes
import operator
import os
from enum import IntEnum

MOST_THREADS = 256


class Word(IntEnum):
    """Positions in the state. The words that threads fight over have cache lines of their own."""

    LIMIT = 0  # threads that may work on a job, the caller included
    SPARE_SCRATCH = 1
    STARTED = 2
    GATE = 8
    JOB = 9
    ADDRESSES = 10
    SHARES = 11  # how many runs of tasks the job is dealt out in
    BUSY = 16
    WORKERS = 24  # then for each: whether it sleeps, its lock, its number, and the state's address


WORKER_WORDS = 8
NEXT_TASK = 4  # a further word of the n-th worker: the first task of the n-th share not yet taken
_State, _LINE = ctypes.c_int64 * (Word.WORKERS + WORKER_WORDS * MOST_THREADS), 64
_memory = ctypes.create_string_buffer(ctypes.sizeof(_State) + _LINE)
state = _State.from_buffer(_memory, -ctypes.addressof(_memory) % _LINE)
# Workers read the state until the process ends.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(state))


def set_num_threads(count: int) -> None:
    """Limit the threads of kernels and large products. BLAS has its own: `OPENBLAS_NUM_THREADS`."""
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"set_num_threads: count must be an integer, but is {count!r}")
    if count < 1:
        raise ValueError(f"set_num_threads: count must be at least 1, but is {count}")
    state[Word.LIMIT] = min(operator.index(count), MOST_THREADS)


def _forget_workers() -> None:
    state[Word.STARTED :] = [0] * (len(state) - Word.STARTED)


def _default_count() -> int:
    if not (chosen := os.environ.get("NUMBA_NUM_THREADS", "").strip()):
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cores or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ValueError(f"NUMBA_NUM_THREADS must be an integer of at least 1, but is {chosen!r}")
    return int(chosen)


set_num_threads(_default_count())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
