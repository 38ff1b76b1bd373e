# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Kernel values as a static description and a flat list of LLVM values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from ..llvm.choices import Choice
from ..llvm.control import Unset, Variable
from ..llvm.indexing import Found, Listed, Ramp
from ..llvm.intervals import Interval
from ..llvm.values import Value, llvm_type
from ..math.arithmetic import Remainder
from ..math.draws import Draw

Description = tuple[Any, ...]
_PLAIN = (Value, Draw)
_COMPOSITES = (Ramp, Listed, Found, Choice, Interval, Remainder)


def pack(item: Any, leaves: list[ir.Value]) -> Description:
    if isinstance(item, Ramp):
        return Ramp, pack((item.start, item.step, item.count, item.unit), leaves)
    if isinstance(item, Listed):
        return Listed, pack((item.like(item.ir), item.address), leaves)
    if isinstance(item, Found):
        return Found, pack((item.narrow, item.nowhere), leaves)
    if isinstance(item, Choice):
        return Choice, pack((item.is_plain, item.mask, *item.sides), leaves)
    if isinstance(item, Remainder):
        return Remainder, pack((item.position, item.size), leaves)
    if isinstance(item, Interval):
        return Interval, pack((item.is_plain, item.low, item.high, item.is_hole), leaves)
    if isinstance(item, Value | Variable):
        leaves.append(item.ir if isinstance(item, Value) else item.address)
        return type(item), item.dtype, item.lanes
    if isinstance(item, tuple):
        return tuple, type(item), tuple(pack(part, leaves) for part in item)
    return (Unset,) if isinstance(item, Unset) else (None, item)


def unpack(description: Description, leaves: Iterator[ir.Value]) -> Any:
    kind, *details = description
    if kind in _COMPOSITES:
        return kind(*unpack(details[0], leaves))
    if kind in _PLAIN:
        return kind(next(leaves), *details)
    if kind is Variable:
        variable = object.__new__(Variable)
        variable.address, (variable.dtype, variable.lanes) = next(leaves), details
        return variable
    if kind is tuple:
        return tuple.__new__(details[0], [unpack(part, leaves) for part in details[1]])
    return Unset() if kind is Unset else details[0]


def leaf_types(description: Description) -> list[ir.Type]:
    kind, *details = description
    if kind in _PLAIN or kind is Variable:
        return [llvm_type(*details) if kind in _PLAIN else llvm_type(*details).as_pointer()]
    parts = details[1] if kind is tuple else details if kind in _COMPOSITES else ()
    return [leaf for part in parts for leaf in leaf_types(part)]
