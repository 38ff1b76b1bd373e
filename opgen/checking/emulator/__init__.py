"""A driver that runs the generated CUDA on the CPU, and refuses races and stray accesses.

It cannot show a GPU's rounding of the library's functions, its streams, or its speed.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from opgen.errors import BuildError
from opgen.runtime import kernel_cache
from opgen.runtime.cuda import kernel
from opgen.runtime.cuda.device import Region
from opgen.runtime.cuda.frames import ENTRY
from opgen.runtime.spec.dtypes import Array

_HERE, _INCLUDE = Path(__file__).parent, Path(kernel.__file__).with_name("include")
_PRELUDE = (_HERE / "cuda.h").read_text("utf-8")
_KERNEL_FLAGS = (
    "-O1", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions",
    "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs",
    "-fvisibility-inlines-hidden", "-fno-plt",
)  # fmt: skip
_CALLER = f'extern "C" void run(const Words *words) {{ {ENTRY}(*words); }}\n'
_lock = threading.Lock()  # there is one set of fibers


class EmulationError(RuntimeError):
    """A kernel did what a GPU would not report, but may get wrong."""


@cache
def _compiler() -> tuple[str, bytes]:
    if not (path := shutil.which(os.environ.get("CXX", "g++"))):
        raise BuildError(
            "there is no GPU, and the emulator needs g++\nInstall it, or name it in CXX."
        )
    return path, subprocess.check_output([path, "--version", "-dumpmachine"])


def _load(source: str, flags: Sequence[str], mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    key = kernel_cache.digest(source, kernel.HEADERS, flags, _compiler())
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{key}.so")

        def build() -> bytes:
            command = [_compiler()[0], "-std=c++17", "-shared", "-fPIC", "-pipe", *flags]
            command += [f"-I{_INCLUDE}", "-o", str(file), "-x", "c++", "-"]
            done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
            if done.returncode:
                raise EmulationError(f"a kernel does not compile:\n{done.stderr}")
            return file.read_bytes()

        file.write_bytes(kernel_cache.cached(key, build))
        return ctypes.CDLL(str(file), mode)


@cache
def _runtime() -> Any:
    emulate = _load((_HERE / "runtime.cpp").read_text("utf-8"), ["-O2"], ctypes.RTLD_GLOBAL).emulate
    emulate.argtypes, emulate.restype = [ctypes.c_void_p] * 6, ctypes.c_char_p
    return emulate


@cache
def _kernel(program: str) -> Any:
    _runtime()
    return _load(_PRELUDE + program + _CALLER, _KERNEL_FLAGS).run


class Emulator:
    """Its memory is the host's, so it can also be handed the address of any array there."""

    title = "the emulator"

    def __init__(self) -> None:
        self.failure = np.zeros(2, np.int64)
        self.failure_address = self.failure.ctypes.data
        self._allocated: dict[int, Array] = {}

    def current(self) -> AbstractContextManager[object]:
        return nullcontext()

    def launch(
        self,
        program: str,
        grid: tuple[int, int, int],
        stream: int,
        words: Sequence[int],
        regions: Callable[[], Sequence[Region]],
    ) -> None:
        sizes, frame, table = (np.array(each, np.int64) for each in (grid, words, regions()))
        with _lock:
            entry = ctypes.cast(_kernel(program), ctypes.c_void_p)
            arguments = sizes.ctypes.data, frame.ctypes.data, frame.nbytes, table.ctypes.data
            failure = _runtime()(entry, *arguments, len(table)).decode()
        if failure:
            name = program.rpartition("opgen::")[2].partition("<")[0]
            raise EmulationError(f"in {name}, {failure}")

    def allocate(self, nbytes: int, stream: int) -> int:
        memory = np.full(nbytes + 255, 0xFF, np.uint8)  # NaN, until it is written
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self._allocated[address] = memory
        return int(address)

    def free(self, address: int, stream: int) -> None:
        del self._allocated[address]

    def upload(self, address: int, source: int, nbytes: int) -> None:
        ctypes.memmove(address, source, nbytes)

    def download(self, target: int, address: int, nbytes: int) -> None:
        ctypes.memmove(target, address, nbytes)
