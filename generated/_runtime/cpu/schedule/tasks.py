# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Cut a kernel into tasks. The cut follows from shapes alone, so threads never change the bits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ...spec.kernel import Kernel, Use, base_axis
from ..machine import Machine
from .layout import Buffer, Layout, Sizes, Subaxis
from .vectors import Vectors

USUAL_TASKS, MOST_TASKS = 32, 2**10  # so that a plan does not grow with the data
REDUCTIONS = ("add", "reduce")
_LONGEST_TASK_CYCLES = 4e6
# Hardware prefetchers follow about 32 streams, so a tall column is cut into bands of 32 rows.
TALL_COLUMN, _BAND = 128, 32
# Rows that are whole pages apart share one set of the nearest cache, which holds 8 lines or more.
_PAGE, _NARROW_BAND = 4096, 8
STEPS_A_BAND = 4  # of a recurrence, which reads several tensors at each
_FAR = 1024  # bytes between rows that makes each a stream of its own
_FEWEST_NEAR = 4
_TURNS_A_ROW = 4  # of a ragged loop, which repay finding its bounds
_SHORTEST_STRETCH = 256  # elements that a task streams through, at least

Task: TypeAlias = Mapping[Subaxis, int]  # by its number along each subaxis that is divided


class Division(NamedTuple):
    """`sizes` are those of a tile, and `chunks` those of a task along the divided subaxes."""

    sizes: Sizes
    chunks: Sizes

    def parts(self, subaxis: Subaxis) -> int:
        return math.ceil(self.sizes[subaxis] / self.chunks[subaxis])

    def tasks(self) -> Iterator[Task]:
        for numbers in itertools.product(*(range(self.parts(each)) for each in self.chunks)):
            yield dict(zip(self.chunks, numbers, strict=True))

    def share(self, span: range, subaxis: Subaxis, task: Task) -> range:
        chunk = self.chunks.get(subaxis)
        return span[task[subaxis] * chunk :][:chunk] if chunk else span

    def __str__(self) -> str:
        chunks = ", ".join(f"{each!r}={length}" for each, length in self.chunks.items())
        return (
            f"{math.prod(map(self.parts, self.chunks))} tasks of {chunks}" if chunks else "1 task"
        )


def separates(use: Use, buffer: Buffer, subaxis: Subaxis) -> bool:
    """Whether tasks that differ along a subaxis write different elements."""
    return subaxis.axis not in use.moved and buffer.stride(subaxis) != 0


def has_one_span(kernel: Kernel, subaxis: Subaxis) -> bool:
    """Whether a kernel goes along the axis under one name, so that a tile bounds it all."""
    return [*map(base_axis, kernel.axes)].count(subaxis.axis) == 1


def domain_of(use: Use, layout: Layout) -> dict[Subaxis, int]:
    """The subaxes of the terms that make up a result."""
    own = [] if use.mode == "add" else list(layout.buffers[use.name].strides)
    return layout.subaxes([*own, *use.over])


def meeting_terms(use: Use, layout: Layout) -> int:
    """How many terms may go to one element of a result."""
    buffer, domain = layout.buffers[use.name], domain_of(use, layout)
    return use.times * math.prod(n for s, n in domain.items() if not separates(use, buffer, s))


def is_summed(use: Use, layout: Layout) -> bool:
    """Whether the kernel adds to a result, which must then be cleared first."""
    return use.mode == "add" and (bool(use.moved) or use.skips or meeting_terms(use, layout) != 1)


def most_copies(kernel: Kernel, use: Use, layout: Layout, is_tiled: bool) -> int:
    """Tasks that write the same elements need a copy each; all stay small beside the work."""
    # A reduction's result may be read within its tile, before parts could be combined.
    if use.mode not in REDUCTIONS or (is_tiled and use.mode != "add"):
        return 1
    held, work = max(layout.buffers[use.name].size, 1), math.prod(domain_of(use, layout).values())
    work //= max(layout.count(kernel.thin_rows), 1)
    return max(work // ((8 if use.lookup else 32) * held), 4096 // held)


def _bands(kernel: Kernel, layout: Layout, vectors: Vectors) -> dict[Subaxis, int]:
    """The subaxes that take a vector down a tall column, and the rows of a band along each."""
    found: dict[Subaxis, int] = {}
    for nest in kernel.nests:
        sizes = layout.subaxes(loop.axis for loop in nest)
        if not (lane := vectors.lane_of(nest)) or sizes[lane] <= vectors.lanes:
            continue
        buffers = [layout.buffers[access.tensor] for access in nest[-1].accesses]
        for buffer, inner in itertools.product(buffers, list(sizes)[list(sizes).index(lane) + 1 :]):
            step = buffer.stride(inner) * buffer.dtype.itemsize
            if buffer.stride(lane) == 1 and step >= _FAR and sizes[inner] > TALL_COLUMN:
                band = _BAND if step % _PAGE or nest[-1].reduces else _NARROW_BAND
                found[inner] = min(band, found.get(inner, band))
    return found


def banded_steps(kernel: Kernel, layout: Layout, vectors: Vectors, tile: Sizes) -> str | None:
    """The steps of a recurrence, if each vector of its cells would walk down a tall column."""
    for *_, cells, steps in (nest for nest in kernel.nests if nest[1:] and not kernel.ragged):
        lane, along = Subaxis(cells.axis, 0), Subaxis(steps.axis, 0)
        if (
            (cells.role, steps.role) in (("map", "scan"), ("map", "serial"))
            and cells.axis in vectors.along
            and len(layout.subaxes([cells.axis, steps.axis])) == 2
            and tile.get(lane, layout.size(lane)) >= _FEWEST_NEAR * vectors.lanes
            and layout.size(along) > _NARROW_BAND
        ):
            buffers = (layout.buffers[access.tensor] for access in steps.accesses)
            if any(
                b.stride(lane) == 1 and b.stride(along) * b.dtype.itemsize >= _FAR for b in buffers
            ):
                return steps.axis
    return None


def _near_chunks(
    kernel: Kernel, layout: Layout, machine: Machine, vectors: Vectors, sizes: Sizes
) -> Sizes:
    """Cut a matrix that each row reads again, so that a task's part stays in the nearest cache."""
    for nest in kernel.innermost:
        walked = [each for each in layout.subaxes(loop.axis for loop in nest) if sizes[each] > 1]
        for buffer in (layout.buffers[a.tensor] for a in nest[-1].accesses if a.moves is None):
            own = list(itertools.takewhile(buffer.stride, reversed(walked)))[::-1]
            if 1 < len(own) < len(walked) and own[0].axis in kernel.outer:
                slice_bytes = math.prod(sizes[each] for each in own[1:]) * buffer.dtype.itemsize
                step = vectors.step(own[0])
                chunk = machine.near_bytes // slice_bytes // step * step
                if _FEWEST_NEAR <= chunk < sizes[own[0]] / 2:
                    return {own[0]: chunk}
    return {}


def divide(
    kernel: Kernel, layout: Layout, machine: Machine, vectors: Vectors, cycles: float, tile: Sizes
) -> Division:
    sizes = {each: tile.get(each, size) for each, size in layout.subaxes(kernel.axes).items()}
    wanted = min(
        cycles / machine.task_cycles, max(USUAL_TASKS, cycles / _LONGEST_TASK_CYCLES), MOST_TASKS
    )
    if wanted < 2:
        return Division(sizes, {})
    writes = [use for use in kernel.tensors if use.mode != "read" and use.name in layout.active]
    bands = {} if kernel.ragged else _bands(kernel, layout, vectors)
    near = {} if bands or kernel.ragged else _near_chunks(kernel, layout, machine, vectors, sizes)
    in_bands = bool(banded_steps(kernel, layout, vectors, tile))
    chunks: dict[Subaxis, int] = {}
    copies, room = 1, float(MOST_TASKS)
    for each in sorted(layout.subaxes(kernel.outer), key=lambda s: s not in {**bands, **near}):
        size, step, most = sizes[each], vectors.step(each), wanted
        if each in bands:
            most = max(wanted, min(size / bands[each], room))
        elif each in near:
            most = min(math.ceil(size / near[each]), MOST_TASKS)
        elif ragged := kernel.ragged.get(each.axis):  # each part goes over all the rows
            most = min(most, max(size / max(layout.count(ragged.thin_rows), 1) / _TURNS_A_ROW, 2))
        colliding = [use for use in writes if not separates(use, layout.buffers[use.name], each)]
        affordable = (most_copies(kernel, use, layout, bool(tile)) // copies for use in colliding)
        parts = min([int(most), *affordable])
        if parts < 2 or size < 2:
            continue
        chunk = math.ceil(size / parts / step) * step
        is_across_rows = all(layout.buffers[use.name].stride(each) >= _BAND for use in writes)
        if step > 1 and not is_across_rows and (chunks or size > 4 * _SHORTEST_STRETCH):
            chunk = max(chunk, _SHORTEST_STRETCH * (1 + in_bands))
        if chunk < size:
            chunks[each], parts = chunk, math.ceil(size / chunk)
            wanted, room = wanted / parts, room / parts
            copies *= parts if colliding else 1
    # Tasks that read the same rows follow each other.
    return Division(sizes, dict(sorted(chunks.items(), key=lambda item: item[0] in near)))
