"""Copy a tensor into another layout, by squares of registers where that is a transpose."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..kernel import Loop, Touch, Use, kernel
from ..native import loader, transposes
from ..native.panels import REGISTER
from .actions import Action
from .jobs import jobs_of
from .launch import Launch
from .layout import Box, Buffer, Digit, Layout
from .matrices import Dim, merged
from .vectorize import Vectors

_MOST_MATRICES, _PIECE, _SIDE = 256, 2**16, 256
_LANE = ("lane", 0)


@kernel(
    tensors=(Use("source"), Use("target", "write")),
    axes="lane rest",
    outer="lane rest",
    scalars="",
    loops=(Loop("lane", 0, (), (Loop("rest", 0, (Touch("source"), Touch("target", True))),)),),
)
def _copy_kernel(source: Any, target: Any, lane_span: Any, rest_span: Any) -> None:
    for lane in lane_span:
        for rest in rest_span:
            target[lane, rest] = source[lane, rest]


def as_transposes(layout: Layout, source: Buffer, target: Buffer, tile: Box) -> list[Action] | None:
    """The copy as a few matrices of the kernel's floats, if it is that."""
    spans = {digit: tile.get(digit, range(n)) for digit, n in layout.spanned(source).items()}
    dims = [Dim(len(span), source.stride(d), 0, target.stride(d)) for d, span in spans.items()]
    if any(dim.size == 0 for dim in dims):
        return []
    dims = merged([dim for dim in dims if dim.size > 1])
    *batch, rows = dims
    columns = next((dim for dim in batch if dim.left == 1), None)
    if columns is None or rows.result != 1 or source.dtype != layout.real or REGISTER < 32:
        return None
    batch.remove(columns)
    if math.prod(dim.size for dim in batch) > _MOST_MATRICES:
        return None
    width, frames = source.dtype.itemsize, []
    # The longer side is cut, so that the pieces of both sides stay in the cache.
    tall, wide = (
        min(dim.size, max(_PIECE // min(other.size, _SIDE), _SIDE) // 64 * 64)
        for dim, other in [(rows, columns), (columns, rows)]
    )
    starts = [
        *(range(dim.size) for dim in batch),
        range(0, rows.size, tall),
        range(0, columns.size, wide),
    ]
    for place in itertools.product(*starts):
        pairs = list(zip(place, [*batch, rows, columns], strict=True))
        frames.append(
            transposes.Frame(
                source.slot, (source.start(tile) + sum(at * d.left for at, d in pairs)) * width,
                target.slot, (target.start(tile) + sum(at * d.result for at, d in pairs)) * width,
                min(tall, rows.size - place[-2]), min(wide, columns.size - place[-1]),
                rows.left * width, columns.result * width,
            )
        )  # fmt: skip
    elements = math.prod(dim.size for dim in dims)
    return [*jobs_of(loader.routine_address(transposes, layout.real), frames, elements)]


@dataclass(frozen=True, eq=False)
class Copy:
    """One of the buffers has a stride of 1 along `digit`. Tiles cut only that digit."""

    source: Buffer
    target: Buffer
    digit: Digit

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        return [], [self.jobs(layout, tile) for tile in tiles], []

    def jobs(self, layout: Layout, tile: Box) -> list[Action]:
        if (quick := as_transposes(layout, self.source, self.target, tile)) is not None:
            return quick
        sizes = layout.spanned(self.source)
        lanes = sizes.pop(self.digit)
        own = Layout({"lane": (lanes,), "rest": tuple(sizes.values())}, layout.real, 0)
        for name, buffer in (("source", self.source), ("target", self.target)):
            rest = tuple(map(buffer.stride, sizes)) or (0,)
            strides = {"lane": (buffer.stride(self.digit),), "rest": rest}
            tiled = frozenset(_LANE for _ in buffer.tiled)
            own.buffers[name] = replace(buffer, strides=strides, tiled=tiled)
        own.active, own.in_series = set(own.buffers), layout.in_series
        # More lanes, a power of two apart, would not fit in one set of the cache.
        step = Launch(_copy_kernel, (), Vectors({"lane": 0}, 8))
        _, (jobs,), _ = step.actions(own, [{_LANE: tile[self.digit]} if tile else {}])
        return jobs
