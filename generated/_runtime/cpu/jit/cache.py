# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Object code on disk, named by a hash of all that it depends on.

Numba's own cache misses changes to helpers, can be corrupted by two processes at once, and runs
a damaged file. Here a file is written whole or not at all, and carries a checksum.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import machinery, resources
from importlib.metadata import version
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
from llvmlite import binding
from numpy._core._multiarray_umath import _get_ndarray_c_version

from ..machine import host
from ..subnormals import keeping_subnormals

_CHECKSUM_BYTES = 32
# Found by name, so that the key covers the whole runtime wherever this module lies in it.
_RUNTIME = resources.files(re.sub(r"(.*\._?runtime)\..*", r"\1", __name__))
_WITHOUT_NATIVE_CODE = ("calls", "frameworks", "programs", "execute", "schedule", "__pycache__")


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


def _folders() -> list[Path]:
    """In the order in which they are read, and tried for writing."""
    # Python makes `__pycache__` as open as the umask allows, so we need a folder of our own.
    beside = Path(str(_RUNTIME)).parent / "__pycache__" / "opgen"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "opgen"), beside]
    personal = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opgen")
    return [beside, personal] if personal.is_absolute() else [beside]


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only we, root, or those who can change this very module can write to a file."""
    if not hasattr(os, "geteuid"):
        return True
    owners, groups = {0, os.geteuid()}, set()
    with suppress(OSError):  # in a zip file
        source = os.stat(__file__)
        owners.add(source.st_uid)
        groups |= {source.st_gid} if source.st_mode & stat.S_IWGRP else set()
    writers = stat.S_IWOTH if status.st_gid in groups else stat.S_IWOTH | stat.S_IWGRP
    return status.st_uid in owners and not status.st_mode & writers


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A new empty file. On Windows, `tempfile` would retry a read-only folder for hours."""
    draft = folder / f"{os.urandom(16).hex()}.draft"
    draft.touch(0o644, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if _is_trusted(folder.stat()):
                with _draft_in(folder):
                    return folder
    return None


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            if not _is_trusted(folder.stat()):
                continue
            with (folder / f"{key}.kernel").open("rb") as file:
                stored = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
            if stored[:_CHECKSUM_BYTES] == _checksum(key, stored[_CHECKSUM_BYTES:]):
                return stored[_CHECKSUM_BYTES:]
    return None


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """The stored bytes for a key, or else new ones, which are stored if any folder allows it."""
    if (payload := load(key)) is not None:
        return payload
    payload = keeping_subnormals(make)
    with suppress(OSError):
        # After an upgrade under a running process, the key may not describe the code that ran.
        if _environment() == _ENVIRONMENT and (folder := writable_folder()):
            with _draft_in(folder) as draft:
                draft.write_bytes(_checksum(key, payload) + payload)
                draft.replace(folder / f"{key}.kernel")
    return payload
