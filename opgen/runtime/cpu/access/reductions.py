"""Accumulators. The order of their operations is fixed, so their bits are too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ..llvm.control import Variable, unless_rare, when
from ..llvm.indexing import Found, Index, Span, is_full, live_bits, live_count, live_lanes
from ..llvm.values import (
    Operand,
    Value,
    abreast,
    any_lane,
    constant,
    fused_sum,
    halves,
    joined,
    lane_bits,
    least,
    lift,
    lowest_bit,
    opaque,
    pieces,
    target,
    where,
    widened,
)
from ..math.arithmetic import isnan, maximum, minimum, quick_extreme

# A lane adds this many terms in the kernel's float type, then hands them to a float64 total.
_BLOCK = 32
COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": fused_sum,
    "max": maximum,
    "min": minimum,
}


class Accumulator(NamedTuple):
    """`across` says that the lanes hold parts of one result, rather than a result each."""

    how: str
    across: bool
    carries_total: bool
    identity: Value
    part: Variable
    total: Variable
    terms: Variable
    spoilt: Variable  # of a max or min: all bits are set, which is a NaN, in lanes that met one


def fills_lanes(spans: tuple[Span, ...]) -> bool:
    return any(span.lane is not None for span in spans)


def _is_float_extreme(how: str, value: Value) -> bool:
    return how != "sum" and value.is_float and value.lanes > 1


def has_nan(value: Value) -> Value:
    low, high = halves(value) if value.lanes > 1 else (value, value)
    return any_lane(isnan(low) | isnan(high))


def across_lanes(how: str, value: Value) -> Value:
    is_float_extreme, folded = _is_float_extreme(how, value), value
    while folded.lanes > 1:
        low, high = halves(folded)
        folded = quick_extreme(how, low, high) if is_float_extreme else COMBINE[how](low, high)
    return where(has_nan(value), math.nan, folded) if is_float_extreme else folded


def keep_live(value: Value, otherwise: Operand, count: Value | None) -> Value:
    """Replace the lanes beyond the end of a loop."""
    if count is None:
        return value
    result = Variable(value.spread(target().lanes))
    with when(~is_full(count), likely=False):
        result.set(where(live_lanes(count), value, otherwise))
    return result.get()


def _start(
    how: str, identity: Operand, kept: tuple[Span, ...], over: tuple[Span, ...]
) -> Accumulator:
    start, across = lift(identity), fills_lanes(over)
    results = target().lanes if fills_lanes(kept) else 1
    lanes = target().lanes if across and how != "first" else results
    if across and how == "sum" and start.is_float and target().machine.vector_bytes == 32:
        lanes = min(lanes, target().register_lanes)  # the terms need the other 15 registers
    total = constant(0, "float64").spread(results)
    turns = math.prod(span.turns or _BLOCK for span in over if span.starts)
    carries_total = how == "sum" and start.is_float and turns >= _BLOCK
    flags = min(lanes, target().register_lanes) if across else lanes
    variables = map(Variable, (start.spread(lanes), total, lift(0), lift(0.0).spread(flags)))
    return Accumulator(how, across, carries_total, start, *variables)


start_sum = partial(_start, "sum")
start_max = partial(_start, "max")
start_min = partial(_start, "min")


def start_first(identity: Operand, kept: tuple[Span, ...], over: tuple[Span, ...]) -> Accumulator:
    accumulator = _start("first", identity, kept, over)
    is_short = all(span.turns or not span.starts for span in over)
    if is_short and fills_lanes(kept):
        return accumulator._replace(
            part=Variable(constant(Found.NOWHERE, "int32").spread(target().lanes))
        )
    return accumulator


def _folded(accumulator: Accumulator) -> Value:
    how, part, spoilt = accumulator.how, accumulator.part.get(), accumulator.spoilt.get()
    if _notes_nan_apart(how, part):
        spoilt = joined([spoilt] * (part.lanes // spoilt.lanes))
        part = (part.reinterpret() | spoilt.reinterpret()).reinterpret()
    return across_lanes(how, part) if accumulator.across else part


def _notes_nan_apart(how: str, part: Value) -> bool:
    """That takes one instruction for each term, if there are registers to spare."""
    has_room = part.lanes <= 4 * target().register_lanes
    return _is_float_extreme(how, part) and has_room and not target().machine.has_masks


def _note_nan(spoilt: Variable, value: Value) -> None:
    def either(a: Value, b: Value) -> Value:
        return opaque(widened(isnan(a) | isnan(b)).reinterpret())

    if value.lanes <= spoilt.lanes:
        spoilt.set(either(spoilt.get(), value))
    else:
        found = [each.reinterpret() for each in pieces(either(*halves(value)), spoilt.lanes)]
        spoilt.set(reduce(operator.or_, found, spoilt.get().reinterpret()).reinterpret())


def include(accumulator: Accumulator, term: Operand, *indices: Index) -> None:
    value = keep_live(lift(term), accumulator.identity, live_count(*indices))
    how, part = accumulator.how, accumulator.part.get()
    if _notes_nan_apart(how, part):
        accumulator.part.set(quick_extreme(how, part, value))
        _note_nan(accumulator.spoilt, value)
    elif accumulator.across and _is_float_extreme(how, value):
        quick = quick_extreme(how, part, value)
        accumulator.part.set(unless_rare(quick, has_nan(value), lambda: COMBINE[how](part, value)))
    else:
        value = reduce(fused_sum, pieces(value, part.lanes)) if value.lanes > part.lanes else value
        part, is_unrolled = COMBINE[how](part, value), any(each.span.turns for each in indices)
        accumulator.part.set(abreast(part, pinned=True) if is_unrolled and part.is_float else part)
    if accumulator.carries_total:
        terms = accumulator.terms.get() + 1
        accumulator.terms.set(terms)
        with when((terms & (_BLOCK - 1)) == 0, likely=False):
            accumulator.total.set(accumulator.total.get() + _folded(accumulator))
            accumulator.part.set(0)


def include_unless(
    accumulator: Accumulator, usual: Operand, term: Operand, *indices: Index
) -> None:
    with when(~lift(usual), likely=False):
        include(accumulator, where(lift(usual), accumulator.identity, term), *indices)


def include_first(accumulator: Accumulator, found: Value, place: Operand, *indices: Index) -> None:
    """Keep the least place where `found` holds. Places rise from one lane to the next."""
    best, count = accumulator.part, live_count(*indices)
    if count is None:
        here = lift(place).to(best.dtype)
        if best.dtype == "int32":
            best.set(least(best.get(), where(found, here, Found.NOWHERE)))
        else:
            best.set(where(found & (here < best.get()), here, best.get()))
        return
    with when(found, likely=False):
        bits = lane_bits(found.spread(target().lanes)) & live_bits(count)
        with when(bits != 0):
            best.set(minimum(best.get(), lift(place).lane(lowest_bit(bits))))


def result(accumulator: Accumulator) -> Value:
    if accumulator.part.dtype == "int32":
        return Found(accumulator.part.get(), accumulator.identity)
    value = Variable(_folded(accumulator))
    if accumulator.carries_total:
        with when(accumulator.terms.get() >= _BLOCK):
            value.set(accumulator.total.get() + value.get())
    return value.get()
