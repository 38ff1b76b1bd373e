"""The instructions of an executable. Each works on the call's list of arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...spec.dtypes import Array
from ...spec.plan import refuse_bad_index
from .. import threads
from ..routines.runner import JobOrder

Action: TypeAlias = Callable[[list[Any]], object]

_without_warnings = Context()
_without_warnings.run(np.seterr, all="ignore")


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call NumPy without floating-point warnings, at a tenth of the cost of `np.errstate`."""
    return _without_warnings.copy().run(function, *arguments)


class Phases(NamedTuple):
    """What a step does before its tiles, for each of those that are planned, and after them."""

    before: list[Action]
    tiles: list[list[Action]]
    after: list[Action]


@dataclass(frozen=True, slots=True)
class RunJob:
    launch: Callable[..., Any]
    words: Array
    cycles: float
    held: object = None  # what the words point to

    def __call__(self, arrays: list[Any]) -> None:
        self.launch(self.words, *arrays)

    def run(self, words: Array, arrays: list[Any]) -> None:
        self.launch(words, *arrays)


class Ordering:
    """An action that may leave a job in `order`, which the native runner then starts by itself."""

    def __init__(self) -> None:
        self.order = np.zeros(len(JobOrder._fields), np.int64)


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
            self.order[:] = JobOrder(jobs[0].words.ctypes.data, count)
        for job in jobs:
            job(arrays)


@dataclass(frozen=True, slots=True)
class RefuseBadIndex:
    slot: int
    error: Callable[[int], Exception]

    def __call__(self, arrays: list[Any]) -> None:
        refuse_bad_index(arrays[self.slot].item(), self.error)
