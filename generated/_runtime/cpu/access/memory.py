# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Reading and writing tensors. A position outside a tensor reads as zero and is never written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..llvm import halves
from ..llvm.choices import Choice
from ..llvm.control import Variable, when
from ..llvm.indexing import Index, live_count
from ..llvm.values import Operand, Value, constant, lift, target, where
from ..math.draws import Draw
from .places import Place, View
from .reductions import COMBINE, across_lanes, keep_live
from .subscripts import place_of


def _sides(subscripts: Any) -> Iterator[tuple[Value, tuple[Any, ...]]]:
    """If a subscript is a choice: the lanes of each side, and the subscripts there."""
    every = subscripts if type(subscripts) is tuple else (subscripts,)
    for number, each in enumerate(every):
        if isinstance(each, Choice):
            for mask, side in zip((each.mask, ~each.mask), each.sides, strict=True):
                yield mask, (*every[:number], side, *every[number + 1 :])
            return


def load(view: View, subscripts: Any) -> Value:
    if sides := list(_sides(subscripts)):
        kind = "bool" if view.dtype == "bool" else "int64" if "int" in view.dtype else target().real
        result = Variable(constant(0, kind).spread(target().lanes))
        for number, (mask, own) in enumerate(sides):
            with when(mask, likely=bool(number)):
                result.set(where(mask, load(view, own), result.get()))
        return result.get()
    place = place_of(view, subscripts)
    if view.is_one and not place.bounds:
        return lift(1.0).spread(place.lanes)
    stored = place.read()
    if view.dtype in halves.FORMATS:
        stored = halves.widen(stored, view.dtype)
    return stored.to(
        "bool" if view.dtype == "bool" else target().real if stored.is_float else "int64"
    )


def store(view: View, subscripts: Any, value: Operand) -> None:
    place, stored = place_of(view, subscripts), lift(value)
    if view.dtype in halves.FORMATS:
        stored = stored.inside(view.dtype) if isinstance(stored, Draw) else stored
        stored = halves.narrow(stored.to("float32"), view.dtype)
    place.write(stored.to(place.element))


def _combine_into(how: str, view: View, subscripts: Any, term: Operand, *indices: Index) -> None:
    """Take in a term for each element of the loops `indices`. Lanes may meet in one place."""
    if not view.sums:
        store(view, subscripts, term)
        return
    if how == "sum" and (sides := list(_sides(subscripts))):
        for number, (mask, own) in enumerate(sides):
            with when(mask, likely=bool(number)):
                _combine_into(how, view, own, where(mask, lift(term), 0), *indices)
        return
    count = live_count(*indices)
    place = place_of(view, subscripts, count)
    value = lift(term).spread(1 if count is None else target().lanes)
    if type(place) is Place:  # all lanes share one element
        value = across_lanes(how, keep_live(value, 0 if how == "sum" else value.lane(0), count))
    if how == "sum":
        place.add(value.to(place.element))
    else:
        place.combine(value.to(place.element), COMBINE[how])


add_to = partial(_combine_into, "sum")
max_into = partial(_combine_into, "max")
min_into = partial(_combine_into, "min")


def fetch_next(view: View, subscripts: Any) -> None:
    """Ask the cache for the same elements of the next row, while this row keeps the core busy."""
    place_of(view, subscripts).prefetch()
