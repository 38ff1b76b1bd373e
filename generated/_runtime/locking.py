# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A lock for importing and one for compiling, which a fork waits for.

A child forked while another thread held one, or LLVM's lock, would hang.
"""

from __future__ import annotations

# A fork takes the newest lock first. Numba logs while it compiles, so logging's must be older.
import logging  # noqa: F401
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")
_imports, _lock, _held_for_fork = threading.RLock(), threading.RLock(), ExitStack()


def importing() -> threading.RLock:
    """Numba may import an operator while it holds its own lock, which our compiler waits for."""
    return _imports


def compiling() -> threading.RLock:
    return _lock


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Hold a first Ctrl-C until the end, since Numba and LLVM do not survive one midway."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def hold(number: int, frame: FrameType | None) -> None:
        held.append(frame)
        signal.signal(number, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(signal.SIGINT, held[0])


class cached_property(Generic[_T]):
    """That of Python 3.11 holds a lock for the whole class, which a fork may leave taken."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, _: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))  # type: ignore[no-any-return]


def _wait_for_compilers() -> None:
    _held_for_fork.enter_context(_imports)
    _held_for_fork.enter_context(_lock)
    # The garbage collector frees LLVM's objects in any thread, at any time.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        _held_for_fork.enter_context(library._lock)


def _let_go() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_compilers, after_in_parent=_let_go, after_in_child=_let_go)
