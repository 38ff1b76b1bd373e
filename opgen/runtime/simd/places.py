"""The elements that some subscripts pick. Each class moves them in the quickest way it can."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from . import caching, scattered, stepped
from .control import Variable, branch, count_to, when, zeroed_memory
from .indexing import Index, Ramp, clamped, is_full, live_bits, live_count, live_lanes
from .masked import lanes_between, masked_read, masked_write
from .values import (
    Operand,
    Value,
    constant,
    intrinsic,
    lane_bits,
    least,
    lift,
    read_memory,
    target,
    unanalysed,
    where,
    write_memory,
)

# What is known of a stride when the kernel is compiled. A tensor that may be absent is "either":
# its stride is 1, or it is 0 and the memory holds a whole vector of the default. A number is a
# small stride itself.
Stride: TypeAlias = Literal["unit", "zero", "either", "any"] | int

_LANES_A_FETCH = 8
_STORED_AS = {"bool": "int8", "float16": "int16", "bfloat16": "int16"}


class Hints(NamedTuple):
    """Distances in bytes at which to fetch, or 0 for not at all; and 1 to store past the cache."""

    next_row: Value
    lead: Value
    bypass: Value


class View(NamedTuple):
    """A tensor: its address, and for each axis the stride and size of each digit.

    With `sums`, several elements of the kernel's loops may fall on one of the tensor's. Without
    `streams`, loops come back to its elements, and it is not worth a test to fetch them ahead.
    """

    address: Value
    hints: Hints
    strides: tuple[tuple[Value, ...], ...]
    sizes: tuple[tuple[Value, ...], ...]
    known: tuple[tuple[Stride, ...], ...]
    dtype: str
    sums: bool
    streams: bool


def _digits(subscript: Index | Operand, sizes: tuple[Value, ...]) -> list[Value]:
    if isinstance(subscript, Index):
        return [
            Ramp(digit, lift(1), subscript.left, True) if number == subscript.span.lane else digit
            for number, digit in enumerate(subscript.digits)
        ]
    index, digits = lift(subscript), []
    for size in reversed(sizes[1:]):
        quotient = index / (size + (size == 0))
        digits.append(index - quotient * size)
        index = quotient
    return [index, *reversed(digits)] if sizes else []


def place_of(view: View, subscripts: Any, count: Value | None = None) -> Place:
    """`count` says how many lanes are live, for subscripts that are data and so cannot."""
    subscripts = subscripts if type(subscripts) is tuple else (subscripts,)
    offset, bounds, moving = lift(0), [], []
    axes = zip(subscripts, view.strides, view.sizes, view.known, strict=True)
    for subscript, strides, sizes, known in axes:
        if not isinstance(subscript, Index):
            total = lift(1)
            for size in sizes:
                total = total * size
            bounds.append((lift(subscript), total))
        for digit, stride, kind in zip(_digits(subscript, sizes), strides, known, strict=True):
            offset = offset + digit * stride
            if digit.lanes > 1:
                moving.append((kind, isinstance(subscript, Index), isinstance(digit, Ramp)))
    across = [bound for bound in bounds if bound[0].lanes > 1]
    count = live_count(*subscripts) if count is None else count
    chosen: type[Place] = _Scattered
    if not across and all(each == ("zero", True, True) for each in moving):
        chosen = Place
    elif not across and moving in ([("unit", True, True)], [("either", True, True)]):
        chosen = _Run
    elif len(across) == 1 and moving in ([("unit", False, True)], [("either", False, True)]):
        chosen = _Window
    elif not across and len(moving) == 1:
        ((step, is_index, is_ramp),) = moving
        if isinstance(step, int) and is_index and is_ramp:
            return _Stepped(view, offset, bounds, count, step)
    return chosen(view, offset, bounds, count)


class Place:
    """One element, which every lane shares."""

    def __init__(
        self, view: View, offset: Value, bounds: list[tuple[Value, Value]], count: Value | None
    ) -> None:
        self.view, self.offset, self.bounds, self.count = view, offset, bounds, count
        self.element = _STORED_AS.get(view.dtype, view.dtype)
        self.width = int(self.element.removeprefix("float").removeprefix("int")) // 8
        self.lanes = max([offset.lanes, *(index.lanes for index, _ in bounds)])

    @property
    def is_one_element(self) -> bool:
        return type(self) is Place

    def address(self, lane: Operand = 0) -> Value:
        return self.view.address + self.offset.lane(lane) * self.width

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

    def prefetch(self) -> None:
        """Only a run gains by it."""

    def fetch_ahead(self, elements: int, writes: bool = False) -> None:
        lead, size = self.view.hints.lead, elements * self.width
        if self.view.streams:
            with when(lead != 0):
                address = unanalysed(self.address())
                with branch(lead == caching.FAR, likely=False) as (far, near):
                    with far:
                        caching.prefetch_far(address, size, writes)
                    with near:
                        caching.prefetch(address + lead, size, writes)


class _Run(Place):
    """Neighbouring elements, one for each live lane."""

    def read(self) -> Value:
        assert self.count is not None
        result, inside = self.zeros(), self.is_inside()
        self.fetch_ahead(self.lanes)
        with branch(inside & is_full(self.count), likely=True) as (whole, part):
            with whole:
                result.set(read_memory(self.address(), self.element, self.lanes))
            with part:
                live = live_lanes(where(inside, self.count, 0))
                result.set(masked_read(self.address(), self.element, live))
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


class _Scattered(Place):
    """Any elements at all, by routines outside the kernel."""

    def valid(self) -> Value:
        valid = self.is_inside()
        if self.count is not None:
            valid = valid & live_lanes(self.count)
        for index, size in self.bounds:
            if index.lanes > 1:
                valid = valid & index.is_below(size)
        return valid.spread(self.lanes)

    def transfer(self, direction: str, buffer: Variable) -> None:
        if isinstance(self.offset, Ramp):
            address, step, offsets = self.address(), self.offset.step, lift(0)
        else:
            table = Variable(self.offset.spread(self.lanes))
            address, step, offsets = self.view.address, lift(0), table.location()
            with when(self.view.hints.lead != 0):
                for lane in range(0, self.lanes, _LANES_A_FETCH):
                    offset = read_memory(offsets + 8 * lane, "int64")
                    caching.prefetch(address + self.view.hints.lead + offset * self.width, 1)
        where_from = [buffer.location(), address, step, offsets]
        scattered.call(direction, self.width, [*where_from, self.valid_bits(), lift(self.lanes)])

    def valid_bits(self) -> Value:
        if self.bounds or self.count is None:
            return lane_bits(self.valid())
        return live_bits(self.count)

    def read(self) -> Value:
        buffer = self.zeros()
        self.transfer("read", buffer)
        return buffer.get()

    def write(self, value: Value) -> None:
        self.transfer("write", Variable(value.spread(self.lanes)))

    def add(self, value: Value) -> None:
        bits, terms = self.valid_bits(), Variable(value)
        offsets = (
            None if isinstance(self.offset, Ramp) else Variable(self.offset.spread(self.lanes))
        )
        with count_to(self.lanes) as lane, when(((bits >> lane) & 1) != 0, likely=True):
            if offsets is None:
                address = self.address(lane)
            else:
                offset = read_memory(offsets.location() + lane * 8, "int64")
                address = self.view.address + offset * self.width
            own = read_memory(terms.location() + lane * self.width, self.element)
            write_memory(address, read_memory(address, self.element) + own)


class _Stepped(_Scattered):
    """Elements a few apart, as down a column of short rows. Shuffles move them."""

    def __init__(
        self,
        view: View,
        offset: Value,
        bounds: list[tuple[Value, Value]],
        count: Value | None,
        step: int,
    ) -> None:
        super().__init__(view, offset, bounds, count)
        self.step = step

    def is_whole(self) -> Value:
        assert self.count is not None
        return self.is_inside() & is_full(self.count)

    def read(self) -> Value:
        result = self.zeros()
        with branch(self.is_whole(), likely=True) as (whole, last):
            with whole:
                self.fetch_ahead(self.lanes * self.step)
                result.set(stepped.read(self.address(), self.element, self.width, self.step))
            with last:
                result.set(super().read())
        return result.get()

    def write(self, value: Value) -> None:
        if not target().has_mask_registers:
            super().write(value)
            return
        with branch(self.is_whole(), likely=True) as (whole, last):
            with whole:
                stepped.write(self.address(), value.spread(self.lanes), self.width, self.step)
            with last:
                super().write(value)

    def add(self, value: Value) -> None:
        self.write(self.read() + value)


class _Window(_Scattered):
    """Evenly spaced elements of a dense axis, which may hang over its ends."""

    def along(self) -> tuple[Value, Value]:
        """The first lane's position on the axis, and the size of that."""
        index, size = next(bound for bound in self.bounds if bound[0].lanes > 1)
        return index.lane(0), size

    def reach(self, step: int, back: Operand = 0) -> tuple[Value, Value]:
        """The elements, from `back` before the first lane's, that lie within the axis, as a range.

        The other subscripts do not enter it, so the rows of an unrolled window share it.
        """
        assert self.count is not None
        first, size = self.along()
        first = first - back
        start = least(-first, self.lanes * step)
        stop = least(size - first, clamped(self.count) * step)
        return intrinsic("smax", start, 0), intrinsic("smax", stop, 0)

    def fetch_ahead(self, elements: int, writes: bool = False) -> None:
        """A test at each tap would cost more than a needless fetch."""
        if self.view.streams:
            address = unanalysed(self.address()) + self.view.hints.lead
            caching.prefetch(address, elements * self.width, writes)

    def read_span(self, step: int) -> Value:
        """The lanes' elements and those between them."""
        (start, stop), span = self.reach(step), self.lanes * step
        self.fetch_ahead(span)
        address = where(self.is_inside(), self.address(), zeroed_memory(span * self.width))
        if target().has_mask_registers:
            return masked_read(address, self.element, lanes_between(start, stop, span))
        result = Variable(constant(0, self.element).spread(span))
        with branch(stop - start == span) as (whole, part):
            with whole:
                result.set(read_memory(address, self.element, span))
            with part:
                result.set(masked_read(address, self.element, lanes_between(start, stop, span)))
        return result.get()

    def add_span(self, value: Value, step: int) -> None:
        """The elements between the lanes' are this task's too, and adding -0.0 keeps them.

        A span starts at a multiple of the step, so that neighbouring taps use the same addresses.
        A load would stall on a store that it only overlaps.
        """
        back = self.along()[0] & (step - 1)
        (start, stop), span = self.reach(step, back), self.lanes * step
        nothing = constant(-0.0, self.element).spread(self.lanes)
        leading, trailing = (
            value.shuffle(
                [n // step if n % step == at else self.lanes for n in range(span)], nothing
            )
            for at in (0, step - 1)
        )
        terms, address = where(back == 0, leading, trailing), self.address() - back * self.width
        self.fetch_ahead(span)
        with when(self.is_inside(), likely=True), branch(stop - start == span) as (whole, part):
            with whole:
                write_memory(address, read_memory(address, self.element, span) + terms)
            with part:
                old = masked_read(address, self.element, lanes_between(start, stop, span))
                masked_write(address, old + terms, stop, self.width, start)

    def by_step(self, near: Callable[[int], None], far: Callable[[], None]) -> None:
        assert isinstance(self.offset, Ramp)
        with branch(self.offset.step == 1) as (adjacent, apart):
            with adjacent:
                near(1)
            with apart, branch(self.offset.step == 2, likely=True) as (alternate, wider):
                with alternate:
                    near(2)
                with wider:
                    far()

    def read(self) -> Value:
        result = self.zeros()

        def near(step: int) -> None:
            result.set(self.read_span(step).shuffle(range(0, self.lanes * step, step)))

        self.by_step(near, lambda: result.set(_Scattered.read(self)))
        return result.get()

    def add(self, value: Value) -> None:
        self.by_step(partial(self.add_span, value), partial(super().add, value))
