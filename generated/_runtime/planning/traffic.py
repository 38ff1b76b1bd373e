# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How a kernel's large tensors go through the cache. No choice here changes a result."""

from __future__ import annotations

import time
from typing import Any

from ..kernel import Kernel, Use
from .actions import Action
from .layout import Buffer, Layout
from .vectorize import Vectors, lane_of

_LARGE = 2**19  # bytes; smaller tensors stay near the core
_WORTH_BYPASSING = 2**20
_LEAD = 3072  # bytes; hardware prefetchers stop at the end of each page
_TRIAL_CALLS, _FIRST_PAUSE, _LONGEST_PAUSE = 3, 8, 512
_LEAST_GAIN = 1.05  # whoever reads the result next pays something for it


def _bytes(buffer: Buffer) -> int:
    return buffer.size * buffer.dtype.itemsize


def lead_of(kernel: Kernel, layout: Layout, vectors: Vectors, name: str) -> int:
    """How many bytes ahead of its accesses to fetch a tensor; 0 for not at all."""
    buffer = layout.buffers[name]
    nests = [n for n in kernel.nests if any(touch.tensor == name for touch in n[-1].touches)]
    if _bytes(buffer) < _LARGE or not nests or not (lane := lane_of(nests[0], vectors)):
        return 0
    digits = [d for d, size in layout.digits(loop.axis for loop in nests[0]).items() if size > 1]
    if lane not in digits:
        return 0
    # A walk down columns comes back for the next vector of each row.
    walks_down = any(map(buffer.stride, digits[digits.index(lane) + 1 :]))
    return 2 * vectors.lanes * buffer.dtype.itemsize if walks_down else _LEAD


def may_bypass(use: Use, layout: Layout, buffer: Buffer, sums: bool) -> bool:
    """Whether a tensor is a large result that is written once and not read again."""
    is_stored = use.mode == "write" or (use.mode == "add" and not sums)
    is_large = _bytes(buffer) >= _WORTH_BYPASSING
    return is_stored and is_large and use.name in layout.final and not layout.in_series


class FasterOf:
    """One job that stores through the cache, and the same job storing past it.

    Which is faster depends on the CPU, on what else fills its cache, and on whether the pages are
    new. So calls are timed, and the slower way is tried again at growing intervals.
    """

    def __init__(self, through: Action, past: Action) -> None:
        self._ways, self._chosen, self._pause = (through, past), 0, _FIRST_PAUSE
        self._turn, self._best = 0, [float("inf")] * 2

    def __call__(self, arrays: list[Any]) -> None:
        turn = self._turn
        self._turn = turn + 1
        if turn < 0:
            self._ways[self._chosen](arrays)
            return
        way, best = self._chosen ^ (turn >= _TRIAL_CALLS), self._best
        start = time.perf_counter()
        self._ways[way](arrays)
        best[way] = min(best[way], time.perf_counter() - start)
        if turn + 1 >= 2 * _TRIAL_CALLS:
            winner = int(best[1] * _LEAST_GAIN < best[0])
            settled = winner == self._chosen
            self._pause = min(4 * self._pause, _LONGEST_PAUSE) if settled else _FIRST_PAUSE
            self._chosen, self._turn, self._best = winner, -self._pause, [float("inf")] * 2
