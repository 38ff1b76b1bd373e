"""The instructions of a program. Each works on the call's list of arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .. import threads
from ..arguments import Array
from ..native.runner import Order
from ..scalars import NO_BAD_INDEX

Action: TypeAlias = Callable[[list[Any]], object]
_ALWAYS = 2**62

_without_warnings = Context()
_without_warnings.run(np.seterr, all="ignore")


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call NumPy without floating-point warnings, at a tenth of the cost of `np.errstate`."""
    return _without_warnings.copy().run(function, *arguments)


@dataclass(frozen=True, slots=True)
class RunJob:
    launch: Callable[..., Any]
    words: Array
    cycles: float

    def __call__(self, arrays: list[Any]) -> None:
        self.launch(self.words, *arrays)

    def run(self, words: Array, arrays: list[Any]) -> None:
        self.launch(words, *arrays)


class Ordering:
    """An action that may leave a job with the native runner, which then does not call it."""

    def __init__(self) -> None:
        self.words = np.zeros(len(Order), np.int64)

    def order(self, job: RunJob, calls: int = _ALWAYS, threads: int = 0) -> None:
        """The job must live as long as the action. `threads` confines it to that count."""
        self.words[:] = job.words.ctypes.data, calls, threads


class ByThreads(Ordering):
    """Jobs that are cut for the number of threads at the time. The cut must change no bit."""

    def __init__(self, cut: Callable[[int], list[RunJob]]) -> None:
        super().__init__()
        self._cut = cut
        self._jobs: dict[int, list[RunJob]] = {}

    def jobs_for(self, count: int) -> list[RunJob]:
        # Of two callers' lists the first is kept, since an order may already point into it.
        return self._jobs.get(count) or self._jobs.setdefault(count, self._cut(count))

    def __call__(self, arrays: list[Any]) -> None:
        count = threads.state[threads.Word.LIMIT]
        jobs = self.jobs_for(count)
        if len(jobs) == 1:
            self.order(jobs[0], threads=count)
        for job in jobs:
            job(arrays)


@dataclass(frozen=True, slots=True)
class Fill:
    slot: int

    def __call__(self, arrays: list[Any]) -> None:
        arrays[self.slot].fill(0)


@dataclass(frozen=True, slots=True)
class RefuseBadIndex:
    slot: int
    message: str

    def __call__(self, arrays: list[Any]) -> None:
        refuse_bad_index(arrays[self.slot].item(), self.message)


def refuse_bad_index(index: int, message: str) -> None:
    if index != NO_BAD_INDEX:
        raise IndexError(message.replace("{index}", str(index), 1))
