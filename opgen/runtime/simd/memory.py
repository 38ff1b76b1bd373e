"""Reading and writing tensors. A position outside a tensor reads as zero and is never written."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import halves, scattered
from .indexing import Index, Ramp, live_count, live_lanes
from .reductions import across_lanes, keep_live
from .values import (
    Operand,
    Value,
    Variable,
    branch,
    constant,
    count_to,
    lane_bits,
    lift,
    read_memory,
    target,
    when,
    write_memory,
)

_STORED_AS = {"bool": "int8", "float16": "int16", "bfloat16": "int16"}


class View(NamedTuple):
    """A tensor: its address, and for each axis the stride and size of each digit.

    With `sums`, several elements of the kernel's loops may fall on one of the tensor's.
    """

    address: Value
    strides: tuple[tuple[Value, ...], ...]
    sizes: tuple[tuple[Value, ...], ...]
    dtype: str
    sums: bool


class _Place:
    """The elements that some subscripts pick."""

    def __init__(self, view: View, subscripts: Any) -> None:
        subscripts = subscripts if type(subscripts) is tuple else (subscripts,)
        self.element = _STORED_AS.get(view.dtype, view.dtype)
        self.width = int(self.element.removeprefix("float").removeprefix("int")) // 8
        self.count = live_count(*subscripts)
        self.bounds: list[tuple[Value, Value]] = []
        offset = lift(0)
        for subscript, strides, sizes in zip(subscripts, view.strides, view.sizes, strict=True):
            for digit, stride in zip(self._digits(subscript, sizes), strides, strict=True):
                offset = offset + digit * stride
        self.offset, self.base, self.lanes = offset, view.address, offset.lanes
        self.lanes = max([self.lanes, *(index.lanes for index, _ in self.bounds)])

    def _digits(self, subscript: Index | Operand, sizes: tuple[Value, ...]) -> list[Value]:
        if isinstance(subscript, Index):
            return [
                Ramp(digit, lift(1), subscript.live, True)
                if number == subscript.span.lane
                else digit
                for number, digit in enumerate(subscript.digits)
            ]
        index, total, digits = lift(subscript), lift(1), []
        for size in sizes:
            total = total * size
        self.bounds.append((index, total))
        for size in reversed(sizes[1:]):
            digits.append(index - index / (size + (size == 0)) * size)
            index = index / (size + (size == 0))
        return [index, *reversed(digits)] if sizes else []

    def address(self, lane: Operand = 0) -> Value:
        return self.base + self.offset.lane(lane) * self.width

    def valid(self) -> Value:
        """The lanes that are in use and in range."""
        valid = lift(True) if self.count is None else live_lanes(self.count)
        for index, size in self.bounds:
            valid = valid & (index >= 0) & (index < size)
        return valid.spread(self.lanes)

    @property
    def is_linear(self) -> bool:
        indices = [self.offset, *(index for index, _ in self.bounds)]
        return isinstance(self.offset, Ramp) and all(
            isinstance(i, Ramp) or i.lanes == 1 for i in indices
        )

    def step(self) -> Value:
        assert isinstance(self.offset, Ramp)
        return self.offset.step

    def is_whole_vector(self) -> Value:
        whole = (self.step() == 1) & (self.count == self.lanes)
        for index, size in self.bounds:
            for end in {0, index.lanes - 1}:
                whole = whole & (index.lane(end) >= 0) & (index.lane(end) < size)
        return whole

    def transfer(self, direction: str, buffer: Variable) -> None:
        """Move the valid lanes to or from a buffer, by the routine that takes any layout."""
        if self.is_linear:
            address, step, offsets = self.address(), self.step(), lift(0)
        else:
            table = Variable(self.offset.spread(self.lanes))
            address, step, offsets = self.base, lift(0), table.location()
        arguments = [
            buffer.location(),
            address,
            step,
            offsets,
            lane_bits(self.valid()),
            lift(self.lanes),
        ]
        scattered.call(direction, self.width, arguments)

    def read(self) -> Value:
        result = Variable(constant(0, self.element).spread(self.lanes))
        if self.lanes == 1:
            with when(self.valid()):
                result.set(read_memory(self.address(), self.element))
        elif not self.is_linear:
            self.transfer("read", result)
        else:
            with branch(self.is_whole_vector(), likely=True) as (usual, otherwise):
                with usual:
                    result.set(read_memory(self.address(), self.element, self.lanes))
                with (
                    otherwise,
                    branch((self.step() == 0) & (not self.bounds)) as (repeated, uneven),
                ):
                    with repeated:
                        result.set(read_memory(self.address(), self.element))
                    with uneven:
                        buffer = Variable(result.get())
                        self.transfer("read", buffer)
                        result.set(buffer.get())
        return result.get()

    def write(self, value: Value) -> None:
        if self.lanes == 1:
            # The value has lanes only if they lie along an axis of size 1.
            with when(self.valid()):
                write_memory(self.address(), value.lane(0))
            return
        value = value.spread(self.lanes)
        with branch(self.is_whole_vector(), likely=True) as (usual, otherwise):
            with usual:
                write_memory(self.address(), value)
            with otherwise:
                self.transfer("write", Variable(value))


def load(view: View, subscripts: Any) -> Value:
    stored = _Place(view, subscripts).read()
    if view.dtype in halves.FORMATS:
        stored = halves.widen(stored, view.dtype)
    return stored.to(
        "bool" if view.dtype == "bool" else target().real if stored.is_float else "int64"
    )


def store(view: View, subscripts: Any, value: Operand) -> None:
    place, stored = _Place(view, subscripts), lift(value)
    if view.dtype in halves.FORMATS:
        stored = halves.narrow(stored.to("float32"), view.dtype)
    place.write(stored.to(place.element))


def add_to(view: View, subscripts: Any, term: Operand, *indices: Index) -> None:
    """Add a term for each element of the loops `indices`; several lanes may meet in one place."""
    if not view.sums:
        store(view, subscripts, term)
        return
    place, count = _Place(view, subscripts), live_count(*indices)
    value = lift(term).spread(1 if count is None else target().lanes)
    place.count = count if place.lanes > 1 else None

    def add_total(only: _Place) -> None:
        total = across_lanes("sum", keep_live(value, 0, count)).to(place.element)
        with when(only.valid() if only.lanes == 1 else lift(True)):
            write_memory(only.address(), read_memory(only.address(), place.element) + total)

    def add_lane_by_lane() -> None:
        bits, terms = lane_bits(place.valid()), Variable(value.to(place.element))
        offsets = Variable(place.offset.spread(place.lanes))
        with count_to(place.lanes) as lane, when(((bits >> lane) & 1) != 0):
            address = place.base + read_memory(offsets.location() + lane * 8, "int64") * place.width
            own = read_memory(terms.location() + lane * place.width, place.element)
            write_memory(address, read_memory(address, place.element) + own)

    if place.lanes == 1:
        add_total(place)
    elif not place.is_linear:
        add_lane_by_lane()
    else:
        with branch(place.step() == 0) as (meeting, apart):
            with meeting:
                add_lane_by_lane() if place.bounds else add_total(place)
            with apart:
                place.write(place.read() + value.to(place.element))
