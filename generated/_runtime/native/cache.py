# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Object code on disk, named by a hash of all that it depends on.

Numba's own cache misses changes to helpers, can be corrupted by two processes at once, and runs
a damaged file. Here a file is written whole or not at all, and carries a checksum.
"""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from importlib.metadata import version
from pathlib import Path

from llvmlite import binding

_CHECKSUM_BYTES = 32


@functools.cache
def cpu() -> tuple[str, str]:
    """The name and features of the CPU to compile for, by Numba's rules."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


@functools.cache
def register_bytes() -> int:
    """The width of a vector register. With 64 bytes come mask registers."""
    name, features = cpu()
    if "+avx512dq" in features and "+avx512vl" in features and "+avx512bw" in features:
        return 64
    return 32 if "+avx" in features or name in ("x86-64-v3", "x86-64-v4") else 16


def register_lanes(real: str) -> int:
    return register_bytes() // (8 if real == "float64" else 4)


@functools.cache
def has_fma() -> bool:
    """Whether this is an x86 CPU that multiplies and adds in one step."""
    name, features = cpu()
    return "+fma" in features.split(",") or name in ("x86-64-v3", "x86-64-v4")


def has_avx2_only() -> bool:
    """Whether integers too fill registers of 32 bytes, and none is wider."""
    name, features = cpu()
    has_avx2 = "+avx2" in features.split(",") or (not features and name == "x86-64-v3")
    return has_avx2 and register_bytes() == 32


def has_float16() -> bool:
    """Whether it converts float16 by itself. Elsewhere LLVM calls routines that may be missing."""
    name, features = cpu()
    return "+f16c" in features.split(",") or (not features and name in ("x86-64-v3", "x86-64-v4"))


def is_zen(since: int = 1) -> bool:
    return cpu()[0].startswith("znver") and int(cpu()[0].removeprefix("znver")) >= since


def stalls_on_subnormals() -> bool:
    """Intel's CPUs take a hundred times as long to multiply them; AMD's and Arm's do not."""
    return has_fma() and not is_zen()


def _environment() -> bytes:
    """A hash of what shapes machine code, beside a kernel itself."""
    runtime = resources.files(__name__.rsplit(".", 2)[0])
    sources = [runtime / "scalars.py", runtime / "threads.py"]
    for folder in ("native", "simd"):
        sources += sorted((runtime / folder).iterdir(), key=lambda file: file.name)
    # A package's copy has a header above the docstring, and can share opgen's own kernels.
    texts = [s.read_bytes().partition(b'"""')[2] for s in sources if s.name.endswith(".py")]
    tools = (sys.implementation.cache_tag, version("numba"), binding.llvm_version_info)
    target = (binding.get_process_triple(), cpu())
    return hashlib.sha256(b"".join([*texts, repr((tools, target)).encode()])).digest()


_ENVIRONMENT = _environment()


def key_of(*parts: object) -> str:
    return hashlib.sha256(_ENVIRONMENT + repr(parts).encode()).hexdigest()[:32]


def _folders() -> list[Path]:
    """In the order in which they are read, and tried for writing."""
    beside = Path(__file__).parents[2] / "__pycache__"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "opgen"), beside]
    personal = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opgen")
    return [beside, personal] if personal.is_absolute() else [beside]


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder):
                return folder
    return None


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / f"{key}.kernel").read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(key, stored[_CHECKSUM_BYTES:]):
                return stored[_CHECKSUM_BYTES:]
    return None


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """The stored bytes for a key, or else new ones, which are stored if any folder allows it."""
    if (payload := load(key)) is not None:
        return payload
    payload = make()
    with suppress(OSError):
        # After an upgrade under a running process, the key may not describe the code that ran.
        if _environment() == _ENVIRONMENT and (folder := writable_folder()):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, f"{key}.kernel")
                draft.write_bytes(_checksum(key, payload) + payload)
                draft.replace(folder / draft.name)
    return payload
