# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Reading and writing tensors. A position outside a tensor reads as zero and is never written."""

from __future__ import annotations

from typing import Any

from ..llvm import halves
from ..llvm.indexing import Index, live_count
from ..llvm.values import Operand, Value, lift, target
from ..math.draws import Draw
from .places import Place, View
from .reductions import across_lanes, keep_live
from .subscripts import place_of


def load(view: View, subscripts: Any) -> Value:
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


def add_to(view: View, subscripts: Any, term: Operand, *indices: Index) -> None:
    """Add a term for each element of the loops `indices`; several lanes may meet in one place."""
    if not view.sums:
        store(view, subscripts, term)
        return
    count = live_count(*indices)
    place = place_of(view, subscripts, count)
    value = lift(term).spread(1 if count is None else target().lanes)
    if type(place) is Place:  # all lanes share one element
        value = across_lanes("sum", keep_live(value, 0, count))
    place.add(value.to(place.element))


def fetch_next(view: View, subscripts: Any) -> None:
    """Ask the cache for the same elements of the next row, while this row keeps the core busy."""
    place_of(view, subscripts).prefetch()
