# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Accesses that tell the cache what is to come. None of them changes a result."""

from __future__ import annotations

from llvmlite import binding, ir

from .control import branch
from .values import (
    ELEMENTS,
    Value,
    declare,
    joined,
    pieces,
    read_memory,
    target,
    unanalysed,
    write_memory,
)

LINE, _PIECE, FAR = 64, 2**8, 2**15
_SMALLEST_PIECE = 16  # bytes; NumPy aligns its arrays to this


def prefetch(address: Value, size: int, writes: bool = False, nearest: bool = True) -> None:
    """Ask for `size` bytes, in the nearest cache or the second. Any address will do."""
    builder, word = target().builder, ELEMENTS["int32"]
    for line in range(0, size, LINE):
        pointer = builder.inttoptr((address + line).ir, ELEMENTS["int8"].as_pointer())
        function = declare("llvm.prefetch.p0", ir.VoidType(), pointer.type, word, word, word)
        builder.call(function, [pointer, word(int(writes)), word(2 + nearest), word(1)])


def prefetch_far(address: Value, size: int, writes: bool = False) -> None:
    """Ask for a part of the next eight pages, so that in passing these all of it is asked for.

    It takes a piece of each page in turn. Memory serves eight streams faster than one, and
    faster still if they are staggered, so that only one at a time starts a new page.
    """
    grain = min(size & -size, _PIECE)
    for start in range(0, size, _PIECE):
        page = ((address + start) & (7 * _PIECE)) << 4
        here = address + start + page
        piece = ((here >> 3) & (15 * _PIECE)) + (here & (_PIECE - grain))
        prefetch((here & -FAR) + FAR + page + piece, min(size - start, _PIECE), writes)


def read_in_halves(address: Value, element: str, lanes: int, width: int) -> Value:
    """Half a line at a time. LLVM would join the loads again if it saw that they are neighbours."""
    half, bases = LINE // 2, (address, unanalysed(address))
    starts = enumerate(range(0, lanes * width, half))
    return joined([read_memory(bases[n % 2] + at, element, half // width) for n, at in starts])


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
    if binding.get_process_triple().startswith("x86_64"):
        target().builder.call(declare("llvm.x86.sse.sfence", ir.VoidType()), [])
