"""How a kernel's large tensors go through the cache. No hint changes a result."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from ...spec.kernel import Kernel, Use, base_axis
from ..machine import LINE, Machine
from .layout import Buffer, Layout, Sizes, Subaxis
from .tasks import Division, banded_steps, is_summed
from .vectors import Vectors, crossed

_LONGEST_FETCHED_ROW = 2**16  # elements; a longer row would push the present one out of the cache
_LARGE, _BEYOND_CACHES = 2**19, 2**24  # bytes; smaller tensors stay near the core
_LEAD = 3072  # bytes; hardware prefetchers stop at the end of each page
_BYTES_A_CYCLE = 10
_LONG_ROW = 2**14  # elements, beside which the end of a row does not count
_SHORT_WALK, _ROWS_AHEAD = 64, 8


class Hints(NamedTuple):
    """Bytes ahead at which to fetch, or 0 for not at all; and whether to store past the cache.

    With `is_tuned`, calls are timed to see whether a bypass is better than these hints.
    """

    next_row: int = 0
    lead: int = 0
    bypass: bool = False
    is_tuned: bool = False

    def __str__(self) -> str:
        words = ["fetched a row ahead", f"fetched {self.lead} bytes ahead", "stored past the cache"]
        words.append("autotuned")
        return ", ".join(word for word, hint in zip(words, self, strict=True) if hint)


def streaming_cycles(kernel: Kernel, layout: Layout) -> float:
    """The time that one core takes to move a kernel's tensors, however little it computes."""
    whole = (use for use in kernel.tensors if use.name in layout.active and not use.moved)
    return sum(layout.buffers[use.name].nbytes for use in whole) / _BYTES_A_CYCLE


def streams(kernel: Kernel, layout: Layout, use: Use) -> bool:
    """Whether each access of a tensor is to somewhere new, which nothing else has fetched."""
    axes = layout.buffers[use.name].strides
    return not use.fetched and all(
        loop.axis in axes or loop.axis in (access.moves or ())
        for nest, access in kernel.accesses_of(use.name)
        for loop in nest
    )


def _is_steady(kernel: Kernel, layout: Layout, vectors: Vectors) -> bool:
    """Whether its streams never pause: it makes one pass, and looks up only whole rows."""
    outside = [nest[-1] for nest in kernel.nests if not vectors.lane_of(nest[:-1])]
    passes = sum(loop.axis in vectors.along or not loop.inner for loop in outside)
    return passes == 1 and all(
        (lane := vectors.lane_of(nest)) and crossed(layout, access, lane)
        for use in kernel.tensors
        if use.lookup
        for nest, access in kernel.accesses_of(use.name)
    )


def _lead(
    kernel: Kernel, use: Use, layout: Layout, machine: Machine, vectors: Vectors, division: Division
) -> int:
    buffer, nest = layout.buffers[use.name], next((n for n, _ in kernel.accesses_of(use.name)), ())
    width, lane = buffer.dtype.itemsize, vectors.lane_of(nest)
    lengths = {**division.sizes, **division.chunks}
    looped = [each for each in layout.subaxes(loop.axis for loop in nest) if lengths[each] > 1]
    walked = [each for each in looped if buffer.stride(each)]
    if buffer.nbytes < _LARGE or not walked:
        return 0
    step, sign = buffer.stride(walked[-1]) * width, -1 if nest[-1].backwards else 1
    if use.lookup:
        # The next row is likely to be looked up at about as many places.
        return 0 if looped[-1] in walked else step
    if lane in walked[:-1] and abs(step) >= vectors.lanes * width:
        if banded_steps(kernel, layout, vectors, division.sizes):
            return 0  # its few rows are steady streams
        if math.prod(lengths[each] for each in looped[looped.index(lane) + 1 :]) > _SHORT_WALK:
            return sign * _ROWS_AHEAD * step
        # A short walk down columns soon comes back for the next vector of each row. One that only
        # reduces is quick enough for the hardware to follow.
        return 0 if nest[-1].reduces else 2 * vectors.lanes * width
    run = lengths[walked[-1]] * abs(step)
    if walked[1:] and walked[-1] in division.chunks and run < _LEAD:
        return _LEAD // run * buffer.stride(walked[-2]) * width  # the rest of a row is other tasks'
    # Where the hardware keeps up with a steady stream, requests only slow it.
    is_followed = machine.follows_streams and sign > 0 and _is_steady(kernel, layout, vectors)
    return 0 if is_followed else sign * _LEAD


def _row_distance(
    kernel: Kernel, layout: Layout, vectors: Vectors, buffer: Buffer, sizes: Sizes
) -> int:
    """The bytes from an element to its match in the next row that a task takes."""
    outer = [each for each, size in layout.subaxes(kernel.outer).items() if size > 1]
    if not outer or math.prod(n for s, n in sizes.items() if s not in outer) > _LONGEST_FETCHED_ROW:
        return 0
    stride = buffer.stride(Subaxis(base_axis(outer[-1].axis), outer[-1].number))
    return vectors.step(outer[-1]) * stride * buffer.dtype.itemsize


def _may_bypass(kernel: Kernel, use: Use, layout: Layout, vectors: Vectors) -> bool:
    """Whether it is a result whose lines need not be read before they are written.

    The end of a row goes through the cache, and a line that is stored both ways is very slow.
    """
    buffer = layout.buffers[use.name]
    lanes = filter(None, (vectors.lane_of(nest) for nest, _ in kernel.accesses_of(use.name)))
    is_ragged = any(
        n * buffer.dtype.itemsize % LINE and n < _LONG_ROW for n in map(layout.size, lanes)
    )
    is_stored = use.mode in ("write", "add") and not is_summed(use, layout)
    is_lent = sum(each.array == buffer.array for each in layout.buffers.values()) > 1
    return is_stored and not (is_ragged or is_lent)


def hints_of(
    kernel: Kernel,
    use: Use,
    layout: Layout,
    machine: Machine,
    vectors: Vectors,
    division: Division,
    reread: Collection[str],
) -> Hints:
    buffer = layout.buffers[use.name]
    may_bypass = buffer.nbytes >= 2 * _LARGE and _may_bypass(kernel, use, layout, vectors)
    may_bypass &= use.name not in reread
    if may_bypass and buffer.nbytes >= _BEYOND_CACHES:
        return Hints(bypass=True)
    is_tuned = may_bypass and use.name in layout.final
    if use.fetched:
        return Hints(
            _row_distance(kernel, layout, vectors, buffer, division.sizes), is_tuned=is_tuned
        )
    return Hints(lead=_lead(kernel, use, layout, machine, vectors, division), is_tuned=is_tuned)
