"""The elements that some subscripts pick, where one plain access moves them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ..llvm import caching
from ..llvm.control import Variable, branch, when, zeroed_memory
from ..llvm.indexing import Listed, is_full, live_lanes
from ..llvm.masked import masked_read, masked_write
from ..llvm.values import Value, constant, lift, read_memory, unanalysed, where, write_memory

# What is known of a stride when the kernel is compiled. A tensor that may be absent is "either":
# its stride is 1, or it is 0 and the memory holds a whole vector of the default. A number is a
# small stride itself.
Stride: TypeAlias = Literal["unit", "zero", "either", "any"] | int

_STORED_AS = {"bool": "int8", "float16": "int16", "bfloat16": "int16"}


def element_of(dtype: str) -> str:
    return _STORED_AS.get(dtype, dtype)


def width_of(dtype: str) -> int:
    return int(element_of(dtype).removeprefix("float").removeprefix("int")) // 8


class HintWords(NamedTuple):
    """Distances in bytes at which to fetch, or 0 for not at all; and 1 to store past the cache."""

    next_row: Any
    lead: Any
    bypass: Any


class View(NamedTuple):
    """A tensor: its address, and for each axis the stride and size of each subaxis.

    With a `combiner`, several terms may fall on one of its elements. Without
    `streams`, loops come back to its elements, and it is not worth a test to fetch them ahead.
    """

    address: Value
    hints: HintWords
    strides: tuple[tuple[Value, ...], ...]
    sizes: tuple[tuple[Value, ...], ...]
    known: tuple[tuple[Stride, ...], ...]
    dtype: str
    combiner: str
    streams: bool
    is_input: bool
    is_one: bool  # whether every element is 1, so that products with it cost nothing

    def beside(self, source: Value) -> View:
        """Stores over an input go through the cache, which has just read those very lines."""
        bypass = where(self.address == source, 0, self.hints.bypass)
        return self._replace(hints=self.hints._replace(bypass=bypass))


@dataclass(eq=False)
class Place:
    """One element, which every lane shares. `bounds` has each subscript that data gives."""

    view: View
    offset: Value
    bounds: list[tuple[Value, Value]]
    count: Value | None

    def __post_init__(self) -> None:
        self.element, self.width = element_of(self.view.dtype), width_of(self.view.dtype)
        self.lanes = max([self.offset.lanes, *(index.lanes for index, _ in self.bounds)])

    def address(self) -> Value:
        """Of the first lane."""
        return self.view.address + self.offset.lane(0) * self.width

    def is_inside(self) -> Value:
        """Whether the subscripts that all lanes share are in range."""
        inside = lift(True)
        for index, size in self.bounds:
            if index.lanes == 1:
                inside = inside & index.is_below(size)
        return inside

    def zeros(self) -> Variable:
        return Variable(constant(0, self.element).spread(self.lanes))

    def read(self) -> Value:
        if self.view.streams:
            caching.prefetch(self.address() + self.view.hints.lead, 1)
        if not self.bounds:
            return read_memory(self.address(), self.element)
        result = Variable(constant(0, self.element))
        with when(self.is_inside(), likely=True):
            result.set(read_memory(self.address(), self.element))
        return result.get()

    def write(self, value: Value) -> None:
        if self.view.streams:
            caching.prefetch(self.address() + self.view.hints.lead, 1, writes=True)
        # The value has lanes only if they lie along an axis of size 1.
        with when(self.is_inside(), likely=True):
            write_memory(self.address(), value.lane(0))

    def add(self, value: Value) -> None:
        self.write(self.read() + value)

    def combine(self, value: Value, how: Callable[[Value, Value], Value]) -> None:
        self.write(how(self.read(), value))

    def prefetch(self) -> None:
        """Only a run gains by it."""

    def fetch_ahead(self, elements: int, writes: bool = False) -> None:
        if self.view.streams:
            with when(self.view.hints.lead != 0):
                address = unanalysed(self.address()) + self.view.hints.lead
                caching.prefetch(address, elements * self.width, writes)


class Run(Place):
    """Neighbouring elements, one for each live lane."""

    def read(self) -> Value:
        assert self.count is not None
        result, inside = self.zeros(), self.is_inside()
        self.fetch_ahead(self.lanes)
        address = self.address()
        if self.bounds:
            address = where(inside, address, zeroed_memory(self.lanes * self.width))
        with branch(is_full(self.count), likely=True) as (whole, part):
            with whole:
                result.set(read_memory(address, self.element, self.lanes))
            with part:
                result.set(masked_read(address, self.element, live_lanes(self.count)))
        if self.view.is_input and self.view.dtype == "int64" and not self.bounds:
            return Listed(result.get(), where(inside & is_full(self.count), self.address(), 0))
        return result.get()

    def write(self, value: Value) -> None:
        assert self.count is not None
        value, inside = value.spread(self.lanes), self.is_inside()
        with branch(inside & is_full(self.count), likely=True) as (whole, part):
            with whole, branch(self.view.hints.bypass != 0) as (past, through):
                with past:
                    caching.write_past_cache(self.address(), value, self.width)
                with through:
                    self.fetch_ahead(self.lanes, writes=True)
                    write_memory(self.address(), value)
            with part:
                self.fetch_ahead(self.lanes, writes=True)
                masked_write(self.address(), value, where(inside, self.count, 0), self.width)

    def add(self, value: Value) -> None:
        assert self.count is not None
        inside, address = self.is_inside(), self.address()
        self.fetch_ahead(self.lanes, writes=True)
        with branch(inside & is_full(self.count), likely=True) as (whole, part):
            with whole:
                write_memory(address, read_memory(address, self.element, self.lanes) + value)
            with part:
                count = where(inside, self.count, 0)
                old = masked_read(address, self.element, live_lanes(count))
                masked_write(address, old + value, count, self.width)

    def prefetch(self) -> None:
        with when(self.view.hints.next_row != 0):
            address = unanalysed(self.address()) + self.view.hints.next_row
            caching.prefetch(address, self.lanes * self.width)
