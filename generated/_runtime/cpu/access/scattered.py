# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Routines, shared by all kernels, that move the lanes which one vector access cannot.

They take strides and lookups. Out of line, they keep kernels small and quick to compile.
"""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from ..llvm.control import Variable, count_to, defining, stretches, when
from ..llvm.masked import masked_read
from ..llvm.values import (
    ELEMENTS,
    Value,
    constant,
    declare,
    lane_numbers,
    lift,
    read_memory,
    target,
    write_memory,
)
from ..llvm.words import read_word

_PIECE = 8  # lanes moved at a time
_FULL = 2**_PIECE - 1
_ELEMENT_OF_WIDTH = {1: "int8", 2: "int16", 4: "int32", 8: "int64"}
_SHUFFLED_STEPS = (1, 2, 3, 4)
ROUTINES = {
    f"opgen_1_{direction}_{width}": (direction, width)
    for direction in ("read", "write")
    for width in _ELEMENT_OF_WIDTH
}
_NAMES = {routine: name for name, routine in ROUTINES.items()}


def call(direction: str, width: int, arguments: Sequence[Value]) -> None:
    """Arguments: buffer, address, step, table of offsets or 0, bits of the valid lanes, lanes."""
    routine = declare(_NAMES[direction, width], ir.VoidType(), *[ELEMENTS["int64"]] * 6)
    target().builder.call(routine, [argument.ir for argument in arguments], attrs=["nounwind"])


def body_of(name: str) -> str:
    """The symbol that defines a routine, which must differ from the one that kernels call.

    LLVM links a name that the same engine defines by a 32-bit offset, and aborts if a kernel
    lands over 2 GiB from it. Any other name is called through a stub that reaches everywhere.
    """
    return f"{name}_body"


def define_routines(module: ir.Module) -> None:
    for name, (direction, width) in ROUTINES.items():
        with defining(module, body_of(name), 6) as (buffer, address, step, table, bits, lanes):
            if direction == "read":
                with when((table != 0) & (bits == lift(-1) >> (64 - lanes))):
                    _look_up_all(width, buffer, address, table, lanes)
                    target().builder.ret(constant(0, "int64").ir)
            with count_to(lanes >> 3) as piece:
                first = piece * _PIECE
                _move_piece(
                    direction == "read",
                    width,
                    buffer + first * width,
                    address + first * step * width,
                    step,
                    table,
                    first,
                    (bits >> first) & _FULL,
                )
            target().builder.ret(constant(0, "int64").ir)


def _look_up_all(width: int, buffer: Value, address: Value, table: Value, lanes: Value) -> None:
    with stretches(lanes, _PIECE) as (first, _):
        for lane in (first + number for number in range(_PIECE)):
            place = address + read_word(table, lane) * width
            write_memory(buffer + lane * width, read_memory(place, _ELEMENT_OF_WIDTH[width]))


def _move_piece(
    reads: bool,
    width: int,
    buffer: Value,
    address: Value,
    step: Value,
    table: Value,
    first: Value,
    bits: Value,
) -> None:
    element = _ELEMENT_OF_WIDTH[width]
    pending = Variable(bits != 0)

    def move_one(lane: Value, place: Value) -> None:
        source, destination = (place, buffer + lane * width)[:: 1 if reads else -1]
        write_memory(destination, read_memory(source, element))

    if reads:
        write_memory(buffer, constant(0, element).spread(_PIECE))
    with when((bits == _FULL) & (table == 0)):
        for stride in _SHUFFLED_STEPS if reads else (1,):
            with when(step == stride):
                source, destination = (address, buffer)[:: 1 if reads else -1]
                span = read_memory(source, element, (_PIECE - 1) * stride + 1)
                write_memory(destination, span.shuffle(range(0, _PIECE * stride, stride)))
                pending.set(False)
        with when(pending.get()):
            if reads:
                write_memory(
                    buffer, collect([address + step * (n * width) for n in range(_PIECE)], element)
                )
            else:
                for number in range(_PIECE):
                    move_one(constant(number, "int64"), address + step * (number * width))
            pending.set(False)
    if reads:
        with when(pending.get() & (bits == _FULL)):
            _look_up_all(width, buffer, address, table + first * 8, lift(_PIECE))
            pending.set(False)
        with when(pending.get() & (step == 1)):
            mask = ((bits.to("int32") >> lane_numbers("int32", _PIECE)) & 1) != 0
            write_memory(buffer, masked_read(address, element, mask))
            pending.set(False)
    with when(pending.get()), count_to(_PIECE) as lane, when(((bits >> lane) & 1) != 0):
        offset = Variable(lane * step)
        with when(table != 0):
            offset.set(read_word(table, first + lane))
        move_one(lane, address + offset.get() * width)


def collect(addresses: list[Value], element: str) -> Value:
    """One vector, so that the kernel's load of it is forwarded from a single store."""
    vector = constant(0, element).spread(_PIECE)
    for number, address in enumerate(addresses):
        lane = constant(number, "int32").ir
        vector = vector.like(
            target().builder.insert_element(vector.ir, read_memory(address, element).ir, lane)
        )
    return vector
