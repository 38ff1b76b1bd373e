# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How a kernel's large tensors go through the cache. No hint changes a result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ..kernel import Kernel, Loop, Touch, Use
from ..native.cache import cpu, is_zen, register_bytes
from ..simd.caching import FAR, LINE
from .division import Division
from .layout import Buffer, Digit, Layout, base_axis
from .vectorize import Vectors, crossed_digit, lane_of

NO_HINTS, BYPASS = (0, 0, 0), (0, 0, 1)
_LONGEST_FETCHED_ROW = 2**16  # elements; a longer row would push the present one out of the cache
_PICKED_ROWS = range(16, 2**12 + 1)  # bytes; the hardware soon catches up with a longer one
_LARGE = 2**19  # bytes; smaller tensors stay near the core
_WORTH_BYPASSING, _BEYOND_CACHES = 2**20, 2**24
_LEAD = 3072  # bytes; hardware prefetchers stop at the end of each page
_BYTES_A_CYCLE = 10
_LONG_ROW = 2**14  # elements, beside which the end of a row does not count
_SHORT_WALK, _ROWS_AHEAD = 64, 8


def streaming_cycles(kernel: Kernel, layout: Layout) -> float:
    """The time that one core takes to move a kernel's tensors, however little it computes."""
    whole = (use for use in kernel.tensors if use.name in layout.active and not use.moved)
    return sum(layout.buffers[use.name].nbytes for use in whole) / _BYTES_A_CYCLE


def _nests_of(kernel: Kernel, name: str) -> Iterator[tuple[tuple[Loop, ...], Touch]]:
    return ((nest, t) for nest in kernel.nests for t in nest[-1].touches if t.tensor == name)


def streams(kernel: Kernel, layout: Layout, use: Use) -> bool:
    """Whether each access of a tensor is to somewhere new, which nothing else has fetched."""
    axes = layout.buffers[use.name].strides
    return not use.fetched and all(
        loop.axis in axes or loop.axis in (touch.moves or ())
        for nest, touch in _nests_of(kernel, use.name)
        for loop in nest
    )


def reads_in_halves(kernel: Kernel, layout: Layout) -> bool:
    """Zen 4 streams faster in loads of 256 bits. Joining them slows a kernel with more to do."""
    loops = [nest[-1] for nest in kernel.nests]
    is_cheap = all(each.role == "map" and each.cost <= 2 * len(each.touches) for each in loops)
    is_flat = len(layout.digits(kernel.axes)) == 1
    return is_cheap and is_flat and cpu()[0] == "znver4" and register_bytes() == LINE


def _has_ragged_rows(
    kernel: Kernel, layout: Layout, vectors: Vectors, use: Use, grain: int
) -> bool:
    """Whether the lanes run along a tensor's rows, and these often end within `grain` elements."""
    lanes = filter(None, (lane_of(nest, vectors) for nest, _ in _nests_of(kernel, use.name)))
    sizes = (layout.sizes(axis)[number] for axis, number in lanes)
    return any(size % grain and size < _LONG_ROW for size in sizes)


def _is_steady(kernel: Kernel, layout: Layout, vectors: Vectors) -> bool:
    """Whether its streams never pause. Zen follows such by itself, and requests only slow it.

    Up to Zen 3 that also holds beside lookups of whole rows.
    """
    outside = [nest[-1] for nest in kernel.nests if not lane_of(nest[:-1], vectors)]
    passes = sum(loop.axis in vectors.digits or not loop.inner for loop in outside)
    return passes == 1 and all(
        (lane := lane_of(nest, vectors)) and crossed_digit(layout, touch, lane) and not is_zen(4)
        for use in kernel.tensors
        if use.lookup
        for nest, touch in _nests_of(kernel, use.name)
    )


def _lead_of(kernel: Kernel, layout: Layout, vectors: Vectors, use: Use, division: Division) -> int:
    """How many bytes ahead to fetch a tensor; 0 for not at all."""
    buffer, (nest, _) = layout.buffers[use.name], next(_nests_of(kernel, use.name), ((), None))
    width, lane = buffer.dtype.itemsize, lane_of(nest, vectors)
    lengths = {**division.sizes, **division.chunks}
    digits = [d for d in layout.digits(loop.axis for loop in nest) if lengths[d] > 1]
    walked = [digit for digit in digits if buffer.stride(digit)]
    if buffer.nbytes < _LARGE or not digits:
        return 0
    step = buffer.stride(walked[-1]) * width if walked else 0
    if use.lookup:
        # The next row is likely to be looked up at about as many places.
        return 0 if digits[-1] in walked else step
    sign = -1 if nest[-1].backwards else 1
    if lane in walked[:-1] and abs(step) >= vectors.lanes * width:
        rows = math.prod(lengths[d] for d in digits[digits.index(lane) + 1 :])
        if rows > _SHORT_WALK:
            return sign * _ROWS_AHEAD * step
        # A short walk down columns soon comes back for the next vector of each row. One that only
        # reduces is quick enough for the hardware to follow.
        return 0 if nest[-1].reduces else 2 * vectors.lanes * width
    if (
        walked[1:]
        and walked[-1] in division.chunks
        and (run := lengths[walked[-1]] * abs(step)) < _LEAD
    ):
        return _LEAD // run * buffer.stride(walked[-2]) * width  # the rest of a row is other tasks'
    if is_zen():
        # Zen 5 loses track at the masked ends of rows, and falls behind on main memory.
        is_ragged = _has_ragged_rows(kernel, layout, vectors, use, vectors.lanes)
        lags = is_zen(since=5) and (is_ragged or buffer.nbytes >= _BEYOND_CACHES)
        return 0 if sign > 0 and _is_steady(kernel, layout, vectors) and not lags else sign * _LEAD
    is_one_stream = sign > 0 and lane and not use.moved and not layout.in_series
    return FAR if is_one_stream and buffer.nbytes >= _BEYOND_CACHES else sign * _LEAD


def _row_distance(
    kernel: Kernel, layout: Layout, vectors: Vectors, buffer: Buffer, sizes: Mapping[Digit, int]
) -> int:
    """The bytes from an element to its match in the next row that a task takes."""
    outer = [digit for digit, size in layout.digits(kernel.outer).items() if size > 1]
    row = math.prod(size for digit, size in sizes.items() if digit not in outer)
    if not outer or row > _LONGEST_FETCHED_ROW:
        return 0
    axis, number = outer[-1]
    rows = vectors.lanes if vectors.digits.get(axis) == number else 1
    return rows * buffer.stride((base_axis(axis), number)) * buffer.dtype.itemsize


def _picked_row(buffer: Buffer, use: Use) -> int:
    """The bytes between the rows that ids pick, if those of later ids are worth fetching."""
    step, *more = buffer.strides.get(use.moved, (0,))
    row = step * buffer.dtype.itemsize
    return row if not more and buffer.nbytes >= _LARGE and row in _PICKED_ROWS else 0


def hints_of(
    kernel: Kernel, layout: Layout, vectors: Vectors, use: Use, division: Division
) -> tuple[int, int, int]:
    """The words of `Hints`, for stores through the cache."""
    if use.fetched:
        return (
            _row_distance(kernel, layout, vectors, layout.buffers[use.name], division.sizes),
            0,
            0,
        )
    picked = _picked_row(layout.buffers[use.name], use) if use.lookup else 0
    return picked, _lead_of(kernel, layout, vectors, use, division), 0


def may_bypass(kernel: Kernel, layout: Layout, vectors: Vectors, use: Use, sums: bool) -> bool:
    """Whether a tensor is a large result that is written once and not read again.

    The end of a row goes through the cache. A line that is stored both ways is very slow.
    """
    line = LINE // layout.buffers[use.name].dtype.itemsize
    if _has_ragged_rows(kernel, layout, vectors, use, line):
        return False
    is_stored = use.mode == "write" or (use.mode == "add" and not sums)
    least = _BEYOND_CACHES if use.name in layout.saved else _WORTH_BYPASSING
    is_large = layout.buffers[use.name].nbytes >= least
    return is_stored and is_large and use.name in layout.final and not layout.in_series
