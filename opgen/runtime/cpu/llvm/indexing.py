"""Loops and their indices. The same loop runs one position at a time, or a vector of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .control import Variable, each_lane, loop_while, stretches, unless_rare
from .intervals import lanes_compared
from .masked import masked_read
from .values import (
    Operand,
    Value,
    constant,
    intrinsic,
    lane_bits,
    lane_numbers,
    least,
    lift,
    lowest_bit,
    target,
    where,
)

_WIDEST_STEP = 2**23
_TESTED = 64
_BLOCK_CELLS = 1024


def _ramp_comparison(name: str) -> Callable[[Ramp, Any], Value]:
    def compare(self: Ramp, other: Operand) -> Value:
        if not _is_scalar_integer(other):
            return getattr(Value, name)(self, other)  # type: ignore[no-any-return]
        is_costly = self.unit and not target().machine.has_masks
        if is_costly and (interval := lanes_compared(name, self.start, lift(other))) is not None:
            return interval
        # Compared in 32-bit lanes, which take half the registers.
        numbers, limit = lane_numbers("int32", self.lanes), _gap(lift(other), self.start)
        if self.unit:
            return getattr(numbers, name)(limit)  # type: ignore[no-any-return]
        gaps = unless_rare(
            numbers * self.step.to("int32") - limit,
            ~(self.step + _WIDEST_STEP).is_below(lift(2 * _WIDEST_STEP)),
            lambda: each_lane(lambda lane: _gap(self.lane(lane), lift(other)), numbers),
        )
        return getattr(gaps, name)(0)  # type: ignore[no-any-return]

    return compare


def _gap(a: Value, b: Value) -> Value:
    """a - b as an int32, cut off far beyond the reach of the lanes."""
    gap = intrinsic("ssub.sat", a, b)
    return intrinsic("smax", least(gap, 2**30), -(2**30)).to("int32")


def _is_scalar_integer(operand: Operand) -> bool:
    value = lift(operand)
    return value.dtype == "int64" and value.lanes == 1


class Ramp(Value):
    """The integers start, start + step, ... in the first `count` lanes, or in all.

    Sums and multiples of a ramp are ramps, so a window is read with plain vector loads.
    """

    def __init__(self, start: Value, step: Value, count: Value, unit: bool) -> None:
        self.start, self.step, self.count, self.unit = start, step, count, unit
        self.dtype, self.lanes = "int64", target().lanes

    @property
    def ir(self) -> Any:
        return (lane_numbers("int64", self.lanes) * self.step + self.start).ir

    def lane(self, number: Operand) -> Value:
        return self.start + self.step * number

    def __add__(self, other: Operand) -> Value:
        if isinstance(other, Ramp):
            return Ramp(self.start + other.start, self.step + other.step, self.count, False)
        if _is_scalar_integer(other):
            return Ramp(self.start + other, self.step, self.count, self.unit)
        return Value.__add__(self, other)

    def __mul__(self, other: Operand) -> Value:
        if _is_scalar_integer(other):
            return Ramp(self.start * other, self.step * other, self.count, False)
        return Value.__mul__(self, other)

    def __sub__(self, other: Operand) -> Value:
        return self + -other

    def __rsub__(self, other: Operand) -> Value:
        return -self + other

    def __neg__(self) -> Value:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _ramp_comparison("__lt__"), _ramp_comparison("__le__")
    __gt__, __ge__ = _ramp_comparison("__gt__"), _ramp_comparison("__ge__")
    __eq__, __ne__ = _ramp_comparison("__eq__"), _ramp_comparison("__ne__")


class Listed(Value):
    """Integers that also stay in memory, side by side from `address`, while the kernel runs.

    The address is 0 unless all lanes are there. A lookup reads them from there, one by one,
    since taking them out of a vector costs it a third more.
    """

    def __init__(self, value: Value, address: Value) -> None:
        super().__init__(value.ir, value.dtype, value.lanes)
        self.address = address


class Found(Value):
    """Places in a short search, held in 32-bit lanes, which take half the registers."""

    NOWHERE = 2**31 - 1

    def __init__(self, narrow: Value, nowhere: Value) -> None:
        self.narrow, self.nowhere, self.dtype, self.lanes = narrow, nowhere, "int64", narrow.lanes

    @property
    def ir(self) -> Any:
        return where(self.narrow == self.NOWHERE, self.nowhere, self.narrow.to("int64")).ir

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        if not _is_scalar_integer(other):
            return Value(self.ir, self.dtype, self.lanes) == other  # type: ignore[no-any-return]
        return self.narrow == where(self.nowhere == other, self.NOWHERE, _gap(lift(other), lift(0)))


class IdFilter(NamedTuple):
    """A loop skips the positions whose id, at this address, is not among `size` from `first`.

    A negative size passes all.
    """

    ids: Any
    first: Any
    size: Any


class Span(NamedTuple):
    """The part of an axis that one task covers.

    An axis has a subaxis for each group of its dimensions that every tensor can cross with one
    stride. `lane` is the subaxis that fills the lanes, if any does. If it `overlaps`, its last
    vector moves back until it is full. A recurrence's steps may be taken a `band` at a time, and
    the span of its cells then has those `steps`.
    """

    starts: tuple[Value, ...]
    stops: tuple[Value, ...]
    sizes: tuple[Value, ...]
    lane: int | None
    turns: int | None = None
    is_even: bool = False
    ids_filter: IdFilter | None = None
    overlaps: bool = False
    band: int = 0
    backwards: bool = False
    steps: Span | None = None


class Index(NamedTuple):
    """A position in a span, or consecutive ones if the span fills the lanes. `left` remain.

    In bands, these cells have `done` so many steps, and keep a scan's `carry` for the next band.
    """

    subaxes: tuple[Value, ...]
    span: Span
    left: Value
    done: Value | None = None
    carry: Variable | None = None


class Cursor(NamedTuple):
    span: Span
    counters: tuple[Variable, ...]


def backwards(span: Span) -> Span:
    return span._replace(backwards=True)


def in_bands(cells: Span, steps: Span) -> Span:
    """The cells of a recurrence, a block of which takes a few steps before any takes more."""
    return cells._replace(steps=steps) if steps.band else cells


def band_of(steps: Span, cells: Index) -> Span:
    if cells.done is None:
        return steps
    (start,), (stop,) = steps.starts, steps.stops
    length = least(stop - start - cells.done, steps.band)
    first = stop - cells.done - length if steps.backwards else start + cells.done
    return steps._replace(starts=(first,), stops=(first + length,))


def _advance_in_bands(cursor: Cursor, steps: Span) -> tuple[Index, Value]:
    (*counters, carries), span, lanes = cursor.counters, cursor.span, target().lanes
    (place, block, done), (stop,) = (each.get() for each in counters), span.stops
    ends_band = place + lanes >= least(block + _BLOCK_CELLS, stop)
    ends_block = ends_band & (done + steps.band >= steps.stops[0] - steps.starts[0])
    counters[1].set(where(ends_block, block + _BLOCK_CELLS, block))
    counters[0].set(where(ends_band, counters[1].get(), place + lanes))
    counters[2].set(where(ends_block, 0, where(ends_band, done + steps.band, done)))
    left, carry = lift(lanes) if span.is_even else stop - place, (place - block) / lanes
    return Index((place,), span, left, done, carries.sibling(carry)), place < stop


def start_loop(span: Span) -> Cursor:
    if span.steps:
        carries = Variable(
            constant(0, "float64").spread(target().lanes), _BLOCK_CELLS // target().lanes
        )
        return Cursor(span, (*map(Variable, (*span.starts, *span.starts, lift(0))), carries))
    if span.ids_filter:
        return Cursor(span, (Variable(span.starts[0] - _TESTED), Variable(lift(0))))
    starts = list(span.starts or [lift(0)])
    for start, stop in zip(span.starts[1:], span.stops[1:], strict=True):
        starts[0] = where(start < stop, starts[0], span.stops[0])
    return Cursor(span, tuple(map(Variable, starts)))


def _advance_filtered(cursor: Cursor, ids_filter: IdFilter) -> tuple[Index, Value]:
    """Ids are tested many at a time, since a branch on each would often be guessed wrong."""
    (start, passed), (stop,) = cursor.counters, cursor.span.stops
    with loop_while(lambda: (passed.get() == 0) & (start.get() + _TESTED < stop)):
        start.set(start.get() + _TESTED)
        left, takes_all = least(stop - start.get(), _TESTED), ids_filter.size < 0
        passed.set(where(takes_all, lift(-1) >> (_TESTED - left), 0))
        with stretches(where(takes_all, 0, left), 8) as (offset, count):
            live = lane_numbers("int64", 8) < count
            ids = masked_read(ids_filter.ids + (start.get() + offset) * 8, "int64", live)
            found = lane_bits(live & (ids - ids_filter.first).is_below(ids_filter.size))
            passed.set(passed.get() | (found << offset))
    bits = passed.get()
    passed.set(bits & (bits - 1))
    return Index((start.get() + lowest_bit(bits),), cursor.span, lift(1)), bits != 0


def advance(cursor: Cursor) -> tuple[Index, Value]:
    """The next index, and whether there is one."""
    span, lanes = cursor.span, target().lanes
    if span.ids_filter:
        return _advance_filtered(cursor, span.ids_filter)
    if span.steps:
        return _advance_in_bands(cursor, span.steps)
    subaxes = [counter.get() for counter in cursor.counters]
    if not span.starts:
        cursor.counters[0].set(1)
        return Index((), span, lift(1)), subaxes[0] == 0
    valid = subaxes[0] < span.stops[0]
    left = lift(1) if span.lane is None else span.stops[span.lane] - subaxes[span.lane]
    left = lift(lanes) if span.is_even else left
    carries = lift(True)
    for number in reversed(range(len(subaxes))):
        following = where(
            carries, subaxes[number] + (lanes if number == span.lane else 1), subaxes[number]
        )
        carries = following >= span.stops[number]
        cursor.counters[number].set(
            where(carries, span.starts[number], following) if number else following
        )
    if span.overlaps and span.lane is not None:
        subaxes[span.lane] = least(subaxes[span.lane], span.stops[span.lane] - lanes)
    if span.backwards:
        live = clamped(left)
        for number, (start, stop) in enumerate(zip(span.starts, span.stops, strict=True)):
            subaxes[number] = start + stop - subaxes[number] - (live if number == span.lane else 1)
    return Index(tuple(subaxes), span, left), valid


def position(index: Index) -> Value:
    """The position along the axis, counted in C order over its subaxes."""
    total = lift(0)
    for number, (subaxis, size) in enumerate(zip(index.subaxes, index.span.sizes, strict=True)):
        if number == index.span.lane:
            subaxis = Ramp(subaxis, lift(1), index.left, True)
        total = total * size + subaxis
    return total


def live_count(*indices: object) -> Value | None:
    """How many lanes are in use, or more for all, if one of these indices fills them."""
    for index in indices:
        if isinstance(index, Index) and index.span.lane is not None:
            return index.left
        if isinstance(index, Ramp):
            return index.count
    return None


def is_full(count: Value) -> Value:
    return count >= target().lanes


def clamped(count: Value) -> Value:
    return least(count, target().lanes)


def live_lanes(count: Value) -> Value:
    return lane_numbers("int32", target().lanes) < clamped(count).to("int32")


def live_bits(count: Value) -> Value:
    """`live_lanes` as the bits of an integer, for a count of 1 or more."""
    return lift(-1) >> (64 - clamped(count))
