"""Copy a tensor into another layout, by squares of registers where that is a transposition."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..machine import Machine
from .layout import Box, Buffer, Sizes
from .matrices import Dim, merged

_MOST_MATRICES = 256


class Transposition(NamedTuple):
    """Matrices whose `columns` adjoin in the source, `left`, and whose `rows` do in the target."""

    batch: list[Dim]
    rows: Dim
    columns: Dim


@dataclass(frozen=True)
class Copy:
    """A step. Unless it `transposes`, NumPy makes it."""

    source: Buffer
    target: Buffer
    sizes: Sizes
    transposes: bool = False

    @classmethod
    def of(cls, source: Buffer, target: Buffer, sizes: Sizes, machine: Machine) -> Copy:
        found = cls(source, target, sizes).transposition({})
        is_few = found is not None and math.prod(dim.size for dim in found.batch) <= _MOST_MATRICES
        is_real = source.dtype.name in ("float32", "float64")
        return cls(source, target, sizes, is_few and is_real and machine.holds_tiles)

    def dims(self, tile: Box) -> list[Dim]:
        sizes = {each: len(tile.get(each, range(size))) for each, size in self.sizes.items()}
        return [Dim(n, self.source.stride(s), 0, self.target.stride(s)) for s, n in sizes.items()]

    def transposition(self, tile: Box) -> Transposition | None:
        whole = zip(self.dims(tile), self.sizes.values(), strict=True)
        *batch, rows = merged([dim for dim, size in whole if size > 1])
        columns = next((dim for dim in batch if dim.left == 1), None)
        if columns is None or rows.result != 1 or not all(self.sizes.values()):
            return None
        return Transposition([dim for dim in batch if dim is not columns], rows, columns)

    def __str__(self) -> str:
        verb = "transpose" if self.transposes else "copy"
        return f"{verb} {self.source.array} to {self.target.array}"
