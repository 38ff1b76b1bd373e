"""Count how often the commonest value comes up among integers, or somewhat more."""

from __future__ import annotations

from ..llvm.control import Variable, count_to
from ..llvm.values import Value, clear, intrinsic, lift
from ..llvm.words import read_word, write_word
from ..machine import SCRATCH_BYTES

MOST_BINS = SCRATCH_BYTES // 8  # they lie in a thread's scratch memory
_GOLDEN_RATIO = -0x61C8864680B583EB  # of 2**64, so that evenly spaced values spread over the bins


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    """The frame: the number of integers, and that of the bits which pick a bin.

    The arrays are the integers, and one for the answer.
    """
    count, bits = (read_word(frame, n) for n in range(2))
    values, answer = (read_word(addresses, n) for n in range(2))
    clear(scratch, lift(8) << bits)
    most = Variable(lift(0))
    with count_to(count) as number:
        place = (read_word(values, number) * _GOLDEN_RATIO) >> (64 - bits)
        write_word(scratch, place, seen := read_word(scratch, place) + 1)
        most.set(intrinsic("smax", most.get(), seen))
    write_word(answer, 0, most.get())
