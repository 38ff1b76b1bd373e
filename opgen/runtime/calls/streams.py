"""The package's stream of random keys: one for each call that draws afresh."""

from __future__ import annotations

import itertools
import operator
import os
import random
import sys
import threading
from contextvars import ContextVar

# Whether a static program is being recorded. All packages share it, as any may trace this one.
tracing: ContextVar[bool] = vars(sys).setdefault(
    "_opgen_tracing", ContextVar("opgen_tracing", default=False)
)
_keys = random.Random()
_forks = itertools.count()
_this_fork = threading.local()


def seed(value: int) -> None:
    """Restart the stream that random operators draw from when their seed is not fixed."""
    global _forks
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"seed: the seed must be an integer, but is {value!r}")
    _keys.seed(f"{operator.index(value)}{_starting_child()}")
    _forks = itertools.count()


def _starting_child() -> str:
    """The name of a spawned child while it runs the main module again, and with it any `seed`."""
    from multiprocessing import current_process  # slow to import

    return f" {current_process().name}" if getattr(current_process(), "_inheriting", False) else ""


def next_key() -> int:
    if tracing.get():
        raise ValueError(
            "trace: a random operator got constants only, so every run would repeat its draws; "
            "make its input an argument of the traced function"
        )
    return _keys.getrandbits(63)


class LazyKey:
    """Gives the same key at every call, and takes it from the stream at the first."""

    _key: int | None = None

    def __call__(self) -> int:
        if self._key is None:
            self._key = next_key()
        return self._key


def _count_fork() -> None:
    _this_fork.number = next(_forks)


def _branch_off() -> None:
    """Give a child a stream of its own, which the parent's seed still determines."""
    _keys.seed(f"{_keys.getrandbits(63)} {_this_fork.number}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_branch_off)
