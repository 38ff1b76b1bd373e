# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""First-order linear recurrences, h = gain * previous + term, carried in float64."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ..llvm.control import Variable, count_to, unless_rare, when
from ..llvm.indexing import Index, Span, clamped, live_count
from ..llvm.values import (
    Operand,
    Value,
    constant,
    fma,
    joined,
    lift,
    opaque,
    read_memory,
    target,
    where,
    write_memory,
)
from .reductions import fills_lanes, keep_live

_GROUP = 4


class _Step(NamedTuple):
    """h -> gain * h + term in each lane. No gain means 1."""

    gain: Value | None
    term: Value

    def applied(self, previous: Value) -> Value:
        return previous + self.term if self.gain is None else fma(self.gain, previous, self.term)

    def then(self, later: _Step) -> _Step:
        gain = None if self.gain is None or later.gain is None else self.gain * later.gain
        return _Step(gain, later.applied(self.term))


def start_scan(*kept: Span | Index) -> Variable:
    """The last loop around a scan may give its index, which has the carry of an earlier band."""
    for cells in (each for each in kept if isinstance(each, Index)):
        if cells.carry and cells.done is not None:
            cells.carry.set(where(cells.done == 0, 0, cells.carry.get()))
            return cells.carry
    spans = tuple(each.span if isinstance(each, Index) else each for each in kept)
    return Variable(constant(0, "float64").spread(target().lanes if fills_lanes(spans) else 1))


def running_sum(carry: Variable, term: Operand, index: Index) -> Value:
    count = live_count(index)
    if count is None:
        carry.set(carry.get() + term)
        return carry.get().to(target().real)
    return _scan_lanes(carry, None, keep_live(lift(term), 0, count), index.span.backwards)


def scan(
    carry: Variable,
    gain: Operand,
    term: Operand,
    continues: Operand,
    otherwise: Operand,
    index: Index,
) -> Value:
    """Where `continues` is false the value is `otherwise`, even if the last was not finite."""
    real, count, continues = target().real, live_count(index), lift(continues)
    if count is None:
        stepped, fresh = fma(gain, carry.get(), term), lift(otherwise)
        if continues.lanes == 1:
            carry.set(unless_rare(stepped, ~continues, lambda: fresh))
        else:
            carry.set(where(continues, stepped, fresh))
        return carry.get().to(real)
    before, lanes = carry.get(), target().lanes
    gains = unless_rare(lift(gain).spread(lanes), ~continues, lambda: lift(0.0))
    terms = unless_rare(lift(term).spread(lanes), ~continues, lambda: lift(otherwise))
    gains, terms = keep_live(gains, 1, count), keep_live(terms, 0, count)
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
    """Compose the steps of short groups side by side, then the groups by doubling."""
    order = list(range(terms.lanes))[:: -1 if backwards else 1]
    groups = terms.lanes // _GROUP
    # The group in each lane. In this order, no shuffle crosses the halves of a 256-bit register.
    held = sorted(range(groups), key=lambda group: group % max(groups // 4, 1))
    held = [groups - 1 - group for group in held] if backwards else held

    def earlier(value: Value, distance: int, before: Value) -> Value:
        picks = [held.index(group - distance) if group >= distance else groups for group in held]
        return value.shuffle(picks, before.spread(groups))

    def step(number: int) -> _Step:
        picks = [order[group * _GROUP + number] for group in held]
        gain = None if gains is None else opaque(gains.shuffle(picks)).to("float64")
        return _Step(gain, opaque(terms.shuffle(picks)).to("float64"))

    prefixes = list(itertools.accumulate(map(step, range(_GROUP)), _Step.then))
    whole, distance = prefixes[-1], 1
    while distance < groups:
        gain = None if whole.gain is None else earlier(whole.gain, distance, constant(1, "float64"))
        term = earlier(whole.term, distance, constant(-0.0, "float64"))
        whole, distance = _Step(gain, term).then(whole), 2 * distance
    previous = carry.get()
    ends = whole.applied(previous)
    carry.set(ends.lane(held.index(groups - 1)))
    starts = earlier(ends, 1, previous)
    parts = [*(each.applied(starts) for each in prefixes[:-1]), ends]
    results = joined([opaque(part.to(target().real)) for part in parts])
    return results.shuffle([n % _GROUP * groups + held.index(n // _GROUP) for n in order])
