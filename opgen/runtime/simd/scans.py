"""First-order linear recurrences, h = gain * previous + term, carried in float64."""

from __future__ import annotations

import math

from .indexing import Index, Span, clamped, live_count
from .reductions import fills_lanes, keep_live
from .values import (
    Operand,
    Value,
    Variable,
    constant,
    count_to,
    fma,
    lift,
    read_memory,
    target,
    when,
    where,
    write_memory,
)

_PIECE = 4  # the float64 lanes of a 256-bit register


def start_scan(*kept: Span) -> Variable:
    return Variable(constant(0, "float64").spread(target().lanes if fills_lanes(kept) else 1))


def running_sum(carry: Variable, term: Operand, index: Index) -> Value:
    count = live_count(index)
    if count is None:
        carry.set(carry.get() + term)
        return carry.get().to(target().real)
    return _scan_lanes(carry, None, keep_live(lift(term), 0, count), index.span.backwards)


def scan(carry: Variable, gain: Operand, term: Operand, continues: Operand, index: Index) -> Value:
    """Where `continues` is false the previous value is dropped, even if it is not finite."""
    real, count, continues = target().real, live_count(index), lift(continues)
    if count is None:
        carry.set(where(continues, fma(gain, carry.get(), term), term))
        return carry.get().to(real)
    before = carry.get()
    gains = keep_live(where(continues, lift(gain), 0), 1, count)
    terms = keep_live(lift(term), 0, count)
    quick = _scan_lanes(carry, gains, terms, index.span.backwards)
    result = Variable(quick)
    # Regrouping can turn an overflow, or 0 * inf, into a NaN that one step at a time never meets.
    with when(~(abs(quick) < math.inf), likely=False):
        carry.set(before)
        operands = [gains, terms, continues.to(real).spread(quick.lanes), quick]
        buffers = [Variable(operand) for operand in operands]
        with count_to(clamped(count)) as step:
            lane = clamped(count) - 1 - step if index.span.backwards else step
            places = [each.location() + lane * (4 if real == "float32" else 8) for each in buffers]
            a, b, flag = (read_memory(place, real) for place in places[:3])
            carry.set(where(flag != 0, fma(a, carry.get(), b), b))
            write_memory(places[3], carry.get().to(real))
        result.set(buffers[3].get())
    return result.get()


def _scan_lanes(carry: Variable, gains: Value | None, terms: Value, backwards: bool) -> Value:
    """Compose the steps within each piece by doubling, so that only one waits for the carry."""
    order = slice(None, None, -1 if backwards else 1)
    last = [0 if backwards else _PIECE - 1] * _PIECE

    def earlier(value: Value, distance: int, identity: int) -> Value:
        picks = (lane + (distance if backwards else -distance) for lane in range(_PIECE))
        filler = constant(identity, "float64").spread(_PIECE)
        return value.shuffle([pick if 0 <= pick < _PIECE else _PIECE for pick in picks], filler)

    previous, pieces = carry.get().spread(_PIECE), []
    for first in range(0, terms.lanes, _PIECE)[order]:
        lanes = range(first, first + _PIECE)
        b = terms.shuffle(lanes).to("float64")
        if gains is None:
            for distance in (1, 2):
                b = b + earlier(b, distance, 0)
            pieces.append(previous + b)
            previous = previous + b.shuffle(last)
        else:
            a = gains.shuffle(lanes).to("float64")
            for distance in (1, 2):
                a, b = a * earlier(a, distance, 1), fma(a, earlier(b, distance, 0), b)
            pieces.append(fma(a, previous, b))
            previous = fma(a.shuffle(last), previous, b.shuffle(last))
    carry.set(previous.lane(0))
    pieces = [piece.to(target().real) for piece in pieces[order]]
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [low.shuffle(range(2 * low.lanes), high) for low, high in pairs]
    return pieces[0]
