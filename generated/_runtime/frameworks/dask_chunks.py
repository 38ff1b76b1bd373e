# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Choose the chunks of a call: those of the inputs, as far as the operator allows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import dask
import dask.array as da
from dask.array.core import normalize_chunks
from dask.utils import parse_bytes

from ..spec.independence import Independence, Subaxis, dimensions_of, subaxes_of
from ..spec.shapes import Shapes

Chunks: TypeAlias = dict[Subaxis, tuple[int, ...]]


def choose_chunks(
    shapes: Shapes, independence: Independence, arrays: Mapping[str, da.Array]
) -> Chunks:
    """The chunks of each subaxis that is cut into several. The others are whole in every block."""
    ends: dict[Subaxis, set[int]] = {s: set() for s in subaxes_of(shapes, independence.summed)}
    for name, array in arrays.items():
        places = {s: place for s, place in dimensions_of(shapes, name).items() if s in ends}
        chunks = _bounded(array, set(places.values()))
        for subaxis, place in places.items():
            ends[subaxis].update(itertools.accumulate(chunks[place]))
    chosen = {
        subaxis: tuple(b - a for a, b in itertools.pairwise(sorted({0, *marks})))
        for subaxis, marks in ends.items()
    }
    drawn = subaxes_of(shapes, independence.drawn)
    if all(drawn.values()):
        chosen |= _contiguous(drawn, chosen)
    return {subaxis: chunks for subaxis, chunks in chosen.items() if len(chunks) > 1}


def draw_offsets(shapes: Shapes, independence: Independence, chosen: Chunks) -> dict[Subaxis, Any]:
    """What each block of a subaxis adds to the position of the first random draw."""
    offsets, stride = {}, 1
    for subaxis, size in reversed(subaxes_of(shapes, independence.drawn).items()):
        if subaxis in chosen:
            starts = itertools.accumulate(chosen[subaxis][:-1], initial=0)
            offsets[subaxis] = [start * stride for start in starts]
        stride *= size
    return offsets


def _bounded(array: da.Array, free: set[int]) -> Sequence[tuple[int, ...]]:
    """An array's chunks, cut finer along free dimensions if joining the others makes them big."""
    largest = [max(sizes) for sizes in array.chunks]
    joined = [int((largest if d in free else array.shape)[d]) for d in range(array.ndim)]
    limit = max(
        int(math.prod(largest)),
        parse_bytes(dask.config.get("array.chunk-size")) // array.dtype.itemsize,
    )
    chunks = list(array.chunks)
    for place in sorted(free):
        if (elements := math.prod(joined)) > limit:
            joined[place] = max(1, joined[place] * limit // elements)
            chunks[place] = tuple(
                piece for size in chunks[place] if size for piece in _pieces(size, joined[place])
            )
    return chunks


def _pieces(size: int, most: int) -> tuple[int, ...]:
    return normalize_chunks(most, (size,))[0]  # type: ignore[no-any-return]


def _contiguous(sizes: Mapping[Subaxis, int], chosen: Chunks) -> Chunks:
    """Chunks of about the same volume, such that each block is one stretch of the draws."""
    largest = {subaxis: max(chosen.get(subaxis, (size,))) for subaxis, size in sizes.items()}
    volume, inner = math.prod(largest.values()), math.prod(sizes.values())
    chunks, whole = {}, False
    for subaxis, size in sizes.items():
        inner //= size
        most = size if whole or subaxis not in chosen else min(size, max(1, volume // inner))
        if subaxis in chosen:
            chunks[subaxis] = chosen[subaxis] if most == largest[subaxis] else _pieces(size, most)
        whole = whole or most > 1
    return chunks
