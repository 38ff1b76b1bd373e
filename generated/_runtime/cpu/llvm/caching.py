# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Accesses that tell the cache what is to come. None of them changes a result."""

from __future__ import annotations

from llvmlite import ir

from ..machine import LINE
from .control import branch
from .values import ELEMENTS, Value, declare, pieces, target, unanalysed, write_memory

_SMALLEST_PIECE = 16  # bytes; NumPy aligns its arrays to this


def prefetch(address: Value, size: int, writes: bool = False, nearest: bool = True) -> None:
    """Ask for `size` bytes, in the nearest cache or the second. Any address will do."""
    builder, word = target().builder, ELEMENTS["int32"]
    for line in range(0, size, LINE):
        pointer = builder.inttoptr((address + line).ir, ELEMENTS["int8"].as_pointer())
        function = declare("llvm.prefetch.p0", ir.VoidType(), pointer.type, word, word, word)
        builder.call(function, [pointer, word(int(writes)), word(2 + nearest), word(1)])


def _write_pieces(address: Value, value: Value, width: int, size: int) -> None:
    builder = target().builder
    hint = builder.module.add_metadata([ELEMENTS["int32"](1)])
    for number, piece in enumerate(pieces(value, size // width)):
        pointer = builder.inttoptr((address + number * size).ir, piece.ir.type.as_pointer())
        builder.store(piece.ir, pointer, align=size).set_metadata("nontemporal", hint)


def write_past_cache(address: Value, value: Value, width: int) -> None:
    """Store without first reading the lines, where the alignment allows it."""
    size = min(value.lanes * width, LINE)
    if size < _SMALLEST_PIECE:
        write_memory(address, value)
        return
    address = unanalysed(address)
    with branch((address & (size - 1)) == 0, likely=True) as (aligned, shifted):
        with aligned:
            _write_pieces(address, value, width, size)
        with shifted, branch((address & (_SMALLEST_PIECE - 1)) == 0) as (in_pieces, plainly):
            with in_pieces:
                _write_pieces(address, value, width, _SMALLEST_PIECE)
            with plainly:
                write_memory(address, value)


def finish_writes() -> None:
    """On x86, stores past the cache are not ordered with the others until this."""
    if target().machine.is_x86:
        target().builder.call(declare("llvm.x86.sse.sfence", ir.VoidType()), [])
