"""Write a program's allocations and actions down as words, for `routines/runner.py`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import threads
from ..jit import loader
from ..routines.cpython import as_builtin
from ..routines.runner import PAGE, ActionWords, Allocation, CallWords, JobOrder
from ..schedule.layout import Layout
from .actions import Action, Ordering, RefuseBadIndex, RunJob
from .slots import Slots

_WORTH_ALIGNING, _FEW_LINES = 2**17, 2**9  # bytes
_MANY_ELEMENTS = 2**18
_BEYOND_MEMORY = 2**62  # bytes; NumPy refuses this as it would refuse more
_BYTE = np.dtype(np.uint8)


class Script:
    """Makes native functions of a call's arguments. They hold all that their words point to."""

    def __init__(self, slots: Slots, layout: Layout, actions: Sequence[Action]) -> None:
        self._held: list[object] = []
        # NumPy aligns to 16 bytes, so that every other vector store would straddle two lines.
        # Beside a tensor of many elements, even a small one is gone over many times.
        largest = max(buffer.size for buffer in layout.buffers.values())
        self._least_aligned = _WORTH_ALIGNING if largest < _MANY_ELEMENTS else _FEW_LINES
        allocations, constants = (
            [self._allocation(*each) for each in slots.allocations],
            slots.constants,
        )
        large = {
            slots.named.get(name)
            for name in layout.inputs
            if layout.buffers[name].nbytes >= _WORTH_ALIGNING
        }
        is_large = [
            *(slot in large for slot in range(slots.first_new)),
            *(each.padded_size >= _WORTH_ALIGNING for each in allocations),
        ]
        self._words = CallWords(
            ctypes.addressof(threads.state), id(None), id(np.ndarray), self._address(_BYTE),
            len(constants), self._table([*map(self._address, constants)]),
            slots.first_new - len(constants), len(allocations), self._table(allocations),
            len(actions), self._table([*map(self._step, actions)]), self._table(is_large), -1,
        )  # fmt: skip

    def function(self, result: int = -1) -> Callable[..., Any]:
        """It gives the array in a slot, or by default all arrays and then None."""
        words = np.array(self._words._replace(result=result), np.int64)
        return as_builtin(loader.support_address("run"), words, self._held)  # type: ignore[no-any-return]

    def _address(self, each: object) -> int:
        self._held.append(each)
        return id(each)

    def _table(self, words: Any) -> int:
        self._held.append(table := np.asarray(words, np.int64))
        return table.ctypes.data

    def _allocation(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Allocation:
        size = math.prod(shape) * dtype.itemsize
        padded = min(size + PAGE, _BEYOND_MEMORY) if size >= self._least_aligned else 0
        return Allocation(self._address(dtype), len(shape), self._table(shape), padded)

    def _step(self, action: Action) -> ActionWords:
        order = JobOrder(action.words.ctypes.data if isinstance(action, RunJob) else 0)
        watched = action.slot if isinstance(action, RefuseBadIndex) else -1
        return ActionWords(
            self._address(action),
            self._table(action.order if isinstance(action, Ordering) else order),
            watched,
        )
