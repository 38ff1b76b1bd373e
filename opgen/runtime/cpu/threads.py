"""The state that the native thread pool shares with Python."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from . import cores

MOST_THREADS = 256


class Word(IntEnum):
    """Positions in the state. The words that threads fight over have cache lines of their own."""

    LIMIT = 0  # threads that may work on a job, the caller included
    SPARE_SCRATCH = 1
    AFFINITY = 2  # the address of a mask of the workers' cores, or 0 to leave them the caller's
    AFFINITY_BYTES = 3
    STARTED = 4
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


def _default_count() -> int:
    """OpenMP takes a list, for nested loops, and passes over a value that it cannot read."""
    chosen = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(chosen), _CORES) if chosen.isdecimal() and int(chosen) else _CORES


_CORES = min(cores.count(), MOST_THREADS)
_DEFAULT, _has_own_limit = _default_count(), False
_LIMIT = int(Word.LIMIT)  # an enum's member is slow to look up


def set_num_threads(count: int) -> None:
    """Limit the threads of kernels and large products. BLAS has its own: `OPENBLAS_NUM_THREADS`."""
    global _has_own_limit
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"set_num_threads: count must be an integer, but is {count!r}")
    if count < 1:
        raise ValueError(f"set_num_threads: count must be at least 1, but is {count}")
    _has_own_limit, state[_LIMIT] = True, min(operator.index(count), MOST_THREADS)


@contextmanager
def limited_to(count: int) -> Iterator[None]:
    """Afterwards the limit is the former one, or follows the frameworks again."""
    global _has_own_limit
    before = _has_own_limit, state[_LIMIT]
    set_num_threads(count)
    try:
        yield
    finally:
        _has_own_limit, state[_LIMIT] = before


def follow(count: int | None) -> None:
    """Use a framework's thread count, unless the user has set a limit of our own.

    Call it with None once the framework's call has ended, so that calls on NumPy arrays get the
    default count again.
    """
    if not _has_own_limit:
        state[_LIMIT] = _DEFAULT if count is None else count if count < _CORES else _CORES


def _forget_workers() -> None:
    state[Word.STARTED :] = [0] * (len(state) - Word.STARTED)


def _configure() -> None:
    follow(None)
    if chosen := os.environ.get("NUMBA_NUM_THREADS", "").strip():
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(
                f"NUMBA_NUM_THREADS must be an integer of at least 1, but is {chosen!r}"
            )
        set_num_threads(int(chosen))
    if allowed := cores.before_pinning():
        size = 8 * (max(allowed) // 64 + 1)
        mask = ctypes.create_string_buffer(sum(1 << n for n in allowed).to_bytes(size, "little"))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(mask))
        state[Word.AFFINITY], state[Word.AFFINITY_BYTES] = ctypes.addressof(mask), size


_configure()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
