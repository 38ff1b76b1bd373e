# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""One lock for importing and compiling, which a fork waits for.

A child forked while another thread held it, or one of LLVM's locks inside it, would hang.
"""

from __future__ import annotations

# A fork takes the newest lock first. Numba logs while it compiles, so logging's must be older.
import logging  # noqa: F401
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_lock = threading.RLock()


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


def _renew() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_renew,
    )
