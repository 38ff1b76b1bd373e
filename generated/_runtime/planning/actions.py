# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The instructions of a program. Each works on the call's list of arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from .. import threads
from ..arguments import Array

Action: TypeAlias = Callable[[list[Any]], object]
NO_BAD_INDEX = -(2**63)

_without_warnings = Context()
_without_warnings.run(np.seterr, all="ignore")


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call NumPy without floating-point warnings, at a tenth of the cost of `np.errstate`."""
    return _without_warnings.copy().run(function, *arguments)


@dataclass(frozen=True, slots=True)
class RunJob:
    launch: Callable[..., Any]
    job: Array
    cycles: float

    def __call__(self, arrays: list[Any]) -> None:
        self.launch(self.job, *arrays)


class ByThreads:
    """Jobs that are cut for the number of threads at the time. The cut must change no bit."""

    def __init__(self, cut: Callable[[int], list[RunJob]]) -> None:
        self.jobs_for = cache(cut)

    def __call__(self, arrays: list[Any]) -> None:
        for job in self.jobs_for(threads.state[threads.Word.LIMIT]):
            job(arrays)


@dataclass(frozen=True, slots=True)
class Fill:
    slot: int

    def __call__(self, arrays: list[Any]) -> None:
        arrays[self.slot].fill(0)


@dataclass(frozen=True, slots=True)
class Combine:
    """Reduce the rows of partial results, in order, into the result."""

    how: np.ufunc
    parts: int
    result: int

    def __call__(self, arrays: list[Any]) -> None:
        quietly(self._combine, arrays[self.parts], arrays[self.result].reshape(-1))

    def _combine(self, parts: Array, result: Array) -> None:
        # Few terms cannot drift, and widening costs NumPy a buffered copy.
        dtype = np.float64 if len(parts) > 64 and parts.dtype.kind == "f" else None
        if len(parts) == 1:
            result[:] = parts[0]
        elif dtype or parts.dtype != result.dtype:
            result[:] = self.how.reduce(parts, 0, dtype)
        else:
            self.how.reduce(parts, 0, None, result)


@dataclass(frozen=True, slots=True)
class AddTo:
    part: int
    result: int

    def __call__(self, arrays: list[Any]) -> None:
        result = arrays[self.result]
        quietly(np.add, result, arrays[self.part].reshape(result.shape), result)


@dataclass(frozen=True, slots=True)
class RefuseBadIndex:
    slot: int
    message: str

    def __call__(self, arrays: list[Any]) -> None:
        refuse_bad_index(arrays[self.slot].item(), self.message)


def refuse_bad_index(index: int, message: str) -> None:
    if index != NO_BAD_INDEX:
        raise IndexError(message.replace("{index}", str(index), 1))
