"""The key of a CPU's object code in the kernel cache."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import machinery, resources
from importlib.metadata import version
from importlib.resources.abc import Traversable

import numpy as np
from llvmlite import binding
from numpy._core._multiarray_umath import _get_ndarray_c_version

from ... import kernel_cache
from ..machine import host
from ..subnormals import keeping_subnormals

# Found by name, so that the key covers the whole runtime wherever this module lies in it.
_RUNTIME = resources.files(re.sub(r"(.*\._?runtime)\..*", r"\1", __name__))
_WITHOUT_NATIVE_CODE = (
    "calls",
    "frameworks",
    "programs",
    "cuda",
    "execute",
    "schedule",
    "__pycache__",
)


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name.endswith(".py"):
            # A package's copy starts with a comment, and can share opgen's own kernels.
            yield re.sub(rb"\A(#.*\n)*", b"", each.read_bytes())
        elif each.is_dir() and each.name not in _WITHOUT_NATIVE_CODE:
            yield from _sources(each)


def _environment() -> bytes:
    """A hash of what shapes machine code, beside a kernel itself."""
    tools = (sys.implementation.cache_tag, version("numba"), binding.llvm_version_info)
    target = (binding.get_process_triple(), host())
    # Native code reads the fields of objects. The suffix tells a free-threaded Python.
    layout = (
        machinery.EXTENSION_SUFFIXES[:1], sys.maxsize, object.__basicsize__,
        np.ndarray.__basicsize__, _get_ndarray_c_version(),
    )  # fmt: skip
    facts = repr((tools, target, layout)).encode()
    return hashlib.sha256(b"".join([*_sources(_RUNTIME), facts])).digest()


_ENVIRONMENT = _environment()


def key_of(*parts: object) -> str:
    return hashlib.sha256(_ENVIRONMENT + repr(parts).encode()).hexdigest()[:32]


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    if (payload := kernel_cache.load(key)) is None:
        payload = keeping_subnormals(make)
        # After an upgrade under a running process, the key may not describe the code that ran.
        with suppress(OSError):
            if _environment() == _ENVIRONMENT:
                kernel_cache.store(key, payload)
    return payload
