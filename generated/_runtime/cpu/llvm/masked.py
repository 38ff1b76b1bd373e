# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Vector accesses that leave some lanes out, and never touch their memory."""

from __future__ import annotations

from llvmlite import ir

from .control import branch, when
from .values import (
    Value,
    constant,
    declare,
    intrinsic,
    lane_numbers,
    least,
    lift,
    opaque,
    target,
    type_suffix,
    write_memory,
)

_PIECE = 8


def _call(direction: str, result: ir.Type, data: Value, *arguments: ir.Value) -> ir.Value:
    name = f"llvm.masked.{direction}.{type_suffix(data.dtype, data.lanes)}.p0"
    function = declare(name, result, *(argument.type for argument in arguments))
    return target().builder.call(function, arguments)


def _pointer(address: Value, data: Value) -> tuple[ir.Value, ir.Value]:
    """The pointer and its alignment."""
    pointer = target().builder.inttoptr(address.ir, data.ir.type.as_pointer())
    return pointer, constant(1, "int32").ir


def masked_read(address: Value, element: str, mask: Value) -> Value:
    zeros = constant(0, element).spread(mask.lanes)
    return zeros.like(
        _call("load", zeros.ir.type, zeros, *_pointer(address, zeros), mask.ir, zeros.ir)
    )


def lanes_between(low: Value, high: Value, lanes: int, first: int = 0) -> Value:
    numbers = lane_numbers("int32", lanes) + first
    if target().machine.has_masks:
        return (numbers >= low.to("int32")) & (numbers < high.to("int32"))
    # LLVM would pack two conditions into bytes to join them, and then unpack those.
    return opaque(~(numbers - low.to("int32")) & (numbers - high.to("int32"))) < 0


def write_where(address: Value, value: Value, mask: Value) -> None:
    _call("store", ir.VoidType(), value, value.ir, *_pointer(address, value), mask.ir)


def masked_write(
    address: Value, value: Value, stop: Value, width: int, start: Value | None = None
) -> None:
    """Write the lanes from `start` up to `stop`."""
    low = lift(0) if start is None else intrinsic("smax", start, 0)
    high = least(stop, value.lanes)

    if target().machine.has_masks:
        write_where(address, value, lanes_between(low, high, value.lanes))
        return
    # Without mask registers, masked stores can be slow, so few are used.
    size = min(_PIECE, value.lanes)
    for first in range(0, value.lanes, size):
        piece, place = value.shuffle(range(first, first + size)), address + first * width
        with branch((low <= first) & (stop >= first + size)) as (whole, part):
            with whole:
                write_memory(place, piece)
            with part, when((low < first + size) & (stop > first)):
                write_where(place, piece, lanes_between(low, high, size, first))
