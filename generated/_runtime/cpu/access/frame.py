# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The row of int64 words that describes one task of a kernel.

Each parameter has a *class*, which is all that the machine code takes for granted, and *words*, a
tree of named tuples. The writer flattens such a tree, and the kernel reads one of the same shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from ..llvm.indexing import IdFilter, Span
from ..llvm.values import Value, lift, target
from ..llvm.words import read_like, read_word
from .places import HintWords, Stride, View


class SubaxisWords(NamedTuple):
    stride: Any = 0
    size: Any = 0


class TensorWords(NamedTuple):
    slot: Any
    offset: Any  # in bytes
    hints: HintWords
    subaxes: tuple[tuple[SubaxisWords, ...], ...]


class TensorClass(NamedTuple):
    dtype: str
    strides: tuple[tuple[Stride, ...], ...]
    combiner: str
    streams: bool
    is_input: bool
    sizes: tuple[int | None, ...] = ()  # of each subaxis in turn, where it is compiled in
    is_one: bool = False  # whether it is an absent input that stands for 1

    @property
    def blank(self) -> TensorWords:
        subaxes = tuple((SubaxisWords(),) * len(axis) for axis in self.strides)
        return TensorWords(0, 0, HintWords(0, 0, 0), subaxes)

    def may_lie_on(self, other: ParameterClass) -> bool:
        """Whether it is a result that `out=` could put in the other parameter's memory."""
        if self.is_input or not (isinstance(other, TensorClass) and other.is_input):
            return False
        return (self.dtype, self.strides) == (other.dtype, other.strides)

    def read(self, frame: Iterator[Value], addresses: Value) -> View:
        words, known = read_like(self.blank, frame), iter(self.sizes)
        axes = zip(self.strides, words.subaxes, strict=True)
        return View(
            address_of(iter(words[:2]), addresses),
            words.hints,
            tuple(tuple(map(_stride, kinds, steps)) for kinds, steps in axes),
            tuple(tuple(_size(next(known, None), s) for s in steps) for steps in words.subaxes),
            self.strides, self.dtype, self.combiner, self.streams, self.is_input, self.is_one,
        )  # fmt: skip


def address_of(words: Iterator[Value], addresses: Value) -> Value:
    """Of a tensor, whose words start with its slot and its offset."""
    return read_word(addresses, next(words)) + next(words)


def _size(known: int | None, step: SubaxisWords) -> Value:
    return lift(step.size if known is None else known)


def _stride(kind: Stride, step: SubaxisWords) -> Value:
    return lift(kind if isinstance(kind, int) else {"unit": 1, "zero": 0}.get(kind, step.stride))


class Range(NamedTuple):
    start: Any = 0
    stop: Any = 0
    size: Any = 0


class SpanWords(NamedTuple):
    subaxes: tuple[Range, ...]
    filters: tuple[IdFilter, ...]  # at most one, which names the ids by their slot


class SpanClass(NamedTuple):
    """`turns` is the size of an axis whose loops unroll. With `is_even`, all vectors are full."""

    subaxes: int
    lane: int | None
    turns: int | None = None
    is_even: bool = False
    is_filtered: bool = False
    overlaps: bool = False
    band: int = 0

    @property
    def blank(self) -> SpanWords:
        return SpanWords((Range(),) * self.subaxes, (IdFilter(0, 0, 0),) * self.is_filtered)

    def read(self, frame: Iterator[Value], addresses: Value) -> Span:
        ranges, filters = read_like(self.blank, frame)
        if self.turns:
            ranges = (Range(lift(0), lift(self.turns), lift(self.turns)),)
        starts, stops, sizes = (tuple(each[n] for each in ranges) for n in range(3))
        found = (each._replace(ids=read_word(addresses, each.ids)) for each in filters)
        known = self.lane, self.turns, self.is_even, next(found, None), self.overlaps, self.band
        return Span(starts, stops, sizes, *known)


class NumberWords(NamedTuple):
    """Where a scalar lies that each call passes anew."""

    slot: Any = 0
    place: Any = 0


class ScalarClass(NamedTuple):
    """A bool, an int, a size, or the bits of a float64. A `known` one is compiled in."""

    dtype: str
    known: int | None = None
    is_number: bool = False

    @property
    def blank(self) -> NumberWords | int:
        return NumberWords() if self.is_number else 0

    def read(self, frame: Iterator[Value], addresses: Value) -> Value:
        word: Any = read_like(self.blank, frame)
        if self.known is not None:
            word = lift(self.known)
        elif self.is_number:
            word = read_word(read_word(addresses, word.slot), word.place)
        if self.dtype == "float":
            return (word.reinterpret() if self.known is None else word).to(target().real)  # type: ignore[no-any-return]
        if self.dtype == "size":
            word &= 2**63 - 1  # so that LLVM tests both ends of a range at once
        return lift(word != 0 if self.dtype == "bool" else word)


ParameterClass: TypeAlias = TensorClass | SpanClass | ScalarClass
