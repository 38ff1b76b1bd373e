# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The floating-point mode of a thread, which XLA and `torch.set_flush_denormal` change.

Our code runs in IEEE's default mode: it rounds to nearest, keeps subnormal numbers and never traps.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from .control import Variable, when
from .values import ELEMENTS, Value, declare, lift, target

_MXCSR_DEFAULT, _MXCSR_FLAGS = 0x1F80, 0x3F


def _through_memory(instruction: str, word: Value) -> Value:
    builder, pointer = target().builder, ELEMENTS["int8"].as_pointer()
    memory = Variable(word)
    function = declare(f"llvm.x86.sse.{instruction}", ir.VoidType(), pointer)
    builder.call(function, [builder.bitcast(memory.address, pointer)])
    return memory.get()


def _read() -> Value:
    if not target().machine.is_x86:
        function = declare("llvm.aarch64.get.fpcr", ELEMENTS["int64"])
        return Value(target().builder.call(function, []), "int64")
    return _through_memory("stmxcsr", lift(0))


def _write(mode: Value) -> None:
    if not target().machine.is_x86:
        function = declare("llvm.aarch64.set.fpcr", ir.VoidType(), ELEMENTS["int64"])
        target().builder.call(function, [mode.ir])
    else:
        _through_memory("ldmxcsr", mode)


@contextmanager
def default_mode() -> Iterator[None]:
    """A block that runs in the default mode, and then gives the thread its own back."""
    if target().machine.architecture not in ("aarch64", "x86_64"):
        yield
        return
    default, flags = (0, 0) if not target().machine.is_x86 else (_MXCSR_DEFAULT, _MXCSR_FLAGS)
    before = _read()
    differs = (before & ~flags) != default
    with when(differs, likely=False):
        _write(lift(default))
    yield
    with when(differs, likely=False):
        _write(before)
