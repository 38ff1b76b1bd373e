# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Count how often the commonest value comes up among integers, or somewhat more."""

from __future__ import annotations

from llvmlite import ir

from ..simd.control import Variable, count_to, defining
from ..simd.values import clear, intrinsic, lift, read_memory, target, write_memory
from .launcher import SCRATCH_BYTES

MOST_BINS = SCRATCH_BYTES // 8  # they lie in a thread's scratch memory
_GOLDEN_RATIO = -0x61C8864680B583EB  # of 2**64, so that evenly spaced values spread over the bins


def define(module: ir.Module) -> None:
    """The frame: the number of integers, and that of the bits which pick a bin.

    The arrays are the integers, and one for the answer.
    """
    with defining(module, "histogram", 5) as (_, _, frame, addresses, bins):
        count, bits = (read_memory(frame + 8 * n, "int64") for n in range(2))
        values, answer = (read_memory(addresses + 8 * n, "int64") for n in range(2))
        clear(bins, lift(8) << bits)
        most = Variable(lift(0))
        with count_to(count) as number:
            hashed = read_memory(values + number * 8, "int64") * _GOLDEN_RATIO
            place = bins + (hashed >> (64 - bits)) * 8
            write_memory(place, seen := read_memory(place, "int64") + 1)
            most.set(intrinsic("smax", most.get(), seen))
        write_memory(answer, most.get())
        target().builder.ret(lift(0).ir)
