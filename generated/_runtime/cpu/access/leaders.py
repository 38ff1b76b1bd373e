# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The place of the first max or min along one axis, or of the first NaN, in a single pass.

Each lane notes where it last took the lead, in an integer as wide as the float. So the axis must
have fewer than 2**31 elements.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from ..llvm.control import Variable, when
from ..llvm.indexing import Found, Index, Span, live_count
from ..llvm.values import Operand, Value, constant, halves, lane_numbers, least, lift, target, where
from ..math.arithmetic import isnan, quick_extreme
from .reductions import across_lanes, fills_lanes, has_nan, keep_live

_NOWHERE = Found.NOWHERE


class Leader(NamedTuple):
    """If the lanes lie along the axis, the places are those of lane 0 at the time."""

    how: str
    nowhere: Value  # the result for an empty axis
    span: Span
    best: Variable
    place: Variable
    first_nan: Variable


def _worst(how: str) -> float:
    return -math.inf if how == "max" else math.inf


def _start(how: str, nowhere: Operand, kept: tuple[Span, ...], over: tuple[Span, ...]) -> Leader:
    lanes = target().lanes if fills_lanes((*kept, *over)) else 1
    best = lift(_worst(how)).spread(lanes)
    places = (constant(each, best.reinterpret().dtype).spread(lanes) for each in (0, _NOWHERE))
    return Leader(how, lift(nowhere), over[0], Variable(best), *map(Variable, places))


start_argmax = partial(_start, "max")
start_argmin = partial(_start, "min")


def include_leader(leader: Leader, term: Operand, place: Value, index: Index) -> None:
    best, here = leader.best.get(), place.lane(0).to(leader.place.dtype)
    value = keep_live(lift(term), _worst(leader.how), live_count(index)).spread(best.lanes)
    with when(has_nan(value), likely=False):
        earlier = leader.first_nan.get()
        leader.first_nan.set(where(isnan(value), least(earlier, here), earlier))
    leads = value > best if leader.how == "max" else value < best
    leader.place.set(where(leads, here, leader.place.get()))
    leader.best.set(quick_extreme(leader.how, best, value))


def _least_place(places: Value, counts: Value, span: Span) -> Value:
    assert span.lane is not None
    step = math.prod(span.sizes[span.lane + 1 :], start=lift(1)).to(places.dtype)
    places = where(counts, places + lane_numbers(places.dtype, places.lanes) * step, _NOWHERE)
    while places.lanes > 1:
        places = least(*halves(places))
    return places


def leading_place(leader: Leader) -> Value:
    best, place, first_nan = leader.best.get(), leader.place.get(), leader.first_nan.get()
    if leader.span.lane is None:
        found = Variable(where(first_nan == _NOWHERE, place, first_nan))
    else:
        found = Variable(_least_place(place, best == across_lanes(leader.how, best), leader.span))
        with when(first_nan != _NOWHERE, likely=False):
            found.set(_least_place(first_nan, first_nan != _NOWHERE, leader.span))
    is_empty = math.prod(leader.span.sizes, start=lift(1)) == 0
    return where(is_empty, leader.nowhere, found.get().to("int64"))
