"""Reading and writing tensors. A position outside a tensor reads as zero and is never written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..llvm import halves
from ..llvm.choices import Choice
from ..llvm.control import Variable, branch, when
from ..llvm.indexing import Index, live_count
from ..llvm.values import Operand, Value, constant, lift, target, where
from ..math.draws import Draw
from .places import Place, View
from .reductions import COMBINE, across_lanes, keep_live
from .subscripts import place_of


def _choice_in(subscripts: Any) -> tuple[Choice, Callable[[Value], Any]] | None:
    """The first subscript that is a choice, and what puts another in its place."""
    every = subscripts if type(subscripts) is tuple else (subscripts,)
    for number, each in enumerate(every):
        if isinstance(each, Choice):
            return each, partial(lambda n, side: (*every[:n], side, *every[n + 1 :]), number)
    return None


def _pieces(value: Value, mask: Value) -> Iterator[tuple[Value, Value]]:
    if isinstance(value, Choice):
        yield from _pieces(value.sides[0], mask & value.mask)
        yield from _pieces(value.sides[1], mask & ~value.mask)
    else:
        yield mask, value


def _by_pieces(choice: Choice, access: Callable[[Value, Value], None]) -> None:
    """Make an access for each piece that some lanes take, with the mask of those."""
    with branch(choice.is_plain, likely=True) as (plain, mixed):
        with plain:
            access(lift(True), choice.usual)
        with mixed:
            for mask, piece in _pieces(choice, lift(True)):
                with when(mask):
                    access(mask, piece)


def load(view: View, subscripts: Any) -> Value:
    if found := _choice_in(subscripts):
        kind = "bool" if view.dtype == "bool" else "int64" if "int" in view.dtype else target().real
        (choice, at), result = found, Variable(constant(0, kind).spread(target().lanes))
        _by_pieces(
            choice, lambda mask, piece: result.set(where(mask, load(view, at(piece)), result.get()))
        )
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
    if view.combiner:  # a reduction that tiles cut
        place.combine(stored.to(place.element), COMBINE[view.combiner])
        return
    if view.dtype in halves.FORMATS:
        stored = stored.inside(view.dtype) if isinstance(stored, Draw) else stored
        stored = halves.narrow(stored.to("float32"), view.dtype)
    place.write(stored.to(place.element))


def _combine_into(how: str, view: View, subscripts: Any, term: Operand, *indices: Index) -> None:
    """Take in a term for each element of the loops `indices`. Lanes may meet in one place."""
    if not view.combiner:
        store(view, subscripts, term)
        return
    if how == "sum" and (found := _choice_in(subscripts)):
        choice, at = found
        _by_pieces(
            choice, lambda mask, piece: add_to(view, at(piece), where(mask, term, 0), *indices)
        )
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
