# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""One launch: the program to compile, and the words that are its only argument.

The constructors in `include/` read the words in the order in which they are written here.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..spec.plan import Number
from .kernel import Kernel
from .layout import Space, View
from .schedule import KernelSchedule

_STORED = {
    "float64": "double", "float32": "float", "float16": "float16", "bfloat16": "bfloat16",
    "int64": "i64", "int32": "int", "int16": "short", "int8": "signed char", "bool": "bool",
    "uint64": "u64", "uint32": "unsigned", "uint16": "unsigned short", "uint8": "unsigned char",
}  # fmt: skip
_VALUES = {float: "real", int: "i64", bool: "bool"}
ENTRY = "opgen_kernel"
_PROGRAM = """\
namespace opgen {{
using real = {real};
constexpr int RANK = {rank}, PACK = {pack};
}}
{source}
struct Words {{
    long long at[{count}];
}};
extern "C" __global__ void __launch_bounds__(256, 1) {entry}(const __grid_constant__ Words words) {{
    using namespace opgen;
    opgen::{name}<{arguments}>(Thread(words.at));
}}
"""


class Precision(NamedTuple):
    """Kernels compute in `real`. A `pack` of a call's floats is 16 bytes, or 32 for float64."""

    real: np.dtype[Any]
    pack: int


class Address(NamedTuple):
    """This word gets the address of an array. For a host's scalar, the next gets its value."""

    word: int
    array: str
    kind: type


@dataclass(frozen=True)
class Launch:
    program: str = field(repr=False)
    schedule: KernelSchedule
    shared_bytes: int
    words: tuple[int, ...] = field(repr=False)
    addresses: tuple[Address, ...]
    numbers: tuple[tuple[int, int], ...]  # a word, and the place in the call's table that it gets


def as_word(value: Any, kind: type) -> int:
    if kind is float:
        return int.from_bytes(struct.pack("<d", value), "little", signed=True)
    return (int(value) + 2**63) % 2**64 - 2**63


def launch_of(
    schedule: KernelSchedule,
    space: Space,
    views: Sequence[View],
    scalars: Sequence[Any],
    precision: Precision,
    tallies: Sequence[tuple[int, ...]] = (),
    second_pass: bool = True,
    shared_bytes: int | None = None,
) -> Launch:
    """`tallies` has each scatter's further words. A view among the scalars is its address."""
    kernel = schedule.kernel
    rank = max((len(space.sizes(axis)) for axis in kernel.axes), default=1)
    words, addresses, numbers = [int(second_pass), schedule.parts], [], []

    def padded(values: Sequence[int], filler: int) -> list[int]:
        return [filler] * (rank - len(values)) + [*values]

    def add_address(view: View) -> None:
        addresses.extend([Address(len(words), view.array, view.kind)] if view.array else [])
        words.append(0)

    for axis in kernel.axes:
        words += [
            int(np.prod(space.sizes(axis))),
            *padded([max(n, 1) for n in space.sizes(axis)], 1),
        ]
    for number, (view, axes) in enumerate(zip(views, kernel.axes_of, strict=True)):
        add_address(view)
        words += [as_word(view.fill, view.kind), view.origin, view.part_stride]
        for axis in axes.split():
            words += padded(view.strides.get(axis, ()), 0)
        words += tallies[number] if tallies else ()
    for span, *rest in schedule.loops:
        words += [span.start, span.stop, *map(int, rest)]
    for kind, value in zip(kernel.scalars, scalars, strict=True):
        if isinstance(value, View):
            add_address(value)
            continue
        numbers += [(len(words), value.place)] if isinstance(value, Number) else []
        words.append(0 if isinstance(value, Number) else as_word(value, kind))
    return Launch(
        _program(kernel, views, precision, rank, len(words)),
        schedule,
        8 * schedule.threads if shared_bytes is None else shared_bytes,
        tuple(words),
        tuple(addresses),
        tuple(numbers),
    )


def _format(view: View) -> str:
    stored = _STORED[view.dtype.name]
    if view.booleans and stored == "bool":
        stored = "Choice<{}, {}>".format(
            *(f"i64({as_word(x, float) % 2**64}ULL)" for x in view.booleans)
        )
    return f"Format<{_VALUES[view.kind]}, {stored}>"


def _program(
    kernel: Kernel, views: Sequence[View], precision: Precision, rank: int, count: int
) -> str:
    formats = list(map(_format, views))
    return _PROGRAM.format(
        real=_STORED[precision.real.name],
        rank=rank,
        pack=precision.pack,
        source=kernel.source,
        count=count,
        entry=ENTRY,
        name=kernel.name,
        arguments=", ".join([kernel.combiner.title()] * bool(kernel.combiner) + formats),
    )
