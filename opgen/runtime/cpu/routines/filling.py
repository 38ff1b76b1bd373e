"""Fill an array with one value."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..llvm.control import branch, count_to
from ..llvm.values import Value, clear, write_memory
from ..llvm.words import read_word, read_words, write_word


class Frame(NamedTuple):
    """`pattern` is the value, repeated to fill a word."""

    slot: Any
    nbytes: Any
    pattern: Any


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f = read_words(Frame, frame)
    start, words = read_word(addresses, f.slot), f.nbytes >> 3
    with branch(f.pattern == 0) as (zeros, others):
        with zeros:
            clear(start, f.nbytes)
        with others:
            with count_to(words) as number:
                write_word(start, number, f.pattern)
            with count_to(f.nbytes & 7) as byte:
                write_memory(start + words * 8 + byte, (f.pattern >> byte * 8).to("int8"))
