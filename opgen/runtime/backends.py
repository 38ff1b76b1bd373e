"""The back ends. Each is imported at its first call, so that shapes and schemas need no Numba."""

from __future__ import annotations

from functools import cache

from .locking import importing
from .spec.backend import Backend


@cache
def cpu() -> Backend:
    with importing():
        from .cpu.backend import Cpu
    return Cpu()
