"""Decide whether a kernel takes its short rows through `native/staging.py`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

from ..kernel import Kernel, Use
from ..native import loader, staging
from ..native.cache import register_bytes, register_lanes
from ..native.scratch_tiles import Frame
from ..native.staging import Staged
from .division import has_one_span, is_bare, is_summed
from .layout import Buffer, Digit, Layout, base_axis
from .vectorize import MOST_LANES, SHUFFLED_STEPS, Vectors, choose_vectors

_FEWEST_STAGED_ROWS, _LONGEST_ROW = 256, 512
_LEAST_STAGED_CYCLES, _STAGING_GAIN = 100_000, 1.2
_DEAR_STEPS = range(4, 9)
_TILE_BYTES, _MOST_BYTES = 2**13, 2**19  # of all the arrays together
_CYCLES_A_ROW, _CYCLES_A_COLUMN = (1.5, 2.5), 3  # of a square, to turn it in and out


class Stage(NamedTuple):
    """`layout` is as the kernel sees it, where the lanes run along `digit` in steps of 1."""

    digit: Digit
    layout: Layout
    vectors: Vectors
    cycles: float
    arrays: Sequence[Any]  # those that the routine replaces, in its own words
    tile: int
    routine: ModuleType
    facts: tuple[str, ...] = ()

    @property
    def address(self) -> int:
        return loader.routine_address(self.routine, self.layout.real, *self.facts)

    def holds(self, buffer: Buffer) -> bool:
        return any(buffer.slot == each.slot for each in self.arrays)

    def head(self, kernel: int, words: int, span: int) -> list[int]:
        """What comes before a kernel's frame of so many words."""
        slots, count = self.layout.slot_count, len(self.arrays)
        frame = Frame(kernel, words, span, slots, count, self.tile)
        return [*frame, *itertools.chain(*self.arrays)]


def _row_length(use: Use, layout: Layout, digit: Digit) -> int:
    """Of a tensor that is a list of short, dense rows along the digit; else 0."""
    buffer, length = layout.buffers[use.name], 1
    others = {d: n for d, n in layout.digits(buffer.strides).items() if d != digit and n > 1}
    for other in sorted(filter(buffer.stride, others), key=buffer.stride):
        if buffer.stride(other) != length or base_axis(other[0]) != other[0]:
            return 0
        length *= others[other]
    is_plain = buffer.dtype == layout.real and not buffer.tiled and not is_summed(use, layout)
    is_short = 1 < length <= min(buffer.stride(digit), buffer.size, _LONGEST_ROW)
    return length if is_plain and is_short and digit[0] not in use.moved.split() else 0


def _arrays(uses: Sequence[Use], layout: Layout, digit: Digit) -> Iterator[Staged]:
    """A temporary may lie in an output, and then they share a tile."""
    for slot in dict.fromkeys(layout.buffers[use.name].slot for use in uses):
        own = [use for use in uses if layout.buffers[use.name].slot == slot]
        ways = {(_row_length(u, layout, digit), layout.buffers[u.name].stride(digit)) for u in own}
        (columns, step), *others = ways
        if columns and not others:
            is_read = any(
                u.mode in ("read", "update") and u.name not in layout.stashes for u in own
            )
            is_written = any(use.mode != "read" for use in own)
            width = layout.buffers[own[0].name].dtype.itemsize
            yield Staged(slot, 0, step * width, columns, is_read, is_written)


def _turning_cycles(array: Staged, lanes: int) -> float:
    """For each row."""
    squares, ways = math.ceil(array.columns / lanes), (array.is_read, array.is_written)
    return sum(
        squares * cycles + _CYCLES_A_COLUMN * array.columns / lanes
        for cycles in itertools.compress(_CYCLES_A_ROW, ways)
    )


def _stage_along(kernel: Kernel, layout: Layout, digit: Digit, rows: int) -> Stage | None:
    uses = [use for use in kernel.tensors if use.name in layout.active]
    # Each tile is a call of the kernel, and would overwrite what the last one left.
    if any(
        use.mode not in ("read", "add") and not is_bare(use, layout.buffers[use.name], digit)
        for use in uses
    ) or not has_one_span(kernel, digit):
        return None
    arrays, lanes = list(_arrays(uses, layout, digit)), register_lanes(layout.real)
    if not arrays:
        return None
    width = register_bytes() // lanes
    tile = max(_TILE_BYTES // (width * MOST_LANES * sum(a.columns for a in arrays)), 1) * MOST_LANES
    pitch = tile + lanes  # an odd number of registers, so that columns spread over the cache
    sizes = (math.ceil(each.columns / lanes) * lanes * pitch * width for each in arrays)
    *offsets, end = itertools.accumulate(sizes, initial=0)
    turned = layout.resized({})
    for use in uses:
        if (buffer := layout.buffers[use.name]).slot in [each.slot for each in arrays]:
            strides = {
                axis: tuple(1 if (axis, n) == digit else s * pitch for n, s in enumerate(own))
                for axis, own in buffer.strides.items()
            }
            turned.buffers[use.name] = replace(buffer, strides=strides)
    vectors, cycles = choose_vectors(kernel, turned, {})
    if end > _MOST_BYTES or vectors.digits.get(digit[0]) != digit[1]:
        return None
    cycles += rows * sum(_turning_cycles(each, lanes) for each in arrays)
    placed = [
        each._replace(offset=at, pitch=pitch * width)
        for each, at in zip(arrays, offsets, strict=True)
    ]
    return Stage(digit, turned, vectors, cycles, placed, tile, staging)


def _least_gain(kernel: Kernel, layout: Layout, stage: Stage) -> float:
    """The count of cycles misjudges the plain way in three cases, by factors measured on Zen 5."""
    columns = max(each.columns for each in stage.arrays)
    if columns in _DEAR_STEPS and columns in SHUFFLED_STEPS:
        return _STAGING_GAIN / 1.5  # each pass over a row shuffles it again
    (*earlier, last) = (nest[-1] for nest in kernel.innermost)
    is_unhindered = not earlier and last.role != "map"  # nothing waits for the sum of a row
    is_unmasked = columns % register_lanes(layout.real) == 0
    return _STAGING_GAIN * (1.8 if is_unhindered else 1) * (1.45 if is_unmasked else 1)


def stage_of(kernel: Kernel, layout: Layout, cycles: float) -> Stage | None:
    """`cycles` is what the kernel takes on the rows as they are."""
    if cycles < _LEAST_STAGED_CYCLES or register_bytes() < 32:
        return None
    stages = [
        stage
        for digit, rows in layout.digits(kernel.outer).items()
        if rows >= _FEWEST_STAGED_ROWS and (stage := _stage_along(kernel, layout, digit, rows))
        if stage.cycles * _least_gain(kernel, layout, stage) < cycles
    ]
    return min(stages, key=lambda stage: stage.cycles, default=None)
