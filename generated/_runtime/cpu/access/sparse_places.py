# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Elements that lie apart in memory. Each class moves them in the quickest way it can."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

from ..llvm import caching
from ..llvm.control import Variable, branch, count_to, stretches, when
from ..llvm.indexing import Listed, Ramp, live_bits, live_lanes
from ..llvm.values import (
    Operand,
    Value,
    any_lane,
    joined,
    lane_bits,
    largest_words,
    lift,
    read_memory,
    unanalysed,
    write_memory,
)
from ..llvm.words import read_word
from . import scattered
from .places import Place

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
                    offset = read_word(offsets, lane)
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
        self.combine(value, operator.add)

    def combine(self, value: Value, how: Callable[[Value, Value], Value]) -> None:
        """Lane by lane, since several may have the same place."""
        bits, terms = self.valid_bits(), Variable(value)
        offsets = Variable(self.offset.spread(self.lanes))
        with count_to(self.lanes) as lane, when(((bits >> lane) & 1) != 0, likely=True):
            address = self.view.address + read_word(offsets.location(), lane) * self.width
            own = read_memory(terms.location() + lane * self.width, self.element)
            write_memory(address, how(read_memory(address, self.element), own))


@dataclass(eq=False)
class LookedUp(Scattered):
    """Elements along one axis, at positions that an input lists."""

    positions: Listed
    size: Value
    row: Place
    stride: Value

    def is_plain(self) -> Value:
        """Whether the row is dense, and all lanes are live and within it.

        For a size beyond 2**32 it may wrongly say no.
        """
        strays = any_lane(~largest_words(self.positions, "umax").is_below(self.size))
        return (self.stride == 1) & (self.positions.address != 0) & self.is_inside() & ~strays

    def places(self, row: Value, first: Operand) -> list[Value]:
        """The addresses of a few lanes, from the `first` on."""
        listed = unanalysed(self.positions.address) + lift(first) * 8
        places = [row + read_word(listed, n) * self.width for n in range(_LANES_A_FETCH)]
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
