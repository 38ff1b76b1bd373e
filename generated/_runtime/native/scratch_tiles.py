# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Call a kernel a tile at a time, with scratch memory in the place of some of its arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..simd.control import count_to, stack_words, stretches
from ..simd.values import Value
from .launcher import call_kernel
from .words import copy_words, read_word, read_words, write_word


class Frame(NamedTuple):
    """The words of a task. Those of each replaced array follow, and then the kernel's own frame."""

    kernel: Any
    kernel_words: Any
    span: Any  # where the start and stop of the tiled digit are in the kernel's frame
    slots: Any
    arrays: Any
    tile: Any  # positions along that digit


class TiledTask:
    """`kind` is the named tuple that describes a replaced array."""

    def __init__(self, frame: Value, addresses: Value, scratch: Value, kind: Any) -> None:
        self.words = f = read_words(Frame, frame)
        self._entries, self._kind, self._scratch = frame + 8 * len(Frame._fields), kind, scratch
        self._frame, self._table = stack_words(f.kernel_words), stack_words(f.slots)
        copy_words(self._frame, self._entries + f.arrays * (8 * len(kind._fields)), f.kernel_words)
        copy_words(self._table, addresses, f.slots)

    @contextmanager
    def arrays(self) -> Iterator[Any]:
        with count_to(self.words.arrays) as number:
            yield read_words(self._kind, self._entries, number)

    @contextmanager
    def tiles(self) -> Iterator[tuple[Value, Value]]:
        """A loop that gives the start and the length of each."""
        span = self.words.span
        start, stop = (read_word(self._frame, span + n) for n in range(2))
        with stretches(stop - start, self.words.tile) as (done, count):
            write_word(self._frame, span, start + done)
            write_word(self._frame, span + 1, start + done + count)
            yield start + done, count

    def replace(self, slot: Value, origin: Value) -> None:
        write_word(self._table, slot, origin)

    def call_kernel(self) -> None:
        call_kernel(self.words.kernel, self._frame, self._table, self._scratch)
