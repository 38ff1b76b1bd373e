# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Hash a stretch of memory about as fast as the cache can deliver it."""

from __future__ import annotations

from ..llvm.control import Variable, stretches
from ..llvm.values import Value, lane_numbers, least, read_memory, write_memory
from ..llvm.words import read_word
from ..machine import host

BLOCK = 8 * host().vector_bytes  # enough registers to hide the latency of a step
_LANES = BLOCK // 4
_ODD = 0x2C1B3C6D


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    """The frame: where at least a block of bytes starts, their count, and where the hash goes.

    The arrays are the data, and one with a block for each task. A step is one to one, so a lone
    change always shows. It is not linear, so changes of sign or order do not cancel as in a sum.
    """
    start, count, place = (read_word(frame, n) for n in range(3))
    data, hashes = read_word(addresses, 0) + start, read_word(addresses, 1)
    state = Variable((lane_numbers("int32", _LANES) + 1) * _ODD)
    with stretches(count, BLOCK) as (offset, _):
        words = read_memory(data + least(offset, count - BLOCK), "int32", _LANES)
        mixed = (state.get() ^ words) * _ODD
        state.set(mixed ^ (mixed >> 15))
    write_memory(hashes + place, state.get())
