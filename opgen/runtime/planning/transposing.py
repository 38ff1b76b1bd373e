"""Lay tensors out afresh where that lets the lanes run along the grain of memory.

A recurrence can use its lanes only across a batch, and a pairwise sum only across its rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ..kernel import Kernel, Loop, Touch, Use, kernel
from ..native import loader, transposes
from ..native.panels import REGISTER
from ..simd.caching import LINE
from .actions import Action
from .jobs import jobs_of
from .launch import Launch
from .layout import Buffer, Digit, Layout, base_axis
from .matrices import Dim, merged
from .vectorize import Vectors, choose_vectors, is_hampered

_LEAST_CYCLES, _LEAST_GAIN = 200_000, 1.2
_CYCLES_TO_COPY = 3
_LEAST_REUSE = 10  # so that copies stay small beside the results
_MOST_MATRICES, _PIECE, _SIDE = 256, 2**16, 256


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


def as_transposes(layout: Layout, source: Buffer, target: Buffer) -> list[Action] | None:
    """The copy as a few matrices of the kernel's floats, if it is that."""
    dims = [
        Dim(n, source.stride(d), 0, target.stride(d)) for d, n in _spanned(layout, source).items()
    ]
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
                source.slot, sum(at * dim.left for at, dim in pairs) * width,
                target.slot, sum(at * dim.result for at, dim in pairs) * width,
                min(tall, rows.size - place[-2]), min(wide, columns.size - place[-1]),
                rows.left * width, columns.result * width,
            )
        )  # fmt: skip
    return [*jobs_of(loader.routine_address(transposes, layout.real), frames, source.size)]


def _copy(layout: Layout, source: Buffer, target: Buffer, innermost: Digit) -> list[Action]:
    if (quick := as_transposes(layout, source, target)) is not None:
        return quick
    sizes = _spanned(layout, source)
    lanes = sizes.pop(innermost)
    own = Layout({"lane": (lanes,), "rest": tuple(sizes.values())}, layout.real, 0)
    for name, buffer in (("source", source), ("target", target)):
        rest = tuple(map(buffer.stride, sizes)) or (0,)
        own.buffers[name] = replace(
            buffer, strides={"lane": (buffer.stride(innermost),), "rest": rest}
        )
    own.active = set(own.buffers)
    # More lanes, a power of two apart, would not fit in one set of the cache.
    _, (jobs,), _ = Launch(_copy_kernel, (), Vectors({"lane": 0}, 8)).actions(own, [{}])
    return jobs


def _spanned(layout: Layout, buffer: Buffer) -> dict[Digit, int]:
    return {d: size for d, size in layout.digits(buffer.strides).items() if buffer.stride(d)}


def _turned(layout: Layout, buffer: Buffer, innermost: Digit) -> Buffer:
    sizes = _spanned(layout, buffer)
    strides, size = {innermost: 1}, sizes.pop(innermost)
    # Rows that are a power of two apart would all fall in the same sets of the cache.
    if size * buffer.dtype.itemsize % (8 * LINE) == 0:
        lines = 1 if size * buffer.dtype.itemsize % (32 * LINE) else 5
        size += lines * LINE // buffer.dtype.itemsize
    for digit in reversed(sizes):
        strides[digit], size = size, size * sizes[digit]
    by_axis = {
        axis: tuple(strides.get((axis, n), 0) for n in range(len(own)))
        for axis, own in buffer.strides.items()
    }
    return replace(buffer, strides=by_axis, size=size)


def _best(
    kernels: Sequence[Kernel], layout: Layout, borrowed: Collection[str], private: Collection[str]
) -> dict[str, Buffer]:
    chosen = [choose_vectors(each, layout, {}) for each in kernels]
    least = sum(cycles for _, cycles in chosen) / _LEAST_GAIN
    best: dict[str, Buffer] = {}
    if least < _LEAST_CYCLES or not any(
        is_hampered(each, layout, vectors)
        for each, (vectors, _) in zip(kernels, chosen, strict=True)
    ):
        return best
    nests = [nest for each in kernels for nest in each.nests]
    work = max(math.prod(layout.digits(loop.axis for loop in nest).values()) for nest in nests)
    is_serial = any(nest[-1].role == "serial" for nest in nests)
    used = {use.name: layout.buffers[use.name] for each in kernels for use in each.tensors}
    for digit, size in layout.digits(base_axis(a) for k in kernels for a in k.axes).items():
        turned = {
            name: _turned(layout, buffer, digit)
            for name, buffer in used.items()
            if name in layout.active and size >= 8 and buffer.stride(digit)
            if is_serial or name not in borrowed
            if name in private
            or (buffer.stride(digit) != 1 and (is_serial or buffer.size * _LEAST_REUSE <= work))
        }
        if not turned:
            continue
        trial = layout.trial()
        trial.buffers |= turned
        cycles = sum(choose_vectors(each, trial, {})[1] for each in kernels)
        cycles += _CYCLES_TO_COPY * sum(b.size for n, b in turned.items() if n not in private)
        if cycles < least:
            least, best = cycles, turned
    return best


def transpose(
    kernels: Sequence[Kernel], layout: Layout, borrowed: Collection[str], private: Collection[str]
) -> tuple[list[Action], list[Action]]:
    """Change the layout if that pays. Gives the copies to make before the kernels, and after.

    No caller sees the `private` tensors, so they need no copy. The `borrowed` ones among them
    lie in the memory of an output.
    """
    before: list[Action] = []
    after: list[Action] = []
    written = {use.name for each in kernels for use in each.tensors if use.mode != "read"}
    for name, turned in _best(kernels, layout, borrowed, private).items():
        old = layout.buffers[name]
        if name in private and name not in borrowed:
            layout.release(old)
        layout.buffers[name] = new = replace(
            turned, slot=layout.allocate((turned.size,), old.dtype)
        )
        innermost = next(digit for digit in _spanned(layout, new) if new.stride(digit) == 1)
        if name not in written:
            before += _copy(layout, old, new, innermost)
        elif name not in private:
            after += _copy(layout, new, old, innermost)
    return before, after
