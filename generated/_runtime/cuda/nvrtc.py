# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Compile a program for a GPU. It needs NVIDIA's libraries, but no driver."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from .. import kernel_cache
from .kernel import HEADERS

# A fused multiply-add in one kernel but not in another would break their comparisons.
_OPTIONS = ("--std=c++17", "--fmad=false")


def library(name: str) -> Any:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise ImportError(
            "operators on a GPU need NVIDIA's libraries: run `pip install 'opgen[cuda]'`, or"
            " `pip install 'cuda-bindings>=13,<14' 'nvidia-cuda-nvrtc>=13,<14'`"
        ) from None


def returned(outcome: Sequence[Any]) -> Any:
    """What follows the status that each function of those libraries gives first."""
    if outcome[0]:
        kind = MemoryError if "OUT_OF_MEMORY" in outcome[0].name else RuntimeError
        raise kind(f"CUDA failed with {outcome[0].name}")
    return outcome[1] if outcome[1:] else None


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    registers: int
    spilled_bytes: int


def compile_program(program: str, arch: str) -> Compiled:
    nvrtc = library("nvrtc")
    headers, names = ([each.encode() for each in part] for part in (HEADERS.values(), HEADERS))
    handle = returned(
        nvrtc.nvrtcCreateProgram(program.encode(), b"kernel.cu", len(names), headers, names)
    )

    def fetched(part: str) -> bytes:
        buffer = bytearray(returned(getattr(nvrtc, f"nvrtcGet{part}Size")(handle)))
        returned(getattr(nvrtc, f"nvrtcGet{part}")(handle, buffer))
        return bytes(buffer)

    try:
        options = [*_OPTIONS, f"--gpu-architecture={arch}", "--ptxas-options=-v", "--no-cache"]
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), [o.encode() for o in options])
        log = fetched("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise RuntimeError(f"NVRTC failed for {arch}: {log.strip() or status.name}")
        registers, spills = (
            max(map(int, re.findall(pattern, log)), default=0)
            for pattern in (r"Used (\d+) registers", r"(\d+) bytes spill stores")
        )
        return Compiled(fetched("CUBIN"), fetched("PTX").decode(), registers, spills)
    finally:
        returned(nvrtc.nvrtcDestroyProgram(handle))


def key_of(program: str, arch: str) -> str:
    # A package's copy of a header starts with a comment, and can share opgen's own kernels.
    headers = [re.sub(r"\A(//.*\n)*", "", text) for text in HEADERS.values()]
    return kernel_cache.digest(
        program, headers, _OPTIONS, arch, library("nvrtc").nvrtcVersion()[1:]
    )


def cubin_of(program: str, arch: str) -> bytes:
    return kernel_cache.cached(key_of(program, arch), lambda: compile_program(program, arch).cubin)
