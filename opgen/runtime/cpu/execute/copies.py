"""A scheduled copy as jobs that transpose, or as a call of NumPy."""

from __future__ import annotations

import itertools
import math
from typing import Any

from numpy.lib.stride_tricks import as_strided

from ..jit import loader
from ..routines import transposes
from ..schedule.copies import Copy
from ..schedule.layout import Box, even_cuts
from .actions import Action
from .jobs import jobs_of
from .slots import Slots

_PIECE, _SIDE = 2**16, 256  # elements; the pieces of both sides stay in the cache


def copy_actions(copy: Copy, slots: Slots, tile: Box) -> list[Action]:
    source, target, width = slots.of(copy.source), slots.of(copy.target), copy.source.dtype.itemsize
    if not (copy.transposes and (matrices := copy.transposition(tile))):
        shape, *strides = (
            [dim[n] * (width if n else 1) for dim in copy.dims({})] for n in (0, 1, 3)
        )

        def by_numpy(arrays: list[Any]) -> None:
            as_strided(arrays[target], shape, strides[1])[...] = as_strided(
                arrays[source], shape, strides[0]
            )

        return [by_numpy]
    batch, rows, columns = matrices
    by_row, by_column = (
        even_cuts(dim.size, dim.size / max(_PIECE // min(other.size, _SIDE), _SIDE), 64)
        for dim, other in [(rows, columns), (columns, rows)]
    )
    frames, dims = [], [*batch, rows, columns]
    places = itertools.product(*(range(dim.size) for dim in batch))
    for place, tall, wide in itertools.product(places, by_row, by_column):
        pairs = list(zip([*place, tall.start, wide.start], dims, strict=True))
        frames.append(
            transposes.Frame(
                source, (copy.source.start(tile) + sum(at * d.left for at, d in pairs)) * width,
                target, (copy.target.start(tile) + sum(at * d.result for at, d in pairs)) * width,
                len(tall), len(wide), rows.left * width, columns.result * width,
            )
        )  # fmt: skip
    address = loader.routine_address(transposes, copy.source.dtype.name)
    return [*jobs_of(address, frames, math.prod(dim.size for dim in dims))]
