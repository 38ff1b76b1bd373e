"""The back ends. Each is imported at its first call, so that shapes and schemas need no Numba."""

from __future__ import annotations

from functools import cache

from .locking import compiling
from .spec.backend import Backend


@cache
def cpu() -> Backend:
    with compiling():
        from .cpu.backend import Cpu
    return Cpu()
