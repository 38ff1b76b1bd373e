"""Object code on disk, named by a hash of all that it depends on.

Numba's own cache misses changes to helpers, can be corrupted by two processes at once, and runs
a damaged file. Here a file is written whole or not at all, and carries a checksum.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from llvmlite import binding

_RUNTIME = Path(__file__).parents[1]
_SOURCES = sorted(
    [*_RUNTIME.glob("simd/*.py"), *_RUNTIME.glob("native/*.py"), _RUNTIME / "scalars.py"]
)
_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_OPT")


def cpu() -> tuple[str, str]:
    """The name and features of the CPU to compile for, by Numba's rules."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


_ENVIRONMENT = hashlib.sha256(
    b"".join(source.read_bytes() for source in _SOURCES)
    + repr(
        (version("numba"), binding.llvm_version_info, binding.get_process_triple(), cpu())
    ).encode()
    + repr([os.environ.get(name) for name in _SETTINGS]).encode()
).digest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(_ENVIRONMENT + repr(parts).encode()).hexdigest()[:32]


def _folders() -> list[Path]:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    beside = _RUNTIME.parent / "__pycache__"
    return [Path(chosen, "opgen"), beside] if chosen else [beside, Path(personal, "opgen")]


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """The stored bytes for a key, or else new ones, which are stored if any folder allows it."""
    paths = [folder / f"{key}.kernel" for folder in _folders()]
    for path in paths:
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == _checksum(key, stored[32:]):
                return stored[32:]
    payload = make()
    for path in paths:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(_checksum(key, payload) + payload)
                draft.replace(path)
            break
    return payload
