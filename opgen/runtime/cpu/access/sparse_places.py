"""Elements that lie apart in memory. Each class moves them in the quickest way it can."""

from __future__ import annotations

from ..llvm import caching
from ..llvm.control import Variable, branch, count_to, stretches, when
from ..llvm.indexing import Listed, Ramp, is_full, live_bits, live_lanes, surely_below
from ..llvm.values import (
    Operand,
    Value,
    joined,
    lane_bits,
    lift,
    read_memory,
    target,
    unanalysed,
    write_memory,
)
from . import scattered, stepped
from .places import Place, View

_LANES_A_FETCH = 8


class Scattered(Place):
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


class LookedUp(Scattered):
    """Elements along one axis, at positions that an input lists."""

    def __init__(
        self,
        view: View,
        offset: Value,
        bounds: list[tuple[Value, Value]],
        count: Value | None,
        row: Place,
        stride: Value,
    ) -> None:
        super().__init__(view, offset, bounds, count)
        ((self.positions, self.size),) = (each for each in bounds if each[0].lanes > 1)
        assert isinstance(self.positions, Listed)
        self.listed, self.row, self.stride = self.positions.address, row, stride

    def is_plain(self) -> Value:
        """Whether the row is dense, and all lanes are live and within it."""
        is_within = self.is_inside() & surely_below(self.positions, self.size)
        return (self.stride == 1) & (self.listed != 0) & is_within

    def places(self, row: Value, first: Operand) -> list[Value]:
        """The addresses of a few lanes, from the `first` on."""
        listed = unanalysed(self.listed) + lift(first) * 8
        positions = (read_memory(listed + 8 * n, "int64") for n in range(_LANES_A_FETCH))
        places = [row + position * self.width for position in positions]
        caching.prefetch(places[0] + self.view.hints.lead, 1)
        return places

    def read(self) -> Value:
        result = self.zeros()
        with branch(self.is_plain(), likely=True) as (plain, general):
            with plain:
                row, starts = unanalysed(self.row.address()), range(0, self.lanes, _LANES_A_FETCH)
                parts = [scattered.collect(self.places(row, n), self.element) for n in starts]
                result.set(joined(parts))
            with general:
                result.set(super().read())
        return result.get()

    def add(self, value: Value) -> None:
        with branch(self.is_plain(), likely=True) as (plain, general):
            with plain:
                row, terms = unanalysed(self.row.address()), Variable(value).location()
                with stretches(lift(self.lanes), _LANES_A_FETCH) as (first, _):
                    for lane, place in enumerate(self.places(row, first)):
                        term = read_memory(terms + (first + lane) * self.width, self.element)
                        write_memory(place, read_memory(place, self.element) + term)
            with general:
                super().add(value)


class Stepped(Scattered):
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
        if not target().machine.has_masks:
            super().write(value)
            return
        with branch(self.is_whole(), likely=True) as (whole, last):
            with whole:
                stepped.write(self.address(), value.spread(self.lanes), self.width, self.step)
            with last:
                super().write(value)

    def add(self, value: Value) -> None:
        self.write(self.read() + value)
