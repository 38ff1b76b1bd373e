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

from ..spec.independence import Digit, Independence, digits_of, dimensions_of, independent_digits
from ..spec.shapes import Shapes

Chunks: TypeAlias = dict[Digit, tuple[int, ...]]


def choose_chunks(
    shapes: Shapes, independence: Independence, arrays: Mapping[str, da.Array]
) -> Chunks:
    """The chunks of each digit that is cut into several. The others are whole in every block."""
    ends: dict[Digit, set[int]] = {d: set() for d in independent_digits(shapes, independence)}
    for name, array in arrays.items():
        places = {d: place for d, place in dimensions_of(shapes, name).items() if d in ends}
        chunks = _bounded(array, set(places.values()))
        for digit, place in places.items():
            ends[digit].update(itertools.accumulate(chunks[place]))
    chosen = {
        digit: tuple(b - a for a, b in itertools.pairwise(sorted({0, *marks})))
        for digit, marks in ends.items()
    }
    drawn = {d: _size(shapes, d) for axis in independence.drawn for d in digits_of(shapes, axis)}
    if all(drawn.values()):
        chosen |= _contiguous(drawn, chosen)
    return {digit: chunks for digit, chunks in chosen.items() if len(chunks) > 1}


def draw_offsets(shapes: Shapes, independence: Independence, chosen: Chunks) -> dict[Digit, Any]:
    """What each block of a digit adds to the position of the first random draw."""
    offsets, stride = {}, 1
    for digit in reversed([d for axis in independence.drawn for d in digits_of(shapes, axis)]):
        if digit in chosen:
            starts = itertools.accumulate(chosen[digit][:-1], initial=0)
            offsets[digit] = [start * stride for start in starts]
        stride *= _size(shapes, digit)
    return offsets


def _size(shapes: Shapes, digit: Digit) -> int:
    return shapes.extents[digit[0]][digit[1]]  # type: ignore[return-value]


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


def _contiguous(sizes: Mapping[Digit, int], chosen: Chunks) -> Chunks:
    """Chunks of about the same volume, such that each block is one stretch of the draws."""
    largest = {digit: max(chosen.get(digit, (size,))) for digit, size in sizes.items()}
    volume, inner = math.prod(largest.values()), math.prod(sizes.values())
    chunks, whole = {}, False
    for digit, size in sizes.items():
        inner //= size
        most = size if whole or digit not in chosen else min(size, max(1, volume // inner))
        if digit in chosen:
            chunks[digit] = chosen[digit] if most == largest[digit] else _pieces(size, most)
        whole = whole or most > 1
    return chunks
