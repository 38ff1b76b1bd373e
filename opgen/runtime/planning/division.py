"""Cut a kernel into tasks. The cut follows from shapes alone, so threads never change the bits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ..kernel import Kernel, Use
from ..simd.bundled_places import BLOCK
from .layout import Buffer, Digit, Layout, base_axis
from .vectorize import Vectors, lane_of

TASK_CYCLES = 25_000  # the least work that is worth handing to another thread
USUAL_TASKS = 32
REDUCTIONS = ("add", "sum", "max", "min")
_LONGEST_TASK_CYCLES = 4e6
MOST_TASKS = 2**10  # so that a plan does not grow with the data
# Hardware prefetchers follow about 32 streams, so a tall column is cut into bands of 32 rows.
TALL_COLUMN, _BAND, _MOST_BANDS = 128, 32, 1024
# Rows that are whole pages apart share one set of the nearest cache, which holds 8 lines or more.
_PAGE, _CROWDED_BAND = 4096, 8
_FAR = 1024  # bytes between rows that makes each a stream of its own
_NEAR_BYTES, _FEWEST_NEAR = 2**14, 4
_SHORTEST_STRETCH = 256  # elements that a task streams through, at least


Place: TypeAlias = Mapping[Digit, int]  # a task, by its number along each digit that is divided


class Division(NamedTuple):
    """`sizes` are those of a tile, and `chunks` those of a task along the divided digits."""

    sizes: Mapping[Digit, int]
    chunks: Mapping[Digit, int]

    def parts(self, digit: Digit) -> int:
        return math.ceil(self.sizes[digit] / self.chunks[digit])

    def places(self) -> Iterator[Place]:
        for numbers in itertools.product(*(range(self.parts(digit)) for digit in self.chunks)):
            yield dict(zip(self.chunks, numbers, strict=True))

    def share(self, span: range, digit: Digit, place: Place) -> range:
        chunk = self.chunks.get(digit)
        return span[place[digit] * chunk :][:chunk] if chunk else span


def is_bare(use: Use, buffer: Buffer, digit: Digit) -> bool:
    """Whether tasks that differ along a digit write different elements."""
    return digit[0] not in use.moved.split() and buffer.stride(digit) != 0


def has_one_span(kernel: Kernel, digit: Digit) -> bool:
    """Whether a kernel goes along the digit's axis under one name, so that a tile bounds it all."""
    return [base_axis(axis) for axis in kernel.axes].count(digit[0]) == 1


def domain_of(use: Use, layout: Layout) -> dict[Digit, int]:
    """The digits of the terms that make up a result."""
    own = [] if use.mode == "add" else list(layout.buffers[use.name].strides)
    return layout.digits([*own, *use.over.split()])


def meeting_terms(use: Use, layout: Layout) -> int:
    """How many terms may go to one element of a result."""
    buffer = layout.buffers[use.name]
    return math.prod(n for d, n in domain_of(use, layout).items() if not is_bare(use, buffer, d))


def is_summed(use: Use, layout: Layout) -> bool:
    """Whether the kernel adds to a result, which must then start as zero."""
    return use.mode == "add" and (bool(use.moved) or meeting_terms(use, layout) != 1)


def _most_copies(use: Use, layout: Layout, tiled: bool) -> int:
    """Tasks that write the same elements need a copy each; all stay small beside the work."""
    # A reduction's result may be read within its tile, before parts could be combined.
    if use.mode not in REDUCTIONS or (tiled and use.mode != "add"):
        return 1
    held, work = max(layout.buffers[use.name].size, 1), math.prod(domain_of(use, layout).values())
    return max(work // ((8 if use.lookup else 32) * held), 4096 // held)


def _walked_down(kernel: Kernel, layout: Layout, vectors: Vectors) -> dict[Digit, int]:
    """The digits that take a vector down a tall column, and the rows of a band along each."""
    found: dict[Digit, int] = {}
    for nest in kernel.nests:
        if lane := lane_of(nest, vectors):
            digits = layout.digits(loop.axis for loop in nest)
            inner = list(digits)[list(digits).index(lane) + 1 :]
            for buffer in (layout.buffers[touch.tensor] for touch in nest[-1].touches):
                if buffer.stride(lane) == 1 and digits[lane] > vectors.lanes:
                    for digit in inner:
                        step = buffer.stride(digit) * buffer.dtype.itemsize
                        if step >= _FAR and digits[digit] > TALL_COLUMN:
                            band = _BAND if step % _PAGE or nest[-1].reduces else _CROWDED_BAND
                            found[digit] = min(band, found.get(digit, band))
    return found


def _near_chunks(
    kernel: Kernel, layout: Layout, vectors: Vectors, sizes: Mapping[Digit, int]
) -> dict[Digit, int]:
    """Cut a matrix that each row reads again, so that a task's part stays in the nearest cache."""
    for nest in kernel.innermost:
        digits = [d for d in layout.digits(loop.axis for loop in nest) if sizes[d] > 1]
        for buffer in (layout.buffers[t.tensor] for t in nest[-1].touches if t.moves is None):
            own = list(itertools.takewhile(buffer.stride, reversed(digits)))[::-1]
            if not 1 < len(own) < len(digits) or own[0][0] not in kernel.outer:
                continue
            grain = vectors.lanes if vectors.digits.get(own[0][0]) == own[0][1] else 1
            slice_bytes = math.prod(sizes[d] for d in own[1:]) * buffer.dtype.itemsize
            chunk = _NEAR_BYTES // slice_bytes // grain * grain
            if _FEWEST_NEAR <= chunk < sizes[own[0]] / 2:
                return {own[0]: chunk}
    return {}


def chunks_of(
    kernel: Kernel,
    layout: Layout,
    vectors: Vectors,
    cycles: float,
    sizes: Mapping[Digit, int],
    tiled: bool,
    only: Digit | None = None,
) -> dict[Digit, int]:
    """The length of a task along each digit that is divided."""
    if layout.in_series:
        return {}
    writes = [use for use in kernel.tensors if use.mode != "read" and use.name in layout.active]
    wanted = min(cycles / TASK_CYCLES, max(USUAL_TASKS, cycles / _LONGEST_TASK_CYCLES), MOST_TASKS)
    chunks: dict[Digit, int] = {}
    copies, bands = 1, float(_MOST_BANDS)
    banded = _walked_down(kernel, layout, vectors) if wanted >= 2 else {}
    near = _near_chunks(kernel, layout, vectors, sizes) if wanted >= 2 and not banded else {}
    divisible = [only] if only else list(layout.digits(kernel.outer))
    for digit in sorted(divisible, key=lambda d: d not in banded and d not in near):
        size = sizes[digit]
        most = max(wanted, min(size / banded[digit], bands)) if digit in banded else wanted
        most = (
            min(math.ceil(size / near[digit]), max(wanted, _MOST_BANDS)) if digit in near else most
        )
        colliding = [use for use in writes if not is_bare(use, layout.buffers[use.name], digit)]
        parts = min([int(most), *(_most_copies(u, layout, tiled) // copies for u in colliding)])
        if parts < 2 or size < 2:
            continue
        grain = vectors.lanes if vectors.digits.get(digit[0]) == digit[1] else 1
        chunk = math.ceil(size / parts / grain) * grain
        is_across_rows = all(layout.buffers[use.name].stride(digit) >= BLOCK for use in writes)
        if grain > 1 and not is_across_rows and (chunks or size > 4 * _SHORTEST_STRETCH):
            chunk = max(chunk, _SHORTEST_STRETCH)
        if chunk < size:
            chunks[digit] = chunk
            parts = math.ceil(size / chunk)
            wanted, bands = wanted / parts, bands / parts
            copies *= parts if colliding else 1
    # Tasks that read the same rows follow each other.
    return dict(sorted(chunks.items(), key=lambda item: item[0] in near))
