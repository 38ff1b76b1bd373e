# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Choose by timing between two jobs that give the same bits."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ..routines.runner import JobOrder
from .actions import Ordering, RunJob

_STEADY_CALLS, _MOST_CALLS, _STILL_FALLING = 3, 20, 1.02
_FIRST_PAUSE, _LONGEST_PAUSE = 8, 512
_LEAST_GAIN = 1.05  # whoever reads the result next pays something for it


def _has_settled(times: Sequence[float]) -> bool:
    """A cache may take a dozen calls to hold a result again, and each is a little faster."""
    earlier, last = times[:-_STEADY_CALLS], times[-_STEADY_CALLS:]
    return bool(earlier) and (
        len(times) >= _MOST_CALLS or min(earlier) < _STILL_FALLING * min(last)
    )


class FasterOf(Ordering):
    """One job that stores through the cache, and the same job storing past it.

    Which is faster depends on the size of the cache, and on what else the program keeps in it. So
    calls are timed, and the slower way is tried again at growing intervals.
    """

    def __init__(self, through: RunJob, past: RunJob) -> None:
        super().__init__()
        self._ways, self._chosen, self._pause = (through, past), 0, _FIRST_PAUSE
        self._times: tuple[list[float], list[float]] = [], []

    def __call__(self, arrays: list[Any]) -> None:
        times, chosen = self._times, self._chosen
        way = chosen ^ _has_settled(times[chosen])
        start = time.perf_counter()
        self._ways[way](arrays)
        times[way].append(time.perf_counter() - start)
        if all(map(_has_settled, times)):
            # The first call of each way still finds the cache as the other way left it.
            winner = int(min(times[1][1:]) * _LEAST_GAIN < min(times[0][1:]))
            is_same = winner == chosen
            self._pause = min(4 * self._pause, _LONGEST_PAUSE) if is_same else _FIRST_PAUSE
            self._chosen, self._times = winner, ([], [])
            self.order[:] = JobOrder(self._ways[winner].words.ctypes.data, calls=self._pause)
