"""Count how often the commonest value comes up in a sample of integers."""

from __future__ import annotations

from llvmlite import ir

from ..simd.control import Variable, count_to, defining
from ..simd.values import clear, intrinsic, lift, read_memory, target, write_memory
from .launcher import SCRATCH_BYTES

MOST_BINS = SCRATCH_BYTES // 8  # they lie in a thread's scratch memory


def define(module: ir.Module) -> None:
    """The frame: the size of the sample, its step, and the number of bins, a power of two.

    The arrays are the integers, and one for the answer.
    """
    with defining(module, "histogram", 5) as (_, _, frame, addresses, bins):
        count, step, bin_count = (read_memory(frame + 8 * n, "int64") for n in range(3))
        values, answer = (read_memory(addresses + 8 * n, "int64") for n in range(2))
        clear(bins, bin_count * 8)
        most = Variable(lift(0))
        with count_to(count) as number:
            place = bins + (read_memory(values + number * step * 8, "int64") & (bin_count - 1)) * 8
            write_memory(place, seen := read_memory(place, "int64") + 1)
            most.set(intrinsic("smax", most.get(), seen))
        write_memory(answer, most.get())
        target().builder.ret(lift(0).ir)
