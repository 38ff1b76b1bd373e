# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run Python code in the default floating-point mode, on a thread that may flush subnormal numbers.

Kernels see to their own mode. But one that is compiled on such a thread could take flushed
constants into the disk cache, and NumPy's conversions would flush too.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")
_C = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None)
_Environment = ctypes.c_int64 * 16  # room for any platform's fenv_t
_AT_IMPORT = _Environment()
_C.fegetenv(_AT_IMPORT)
_DEFAULT = ctypes.c_void_p(-1) if sys.platform == "linux" else _AT_IMPORT  # FE_DFL_ENV


def keeping_subnormals(function: Callable[..., _T], *args: Any) -> _T:
    theirs = _Environment()
    _C.fegetenv(theirs)
    _C.fesetenv(_DEFAULT)
    try:
        return function(*args)
    finally:
        _C.fesetenv(theirs)
