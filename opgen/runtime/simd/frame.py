"""How a kernel's arguments lie in the row of int64 words that describes one task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from .indexing import Sieve, Span
from .places import Hints, Stride, View
from .values import Value, lift, read_memory, target


class TensorClass(NamedTuple):
    """Words: the array's slot, a byte offset, the hints, then the stride and size of each digit."""

    dtype: str
    strides: tuple[tuple[Stride, ...], ...]
    sums: bool
    streams: bool
    is_input: bool
    in_halves: bool
    foresees: bool = False
    sizes: tuple[int | None, ...] = ()  # of each digit in turn, where it is compiled in
    is_one: bool = False  # whether it is an absent input that stands for 1

    def read(self, words: Iterator[Value], addresses: Value) -> View:
        address = read_memory(addresses + next(words) * 8, "int64") + next(words)
        hints = Hints(next(words), next(words), next(words))
        known = iter(self.sizes)
        pairs = [
            [(_stride(kind, next(words)), _size(next(known, None), next(words))) for kind in axis]
            for axis in self.strides
        ]
        strides, sizes = (tuple(tuple(p[n] for p in axis) for axis in pairs) for n in (0, 1))
        return View(
            address,
            hints,
            strides,
            sizes,
            self.strides,
            self.dtype,
            self.sums,
            self.streams,
            self.is_input,
            self.in_halves,
            self.foresees,
            self.is_one,
        )

    @property
    def words(self) -> int:
        return 5 + 2 * sum(map(len, self.strides))


def _size(known: int | None, word: Value) -> Value:
    return word if known is None else lift(known)


def _stride(kind: Stride, word: Value) -> Value:
    if isinstance(kind, int):
        return lift(kind)
    return word if kind in ("either", "any") else lift(int(kind != "zero"))


class SpanClass(NamedTuple):
    """Words: the start, stop and size of each digit.

    `turns` is the size of an axis whose loops unroll. With `is_even`, no vector is partly filled.
    With `is_sieved`, three words follow: the slot of some ids, and the first and the number of
    those whose positions the task takes.
    """

    digits: int
    lane: int | None
    turns: int | None = None
    is_even: bool = False
    is_sieved: bool = False

    def read(self, words: Iterator[Value], addresses: Value) -> Span:
        triples = [(next(words), next(words), next(words)) for _ in range(self.digits)]
        if self.turns:
            triples = [(lift(0), lift(self.turns), lift(self.turns))]
        starts, stops, sizes = (tuple(triple[n] for triple in triples) for n in range(3))
        span = Span(starts, stops, sizes, self.lane, self.turns, self.is_even)
        if not self.is_sieved:
            return span
        ids = read_memory(addresses + next(words) * 8, "int64")
        return span._replace(sieve=Sieve(ids, next(words), next(words)))

    @property
    def words(self) -> int:
        return 3 * (self.digits + self.is_sieved)


class ScalarClass(NamedTuple):
    """One word: a bool, an int, a size, or the bits of a float64. A `known` one is compiled in."""

    dtype: str
    known: int | None = None

    def read(self, words: Iterator[Value], addresses: Value) -> Value:
        word = next(words) if self.known is None else lift(self.known)
        if self.dtype == "float":
            return (word.reinterpret() if self.known is None else word).to(target().real)
        if self.dtype == "size":
            return word & (2**63 - 1)  # so that LLVM tests both ends of a range at once
        return word != 0 if self.dtype == "bool" else word

    @property
    def words(self) -> int:
        return 1


ParameterClass: TypeAlias = TensorClass | SpanClass | ScalarClass
