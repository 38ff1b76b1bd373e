# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Kernels keep subnormal numbers, also on a thread of XLA's, which flushes them to zero.

Worker threads started there would inherit the flushing for good, and a kernel compiled there could
take flushed constants into the disk cache.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

_C = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None)
_Environment = ctypes.c_int64 * 16  # room for any platform's fenv_t
_AT_IMPORT = _Environment()
_C.fegetenv(_AT_IMPORT)


def keeping_subnormals(function: Callable[..., None], *args: Any) -> None:
    theirs = _Environment()
    _C.fegetenv(theirs)
    _C.fesetenv(_AT_IMPORT)
    try:
        function(*args)
    finally:
        _C.fesetenv(theirs)
