"""The elements under one tap of a window."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..llvm import caching
from ..llvm.control import Variable, branch, when, zeroed_memory
from ..llvm.indexing import Ramp, clamped
from ..llvm.masked import lanes_between, masked_read, masked_write
from ..llvm.values import (
    Operand,
    Value,
    constant,
    intrinsic,
    lane_numbers,
    least,
    opaque,
    read_memory,
    target,
    unanalysed,
    where,
    write_memory,
)
from .sparse_places import Scattered


class Tap(Scattered):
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
        (first, size), span = self.along(), self.lanes * step
        self.fetch_ahead(span)

        def masked() -> Value:
            address = where(self.is_inside(), self.address(), zeroed_memory(span * self.width))
            return masked_read(address, self.element, lanes_between(*self.reach(step), span))

        if target().machine.has_masks:
            return masked()
        # Lanes beyond the end of a loop may read whatever the axis has there.
        starts = where(self.is_inside(), intrinsic("smax", size - (span - 1), 0), 0)
        result = Variable(constant(0, self.element).spread(span))
        with branch(first.is_below(starts), likely=True) as (whole, part):
            with whole:
                result.set(read_memory(self.address(), self.element, span))
            with part:
                result.set(masked())
        return result.get()

    def add_span(self, value: Value, step: int) -> None:
        """The elements between the lanes' are this task's too, and adding -0.0 keeps them.

        A span starts at a multiple of the step, so that neighbouring taps use the same addresses.
        A load would stall on a store that it only overlaps.
        """
        back = self.along()[0] & (step - 1)
        (start, stop), span = self.reach(step, back), self.lanes * step
        is_own = (lane_numbers("int32", span) & (step - 1)) == back.to("int32")

        def spaced(skipped: int) -> Value:
            nothing = constant(-0.0, self.element).spread(self.lanes)
            terms = opaque(value.shuffle(range(skipped, self.lanes + skipped), nothing))
            return where(is_own, opaque(terms.shuffle([n // step for n in range(span)])), -0.0)

        def add_whole(place: Value, terms: Value) -> None:
            write_memory(place, read_memory(place, self.element, span) + terms)

        address = self.address() - back * self.width
        # Masked stores are slow, so a span whose first lane hangs over moves up by that lane.
        hangs = (start == step) & (stop == span) & (self.along()[1] >= span)
        self.fetch_ahead(span)
        with when(self.is_inside(), likely=True), branch(stop - start == span) as (whole, part):
            with whole:
                add_whole(address, spaced(0))
            with part, branch(hangs) as (hanging, cut):
                with hanging:
                    add_whole(address + step * self.width, spaced(1))
                with cut:
                    old = masked_read(address, self.element, lanes_between(start, stop, span))
                    masked_write(address, old + spaced(0), stop, self.width, start)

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

        self.by_step(near, lambda: result.set(Scattered.read(self)))
        return result.get()

    def add(self, value: Value) -> None:
        self.by_step(partial(self.add_span, value), partial(super().add, value))
